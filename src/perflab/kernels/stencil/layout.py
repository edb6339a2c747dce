"""Where the populations of each cell lie in a flat array.

A cell has one slot per population. Before an even step, population q has arrived in its cell's slot q. Before an odd
step it still lies with the cell that sends it, in the opposite slot. The AA pattern takes the two in turn and writes
where it has read; pulling reads as an odd step does, and writes as an even one into a second field.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from perflab.kernels.memory import Array
from perflab.kernels.stencil.block import Box, Triple
from perflab.kernels.stencil.physics import Model


@dataclass(frozen=True)
class Layout:
    """A slot's place is the sum of an offset for each coordinate, and one for the slot."""

    order: Triple  # the axes, from the slowest to the one along which rows run
    pads: Sequence[int]  # cells that are stored before the block's first, along each axis
    offsets: Sequence[
        Array
    ]  # of every stored coordinate, with the last again before them and the first after
    slots: Array
    size: int

    def along(self, axis: int, cells: range, shift: int = 0) -> Array:
        first = 1 + self.pads[axis] + shift + cells.start
        return self.offsets[axis][first : first + len(cells)]

    def places(self, box: Box, slot: int, shift: Sequence[int] = (0, 0, 0)) -> Array:
        """Of one slot of every cell, in the order of storage."""
        axes = [self.along(axis, box[axis], shift[axis]) for axis in self.order]
        return np.asarray(functools.reduce(np.add.outer, axes).ravel() + self.slots[slot])

    def arriving(self, model: Model, box: Box, parity: int) -> list[Array]:
        """`[coordinate, population]` for each axis in the order of storage. Their sums are the places to read."""
        tables = [
            np.transpose([self.along(axis, box[axis], -parity * c[axis]) for c in model.velocities]).copy()
            for axis in self.order
        ]
        tables[0] += self.slots[::-1] if parity else self.slots
        return tables


def wrapped(offsets: Array) -> Array:
    return np.concatenate([offsets[-1:], offsets, offsets[:1]])
