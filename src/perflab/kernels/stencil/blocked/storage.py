"""How a block lies in memory for temporal blocking.

Along an axis with several ranks, it has ghost layers for all steps between two exchanges. Along any other it wraps
round, between walls too.
"""

import math
from functools import cached_property

import numpy as np

from perflab.kernels.arguments import Unsuitable
from perflab.kernels.jit import vector_bits
from perflab.kernels.stencil.block import Box, Triple
from perflab.kernels.stencil.exchange import Message, as_runs
from perflab.kernels.stencil.layout import Layout, wrapped
from perflab.kernels.stencil.setup import Setup

_SHORT_ROW = 4  # vectors: below this, the ends of a row cost more than its inside
_NEVER = 2**62


def _usual_period(length: int) -> int:
    """Updating the halo costs period / length, and a pass over the memory about 1 / period."""
    return max(1, min(length // 2 * 2, 2 * round(math.sqrt(length) / 2)))


class Storage:
    def __init__(self, setup: Setup) -> None:
        self._setup, block = setup, setup.block
        self.cut = [count > 1 for count in block.ranks]
        self.thinnest = min((n for n, cut in zip(block.shape, self.cut, strict=True) if cut), default=0)
        self.period = (setup.halo_depth or _usual_period(self.thinnest)) if self.thinnest else _NEVER
        self.halo = (
            self.period + self.period % 2 if self.thinnest else 0
        )  # beginning with an odd step takes one more
        if self.halo > self.thinnest:
            raise Unsuitable(
                f"a halo_depth of {self.period} needs blocks of {self.halo} cells, not {self.thinnest}"
            )
        # Beyond a wall there is one layer, which only lends its slots.
        self._pads = [
            [cut * (1 if block.has_wall(axis, side) else self.halo) for side in (-1, 1)]
            for axis, cut in enumerate(self.cut)
        ]
        self.stored = [length + sum(pads) for length, pads in zip(block.shape, self._pads, strict=True)]
        self.itemsize = np.dtype(setup.precision).itemsize
        self.lanes = vector_bits() // (8 * self.itemsize) if max(block.shape) >= 16 else 1
        self.order = self._choose_order()
        self.nx, self.ny, self.nz = (self.stored[axis] for axis in self.order)
        self.vectors = -(-self.nz // self.lanes)  # in a row, of one population
        self.row_size = self.vectors * setup.model.size * self.lanes
        self.size = self.nx * self.ny * self.row_size

    def _choose_order(self) -> Triple:
        """The model is symmetric, so any axis can be the row: the shortest that fills vectors well, and has no halo.

        Short rows let more of them fit in cache. An axis with a halo comes first, as its layers then are contiguous;
        otherwise the longest, for threads to divide.
        """
        shape, cut = self._setup.block.shape, self.cut
        long_enough = [axis for axis in (2, 1, 0) if shape[axis] >= _SHORT_ROW * self.lanes]
        row = (
            min(long_enough, key=lambda a: (cut[a], shape[a]))
            if long_enough
            else max((2, 1, 0), key=shape.__getitem__)
        )
        first, second = sorted({0, 1, 2} - {row}, key=lambda axis: (not cut[axis], -shape[axis]))
        return first, second, row

    @property
    def bytes_needed(self) -> int:
        """With the halo's buffers, and the lists of its slots if they lie within the rows."""
        ghosts = self.size - self.size * math.prod(self._setup.block.shape) // math.prod(self.stored)
        return self.itemsize * (self.size + 2 * ghosts) + 64 * ghosts * self.cut[self.order[2]]

    @cached_property
    def layout(self) -> Layout:
        """`f[x, y, i, q, lane]`: see `row`."""
        model, stretches = self._setup.model, np.array_split(np.arange(self.nz), self.lanes)
        row = np.concatenate(
            [np.arange(len(cells)) * model.size * self.lanes + lane for lane, cells in enumerate(stretches)]
        )
        offsets = np.arange(self.nx) * self.ny * self.row_size, np.arange(self.ny) * self.row_size, row
        slots = [
            model.velocities.index(tuple(c[axis] for axis in self.order)) * self.lanes
            for c in model.velocities
        ]
        by_axis = [wrapped(offsets[self.order.index(axis)]) for axis in range(3)]
        return Layout(self.order, [low for low, _ in self._pads], by_axis, np.array(slots), self.size)

    @property
    def updated(self) -> Box:
        """The block with its ghosts."""
        block = self._setup.block
        return tuple(
            range(0 if block.has_wall(axis, -1) else -low, length + (0 if block.has_wall(axis, 1) else high))
            for axis, (length, (low, high)) in enumerate(zip(block.shape, self._pads, strict=True))
        )

    def message(self, peer: int, tag: int, box: Box) -> Message:
        """Of all slots of these cells."""
        layout, row = self.layout, self.order[2]
        if self.cut[row]:
            runs = as_runs(np.add.outer(layout.places(box, 0) - layout.slots[0], layout.slots).ravel())
        else:
            firsts = layout.places((*box[:row], range(1), *box[row + 1 :]), 0) - layout.slots[0]
            runs = as_runs(firsts, length=self.row_size)
        return Message(peer, tag, int(runs[:, 2].sum()), runs)
