"""The stencil in plain NumPy. It shares nothing with the kernels, not even the table of velocities."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import as_strided

from perflab.kernels.memory import Array


def _roll_box(population: Array, c: Array) -> Array:
    return np.roll(population, c, (0, 1, 2))


@dataclass(frozen=True)
class Reference:
    omega: float
    stencil: str = "D3Q19"
    collision: str = "srt"
    walls: str = ""
    lid: Sequence[float] = (0, 0, 0)
    force: Sequence[float] = (0, 0, 0)

    @cached_property
    def velocities(self) -> Array:
        neighbours = np.indices((3, 3, 3)).reshape(3, -1).T - 1
        return neighbours if self.stencil == "D3Q27" else neighbours[(neighbours**2).sum(1) <= 2]

    @cached_property
    def _weights(self) -> Array:
        if self.stencil == "D3Q27":
            return np.asarray(np.where(self.velocities, 1 / 6, 2 / 3).prod(1))
        return np.asarray(np.array([12, 2, 1])[(self.velocities**2).sum(1)] / 36)

    @property
    def odd_rate(self) -> float:
        return self.omega if self.collision == "srt" else 8 * (2 - self.omega) / (8 - self.omega)

    def equilibrium(self, density: Array, velocity: Array) -> Array:
        cu, uu = velocity @ self.velocities.T, (velocity**2).sum(-1, keepdims=True)
        return np.asarray(self._weights * density[..., None] * (1 + 3 * cu + 4.5 * cu**2 - 1.5 * uu))

    def evolve(
        self, density: Array, velocity: Array, steps: int, move: Callable[[Array, Array], Array] = _roll_box
    ) -> Array:
        """Density and velocity, as four components, `steps` after an equilibrium."""
        c, force = self.velocities, np.array(self.force)
        f = self.equilibrium(density, velocity - force / 2 / density[..., None])
        for _ in range(steps):
            source = self._weights * (
                3 * (c @ force) * (1 + 3 * velocity @ c.T) - 3 * (velocity @ force)[..., None]
            )
            gap = self.equilibrium(density, velocity) - f - source / 2
            sent = (
                f
                + source
                + (self.omega * (gap + gap[..., ::-1]) + self.odd_rate * (gap - gap[..., ::-1])) / 2
            )
            f = np.stack([move(sent[..., q], c[q]) for q in range(len(c))], axis=-1)
            for axis in sorted(map("xyz".index, self.walls), key=lambda axis: axis == 1):
                for q in np.flatnonzero(c[:, axis]):
                    face = (*[slice(None)] * axis, 0 if c[q, axis] > 0 else -1)
                    push = 6 * self._weights[q] * (c[q] @ self.lid) * (axis == 1 and c[q, axis] < 0)
                    f[..., q][face] = sent[..., -1 - q][face] + push
            density = f.sum(-1)
            velocity = (f @ c + force / 2) / density[..., None]
        return np.concatenate([density[..., None], velocity], axis=-1)


class Ring:
    """A rough flow in a periodic box of any size, whose reference solution is cheap.

    Cell (x, y, z) holds the state at position k·(x, y, z) of a ring, and keeps doing so as both evolve.
    The strides k make every direction a different shift. The ring of a cube is as long as its edge.
    """

    def __init__(self, shape: Sequence[int]) -> None:
        self.shape, self.length = tuple(shape), math.lcm(*shape)
        factors = (
            next(k for k in range(3**axis, 999) if math.gcd(k, n) == 1) for axis, n in enumerate(shape)
        )
        self.strides = np.array([k * self.length // n for k, n in zip(factors, shape, strict=True)])
        random = np.random.default_rng(0)
        self.start = random.uniform(0.98, 1.02, self.length), random.uniform(-0.02, 0.02, (self.length, 3))

    def after(self, reference: Reference, steps: int) -> Array:
        return reference.evolve(
            *self.start, steps, lambda population, c: np.roll(population, c @ self.strides)
        )

    def in_box(self, values: Array) -> Array:
        """The ring's values as the cells see them, without a copy per cell."""
        turns = np.concatenate([values] * int(self.strides @ self.shape // self.length))
        strides = (*(self.strides * turns.strides[0]), *turns.strides[1:])
        return as_strided(turns, (*self.shape, *values.shape[1:]), strides, writeable=False)
