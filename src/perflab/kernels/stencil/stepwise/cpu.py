"""Single steps on the CPU."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter, thread_time

import numpy as np

from perflab.kernels.jit import vector_bits
from perflab.kernels.memory import CACHE_LINE, Array, zeros
from perflab.kernels.stencil.block import Box
from perflab.kernels.stencil.coefficients import coefficient_table
from perflab.kernels.stencil.exchange import Exchange
from perflab.kernels.stencil.links import wall_links
from perflab.kernels.stencil.setup import Setup
from perflab.kernels.stencil.stepwise import kernel
from perflab.kernels.stencil.stepwise.engine import SURFACE_BYTES, Stepwise, plain_layout
from perflab.kernels.stencil.stepwise.messages import messages
from perflab.kernels.threads import placement, run_on
from perflab.timers import region

_GHOSTED = True, True, True


class OnCpu(Stepwise):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        model, (nx, ny, nz), itemsize = setup.model, setup.block.shape, np.dtype(setup.precision).itemsize
        self.layout = plain_layout(setup, _GHOSTED, CACHE_LINE)
        self.require_memory(
            self.layout.size * itemsize * (2 - setup.in_place) + SURFACE_BYTES * (nx * ny + ny * nz + nz * nx)
        )
        fields = [zeros((self.layout.size,), setup.precision) for _ in range(2 - setup.in_place)]
        self.field, self.spare = fields[0], fields[-1]
        self.exchanges = {
            parity: Exchange(
                setup,
                *messages(setup, self.layout, _GHOSTED, parity, setup.scheme == "slices"),
                direct=setup.scheme == "datatypes",
            )
            for parity in self.parities
        }
        self._links = {box: wall_links(setup, self.layout, box) for box in (self.inside, *self.shell)}
        self._coefficients = coefficient_table(model, setup.constants, setup.precision)
        self._kernel = kernel.stretch_kernel(
            model, setup.precision, vector_bits() // (8 * itemsize) if setup.vectorised else 1
        )
        self._streams = {parity: self._find_streams(parity) for parity in self.parities}
        self._rows = {box: self._find_rows(box) for box in (setup.block.box, self.inside, *self.shell)}
        self._helper = ThreadPoolExecutor(1, initializer=_take_other_cpus)

    def restore(self, populations: Array) -> None:
        shape = self.setup.block.shape[::-1]  # Filling lets each thread be the first to touch its planes.
        self.fill(np.broadcast_to(1.0, shape), np.broadcast_to(0.0, (*shape, 3)))
        super().restore(populations)

    def _find_streams(self, parity: int) -> Array:
        """The byte at which the block's first cell reads each population, and that at which it writes each."""
        corner = (range(1),) * 3
        reads, writes = (
            np.sum(self.layout.arriving(self.setup.model, corner, p), axis=(0, 1))
            for p in (parity, parity * self.setup.in_place)
        )
        return np.array([reads * self.field.itemsize, writes[::-1] * self.field.itemsize])

    def _find_rows(self, box: Box) -> tuple[Array, Array, int]:
        planes, lines = (
            self.layout.along(axis, box[axis]) - self.layout.along(axis, range(1)) for axis in (2, 1)
        )
        return planes + box[0].start, lines, len(box[0])

    def update(self, boxes: Sequence[Box], team: int) -> None:
        streams = self._streams[self.parity] + [[self.field.ctypes.data], [self.spare.ctypes.data]]
        step = kernel.Step(self._kernel.address, self._coefficients.ctypes.data, streams.ctypes.data)
        with region("kernel"):
            for box in boxes:
                run_on(team, kernel.update, step, *self._rows[box], team)

    def reflect(self, boxes: Sequence[Box], team: int) -> None:
        for places, pushes in (self._links[box] for box in boxes if len(self._links[box].pushes)):
            with region("boundaries"):
                run_on(
                    team,
                    kernel.reflect,
                    self.field,
                    places[1 - self.parity],
                    places[self.parity],
                    pushes,
                    team,
                )

    def concurrently(self) -> None:
        """This thread, the only one to call MPI, keeps one core. The inside gets the others, or shares the only one."""
        shares_core = self.setup.threads == 1
        clock = thread_time if shares_core else perf_counter

        def timed_work(boxes: Sequence[Box], team: int) -> float:
            began = clock()
            self.work(boxes, team)
            return clock() - began

        start, before = perf_counter(), self.exposed
        inside = self._helper.submit(timed_work, [self.inside], max(1, self.setup.threads - 1))
        self.exchange(1)
        busy = timed_work(self.shell, 1), inside.result()
        idle = perf_counter() - start - (sum(busy) if shares_core else max(busy))
        self.exposed = before + max(0.0, min(idle, self.exposed - before))


def _take_other_cpus() -> None:
    if others := placement()[1:]:
        os.sched_setaffinity(0, others)
