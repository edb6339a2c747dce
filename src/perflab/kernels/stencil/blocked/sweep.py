"""Temporal blocking: the order of updates that advances many steps while the cells are in cache.

A row at step t needs its neighbours at step t - 1. In the skewed coordinates (x + t, y + t) all of these
lie behind it, so any rectangular tiling of those coordinates is a legal order. Within a tile, long rows are cut into
pieces, which are skewed along z in the same way.
"""

from numba import prange

from perflab.kernels.jit import borrowing, concurrent, inlined
from perflab.kernels.memory import Array
from perflab.kernels.stencil.blocked.addresses import Rows
from perflab.kernels.stencil.blocked.jobs import CAPACITY, describe, perform
from perflab.kernels.stencil.blocked.tiling import Span, Tiles
from perflab.kernels.stencil.blocked.walls import Walls

Range = tuple[int, int]


@inlined
def _steps_inside(span: Span, skewed: int, first: int, end: int) -> Range:
    """Returns the steps from `first` to `end` at which `skewed` - t lies in the span. Slopes are -1, 0 or 1."""
    low, high, low_slope, high_slope = span
    if skewed < low or (high_slope < 0 and skewed >= high):
        return 0, 0
    if high_slope >= 0:
        first = max(first, ((skewed - high) >> high_slope) + 1)
    if low_slope >= 0:
        end = min(end, ((skewed - low) >> low_slope) + 1)
    return first, end


@inlined
def _piece(length: int, pieces: int, piece: int, step: int, steps: int) -> Range:
    """Returns a piece's vectors at one of a tile's steps.

    The row is a ring that starts a vector later each step, and the cuts in it move a vector back each step.
    """
    if pieces == 1:
        return 0, length
    shift = steps - 1 - step
    first = length * piece // pieces + shift if piece else step
    return first, length + step if piece == pieces - 1 else length * (piece + 1) // pieces + shift


@borrowing
def _sweep_region(
    field: Array, rows: Rows, walls: Walls, region: Array, queue: Array, tiles: Tiles, depth: int, parity: int
) -> None:
    """Advances one region by `depth` steps, the first of which has this parity."""
    xs = region[0, 0], region[0, 1], region[0, 2], region[0, 3]
    ys = region[1, 0], region[1, 1], region[1, 2], region[1, 3]
    x_end, y_end = xs[1] + (depth - 1) * (xs[3] + 1), ys[1] + (depth - 1) * (ys[3] + 1)
    # A lone step may take its planes in any order. Going back starts with those that are still in cache.
    is_backwards, count = depth == 1 and parity == 1, 0
    for band in range(ys[0], y_end, tiles.band):
        band_end = min(band + tiles.band, y_end)
        for x0 in range(xs[0], x_end, tiles.planes):
            for y0 in range(band, band_end, tiles.rows):
                y1 = min(y0 + tiles.rows, band_end)
                for t0 in range(0, depth, tiles.steps):
                    t1 = min(t0 + tiles.steps, depth)
                    for piece in range(tiles.pieces):
                        for x in range(x0, min(x0 + tiles.planes, x_end)):
                            plane = xs[0] + x_end - 1 - x if is_backwards else x
                            earliest, latest = _steps_inside(xs, x, t0, t1)
                            for t in range(earliest, latest):
                                first, end = _piece(rows.length, tiles.pieces, piece, t - t0, t1 - t0)
                                low, high = max(y0 - t, ys[0] + t * ys[2]), min(y1 - t, ys[1] + t * ys[3])
                                for y in range(low, high):
                                    job = queue[count % CAPACITY]
                                    describe(rows, job, plane - t, y, (parity + t) & 1, first, end)
                                    if count >= tiles.ahead:
                                        due = queue[(count - tiles.ahead) % CAPACITY]
                                        perform(field, rows, walls, due, job)
                                    count += 1
    for waiting in range(max(0, count - tiles.ahead), count):
        perform(field, rows, walls, queue[waiting % CAPACITY], queue[waiting % CAPACITY])


@concurrent
def sweep(
    field: Array,
    rows: Rows,
    walls: Walls,
    regions: Array,
    queues: Array,
    tiles: Tiles,
    depth: int,
    parity: int,
) -> None:
    if len(regions) == 1:
        _sweep_region(field, rows, walls, regions[0], queues[0], tiles, depth, parity)
    else:
        for region in prange(len(regions)):
            _sweep_region(field, rows, walls, regions[region], queues[region], tiles, depth, parity)
