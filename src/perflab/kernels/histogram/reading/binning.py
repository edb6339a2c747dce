"""From numbers to bins, by quantile."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from perflab.kernels.histogram.table import MISSING
from perflab.kernels.memory import Array

_BINS = MISSING  # A feature's bins are 0 to 254.
_SPARSE = 0.1  # A sparse matrix stays one if less than this share of its values is present.
_PANEL = 16  # This many columns are copied at a time, which reads whole cache lines of a row-major array.


def to_bins(values: Any) -> Any:
    """Returns the uint8 bins of a `[rows, features]` array, masked array, DataFrame or SciPy sparse matrix.

    NaN, nulls, masked cells and what a sparse matrix does not store are missing, which is bin 255.
    """
    if not hasattr(values, "shape"):
        values = np.ma.asarray(values, object)  # A common numeric type could round large integers.
    if len(values.shape) != 2:
        raise ValueError(f"expected a table [rows, features], not the shape {values.shape}")
    if not all(values.shape):
        raise ValueError("the table has no values")
    if hasattr(values, "tocsc"):
        return _sparse_bins(values)
    if not hasattr(values, "columns") and (values := np.asanyarray(values)).dtype.kind in "biuf":
        return side_by_side(_array_bins(values), values.shape)
    from perflab.kernels.histogram.reading.frames import ordered_columns

    return side_by_side(map(quantile_bins, ordered_columns(values)), values.shape)


def side_by_side(columns: Iterable[Array], shape: tuple[int, int]) -> Array:
    """Gathers columns of bins into a row-major table."""
    bins = np.empty(shape[::-1], np.uint8)
    for target, column in zip(bins, columns, strict=True):
        target[:] = column
    return np.ascontiguousarray(bins.T)


def _array_bins(values: Array) -> Iterator[Array]:
    for first in range(0, values.shape[1], _PANEL):
        panel = values[:, first : first + _PANEL].T
        for column, mask in zip(np.ascontiguousarray(panel), np.ma.getmaskarray(panel), strict=True):
            yield quantile_bins(np.ma.array(column, mask=mask) if mask.any() else column)


def quantile_bins(column: Array) -> Array:
    """Gives each distinct value a bin if there are few enough, and otherwise fills the bins equally."""
    values = np.ma.getdata(column)
    absent = np.isnan(values) | np.ma.getmask(column)
    ordered = np.sort(values[~absent], kind="stable" if values.itemsize <= 2 else None)
    ends = np.flatnonzero(np.append(ordered[1:] != ordered[:-1], len(ordered) > 0))
    if len(ends) > _BINS:
        ends = ends[_last_of_each_bin(np.diff(ends, prepend=-1))]
    return np.where(absent, MISSING, np.searchsorted(ordered[ends], values)).astype(np.uint8)


def _last_of_each_bin(counts: Array) -> Array:
    """Returns the places of the bins' highest values, given how often each distinct value occurs.

    A value that would fill more than one bin counts as exactly one, so the others share all the remaining bins.
    """
    heavy = _heavy_values(counts)
    # A heavy value always ends a bin. To begin one too, so that it is alone, it may need an extra edge.
    below = heavy[(heavy > 0) & ~np.isin(heavy - 1, heavy)][: (_BINS - len(heavy)) // 2] - 1
    bins, per_bin = _BINS - len(below), counts.sum() - counts[heavy].sum()
    weights = counts * (bins - len(heavy))
    weights[heavy] = per_bin
    return np.union1d(np.searchsorted(np.cumsum(weights), per_bin * np.arange(1, bins + 1)), below)


def _heavy_values(counts: Array) -> Array:
    """Returns the places of the values that fill a bin of what heavier ones leave, with the heaviest first."""
    repeated = np.flatnonzero(counts > 1)
    common = repeated[np.argsort(-counts[repeated], kind="stable")[:_BINS]]
    rows_left = counts.sum() - np.cumsum(counts[common]) + counts[common]
    fills = counts[common] * (_BINS - np.arange(len(common))) >= rows_left
    return common[np.logical_and.accumulate(fills)]


def _sparse_bins(values: Any) -> Any:
    if values.dtype.kind not in "biuf":
        raise ValueError(f"expected real numbers, not {values.dtype}")
    columns = values.tocsc(copy=True)
    columns.sum_duplicates()
    bins = np.empty(columns.nnz, np.uint8)
    for feature in np.flatnonzero(np.diff(columns.indptr)):
        own = slice(*columns.indptr[feature : feature + 2])
        bins[own] = quantile_bins(columns.data[own])
    columns.data = bins
    return (
        dense_bins(columns) if columns.nnz >= _SPARSE * values.shape[0] * values.shape[1] else columns.tocsr()
    )


def dense_bins(matrix: Any) -> Array:
    shifted = matrix.astype(np.uint8)
    shifted.data += 1
    return np.asarray(shifted.toarray(order="C") - np.uint8(1))  # what was not stored wraps round to MISSING
