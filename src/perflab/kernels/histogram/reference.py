"""The histogram in plain NumPy."""

import numpy as np

from perflab.kernels.memory import Array


def reference_sums(bins: Array, missing: int | None, gradients: Array, rows: Array) -> Array:
    """`[feature, bin, 2]`, with 256 bins for every feature."""
    sums = np.zeros((bins.shape[1], 256, 2))
    weights = gradients[rows].T.astype(np.float64, order="C")
    for first in range(0, bins.shape[1], 64):
        for feature, column in enumerate(np.ascontiguousarray(bins[rows, first : first + 64].T), first):
            sums[feature] = np.transpose([np.bincount(column, weight, 256) for weight in weights])
    if missing is not None:
        sums[:, missing] = 0
    return sums


def by_feature(sums: Array, offsets: Array) -> Array:
    """A builder's result in the reference's layout."""
    bins = np.arange(256)
    has_slot = bins < np.diff(offsets)[:, None]
    table = np.zeros((*has_slot.shape, 2))
    table[has_slot] = sums[(offsets[:-1, None] + bins)[has_slot]]
    return table
