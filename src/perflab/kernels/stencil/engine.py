"""What all ways of advancing a block have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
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

    def fill(self, density: Array, velocity: Array) -> None:
        """Both are in the order of storage."""
        self.write(self.field, self.setup.block.box, self.parity, density, velocity)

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
