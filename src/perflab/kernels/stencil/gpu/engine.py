"""The time-step strategies on CUDA streams."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from perflab.kernels import cuda as gpu
from perflab.kernels.arguments import Unsuitable
from perflab.kernels.cuda import THREADS, blocks_for, cuda
from perflab.kernels.memory import Array
from perflab.kernels.stencil.block import Box
from perflab.kernels.stencil.fields import HALF_SCALE, Cells, cells_of
from perflab.kernels.stencil.gpu import kernels
from perflab.kernels.stencil.gpu.exchange import GpuExchange
from perflab.kernels.stencil.links import wall_links
from perflab.kernels.stencil.setup import GPU_SCHEMES, Setup
from perflab.kernels.stencil.stepwise.engine import SURFACE_BYTES, Stepwise, plain_layout
from perflab.kernels.stencil.stepwise.messages import messages

_ALIGNMENT = 128  # bytes: what a warp reads in one go
_SLAB = 1 << 22  # cells that are uploaded at a time
_LONGEST_GRAPH = 64  # steps
_MOST_THREADS, _DEEPEST_BLOCK, _WIDEST_GRID = 1024, 64, 65535


class OnGpu(Stepwise):
    asynchronous = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        block, (nx, ny, nz) = setup.block, setup.block.shape
        if math.prod(setup.gpu_block) > _MOST_THREADS or setup.gpu_block[2] > _DEEPEST_BLOCK:
            raise Unsuitable(
                f"a CUDA block has at most {_MOST_THREADS} threads, and {_DEEPEST_BLOCK} along z, not {setup.gpu_block}"
            )
        if max(self._grid(block.box)[1:]) > _WIDEST_GRID:
            raise Unsuitable(
                f"a CUDA grid has at most {_WIDEST_GRID} blocks along y and z, not {self._grid(block.box)}"
            )
        gpu.require_gpu()
        # Unless an exchange is to be measured, the kernel itself wraps round where it can.
        ghosted = [
            bool(setup.scheme) or walled or count > 1
            for walled, count in zip(block.walls, block.ranks, strict=True)
        ]
        self.layout = plain_layout(setup, ghosted, _ALIGNMENT)
        surface = sum(
            area for area, ghosts in zip((ny * nz, nx * nz, nx * ny), ghosted, strict=True) if ghosts
        )
        gpu.require_gpu_memory(
            self.layout.size * np.dtype(setup.precision).itemsize * (2 - setup.in_place)
            + SURFACE_BYTES * surface
            + 32 * min(_SLAB, nx * ny * nz)
        )
        if self.layout.slots[1] >= 2**32:
            raise Unsuitable("a block on a GPU has fewer than 2³² cells")
        fields = [cuda.device_array(self.layout.size, setup.precision) for _ in range(2 - setup.in_place)]
        self.field, self.spare = fields[0], fields[-1]
        self._main, self._inner = cuda.stream(), cuda.stream()
        self._stream = self._main
        self._kernels = {
            parity: cuda.jit(kernels.step_function(setup, self.layout, parity)) for parity in self.parities
        }
        room = min(
            gpu.largest_block(kernel, (self.field, self.spare, *[0] * 6)) for kernel in self._kernels.values()
        )
        if math.prod(setup.gpu_block) > room:
            raise Unsuitable(
                f"this kernel's registers leave room for {room} threads in a block, not for {setup.gpu_block}"
            )
        exchanges = {
            parity: GpuExchange(
                setup,
                self.layout,
                self._main,
                *messages(setup, self.layout, ghosted, parity, setup.scheme in GPU_SCHEMES[:2]),
            )
            for parity in self.parities
        }
        self.exchanges, self._needs_host = (
            {**exchanges},
            any(exchange.needs_host for exchange in exchanges.values()),
        )
        scale = HALF_SCALE if setup.precision == "float16" else 1
        links = {box: wall_links(setup, self.layout, box) for box in (self.inside, *self.shell)}
        self._links = {
            box: [*map(cuda.to_device, (*places, pushes * scale))]
            for box, (places, pushes) in links.items()
            if len(pushes)
        }
        self._graphs: dict[tuple[object, ...], gpu.Graph] = {}
        self._launched: set[str] = set()  # strategies whose kernels are all loaded, which a capture needs

    def _grid(self, box: Box) -> tuple[int, ...]:
        return tuple(
            -(-len(cells) // threads) for cells, threads in zip(box, self.setup.gpu_block, strict=True)
        )

    def advance(self, steps: int) -> None:
        if gpu.SIMULATED or (self._needs_host and self.strategy != "kernelOnly"):
            return super().advance(steps)
        while steps:
            count = (
                min(steps, _LONGEST_GRAPH) // 2 * 2
            )  # two steps leave the parity and the fields as they were
            if self.settled or not count or self.strategy not in self._launched:
                count = 1 if self.settled else min(steps, 2)
                super().advance(count)
                self._launched |= {self.strategy} if count == 2 else set()
            else:
                if (key := (count, self.parity, id(self.field), self.strategy)) not in self._graphs:
                    self._graphs[key] = gpu.Graph(self._main, partial(super().advance, count))
                self._graphs[key].launch()
            steps -= count
        return None

    def update(self, boxes: Sequence[Box], team: int) -> None:
        for box in boxes:
            corners = *(cells.start for cells in box), *(cells.stop for cells in box)
            self._kernels[self.parity][self._grid(box), self.setup.gpu_block, self._stream](
                self.field, self.spare, *corners
            )

    def reflect(self, boxes: Sequence[Box], team: int) -> None:
        for *places, pushes in (self._links[box] for box in boxes if box in self._links):
            launch = kernels.reflect[blocks_for(len(pushes)), THREADS, self._stream]
            launch(self.field, places[1 - self.parity], places[self.parity], pushes)

    def concurrently(self) -> None:
        gpu.after(self._inner, self._main)
        self._stream = self._inner
        self.work([self.inside], 1)
        self._stream = self._main
        self.exchange(1)
        self.work(self.shell, 1)
        gpu.after(self._main, self._inner)

    def sync(self) -> None:
        self._main.synchronize()

    @contextmanager
    def on_host(self, changes: bool) -> Iterator[Array]:
        self.sync()
        yield (field := self.field.copy_to_host())
        if changes:
            self.field.copy_to_device(field)
            cuda.synchronize()

    def write(self, field: Any, box: Box, parity: int, density: Array, velocity: Array) -> None:
        thickness = max(1, _SLAB // density[0].size)
        for first in range(0, len(density), thickness):
            planes = slice(first, first + thickness)
            given = [cuda.to_device(np.array(array[planes], order="C")) for array in (density, velocity)]
            cells = self._cells((*box[:2], box[2][planes]), parity)
            kernels.write[blocks_for(given[0].size), THREADS, self._main](field, cells, *given)
            self.sync()

    def read(self, box: Box) -> Array:
        result = cuda.device_array((*map(len, box[::-1]), 4))
        kernels.read[blocks_for(result.size // 4), THREADS, self._main](
            self.field, self._cells(box, self.parity), result
        )
        self.sync()
        return np.asarray(result.copy_to_host())

    def _cells(self, box: Box, parity: int) -> Cells:
        return Cells(*map(cuda.to_device, cells_of(self.setup, self.layout, box, parity)))
