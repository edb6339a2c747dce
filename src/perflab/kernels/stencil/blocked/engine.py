"""Advances a block by passes of many steps.

Along an axis with several ranks, the block has ghost layers for all steps between two exchanges, and updates one
fewer of them in each. Along any other it wraps round, between walls too.
"""

import functools
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from perflab.hardware.processor import this_machine
from perflab.kernels.arguments import Unsuitable
from perflab.kernels.jit import vector_bits
from perflab.kernels.memory import Array, zeros
from perflab.kernels.stencil.block import Box, Triple, directions
from perflab.kernels.stencil.blocked import tiling, walls
from perflab.kernels.stencil.blocked.row import prefetch_distance, row_kernel
from perflab.kernels.stencil.blocked.sweep import Rows, sweep
from perflab.kernels.stencil.engine import Engine
from perflab.kernels.stencil.exchange import Exchange, Message, as_runs
from perflab.kernels.stencil.layout import Layout, wrapped
from perflab.kernels.stencil.links import border, received
from perflab.kernels.stencil.setup import OVERLAPPING, Setup
from perflab.kernels.threads import run_on
from perflab.timers import region

_SHORT_ROW = 4  # vectors: below this, the ends of a row cost more than its inside


def _storage_order(shape: Triple, cut: list[bool], lanes: int) -> Triple:
    """The model is symmetric, so any axis can be the row: the shortest that fills vectors well, and has no halo.

    Short rows let more of them fit in cache. An axis with a halo comes first, as its layers then are contiguous;
    otherwise the longest, for threads to divide.
    """
    long_enough = [axis for axis in (2, 1, 0) if shape[axis] >= _SHORT_ROW * lanes]
    row = (
        min(long_enough, key=lambda a: (cut[a], shape[a]))
        if long_enough
        else max((2, 1, 0), key=shape.__getitem__)
    )
    first, second = sorted({0, 1, 2} - {row}, key=lambda axis: (not cut[axis], -shape[axis]))
    return first, second, row


