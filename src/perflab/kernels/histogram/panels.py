"""Dense tables: each row's bins side by side, cut into panels only if their sums would not stay in L2.

No cache line holds bins of two panels, so a node fetches each of its rows' lines once.
"""

from typing import NamedTuple

import numpy as np

from perflab.kernels.histogram.pairs import scatterer
from perflab.kernels.histogram.sizes import Caches, lie_apart
from perflab.kernels.intrinsics import prefetch
from perflab.kernels.jit import borrowing
from perflab.kernels.memory import CACHE_LINE, Array, zeros

STRIDE = 260  # slots of a feature: with 256, equal bins of all features would fight over one cache set
_UNROLL = CACHE_LINE // 2
_scatter = scatterer(_UNROLL, STRIDE)


class Panels(NamedTuple):
    """Missing values are summed like any other, to save a test on each; their slots are cleared later."""

    bounds: Array
    ahead: int  # rows between a prefetch and its use
    bins: Array  # uint8 [panel, row, byte]; the padding of a row comes before its bins


def cuts(features: int, caches: Caches) -> Array:
    """Returns the first feature of each panel, and the end. The panels are equally wide, to share out evenly."""
    lines = max(1, round(caches.segment_slots / STRIDE / CACHE_LINE))
    count = -(-features // (lines * CACHE_LINE))
    return np.arange(count + 1) * features // count


def to_panels(table: Array, features: Array, caches: Caches) -> Panels:
    widest = int(np.diff(features).max())
    lines = -(-widest // CACHE_LINE)
    bins = zeros(
        (len(features) - 1, len(table), _UNROLL if widest <= _UNROLL else lines * CACHE_LINE), np.uint8
    )
    for panel, first, end in zip(bins, features[:-1], features[1:], strict=True):
        panel[:, first - end :] = table[:, first:end]
    return Panels(features * STRIDE, caches.rows_ahead(lines + 1), bins)


@borrowing
def _add_rows(
    bins: Array, gradients: Array, gathered: bool, rows: Array, first: int, last: int, ahead: int, part: Array
) -> None:
    """Every instruction outside the scatters counts, as a narrow table has few updates to spread it over."""
    features, pitch, final = len(part) // STRIDE, bins.shape[1], len(rows) - 1
    odd, padding = (features - 1) % _UNROLL + 1, pitch - features
    for i in range(first, last):
        row, coming = np.int64(rows[np.uint64(i)]), np.int64(rows[np.uint64(min(i + ahead, final))])
        prefetch(gradients, 2 * (i if gathered else coming))
        prefetch(bins, coming * pitch + padding)
        pair = np.uint64(i if gathered else row)
        gradient, hessian = gradients[pair, 0], gradients[pair, 1]
        _scatter(part, 0, bins, row * pitch + padding, odd, gradient, hessian)
        done = odd
        while done < features:
            prefetch(bins, coming * pitch + padding + done)
            _scatter(part, done * STRIDE, bins, row * pitch + padding + done, _UNROLL, gradient, hessian)
            done += _UNROLL


@borrowing
def accumulate_panel(
    layout: Panels,
    segment: int,
    gradients: Array,
    gathered: bool,
    rows: Array,
    first: int,
    last: int,
    part: Array,
    tile: Array,
) -> None:
    bins, ahead = layout.bins[segment], layout.ahead
    apart, pitch, fetched = lie_apart(len(rows), bins.size), bins.shape[1], first
    while first < last:
        end, wanted = (min(last, first + ahead), first + 2 * ahead) if apart else (last, first + ahead)
        while fetched < min(wanted, len(rows)):
            row = np.int64(rows[fetched])
            prefetch(gradients, 2 * (fetched if gathered else row))
            for at in range(row * pitch, (row + 1) * pitch, CACHE_LINE):
                prefetch(bins, at)
            fetched += 1
        _add_rows(bins, gradients, gathered, rows, first, end, ahead, part)
        first = end
