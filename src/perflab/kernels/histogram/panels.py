"""Dense tables: each row's features in panels, whose part of the histogram stays in L2."""

from typing import NamedTuple

import numpy as np

from perflab.kernels.histogram.pairs import scatterer
from perflab.kernels.intrinsics import prefetch
from perflab.kernels.jit import borrowing
from perflab.kernels.memory import Array, zeros

WIDTH = 32  # features in a panel: 133 kB of sums, and half a cache line of each row
STRIDE = 260  # slots of a feature: with 256, equal bins of all features would fight over one cache set
_AHEAD = 32  # rows: covers a trip to memory
_scatter = scatterer(WIDTH, STRIDE)


class Panels(NamedTuple):
    """Missing values are summed like any other, to save a test on each; their slots are cleared later."""

    bounds: Array
    pace: Array
    bins: Array  # uint8 [panel, row, WIDTH]


def to_panels(table: Array, offsets: Array) -> Panels:
    rows, features = table.shape
    firsts = range(0, features, WIDTH)
    bins = zeros((len(firsts), rows, WIDTH), np.uint8)
    for panel, first in zip(bins, firsts, strict=True):
        panel[:, first - features :] = table[:, first : first + WIDTH]
    return Panels(offsets[[*firsts, features]], np.empty(0, np.int64), bins)


@borrowing
def accumulate_panel(
    layout: Panels,
    segment: int,
    gradients: Array,
    rows: Array,
    first: int,
    last: int,
    part: Array,
    tile: Array,
) -> None:
    bins, features = layout.bins[segment], len(part) // STRIDE
    for row in rows[first : first + _AHEAD]:
        prefetch(bins, WIDTH * np.int64(row))
        prefetch(gradients, 2 * np.int64(row))
    for i in range(first, last):
        coming = np.int64(rows[np.uint64(min(i + _AHEAD, len(rows) - 1))])
        prefetch(bins, WIDTH * coming)
        prefetch(gradients, 2 * coming)
        row = rows[np.uint64(i)]
        _scatter(
            part, bins, WIDTH * (np.int64(row) + 1) - features, features, gradients[row, 0], gradients[row, 1]
        )
