"""The stencil in plain NumPy. It shares nothing with the kernels, not even the table of velocities."""

import math
from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import as_strided

from perflab.kernels.memory import Array

_NEIGHBOURS = np.indices((3, 3, 3)).reshape(3, -1).T - 1
VELOCITIES = _NEIGHBOURS[(_NEIGHBOURS**2).sum(1) <= 2]
_WEIGHTS = np.array([12, 2, 1])[(VELOCITIES**2).sum(1)] / 36


def equilibrium(density: Array, velocity: Array) -> Array:
    cu, uu = velocity @ VELOCITIES.T, (velocity**2).sum(-1, keepdims=True)
    return np.asarray(_WEIGHTS * density[..., None] * (1 + 3 * cu + 4.5 * cu**2 - 1.5 * uu))


def _roll_box(population: Array, c: Array) -> Array:
    return np.roll(population, c, (0, 1, 2))


def evolve(
    density: Array,
    velocity: Array,
    omega: float,
    steps: int,
    move: Callable[[Array, Array], Array] = _roll_box,
) -> tuple[Array, Array]:
    """Density and velocity `steps` after an equilibrium."""
    f = equilibrium(density, velocity)
    for _ in range(steps):
        f += omega * (equilibrium(density, velocity) - f)
        f = np.stack([move(f[..., q], c) for q, c in enumerate(VELOCITIES)], axis=-1)
        density = f.sum(-1)
        velocity = f @ VELOCITIES / density[..., None]
    return density, velocity


class Ring:
    """A rough flow in a periodic box of any size, whose reference solution is cheap.

    Cell (x, y, z) holds the state at position k·(x, y, z) of a ring, and keeps doing so as both evolve.
    The strides k make every direction a different shift. The ring of a cube is as long as its edge.
    """

    def __init__(self, shape: tuple[int, int, int]) -> None:
        self.shape, self.length = shape, math.lcm(*shape)
        factors = (
            next(k for k in range(3**axis, 999) if math.gcd(k, n) == 1) for axis, n in enumerate(shape)
        )
        self.strides = np.array([k * self.length // n for k, n in zip(factors, shape, strict=True)])
        random = np.random.default_rng(0)
        self.start = random.uniform(0.98, 1.02, self.length), random.uniform(-0.02, 0.02, (self.length, 3))

    def after(self, omega: float, steps: int) -> tuple[Array, Array]:
        return evolve(*self.start, omega, steps, lambda population, c: np.roll(population, c @ self.strides))

    def in_box(self, values: Array) -> Array:
        """The ring's values as the cells see them, without a copy per cell."""
        turns = np.concatenate([values] * int(self.strides @ self.shape // self.length))
        strides = (*(self.strides * turns.strides[0]), *turns.strides[1:])
        return as_strided(turns, (*self.shape, *values.shape[1:]), strides, writeable=False)
