"""The edges of one column's bins, and the bin of each of its values."""

from typing import Any, NamedTuple

import numpy as np

from perflab.kernels.histogram.table import MISSING
from perflab.kernels.histogram.team import unlocked
from perflab.kernels.memory import Array

MOST_BINS = MISSING  # A feature's bins are 0 to 254.
_EXACT = 2**53  # float64 holds every integer up to here.


class Column(NamedTuple):
    """A column's values in a form that NumPy can sort. Floats may still include NaN."""

    values: Array
    rows: Any = slice(None)  # selects the table's rows that the values belong to; the others are missing
    kind: str = "numbers"
    labels: Any = None  # a pandas Index, if the values are places in a list of categories


def find_edges(values: Array, max_bins: int) -> Array:
    """Returns the highest value of each bin but the last.

    Each distinct value gets a bin if there are few enough, and otherwise the bins are filled equally.
    """
    ordered = np.sort(values, kind="stable" if values.itemsize <= 2 else None)
    if values.dtype.kind == "f":
        ordered = ordered[: ordered.searchsorted(values.dtype.type(np.nan))]
    ends = np.flatnonzero(np.append(ordered[1:] != ordered[:-1], len(ordered) > 0))
    if len(ends) > max_bins:
        ends = ends[_last_of_each_bin(np.diff(ends, prepend=-1), max_bins)]
    return ordered[ends[:-1]]


def _last_of_each_bin(counts: Array, max_bins: int) -> Array:
    """Returns the places of the bins' highest values, given how often each distinct value occurs.

    A value that would fill more than one bin counts as exactly one, so the others share all the remaining bins.
    """
    heavy = _heavy_values(counts, max_bins)
    # A heavy value always ends a bin. To begin one too, so that it is alone, it may need an extra edge.
    below = heavy[(heavy > 0) & ~np.isin(heavy - 1, heavy)][: (max_bins - len(heavy)) // 2] - 1
    bins, per_bin = max_bins - len(below), counts.sum() - counts[heavy].sum()
    weights = counts * (bins - len(heavy))
    weights[heavy] = per_bin
    return np.union1d(np.searchsorted(np.cumsum(weights), per_bin * np.arange(1, bins + 1)), below)


def _heavy_values(counts: Array, max_bins: int) -> Array:
    """Returns the places of the values that fill a bin of what heavier ones leave, with the heaviest first."""
    repeated = np.flatnonzero(counts > 1)
    common = repeated[np.argsort(-counts[repeated], kind="stable")[:max_bins]]
    rows_left = counts.sum() - np.cumsum(counts[common]) + counts[common]
    fills = counts[common] * (max_bins - np.arange(len(common))) >= rows_left
    return common[np.logical_and.accumulate(fills)]


def look_up(edges: Array, values: Array) -> Array:
    """Returns how many edges lie below each value, compared exactly even if their types differ."""
    if _fits_float64(edges) and _fits_float64(values):
        padded = np.full(MOST_BINS, np.inf)
        padded[: len(edges)] = edges
        return _bisect(padded, values.astype(np.float64))
    present = values == values
    if edges.dtype.kind != values.dtype.kind:  # NumPy's common type could round; Python compares exactly.
        edges, values = edges.astype(object), values.astype(object)
    bins = np.full(len(values), MISSING, np.uint8)
    bins[present] = np.searchsorted(edges, values[present])
    return bins


def _fits_float64(values: Array) -> bool:
    if values.dtype.kind in "iu" and values.itemsize == 8:
        return bool(int(values.min(initial=0)) >= -_EXACT and int(values.max(initial=0)) <= _EXACT)
    return np.can_cast(values.dtype, np.float64)


@unlocked
def _bisect(edges: Array, values: Array) -> Array:
    """Takes eight steps without a branch, which is several times faster than `np.searchsorted`."""
    bins = np.empty(len(values), np.uint8)
    for i in range(len(values)):
        value, below = values[i], 0
        for power in range(7, -1, -1):
            below += int(edges[np.uint64(below + (1 << power) - 1)] < value) << power
        bins[i] = below if value == value else MISSING
    return bins


def quantile_bins(values: Array) -> Array:
    return look_up(find_edges(values, MOST_BINS), values)
