"""What all ways of advancing a block have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from time import perf_counter
from typing import Any

import numba
import numpy as np

from perflab.hardware.processor import available_memory
from perflab.kernels.memory import Array
from perflab.kernels.stencil.block import Box
from perflab.kernels.stencil.fields import cells_of, read_moments, write_equilibrium
from perflab.kernels.stencil.layout import Layout
from perflab.kernels.stencil.setup import Setup
from perflab.kernels.threads import run_on

_HEADROOM = 300 << 20  # bytes that a rank needs besides: Python, Numba and MPI


class Engine(ABC):
    layout: Layout
    field: Any
    asynchronous = False  # whether `advance` only queues its work, so that the host's times say nothing

    def __init__(self, setup: Setup) -> None:
        self.setup, self.strategy = setup, setup.strategy
        self.parity = 0  # of the next step
        self.exposed = 0.0  # seconds in which communication kept the block from being updated

    @abstractmethod
    def advance(self, steps: int) -> None: ...

    @abstractmethod
    def settle(self) -> None:
        """Brings every population of the block to where `parity` says that it is."""

    def sync(self) -> None:  # noqa: B027
        """Waits for steps that are still in flight."""

    @abstractmethod
    def restarting(self) -> AbstractContextManager[None]:
        """Forgets the flow. Inside, the caller writes every population of the block where `parity` says."""

    def fill(self, density: Array, velocity: Array) -> None:
        """Both are in the order of storage."""
        with self.restarting():
            self.write(self.field, self.setup.block.box, self.parity, density, velocity)

    def populations(self) -> Array:
        """Returns all of the block's state as `[q, x, y, z]`, which depends on no layout."""
        self.settle()
        result = np.empty((self.setup.model.size, *self.setup.block.shape), self.setup.precision)
        with self.on_host(changes=False) as field:
            for plane, places in self._planes(result):
                plane[:] = field[places]
        return result

    def restore(self, populations: Array) -> None:
        """Continues from what `populations` has returned."""
        with self.restarting(), self.on_host(changes=True) as field:
            for plane, places in self._planes(populations):
                field[places] = plane

    def _planes(self, populations: Array) -> Iterator[tuple[Array, Array]]:
        """Yields a view of each plane of the populations, and the places of its values in the field."""
        planes, lines, rows = self.layout.arriving(self.setup.model, self.setup.block.box, self.parity)
        within = lines.T[:, :, None] + rows.T[:, None, :]
        for k, plane in enumerate(np.moveaxis(populations, np.add(self.layout.order, 1), (0, 2, 3))):
            yield plane, within + planes[k, :, None, None]

    @contextmanager
    def on_host(self, changes: bool) -> Iterator[Array]:
        """Lends the field as a NumPy array. `changes` says whether the caller writes to it."""
        yield self.field

    def write(self, field: Any, box: Box, parity: int, density: Array, velocity: Array) -> None:
        cells = cells_of(self.setup, self.layout, box, parity)
        # For any strides, or each way to lay the two out would be compiled anew.
        strided = (
            numba.types.Array(numba.float64, axes, "A", readonly=True, aligned=False) for axes in (3, 4)
        )
        kernel = write_equilibrium.compile((*map(numba.typeof, (field, cells)), *strided))  # type: ignore[attr-defined]
        run_on(self.setup.threads, kernel, field, cells, density, velocity)

    def read(self, box: Box) -> Array:
        """Density and velocity as four components, in the order of storage."""
        result = np.empty((*(len(box[axis]) for axis in self.layout.order), 4))
        run_on(
            self.setup.threads,
            read_moments,
            self.field,
            cells_of(self.setup, self.layout, box, self.parity),
            result,
        )
        return result

    @contextmanager
    def waiting(self) -> Iterator[None]:
        start = perf_counter()
        yield
        self.exposed += perf_counter() - start

    def require_memory(self, needed: int) -> None:
        """For this rank and the others on its node, before any of them takes it."""
        ranks, free = 1, available_memory()
        if comm := self.setup.comm:
            from mpi4py import MPI

            node = comm.Split_type(MPI.COMM_TYPE_SHARED)
            ranks, free = node.size, comm.allreduce(free, MPI.MIN)
            node.Free()
        if ranks * needed + (ranks - 1) * _HEADROOM > free - min(needed, _HEADROOM):
            whose = f" for the {ranks} ranks of a node" * (ranks > 1)
            sizes = f"{ranks * needed / 2**30:.1f} GiB{whose}, and {free / 2**30:.1f} are free"
            raise MemoryError(f"a lattice of {self.setup.block.shape} needs {sizes}")
