"""How a block lies in memory for temporal blocking.

Along an axis with several ranks, it has ghost layers for all steps between two exchanges. Along any other it wraps
round, between walls too.
"""

import math
from functools import cached_property

import numpy as np

from perflab.kernels.arguments import Unsuitable
from perflab.kernels.jit import vector_bits
from perflab.kernels.memory import CACHE_LINE
from perflab.kernels.stencil.block import Box, Triple
from perflab.kernels.stencil.exchange import Message, as_runs
from perflab.kernels.stencil.layout import Layout, wrapped
from perflab.kernels.stencil.setup import Setup

_SHORT_ROW = 4  # vectors: below this, the ends of a row cost more than its inside
_PAGE = 4096
_NEVER = 2**62


def _usual_period(length: int) -> int:
    """Updating the halo costs period / length, and a pass over the memory about 1 / period."""
    return max(1, min(length // 2 * 2, 2 * round(math.sqrt(length) / 2)))


def _padded(size: int) -> int:
    """Returns the bytes from one population of a row to the next, in whole cache lines.

    The sets of an L1 cache repeat every page, so a multiple of half a page would put all populations in two sets.
    """
    size += -size % CACHE_LINE
    return size if size % (_PAGE // 2) else size + CACHE_LINE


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
        self.stride = _padded(self.vectors * self.lanes * self.itemsize) // self.itemsize
        self.row_size = self.stride * setup.model.size
        # An odd number of rows spreads the planes over the sets of the caches.
        self.plane_size = (self.ny | 1) * self.row_size
        self.size = self.nx * self.plane_size

    def _choose_order(self) -> Triple:
        """Returns the axes from the slowest to that of the rows. The model is symmetric, so any order will do.

        Rows should fill a few vectors and have no halo, and short ones let more fit in cache. Of the axes that are
        nearly the shortest, the one that wastes the least wins, where starting a row counts as one more vector. An
        axis with a halo comes first, as its layers then are contiguous. Otherwise the longest does, for threads to
        divide.
        """
        shape, cut, lanes = self._setup.block.shape, self.cut, self.lanes
        axes = [axis for axis in (2, 1, 0) if shape[axis] >= _SHORT_ROW * lanes]
        axes = [axis for axis in axes if not cut[axis]] or axes or [max((2, 1, 0), key=shape.__getitem__)]
        shortest = min(shape[axis] for axis in axes)
        row = min(
            (axis for axis in axes if shape[axis] <= 1.5 * shortest),
            key=lambda axis: (math.ceil(shape[axis] / lanes) + 1) / shape[axis],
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
        """`f[x, y, q, i, lane]`: see `row`."""
        model, stretches = self._setup.model, np.array_split(np.arange(self.nz), self.lanes)
        row = np.concatenate(
            [np.arange(len(cells)) * self.lanes + lane for lane, cells in enumerate(stretches)]
        )
        offsets = np.arange(self.nx) * self.plane_size, np.arange(self.ny) * self.row_size, row
        slots = [
            model.velocities.index(tuple(c[axis] for axis in self.order)) * self.stride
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
