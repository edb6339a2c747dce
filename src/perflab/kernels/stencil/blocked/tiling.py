"""How a pass is cut up: into tiles for the caches, and into regions for the threads.

Threads work on regions that shrink by a row each step, and then on the wedges that this leaves between them.
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from perflab.hardware.machine import Machine
from perflab.kernels.memory import Array

MAX_DEPTH = 48  # by then the traffic to memory is too small to matter
MAX_AHEAD = 15  # one less than a power of two, which is the length of a queue of jobs
# Along one axis, a region at step t is [low + t * low_slope, high + t * high_slope).
Span = tuple[int, int, int, int]


class Tiles(NamedTuple):
    depth: int  # steps in one pass over the memory
    band: int  # rows of y whose wavefront stays in the last-level cache for all of these steps
    planes: int  # planes × rows × steps, of one piece of each row: a tile whose wavefront stays in L2
    rows: int
    steps: int
    pieces: int  # of a row
    ahead: int  # jobs between the prefetch of a piece and its update


def choose_tiles(machine: Machine, vectors: int, vector_bytes: int, threads: int) -> Tiles:
    """Sizes the tiles for rows of so many vectors, each of which takes `vector_bytes` for all its populations.

    L1 holds the piece that is being updated, and those that are being prefetched. In the other caches, a wavefront is
    about as many planes thick as it has steps, so its steps times its rows must fit, beside what comes and goes.
    """
    first, private, shared = (machine.cache(level) for level in (1, 2, 3))
    row_bytes = vectors * vector_bytes
    pieces = max(1, min(round(2 * row_bytes / first.size), vectors // 3))
    share = max(private.size, shared.size // min(threads, shared.cores))
    outer = max(4, math.isqrt(share * 3 // 8 // row_bytes))
    inner = max(2, math.isqrt(private.size * 2 // 3 * pieces // row_bytes))
    return Tiles(
        depth=min(outer * 3 // 2, MAX_DEPTH),
        band=outer * 2 // 3,
        planes=2 * inner,
        rows=inner,
        # The cuts move with each step, and must stay clear of the row's last two vectors, which both meet its first.
        steps=inner if pieces == 1 else min(inner, vectors // pieces - 1),
        pieces=pieces,
        ahead=max(1, min(first.size // 3 * pieces // row_bytes, MAX_AHEAD)),
    )


def team_size(machine: Machine, field_bytes: int, threads: int) -> int:
    """Returns how many of the threads get work. A share that fits in L1 is done sooner than it is handed over."""
    return max(1, min(threads, field_bytes // machine.cache(1).size))


def split_threads(nx: int, ny: int, threads: int) -> tuple[int, int]:
    """Regions along x and along y: as many as there are threads, with the thinnest as thick as it can be."""
    splits = [(along_x, along_y) for along_x in range(1, threads + 1) for along_y in [threads // along_x]]
    splits = [(min(along_x, max(1, nx // 2)), min(along_y, max(1, ny // 2))) for along_x, along_y in splits]

    def merit(split: tuple[int, int]) -> tuple[int, int, int]:
        depths = (deepest(length, parts) for length, parts in zip((nx, ny), split, strict=True) if parts > 1)
        return split[0] * split[1], min(depths, default=0), split[0]

    return max(splits, key=merit)


def deepest(length: int, parts: int) -> int:
    """How many steps regions that shrink at both ends can take."""
    return length // parts // 2 + 1


def ring_phases(length: int, parts: int) -> list[list[Span]]:
    """The spans of each phase, along an axis that wraps round."""
    if parts == 1:
        return [[(0, length, 1, 1)]]  # the whole ring, starting a row later each step
    shrinking, wedges = line_phases((0, length, 1, -1), parts)
    return [shrinking, [*wedges, (length, length, -1, 1)]]


def line_phases(whole: Span, parts: int, inner: Span | None = None) -> list[list[Span]]:
    """Along an axis with two ends. The first phase keeps to `inner`."""
    low, high, low_slope, high_slope = inner or whole
    cuts = [low + (high - low) * part // parts for part in range(parts + 1)]
    shrinking = [
        (start, end, 1 if part else low_slope, -1 if part < parts - 1 else high_slope)
        for part, (start, end) in enumerate(itertools.pairwise(cuts))
    ]
    wedges = [(cut, cut, -1, 1) for cut in cuts[1:-1]]
    wedges += [(whole[0], low, 1, 1)] * (whole[0] < low) + [(high, whole[1], -1, -1)] * (high < whole[1])
    return [shrinking, wedges] if wedges else [shrinking]


def regions(axes: Sequence[list[list[Span]]]) -> list[Array]:
    """For each phase, `[region, axis]` spans. The regions of one phase are independent of each other."""
    return [np.array(list(itertools.product(*phase)), np.int64) for phase in itertools.product(*axes)]


def shares(lengths: tuple[int, int], split: tuple[int, int]) -> Array:
    """Returns regions that cover all rows, and lie in the order and about the place of those of the first phase."""
    axes = zip(lengths, split, strict=True)
    return regions([line_phases((0, length, 0, 0), parts) for length, parts in axes])[0]
