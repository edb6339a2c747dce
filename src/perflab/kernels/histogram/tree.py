"""Grows one tree as gradient boosting does, to get the row sets of its nodes."""

import heapq
from collections.abc import Iterator
from typing import Any

import numpy as np

from perflab.kernels.histogram.builder import HistogramBuilder
from perflab.kernels.histogram.table import MISSING
from perflab.kernels.memory import Array

_PENALTY = 1.0  # XGBoost's default lambda
_LEAST_WEIGHT = 1.0  # and its default min_child_weight


def grow(bins: Any, gradients: Array, nodes: int) -> list[Array]:
    """At most `nodes` row sets: the root, and then the children of whichever leaf gains most from a split."""
    builder, row_sets = HistogramBuilder(bins, root_index=False), [np.arange(len(gradients), dtype=np.uint32)]
    columns = bins if isinstance(bins, np.ndarray) else bins.tocsc()
    leaves: list[tuple[float, int, int, int, bool]] = []
    scored = 0
    while len(row_sets) < nodes:
        for node in range(scored, scored := len(row_sets)):
            rows = row_sets[node]
            total = gradients[rows].sum(0, dtype=np.float64)
            gain, *split = max(_splits(builder.build(gradients, rows), builder.offsets, total), default=(0,))
            if gain > 0:
                heapq.heappush(leaves, (-gain, node, *split))  # type: ignore[misc]
        if not leaves:
            break
        _, node, feature, last, missing_left = heapq.heappop(leaves)
        values = _column(columns, feature, rows := row_sets[node])
        left = np.where(values < 0, missing_left, values <= last)
        row_sets += [rows[left], rows[~left]]
    return row_sets[:nodes]


def _splits(sums: Array, offsets: Array, total: Array) -> Iterator[tuple[float, int, int, bool]]:
    """The best with missing values on either side: its gain, feature and last bin on the left, and the side."""
    if not len(slots := np.flatnonzero(sums[:, 1])):
        return
    features = np.searchsorted(offsets, slots, "right") - 1
    running = np.cumsum(np.r_[[[0, 0]], sums[slots]].T, axis=1)
    bounds = np.searchsorted(slots, offsets)
    for missing_left, left in (
        (False, running[:, 1:] - running[:, bounds[features]]),
        (True, total[:, None] - running[:, bounds[features + 1]] + running[:, 1:]),
    ):
        right = total[:, None] - left
        gains = np.where(
            np.minimum(left[1], right[1]) >= _LEAST_WEIGHT, _score(left) + _score(right), -np.inf
        )
        best = int(gains.argmax())
        feature = int(features[best])
        yield float(gains[best] - _score(total)), feature, int(slots[best] - offsets[feature]), missing_left


def _score(sums: Array) -> Any:
    return sums[0] ** 2 / (sums[1] + _PENALTY)


def _column(columns: Any, feature: int, rows: Array) -> Array:
    """Its bins in these rows, with -1 where it is missing."""
    if isinstance(columns, np.ndarray):
        values = columns[rows, feature].astype(np.int64)
    else:
        own, values = slice(*columns.indptr[feature : feature + 2]), np.full(columns.shape[0], -1)
        values[columns.indices[own]] = columns.data[own]
        values = values[rows]
    return np.where(values == MISSING, -1, values) if columns.dtype == np.uint8 else values
