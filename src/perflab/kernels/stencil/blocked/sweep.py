"""Temporal blocking: the order of row updates that advances many steps while the rows are in cache.

A row at step t needs its neighbours at step t - 1. In the skewed coordinates (x + t, y + t) all of these
lie behind it, so any rectangular tiling of those coordinates is a legal order.
"""

from typing import NamedTuple

from numba import prange

from perflab.kernels.intrinsics import call_native
from perflab.kernels.jit import borrowing, concurrent
from perflab.kernels.memory import Array
from perflab.kernels.stencil.blocked.tiling import Tiles
from perflab.kernels.stencil.blocked.walls import Walls, collect_row, deposit_row, prefetch_row

Row = tuple[int, int, int, int, int, int]
Place = tuple[int, int, int]  # a row's x, y and parity


class Rows(NamedTuple):
    """The field's shape, and what `row_kernel` needs."""

    nx: int
    ny: int
    vectors: int  # in a row, of all populations
    even: int
    odd: int
    field: int
    constants: int
    length: int
    long_lanes: int
    short: int  # whether two rows are within about the distance of a prefetch


@borrowing
def _locate(rows: Rows, x: int, y: int, reach: int) -> Row:
    nx, ny, row, plane = rows.nx, rows.ny, rows.vectors, rows.ny * rows.vectors
    return (
        (x - reach if x >= reach else nx - 1) * plane,
        x * plane,
        (x + reach if x + reach < nx else 0) * plane,
        (y - reach if y >= reach else ny - 1) * row,
        y * row,
        (y + reach if y + reach < ny else 0) * row,
    )


@borrowing
def _steps_inside(span: tuple[int, int, int, int], skewed: int, first: int, end: int) -> tuple[int, int]:
    """Those of the steps from `first` to `end` at which `skewed` - t lies in the span. Slopes are -1, 0 or 1."""
    low, high, low_slope, high_slope = span
    if skewed < low or (high_slope < 0 and skewed >= high):
        return 0, 0
    if high_slope >= 0:
        first = max(first, ((skewed - high) >> high_slope) + 1)
    if low_slope >= 0:
        end = min(end, ((skewed - low) >> low_slope) + 1)
    return first, end


@borrowing
def _sweep_region(field: Array, rows: Rows, walls: Walls, region: Array, tiles: Tiles, parity: int) -> None:
    """Advances one region by `tiles.depth` steps, the first of which has this parity."""
    xs = region[0, 0], region[0, 1], region[0, 2], region[0, 3]
    ys = region[1, 0], region[1, 1], region[1, 2], region[1, 3]
    depth, walled, fixed = (
        tiles.depth,
        len(walls.values) > 0,
        (rows.field, rows.constants, rows.length, rows.long_lanes),
    )
    x_end, y_end = xs[1] + (depth - 1) * (xs[3] + 1), ys[1] + (depth - 1) * (ys[3] + 1)
    # Each row waits until the next two are known, so that it can prefetch one of them.
    here = second = -1, -1, -1
    waiting = following = _locate(rows, 0, 0, 0)
    for band in range(ys[0], y_end, tiles.band):
        band_end = min(band + tiles.band, y_end)
        for x0 in range(xs[0], x_end, tiles.planes):
            for y0 in range(band, band_end, tiles.rows):
                for t0 in range(0, depth, tiles.steps):
                    for x in range(x0, min(x0 + tiles.planes, x_end)):
                        x_first, x_last = _steps_inside(xs, x, t0, min(t0 + tiles.steps, depth))
                        for y in range(y0, min(y0 + tiles.rows, band_end)):
                            first, last = _steps_inside(ys, y, x_first, x_last)
                            for t in range(first, last):
                                coming = _wrapped(x - t, rows.nx), _wrapped(y - t, rows.ny), (parity + t) & 1
                                third = _locate(rows, *coming)
                                arguments = fixed + waiting + (third if rows.short else following)
                                if here[2] >= 0 and walled:
                                    _update_walled(field, rows, walls, here, coming, arguments)
                                elif here[2] >= 0:
                                    call_native(rows.odd if here[2] else rows.even, arguments)
                                here, second, waiting, following = second, coming, following, third
    for place, row in ((here, waiting), (second, following)):
        if place[2] >= 0:
            _update_walled(field, rows, walls, place, place, fixed + row + following)


@borrowing
def _wrapped(position: int, length: int) -> int:
    return position if position < length else position % length


@borrowing
def _update_walled(
    field: Array, rows: Rows, walls: Walls, here: Place, coming: Place, arguments: tuple[int, ...]
) -> None:
    prefetch_row(walls, coming[0], coming[1])
    deposit_row(field, walls, *here, True)
    call_native(rows.odd if here[2] else rows.even, arguments)
    collect_row(field, walls, *here, False)


@concurrent
def sweep(field: Array, rows: Rows, walls: Walls, regions: Array, tiles: Tiles, parity: int) -> None:
    for region in prange(len(regions)):
        _sweep_region(field, rows, walls, regions[region], tiles, parity)
