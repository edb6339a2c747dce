"""Advances a block by passes of many steps. Of its ghost layers, each step updates one fewer."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import numpy as np

from perflab.hardware.processor import this_machine
from perflab.kernels.jit import entry_point
from perflab.kernels.memory import Array, zeros
from perflab.kernels.stencil.block import Box, directions
from perflab.kernels.stencil.blocked import tiling, walls
from perflab.kernels.stencil.blocked.addresses import describe_rows
from perflab.kernels.stencil.blocked.jobs import new_queues
from perflab.kernels.stencil.blocked.storage import Storage
from perflab.kernels.stencil.blocked.sweep import sweep
from perflab.kernels.stencil.blocked.touch import fill_at_rest
from perflab.kernels.stencil.engine import Engine
from perflab.kernels.stencil.exchange import Exchange
from perflab.kernels.stencil.links import border, received
from perflab.kernels.stencil.setup import OVERLAPPING, Setup
from perflab.kernels.threads import run_on
from perflab.timers import region


class Blocked(Engine):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._storage = storage = Storage(setup)
        self.require_memory(storage.bytes_needed)
        self.layout, self.field = storage.layout, zeros((storage.size,), setup.precision)
        self._rows = describe_rows(setup, storage, self.field)
        self._walls = walls.find_walls(setup, storage)
        self._can_overlap = storage.thinnest >= 4 and not storage.cut[storage.order[2]]
        self._split, self._tiles = self._choose_tiles()
        self._age = self._opening = 0  # steps since the last exchange, and the parity of the first of them
        self._regions: dict[tuple[int, bool], list[Array]] = {}
        self._ghosts: list[Box] = []
        self._is_touched = False
        self._queues = new_queues(math.prod(parts + 2 for parts in self._split))
        # A single step has nothing to reuse, and runs through the memory in order.
        self._flat = self._tiles._replace(band=storage.ny, planes=1, rows=storage.ny, pieces=1)
        fixed = self.field, self._rows, self._walls
        code = entry_point(sweep, *fixed, self._phases(0, False)[0], self._queues, self._tiles, 1, 0)
        self._kernel = partial(code, *fixed)
        self._exchange = self._plan_exchange()

    def _choose_tiles(self) -> tuple[tuple[int, int], tiling.Tiles]:
        setup, storage, outer = self.setup, self._storage, self.layout.order[:2]
        shrinks = [
            storage.cut[axis] and self._can_overlap and setup.strategy in OVERLAPPING for axis in outer
        ]
        nx, ny = (setup.block.shape[axis] - 2 * inner for axis, inner in zip(outer, shrinks, strict=True))
        machine, vector_bytes = this_machine(), storage.lanes * storage.itemsize * setup.model.size
        team = tiling.team_size(machine, storage.size * storage.itemsize, setup.threads)
        split, sharers = tiling.split_threads(nx, ny, team), team * math.prod(setup.block.ranks)
        tiles = tiling.choose_tiles(machine, storage.vectors, vector_bytes, sharers)
        limits = [
            tiling.deepest(n, parts)
            for n, parts, inner in zip((nx, ny), split, shrinks, strict=True)
            if parts > 1 or inner
        ]
        return split, tiles._replace(depth=min([tiles.depth, *limits]))

    def _plan_exchange(self) -> Exchange:
        sends, receives, block, storage = [], [], self.setup.block, self._storage
        for tag, direction in enumerate(directions(storage.cut)):
            box = border(self.setup, direction, storage.halo)
            if (peer := block.neighbour(direction)) is not None:
                sends.append(storage.message(peer, tag, box))
            if (peer := block.neighbour([-side for side in direction])) is not None:
                self._ghosts.append(received(self.setup, direction, box))
                receives.append(storage.message(peer, tag, self._ghosts[-1]))
        # Whole planes need no copy, unless they change while they are being sent.
        in_place = self.strategy not in OVERLAPPING and not any(
            storage.cut[axis] for axis in storage.order[1:]
        )
        return Exchange(self.setup, sends, receives, direct=in_place)

    @contextmanager
    def restarting(self) -> Iterator[None]:
        storage = self._storage
        self.parity, self._age = 0, storage.period if storage.halo else 0
        if storage.nz % storage.lanes or storage.halo or not self._is_touched:
            # Each thread touches its own rows first. Spare and ghost cells are updated too, and must hold numbers.
            weights = np.array(self.setup.model.weights, self.setup.precision)
            shares = tiling.shares((storage.nx, storage.ny), self._split)
            run_on(
                self.setup.threads,
                fill_at_rest,
                self.field,
                weights,
                shares,
                storage.plane_size,
                storage.stride,
            )
            self._is_touched = True
        yield
        self._move(self.setup.block.box, 0, to_field=False)

    def settle(self) -> None:
        self._move(self.setup.block.box, self.parity, to_field=True)

    def advance(self, steps: int) -> None:
        while steps:
            overlapping = self._age == self._storage.period and self._renew_ghosts()
            left = min(steps, self._storage.period - self._age)
            passes = -(-left // self._tiles.depth)
            depth = -(-left // passes)
            first, *others = self._phases(self._age + self._opening if self._storage.halo else 0, overlapping)
            if overlapping:
                self._sweep_beside_exchange(first, depth)
            else:
                self._sweep(first, depth)
            if overlapping or depth > 1:  # Otherwise the wedges are empty.
                for phase in others:
                    self._sweep(phase, depth)
            steps, self._age, self.parity = steps - depth, self._age + depth, (self.parity + depth) % 2

    def _renew_ghosts(self) -> bool:
        """Whether they are still on their way. What a cell has sent into a wall travels in the cell's own slot."""
        self._age, self._opening = 0, self.parity
        if self.strategy == "kernelOnly":
            return False
        overlapping = self._can_overlap and self.strategy in OVERLAPPING
        with self.waiting():
            self._move(self.setup.block.box, 0, to_field=True)
            self._exchange.start(self.field, self.setup.threads)
            if not overlapping:
                self._receive(self.setup.threads)
        return overlapping

    def _receive(self, team: int) -> None:
        self._exchange.finish(self.field, team)
        for box in self._ghosts:
            self._move(box, 0, to_field=False)

    def _sweep_beside_exchange(self, regions: Array, depth: int) -> None:
        with ThreadPoolExecutor(1) as helper:
            arrival = helper.submit(self._receive, 1) if self.strategy == "complexOverlap" else None
            self._sweep(regions, depth)
            with self.waiting():
                if arrival:
                    arrival.result()
                else:
                    self._receive(self.setup.threads)

    def _sweep(self, regions: Array, depth: int) -> None:
        tiles = self._tiles if depth > 1 else self._flat
        with region("kernel"):
            if len(regions) == 1:  # It starts no team.
                self._kernel(regions, self._queues, tiles, depth, self.parity)
            else:
                run_on(self.setup.threads, self._kernel, regions, self._queues, tiles, depth, self.parity)

    def _phases(self, spent: int, overlapping: bool) -> list[Array]:
        """`spent` ghost layers are out of date. With `overlapping`, the first phase needs none."""
        if (spent, overlapping) not in self._regions:
            axes = zip(self.layout.order[:2], self._split, strict=True)
            self._regions[spent, overlapping] = tiling.regions(
                [self._spans(*axis, spent, overlapping) for axis in axes]
            )
        return self._regions[spent, overlapping]

    def _spans(self, axis: int, parts: int, spent: int, overlapping: bool) -> list[list[tiling.Span]]:
        length = self._storage.stored[axis]
        if not self._storage.cut[axis]:
            return tiling.ring_phases(length, parts)
        low, high = (not self.setup.block.has_wall(axis, side) for side in (-1, 1))
        whole, inner = (
            (k if low else 1, length - (k if high else 1), int(low), -high)
            for k in (spent, spent + self._storage.halo)
        )
        return tiling.line_phases(whole, parts, inner if overlapping else None)

    def _move(self, box: Box, parity: int, to_field: bool) -> None:
        if len(self._walls.values):
            rows = [
                [self.layout.pads[axis] + end for end in (box[axis].start, box[axis].stop)]
                for axis in self.layout.order[:2]
            ]
            walls.move(self.field, self._walls, np.transpose(rows).copy(), parity, to_field)
