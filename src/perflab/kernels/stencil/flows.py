"""The flows that a study can ask for, each with what NumPy makes of its first steps."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from perflab.kernels.cache import cached
from perflab.kernels.memory import Array
from perflab.kernels.stencil.reference import Reference, Ring

FLAT = 8  # cells in z up to which a cavity is two-dimensional
Window = tuple[slice, ...]


@dataclass(frozen=True)
class Flow:
    name: str
    shape: tuple[int, ...]  # of the whole box
    speed: float  # the highest that it should have
    physics: Reference

    @property
    def viscosity(self) -> float:
        return (1 / self.physics.omega - 0.5) / 3

    def start(self, window: Window) -> tuple[Array, Array]:
        if self.name == "periodic":
            ring = Ring(self.shape)
            return ring.in_box(ring.start[0])[window], ring.in_box(ring.start[1])[window]
        density, velocity = self._start(self.shape)
        return density[window], velocity[window]

    def _start(self, shape: Sequence[int]) -> tuple[Array, Array]:
        density, velocity = self.vortex() if self.name == "taylor_green" else (np.ones(1), np.zeros(3))
        return np.broadcast_to(density, shape), np.broadcast_to(velocity, (*shape, 3))

    def vortex(self) -> tuple[Array, Array]:
        """Taylor and Green's, one period across x and y."""
        kx, ky = (2 * math.pi / length for length in self.shape[:2])
        x, y = (
            kx * (np.arange(self.shape[0]) + 0.5)[:, None, None],
            ky * (np.arange(self.shape[1]) + 0.5)[:, None],
        )
        ux, uy = self.speed * ky / max(kx, ky), self.speed * kx / max(kx, ky)
        velocity = np.stack(
            np.broadcast_arrays(-ux * np.cos(x) * np.sin(y), uy * np.sin(x) * np.cos(y), 0), axis=-1
        )
        return 1 - 0.75 * (ux**2 * np.cos(2 * x) + uy**2 * np.cos(2 * y)), velocity

    def expected(self, steps: int) -> Callable[[Window], Array]:
        """Density and velocity in any window of the box.

        Along an axis on which the flow starts uniform, all cells that no wall has reached yet are alike.
        """
        if self.name == "periodic":
            ring = Ring(self.shape)
            return ring.in_box(cached(lambda: ring.after(self.physics, steps), repr(self), steps)).__getitem__
        small, maps = [], []
        for letter, length in zip("xyz", self.shape, strict=True):
            reach = (
                length
                if self.name == "taylor_green" and letter != "z"
                else steps * (letter in self.physics.walls)
            )
            small.append(min(length, 2 * reach + 1))
            cells = np.arange(length)
            maps.append(np.maximum(np.minimum(cells, reach), cells - length + small[-1]))
        values = cached(lambda: self.physics.evolve(*self._start(small), steps), repr(self), steps)
        return lambda window: values[np.ix_(*(cells[part] for cells, part in zip(maps, window, strict=True)))]


def _periodic(shape: tuple[int, ...], omega: float | None, speed: float | None, reynolds: float) -> Flow:
    return Flow("periodic", shape, 0.02, Reference(1.8 if omega is None else omega))


def _taylor_green(shape: tuple[int, ...], omega: float | None, speed: float | None, reynolds: float) -> Flow:
    """By default slower on a finer grid, which keeps the Reynolds number and lets the Mach number's error vanish."""
    speed = speed or min(0.05, 0.64 / max(shape[:2]))
    return Flow("taylor_green", shape, speed, Reference(1.8 if omega is None else omega))


def _poiseuille(shape: tuple[int, ...], omega: float | None, speed: float | None, reynolds: float) -> Flow:
    omega, speed = 1.0 if omega is None else omega, speed or 0.02
    force = 8 * (1 / omega - 0.5) / 3 * speed / shape[1] ** 2
    return Flow("poiseuille", shape, speed, Reference(omega, walls="y", force=(force, 0, 0)))


def _cavity(shape: tuple[int, ...], omega: float | None, speed: float | None, reynolds: float) -> Flow:
    speed = speed or 0.05
    omega = 1 / (3 * speed * shape[0] / reynolds + 0.5) if omega is None else omega
    return Flow(
        "cavity", shape, speed, Reference(omega, walls="xy" if shape[2] <= FLAT else "xyz", lid=(speed, 0, 0))
    )


FLOWS = {"periodic": _periodic, "taylor_green": _taylor_green, "poiseuille": _poiseuille, "cavity": _cavity}
