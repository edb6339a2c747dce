"""Temporal blocking: the order of row updates that advances many steps while the rows are in cache.

A row at step t needs its neighbours at step t - 1. In the skewed coordinates (x + t, y + t) all of these
lie behind it, so any rectangular tiling of those coordinates is a legal order. Threads work on regions
that shrink by a row each step, and then on the wedges that this leaves between them.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np
from numba import prange

from perflab.hardware.machine import Machine
from perflab.kernels.jit import borrowing, parallel
from perflab.kernels.memory import Array
from perflab.kernels.stencil.physics import Q
from perflab.kernels.stencil.row import even_step, odd_step

MAX_DEPTH = 48  # by then the traffic to memory is too small to matter
Row = tuple[int, int, int, int, int, int]
# Along one axis, a region at step t is [low + t * low_slope, high + t * high_slope).
Span = tuple[int, int, int, int]


class Tiles(NamedTuple):
    depth: int  # steps in one pass over the memory
    band: int  # rows of y whose wavefront stays in the last-level cache for all of these steps
    planes: int  # planes × rows × steps: a block whose wavefront stays in L2
    rows: int
    steps: int


def choose_tiles(machine: Machine, row_bytes: int, threads: int) -> Tiles:
    """A wavefront is about as many planes thick as it has steps, so a square one fills a cache best."""
    private, shared = machine.cache(2), machine.cache(3)
    share = max(private.size, shared.size // min(threads, shared.cores))
    outer = max(4, math.isqrt(share // 2 // row_bytes))  # half: the other half is on its way in or out
    inner = max(2, math.isqrt(private.size * 2 // 3 // row_bytes))
    return Tiles(depth=min(outer, MAX_DEPTH), band=outer, planes=2 * inner, rows=inner, steps=inner)


def split_threads(nx: int, ny: int, threads: int) -> tuple[int, int]:
    """Regions along x and along y: as many as there are threads, with the thinnest as thick as it can be."""
    splits = [(along_x, along_y) for along_x in range(1, threads + 1) for along_y in [threads // along_x]]
    splits = [(min(along_x, max(1, nx // 2)), min(along_y, max(1, ny // 2))) for along_x, along_y in splits]
    return max(splits, key=lambda split: (split[0] * split[1], deepest((nx, ny), split), split[0]))


def deepest(shape: tuple[int, int], split: tuple[int, int]) -> int:
    """How many steps the regions can shrink."""
    return min(
        (n // parts // 2 + 1 for n, parts in zip(shape, split, strict=True) if parts > 1), default=2**31
    )


def _spans(length: int, parts: int) -> list[list[Span]]:
    if parts == 1:
        return [[(0, length, 1, 1)]]  # the whole ring, starting a row later each step
    cuts = list(itertools.pairwise(length * part // parts for part in range(parts + 1)))
    return [[(low, high, 1, -1) for low, high in cuts], [(high, high, -1, 1) for _, high in cuts]]


def regions(shape: tuple[int, int], split: tuple[int, int]) -> Array:
    """`[phase, thread, axis]` spans. The regions of one phase are independent of each other."""
    phases = itertools.product(*map(_spans, shape, split))
    return np.array([list(itertools.product(*phase)) for phase in phases], np.int64)


@borrowing
def _locate(field: Array, x: int, y: int, reach: int) -> Row:
    nx, ny, row = field.shape[0], field.shape[1], field.shape[2] * Q
    x, y, plane = x % nx, y % ny, ny * row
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
    field: Array, here: Row, odd: int, ahead: Row, omega: float, long_lanes: tuple[bool, ...]
) -> None:
    if odd == 1:
        odd_step(field, here, ahead, omega, long_lanes)
    elif odd == 0:
        even_step(field, here, ahead, omega, long_lanes)


@borrowing
def _inside(span: Array, position: int, step: int) -> bool:
    return bool(span[0] + step * span[2] <= position < span[1] + step * span[3])


@borrowing
def _sweep_region(
    field: Array, region: Array, tiles: Tiles, parity: int, omega: float, long_lanes: tuple[bool, ...]
) -> None:
    """Advances one region by `tiles.depth` steps, the first of which has this parity."""
    xs, ys, depth = region[0], region[1], tiles.depth
    x_end, y_end = xs[1] + (depth - 1) * (xs[3] + 1), ys[1] + (depth - 1) * (ys[3] + 1)
    # Each row waits until the next is known, so that it can prefetch that one.
    waiting, waiting_parity = _locate(field, 0, 0, 0), -1
    for band in range(ys[0], y_end, tiles.band):
        band_end = min(band + tiles.band, y_end)
        for x0 in range(xs[0], x_end, tiles.planes):
            for y0 in range(band, band_end, tiles.rows):
                for t0 in range(0, depth, tiles.steps):
                    for x in range(x0, min(x0 + tiles.planes, x_end)):
                        for y in range(y0, min(y0 + tiles.rows, band_end)):
                            for t in range(t0, min(t0 + tiles.steps, depth)):
                                if _inside(xs, x - t, t) and _inside(ys, y - t, t):
                                    odd = (parity + t) & 1
                                    row = _locate(field, x - t, y - t, odd)
                                    _update(field, waiting, waiting_parity, row, omega, long_lanes)
                                    waiting, waiting_parity = row, odd
    _update(field, waiting, waiting_parity, waiting, omega, long_lanes)


@parallel
def sweep(
    field: Array, phases: Array, tiles: Tiles, parity: int, omega: float, long_lanes: tuple[bool, ...]
) -> None:
    for phase in range(len(phases)):
        for thread in prange(phases.shape[1]):
            _sweep_region(field, phases[phase, thread], tiles, parity, omega, long_lanes)
