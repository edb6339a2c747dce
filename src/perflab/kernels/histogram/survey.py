"""A first look at a table of bins: which slots its features need."""

from typing import NamedTuple

import numpy as np

from perflab.kernels.jit import jit
from perflab.kernels.memory import Array

NO_MISSING = -1


class Table(NamedTuple):
    bins: Array  # uint8 [rows, features]
    missing: int  # the value that stands for no value, or NO_MISSING
    offsets: Array  # the first slot of each feature, then the number of slots
    entries: int  # values that are not missing


@jit
def count_bins(bins: Array, missing: int) -> tuple[Array, int]:
    """Each feature's highest bin plus one, and the number of values present."""
    widths, entries = np.zeros(bins.shape[1], np.int16), 0
    for row in range(len(bins)):
        for feature in range(bins.shape[1]):
            present = bins[row, feature] != missing
            widths[feature] = max(widths[feature], np.int16(present * (bins[row, feature] + 1)))
            entries += present
    return widths, entries
