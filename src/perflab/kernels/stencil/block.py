"""One rank's block of the box: where it lies, and what it borders on."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

Triple = tuple[int, int, int]
Box = tuple[range, ...]  # cells along x, y and z, counted from the block's first


def decompose(ranks: int, order: object) -> Triple:
    """Hands out the prime factors, smallest first, to the axes in this order, round and round."""
    if not isinstance(order, str) or not order or not {*order} <= {*"xyz"}:
        raise ValueError(f"decomposition must be letters of x, y and z, such as yzx, not {order!r}")
    counts, axes, factor = dict.fromkeys("xyz", 1), itertools.cycle(order), 2
    while ranks > 1:
        if ranks % factor:
            factor += 1
        else:
            ranks //= factor
            counts[next(axes)] *= factor
    return counts["x"], counts["y"], counts["z"]


def shifted(box: Box, by: Sequence[int]) -> Box:
    return tuple(range(cells.start + step, cells.stop + step) for cells, step in zip(box, by, strict=True))


@dataclass(frozen=True)
class Block:
    shape: Triple
    ranks: Triple  # along each axis
    rank: int
    walls: tuple[bool, ...]  # whether each axis of the whole box ends in walls, or else wraps round

    @property
    def box(self) -> Box:
        return tuple(map(range, self.shape))

    @cached_property
    def position(self) -> list[int]:
        return [*map(int, np.unravel_index(self.rank, self.ranks))]

    @property
    def window(self) -> tuple[slice, ...]:
        """Its part of the whole box."""
        return tuple(slice(k * n, (k + 1) * n) for k, n in zip(self.position, self.shape, strict=True))

    def has_wall(self, axis: int, side: int) -> bool:
        """`side` is -1 or 1."""
        return self.walls[axis] and not 0 <= self.position[axis] + side < self.ranks[axis]

    def neighbour(self, direction: Sequence[int]) -> int | None:
        if any(side and self.has_wall(axis, side) for axis, side in enumerate(direction)):
            return None
        return int(np.ravel_multi_index(tuple(np.add(self.position, direction)), self.ranks, mode="wrap"))

    def split(self, thickness: Sequence[int]) -> tuple[Box, list[Box]]:
        """The inside, and the boxes of the shell. There is no shell at a wall, as nothing comes from there."""
        inside, shell = list(self.box), []
        for axis in (2, 1, 0):
            length = self.shape[axis]
            low, high = (0 if self.has_wall(axis, side) else thickness[axis] for side in (-1, 1))
            for cells in filter(None, (range(low), range(length - high, length))):
                shell.append((*inside[:axis], cells, *inside[axis + 1 :]))
            inside[axis] = range(low, length - high)
        return tuple(inside), shell


def directions(axes: Sequence[bool]) -> Iterator[tuple[int, ...]]:
    """To all neighbours along these axes."""
    return filter(any, itertools.product(*((-1, 0, 1) if along else (0,) for along in axes)))
