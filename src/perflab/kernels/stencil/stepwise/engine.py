"""The time-step strategies, whatever device updates the cells."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from perflab.kernels.arguments import Unsuitable
from perflab.kernels.stencil.block import Box
from perflab.kernels.stencil.engine import Engine
from perflab.kernels.stencil.exchange import Exchange
from perflab.kernels.stencil.layout import Layout, wrapped
from perflab.kernels.stencil.setup import OVERLAPPING, Setup

SURFACE_BYTES = 2000  # of buffers and tables for each cell of three faces, at most


def plain_layout(setup: Setup, ghosted: Sequence[bool], alignment: int) -> Layout:
    """`f[q, z, y, x]`. Each row's first real cell is aligned to so many bytes."""
    line = alignment // np.dtype(setup.precision).itemsize
    nx, ny, nz = (length + 2 * ghosts for length, ghosts in zip(setup.block.shape, ghosted, strict=True))
    row = -(-nx // line) * line
    # A population spans whole rows and planes, and an odd number of lines if it can, to spread over the cache sets.
    population = row * (ny | 1) * (nz | 1)
    offsets = [np.arange(nx) + (line - 1) * ghosted[0], np.arange(ny) * row, np.arange(nz) * row * (ny | 1)]
    slots = np.arange(setup.model.size) * population
    return Layout(
        (2, 1, 0), [*map(int, ghosted)], [*map(wrapped, offsets)], slots, setup.model.size * population + line
    )


class Stepwise(Engine):
    exchanges: dict[int, Exchange]  # by parity
    spare: Any  # the field that a pull writes to; the same if streaming is in place

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        block = setup.block
        self.parities = (0, 1) if setup.in_place else (1,)
        self.settled = True
        self.inside, self.shell = block.box, list[Box]()
        if setup.strategy in OVERLAPPING:
            if any(
                length <= 2 * thickness for length, thickness in zip(block.shape, setup.shell, strict=True)
            ):
                raise Unsuitable(
                    f"a block of {block.shape} is not over twice the inner_outer_split {setup.shell}"
                )
            self.inside, self.shell = block.split(setup.shell)

    @abstractmethod
    def update(self, boxes: Sequence[Box], team: int) -> None: ...

    @abstractmethod
    def reflect(self, boxes: Sequence[Box], team: int) -> None: ...

    @abstractmethod
    def concurrently(self) -> None:
        """`work` on the inside, beside `exchange` and `work` on the shell."""

    @contextmanager
    def restarting(self) -> Iterator[None]:
        self.parity, self.settled = self.parities[0], True
        if self.strategy == "kernelOnly":  # nothing else will write the ghosts
            box = tuple(
                range(-pad, n + pad) for pad, n in zip(self.layout.pads, self.setup.block.shape, strict=True)
            )
            shape = [len(box[axis]) for axis in self.layout.order]
            for field in (self.field, self.spare)[: 2 - self.setup.in_place]:
                self.write(field, box, 0, np.broadcast_to(1.0, shape), np.broadcast_to(0.0, (*shape, 3)))
        yield

    def settle(self) -> None:
        if not self.settled and self.strategy != "kernelOnly":
            self.exchange(self.setup.threads)
            self.reflect([self.inside, *self.shell], self.setup.threads)
        self.settled = True

    def advance(self, steps: int) -> None:
        for _ in range(steps):
            self.step()

    def step(self) -> None:
        team, exchange = self.setup.threads, self.exchanges[self.parity]
        if self.settled or self.strategy not in OVERLAPPING:
            self.settle()
            self.update([self.setup.block.box], team)
        elif self.strategy == "simpleOverlap":
            with self.waiting():
                exchange.start(self.field, team)
            self.work([self.inside], team)
            with self.waiting():
                exchange.finish(self.field, team)
            self.work(self.shell, team)
        else:
            self.concurrently()
        self.field, self.spare, self.settled = self.spare, self.field, False
        self.parity = 1 - self.parity if self.setup.in_place else 1

    def exchange(self, team: int) -> None:
        with self.waiting():
            self.exchanges[self.parity].start(self.field, team)
            self.exchanges[self.parity].finish(self.field, team)

    def work(self, boxes: Sequence[Box], team: int) -> None:
        self.reflect(boxes, team)
        self.update(boxes, team)
