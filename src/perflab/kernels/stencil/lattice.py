"""The public face of the stencil."""

import math
import threading
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from perflab.hardware.processor import this_machine
from perflab.kernels.arguments import one_of, whole
from perflab.kernels.jit import vector_bits
from perflab.kernels.memory import Array, zeros
from perflab.kernels.stencil import sweep
from perflab.kernels.stencil.baseline import collide_and_stream
from perflab.kernels.stencil.fields import cell_numbers, read_moments, write_equilibrium
from perflab.kernels.stencil.physics import Q
from perflab.kernels.threads import run_on

VARIANTS = "tuned", "baseline"
_SHORT_ROW = 4  # vectors: below this, the ends of a row cost more than its inside


class Lattice:
    """A periodic box of fluid, at rest with density 1 until `set_equilibrium` is called."""

    def __init__(
        self,
        shape: Sequence[int],
        stencil: str = "D3Q19",
        collision: str = "srt",
        omega: float = 1.8,
        precision: str = "float64",
        threads: int = 1,
        variant: str = "tuned",
    ) -> None:
        self.shape = box(shape)
        one_of("stencil", stencil, ["D3Q19"])
        one_of("collision", collision, ["srt"])
        self.dtype = np.dtype(one_of("precision", precision, ["float64", "float32"]))
        self.variant, self.threads = one_of("variant", variant, VARIANTS), whole("threads", threads)
        if not 0 < omega < 2:
            raise ValueError(
                f"omega must lie between 0 and 2, where the viscosity is positive, not {omega!r}"
            )
        self._omega = self.dtype.type(omega)

        machine, tuned = this_machine(), variant == "tuned"
        needed = math.prod(self.shape) * Q * self.dtype.itemsize * (1 if tuned else 2)
        if needed > machine.memory:
            sizes = f"{needed / 2**30:.1f} GiB, and the machine has {machine.memory / 2**30:.1f}"
            raise MemoryError(f"a lattice of {self.shape} needs {sizes}")

        lanes = vector_bits() // (8 * self.dtype.itemsize) if tuned and max(self.shape) >= 16 else 1
        self._axes = _storage_order(self.shape, lanes)
        nx, ny, nz = (self.shape[axis] for axis in self._axes)
        self._cells = cell_numbers(nz, lanes)
        self._field = zeros((nx, ny, len(self._cells), Q, lanes), self.dtype)
        self._second = self._field if tuned else zeros(self._field.shape, self.dtype)
        self._long_lanes = tuple((self._cells[-1] >= 0).tolist())
        split = sweep.split_threads(nx, ny, self.threads)
        self._regions = sweep.regions((nx, ny), split)
        tiles = sweep.choose_tiles(machine, self._field[0, 0].nbytes, self.threads)
        self._tiles = tiles._replace(depth=min(tiles.depth, sweep.deepest((nx, ny), split)))
        self._parity: int | None = None  # of the next step; None until the field is filled
        self._lock = threading.RLock()

    def set_equilibrium(self, density: ArrayLike, velocity: ArrayLike) -> None:
        """Takes `[x, y, z]` and `[x, y, z, 3]`, or one density and one velocity for every cell."""
        rho = _grid("density", density, self.shape, above=0.0).transpose(self._axes)
        u = _grid("velocity", velocity, (*self.shape, 3), above=-np.inf).transpose(*self._axes, 3)
        with self._lock:
            run_on(self.threads, write_equilibrium, self._field, self._cells, self._axes, rho, u)
            self._parity = 0

    def advance(self, steps: int = 1) -> None:
        """Collides and streams. Many steps in one call are faster than as many calls."""
        steps = whole("steps", steps, least=0)
        with self._lock:
            parity = self._ready()
            if self.variant == "baseline":
                for _ in range(steps):
                    run_on(self.threads, collide_and_stream, self._field, self._second, self._omega)
                    self._field, self._second = self._second, self._field
                return
            passes = -(-steps // self._tiles.depth)
            for done in range(passes):
                tiles = self._tiles._replace(depth=(steps + done) // passes)
                arguments = self._field, self._regions, tiles, parity, self._omega, self._long_lanes
                run_on(self._regions.shape[1], sweep.sweep, *arguments)
                self._parity = parity = (parity + tiles.depth) % 2

    def density(self) -> Array:
        """`[x, y, z]`, a new array."""
        return self._read(components=1)[..., 0]

    def velocity(self) -> Array:
        """`[x, y, z, 3]`, a new array."""
        return self._read(components=3)

    def _ready(self) -> int:
        if self._parity is None:
            self.set_equilibrium(1.0, (0.0, 0.0, 0.0))
        return self._parity or 0

    def _read(self, components: int) -> Array:
        result = np.empty((*self.shape, components), self.dtype)
        with self._lock:
            parity, stored = self._ready(), result.transpose(*self._axes, 3)
            run_on(self.threads, read_moments, self._field, self._cells, self._axes, parity, stored)
        return result


def box(shape: object) -> tuple[int, int, int]:
    if not isinstance(shape, Sequence | np.ndarray) or len(shape) != 3:
        raise ValueError(f"a box needs three numbers of cells, not {shape!r}")
    nx, ny, nz = (whole("a number of cells", length) for length in shape)
    return nx, ny, nz


def _storage_order(shape: tuple[int, int, int], lanes: int) -> tuple[int, int, int]:
    """The model is symmetric, so any axis can be the row: the shortest that fills vectors well.

    Short rows let more of them fit in cache. The longest other axis comes first, for threads to divide.
    """
    long_enough = [axis for axis in (2, 1, 0) if shape[axis] >= _SHORT_ROW * lanes]
    row = min(long_enough, key=shape.__getitem__) if long_enough else max((2, 1, 0), key=shape.__getitem__)
    first, second = sorted({0, 1, 2} - {row}, key=lambda axis: -shape[axis])
    return first, second, row


def _grid(name: str, values: ArrayLike, shape: tuple[int, ...], above: float) -> Array:
    given = np.asarray(values)
    if given.dtype.kind not in "fiu":
        raise TypeError(f"{name} must hold real numbers, not {given.dtype}")
    if given.shape not in (shape, shape[3:]):
        raise ValueError(f"{name} must have the shape {shape}, not {given.shape}")
    if not (given.min() > above and given.max() < np.inf):
        raise ValueError(f"{name} must be finite{' and positive' * (above == 0)} in every cell")
    return np.broadcast_to(given.astype(np.float64, copy=False), shape)
