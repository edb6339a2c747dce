"""The histogram in plain NumPy, in the slots that its features need and no more."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from perflab.kernels.histogram.table import MISSING
from perflab.kernels.memory import Array

_CELLS = 1 << 22  # looked at in one go


def _values(bins: Any, rows: Array) -> Iterator[tuple[Array, Array, Array]]:
    """The row, the feature and the bin of each value present."""
    per_row = bins.shape[1] if isinstance(bins, np.ndarray) else bins.nnz // bins.shape[0]
    for some in np.array_split(rows, 1 + len(rows) * per_row // _CELLS):
        if isinstance(part := bins[some], np.ndarray):
            present = part != MISSING
            counts, features, values = (
                present.sum(1),
                np.flatnonzero(present) % max(1, per_row),
                part[present],
            )
        else:
            counts, features, values = np.diff(part.indptr), part.indices, part.data
        kept = slice(None) if isinstance(part, np.ndarray) or values.dtype != np.uint8 else values != MISSING
        yield np.repeat(some, counts)[kept], features[kept], values[kept]


class Reference:
    def __init__(self, bins: Any) -> None:
        self._bins = bins
        if isinstance(bins, np.ndarray):
            widths = (bins + np.uint8(1)).max(0, initial=0)
        else:
            widths = np.zeros(bins.shape[1], np.int64)
            for _, features, values in _values(bins, np.arange(bins.shape[0])):
                np.maximum.at(widths, features, values.astype(np.int64) + 1)
        self.offsets = np.cumsum(np.r_[0, widths], dtype=np.int64)

    def sums(self, gradients: Array, rows: Array) -> Array:
        sums = np.zeros((self.offsets[-1], 2))
        for owners, features, values in _values(self._bins, rows):
            slots = self.offsets[features] + values
            for column in range(2):
                sums[:, column] += np.bincount(slots, gradients[:, column][owners], len(sums))
        return sums

    def per_row(self, weights: Array | None) -> Array:
        """The sum of the weights of each row's slots; without weights, their number."""
        count = self._bins.shape[0]
        totals = np.zeros(count)
        for owners, features, values in _values(self._bins, np.arange(count)):
            if len(owners):
                part = np.bincount(
                    owners - owners[0], None if weights is None else weights[self.offsets[features] + values]
                )
                totals[owners[0] : owners[0] + len(part)] += part
        return totals


def places(offsets: Array, others: Array) -> Array:
    """Where each slot of a reference with these `offsets` is, in a histogram whose features begin at `others`."""
    return np.asarray(np.arange(offsets[-1]) + np.repeat(others[:-1] - offsets[:-1], np.diff(offsets)))


def require_sums(found: Array, expected: Array) -> None:
    """Summing float32 values in float64 in another order changes the last few digits at most."""
    errors, scale = np.abs(found - expected), float(np.abs(expected).max(initial=0))
    if wrong := np.count_nonzero(~(errors <= 1e-9 * scale)):
        share = errors.sum() / np.abs(expected).sum()
        raise AssertionError(
            f"{wrong} of {errors.size} sums are off by up to {errors.max():.3g}, where the largest is {scale:.3g}; "
            f"in all by {100 * share:.3g}%"
        )
