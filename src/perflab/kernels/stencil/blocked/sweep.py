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
def _update(
    field: Array, rows: Rows, walls: Walls, here: tuple[int, int, int], ahead: tuple[int, int, int]
) -> None:
    """Each of the two is a row's x, y and parity."""
    if len(walls.values):
        prefetch_row(walls, ahead[0], ahead[1])
        deposit_row(field, walls, *here, True)
    fixed = rows.field, rows.constants, rows.length, rows.long_lanes
    call_native(rows.odd if here[2] else rows.even, fixed + _locate(rows, *here) + _locate(rows, *ahead))
    if len(walls.values):
        collect_row(field, walls, *here, False)


@borrowing
def _sweep_region(field: Array, rows: Rows, walls: Walls, region: Array, tiles: Tiles, parity: int) -> None:
    """Advances one region by `tiles.depth` steps, the first of which has this parity."""
    (x_low, x_high, x_low_slope, x_high_slope), (y_low, y_high, y_low_slope, y_high_slope) = (
        region[0],
        region[1],
    )
    depth = tiles.depth
    x_end, y_end = x_high + (depth - 1) * (x_high_slope + 1), y_high + (depth - 1) * (y_high_slope + 1)
    waiting = -1, -1, -1  # each row waits until the next is known, so that it can prefetch that one
    for band in range(y_low, y_end, tiles.band):
        band_end = min(band + tiles.band, y_end)
        for x0 in range(x_low, x_end, tiles.planes):
            for y0 in range(band, band_end, tiles.rows):
                for t0 in range(0, depth, tiles.steps):
                    for x in range(x0, min(x0 + tiles.planes, x_end)):
                        for y in range(y0, min(y0 + tiles.rows, band_end)):
                            for t in range(t0, min(t0 + tiles.steps, depth)):
                                if (
                                    x_low + t * x_low_slope <= x - t < x_high + t * x_high_slope
                                    and y_low + t * y_low_slope <= y - t < y_high + t * y_high_slope
                                ):
                                    row = (x - t) % rows.nx, (y - t) % rows.ny, (parity + t) & 1
                                    if waiting[2] >= 0:
                                        _update(field, rows, walls, waiting, row)
                                    waiting = row
    if waiting[2] >= 0:
        _update(field, rows, walls, waiting, waiting)


@concurrent
def sweep(field: Array, rows: Rows, walls: Walls, regions: Array, tiles: Tiles, parity: int) -> None:
    for region in prange(len(regions)):
        _sweep_region(field, rows, walls, regions[region], tiles, parity)