def _usual_depth(length: int) -> int:
    """Updating the halo costs depth / length, and a pass over the memory about 2 / depth."""
    return min(length // 2 * 2, 2 * round(math.sqrt(length) / 2))


class Blocked(Engine):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        block, model = setup.block, setup.model
        self._cut = [count > 1 for count in block.ranks]
        shortest = min((n for n, cut in zip(block.shape, self._cut, strict=True) if cut), default=0)
        self._period = (setup.halo_depth or max(1, _usual_depth(shortest))) if shortest else 2**62
        self._halo = (
            self._period + self._period % 2 if shortest else 0
        )  # beginning with an odd step takes one more
        if self._halo > shortest:
            raise Unsuitable(
                f"a halo_depth of {self._period} needs blocks of {self._halo} cells, not {shortest}"
            )
        # Beyond a wall there is one layer, which only lends its slots.
        self._pads = [
            [cut * (1 if block.has_wall(axis, side) else self._halo) for side in (-1, 1)]
            for axis, cut in enumerate(self._cut)
        ]
        self._stored = [length + sum(pads) for length, pads in zip(block.shape, self._pads, strict=True)]
        self._lanes = (
            vector_bits() // (8 * np.dtype(setup.precision).itemsize) if max(block.shape) >= 16 else 1
        )
        order = _storage_order(block.shape, self._cut, self._lanes)
        nx, ny, nz = (self._stored[axis] for axis in order)
        length, itemsize = -(-nz // self._lanes), np.dtype(setup.precision).itemsize
        self._row_size = length * model.size * self._lanes
        size = nx * ny * self._row_size
        ghosts = size - size * math.prod(block.shape) // math.prod(self._stored)
        self.require_memory(itemsize * (size + ghosts * (2 + 4 * self._cut[order[2]])))
        self.layout = self._lay_out(order)
        self.field = zeros((size,), setup.precision)
        if nz % self._lanes or shortest:  # spare and ghost cells are updated too, and must hold numbers
            self.field.reshape(-1, model.size, self._lanes)[...] = np.array(model.weights)[:, None]
        self._constants = np.array(
            [*setup.constants[:2], *(setup.constants[2 + axis] for axis in order)], setup.precision
        )
        even, odd = (row_kernel(model, setup.precision, self._lanes, odd).address for odd in (False, True))
        addresses = even, odd, self.field.ctypes.data, self._constants.ctypes.data
        self._rows = Rows(
            nx,
            ny,
            length * model.size,
            *addresses,
            length,
            (nz - 1) % self._lanes + 1,
            int(1.5 * length <= prefetch_distance(model)),
        )
        updated = tuple(
            range(0 if block.has_wall(axis, -1) else -low, n + (0 if block.has_wall(axis, 1) else high))
            for axis, (n, (low, high)) in enumerate(zip(block.shape, self._pads, strict=True))
        )
        self._walls = walls.find_walls(setup, self.layout, updated)
        self._can_overlap = bool(shortest >= 4 and not self._cut[order[2]])
        self._split, self._tiles = self._choose_tiles(itemsize * self._row_size)
        self._age = self._opening = 0  # steps since the last exchange, and the parity of the first of them
        self._regions = functools.cache(self._find_regions)
        self._ghosts: list[Box] = []
        self._exchange = self._plan_exchange()

    def _lay_out(self, order: Triple) -> Layout:
        """`f[x, y, i, q, lane]`: see `row`."""
        model, (nx, ny, nz) = self.setup.model, (self._stored[axis] for axis in order)
        stretches = np.array_split(np.arange(nz), self._lanes)
        row = np.concatenate(
            [np.arange(len(cells)) * model.size * self._lanes + lane for lane, cells in enumerate(stretches)]
        )
        offsets = dict(
            zip(
                order, (np.arange(nx) * ny * self._row_size, np.arange(ny) * self._row_size, row), strict=True
            )
        )
        slots = [
            model.velocities.index(tuple(c[axis] for axis in order)) * self._lanes for c in model.velocities
        ]
        pads = [low for low, _ in self._pads]
        return Layout(
            order,
            pads,
            [wrapped(offsets[axis]) for axis in range(3)],
            np.array(slots),
            nx * ny * self._row_size,
        )

    def _choose_tiles(self, row_bytes: int) -> tuple[tuple[int, int], tiling.Tiles]:
        setup, outer = self.setup, self.layout.order[:2]
        shrinks = [self._cut[axis] and self._can_overlap and setup.strategy in OVERLAPPING for axis in outer]
        nx, ny = (setup.block.shape[axis] - 2 * inner for axis, inner in zip(outer, shrinks, strict=True))
        split = tiling.split_threads(nx, ny, setup.threads)
        tiles = tiling.choose_tiles(this_machine(), row_bytes, setup.threads * math.prod(setup.block.ranks))
        limits = [
            tiling.deepest(n, parts)
            for n, parts, inner in zip((nx, ny), split, shrinks, strict=True)
            if parts > 1 or inner
        ]
        return split, tiles._replace(depth=min([tiles.depth, *limits]))

    def _plan_exchange(self) -> Exchange:
        sends, receives, block = [], [], self.setup.block
        for tag, direction in enumerate(directions(self._cut)):
            box = border(self.setup, direction, self._halo)
            if (peer := block.neighbour(direction)) is not None:
                sends.append(self._message(peer, tag, box))
            if (peer := block.neighbour([-side for side in direction])) is not None:
                self._ghosts.append(received(self.setup, direction, box))
                receives.append(self._message(peer, tag, self._ghosts[-1]))
        # What is being sent must not change, so an overlap needs a copy.
        return Exchange(
            self.setup,
            sends,
            receives,
            lambda m: (
                self.strategy not in OVERLAPPING and not self._cut[self.layout.order[1]] and len(m.runs) == 1
            ),
        )

    def _message(self, peer: int, tag: int, box: Box) -> Message:
        layout, row = self.layout, self.layout.order[2]
        if self._cut[row]:
            runs = as_runs(np.add.outer(layout.places(box, 0) - layout.slots[0], layout.slots).ravel())
        else:
            firsts = layout.places((*box[:row], range(1), *box[row + 1 :]), 0) - layout.slots[0]
            runs = as_runs(firsts, length=self._row_size)
        return Message(peer, tag, int(runs[:, 2].sum()), runs)

    def fill(self, density: Array, velocity: Array) -> None:
        self.parity, self._age = 0, self._period if any(self._cut) else 0
        super().fill(density, velocity)
        self._move(self.setup.block.box, 0, pushed=True, deposit=False)

    def settle(self) -> None:
        self._move(self.setup.block.box, self.parity, pushed=True, deposit=True)

    def advance(self, steps: int) -> None:
        while steps:
            overlapping = False
            if self._age == self._period:
                self._age, self._opening = 0, self.parity
                if self.strategy != "kernelOnly":
                    overlapping = self._can_overlap and self.strategy in OVERLAPPING
                    with self.waiting():
                        self._move(self.setup.block.box, 0, pushed=False, deposit=True)
                        self._exchange.start(self.field, self.setup.threads)
                        if not overlapping:
                            self._receive(self.setup.threads)
            left = min(steps, self._period - self._age)
            depth = -(-left // -(-left // self._tiles.depth))
            first, *others = self._regions(self._age + self._opening if any(self._cut) else 0, overlapping)
            if overlapping and self.strategy == "complexOverlap":
                with ThreadPoolExecutor(1) as helper:
                    arrival = helper.submit(self._receive, 1)
                    self._sweep(first, depth)
                    with self.waiting():
                        arrival.result()
            else:
                self._sweep(first, depth)
                if overlapping:
                    with self.waiting():
                        self._receive(self.setup.threads)
            for phase in others:
                self._sweep(phase, depth)
            steps, self._age, self.parity = steps - depth, self._age + depth, (self.parity + depth) % 2

    def _receive(self, team: int) -> None:
        self._exchange.finish(self.field, team)
        for box in self._ghosts:
            self._move(box, 0, pushed=False, deposit=False)

    def _sweep(self, regions: Array, depth: int) -> None:
        with region("kernel"):
            tiles = self._tiles._replace(depth=depth)
            run_on(
                self.setup.threads, sweep, self.field, self._rows, self._walls, regions, tiles, self.parity
            )

    def _find_regions(self, spent: int, overlapping: bool) -> list[Array]:
        """`spent` ghost layers are out of date. With `overlapping`, the first phase needs none."""
        axes = []
        for axis, parts in zip(self.layout.order[:2], self._split, strict=True):
            length = self._stored[axis]
            low, high = (not self.setup.block.has_wall(axis, side) for side in (-1, 1))
            whole, inner = (
                (k if low else 1, length - (k if high else 1), int(low), -high)
                for k in (spent, spent + self._halo)
            )
            axes.append(
                tiling.line_phases(whole, parts, inner if overlapping else None)
                if self._cut[axis]
                else tiling.ring_phases(length, parts)
            )
        return tiling.regions(axes)

    def _move(self, box: Box, parity: int, pushed: bool, deposit: bool) -> None:
        if len(self._walls.values):
            rows = [
                [self.layout.pads[axis] + end for end in (box[axis].start, box[axis].stop)]
                for axis in self.layout.order[:2]
            ]
            walls.move(self.field, self._walls, np.transpose(rows).copy(), parity, pushed, deposit)
