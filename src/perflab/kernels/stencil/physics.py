"""The models, written once for anything with arithmetic: arrays, SIMD vectors or lines of CUDA."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

# By how many components of the velocity are not zero.
STENCILS = {"D3Q19": (1 / 3, 1 / 18, 1 / 36), "D3Q27": (8 / 27, 2 / 27, 1 / 54, 1 / 216)}
COLLISIONS = "srt", "trt"
_MAGIC = 3 / 16  # TRT's Λ at which halfway bounce-back puts a straight wall exactly halfway

Name = tuple[str, int]  # a coefficient's term, and the shell, axis or population that it is for
Coefficient = Callable[[str, int], Any]  # fetches one by its name
Population = Callable[[int], Any]  # fetches one by its number


class Constants(NamedTuple):
    even: float  # the relaxation rate of the even moments, which sets the viscosity
    odd: float
    force_x: float
    force_y: float
    force_z: float


@dataclass(frozen=True)
class Model:
    stencil: str
    collision: str
    forced: bool

    def __str__(self) -> str:
        return f"{self.stencil}_{self.collision}{'_forced' * self.forced}"

    @cached_property
    def velocities(self) -> tuple[tuple[int, ...], ...]:
        """In this order, population q and population Q - 1 - q move in opposite directions."""
        neighbours = itertools.product((-1, 0, 1), repeat=3)
        return tuple(c for c in neighbours if sum(map(abs, c)) < len(STENCILS[self.stencil]))

    @cached_property
    def weights(self) -> tuple[float, ...]:
        return tuple(STENCILS[self.stencil][sum(map(abs, c))] for c in self.velocities)

    @property
    def size(self) -> int:
        return len(self.velocities)

    def constants(self, omega: float, force: Sequence[float]) -> Constants:
        odd = omega if self.collision == "srt" else 1 / (_MAGIC / (1 / omega - 0.5) + 0.5)
        return Constants(omega, odd, *force)

    @cached_property
    def pairs(self) -> dict[int, list[int]]:
        """One population of each opposite pair, grouped by its shell: the number of axes along which it moves."""
        shells: dict[int, list[int]] = {}
        for q in range(self.size // 2 + 1, self.size):
            shells.setdefault(sum(map(abs, self.velocities[q])), []).append(q)
        return shells

    def coefficients(self, constants: Constants) -> dict[Name, float]:
        """Returns the factors of `moments` and `collide` that are the same in every cell.

        Their names and order depend only on the model, so compiled code can read them from a table.
        """
        even, odd, *force = constants
        swapped, share = 0.5 * (odd - even), 2 / even - 1
        found = {("kept", 0): 1 - even, ("kept", 1): 1 - even - swapped, ("swapped", 1): swapped}
        for shell, weight in enumerate(STENCILS[self.stencil]):
            found["isotropic", shell] = even * weight
            found["linear", shell] = 3 * odd * weight
            found["quadratic", shell] = even / odd / (3 * odd * weight)
        for axis, component in enumerate(force):
            found["half force", axis], found["isotropic force", axis] = 0.5 * component, share * component
        for q, (velocity, weight) in enumerate(zip(self.velocities, self.weights, strict=True)):
            along = 3 * odd * weight * sum(c * f for c, f in zip(velocity, force, strict=True))
            found["even force", q], found["odd force", q] = share * along, (1 / odd - 0.5) * along
        return found

    def moments(self, population: Population, coefficient: Coefficient) -> list[Any]:
        """Returns the density, the three components of momentum with half a step of the force, and 1.5 / density.

        It sums along z, then y, then x. The four sums so share their additions, and few values are held at once.
        """

        def summed(leading: tuple[int, ...]) -> list[Any]:
            """Sums the populations whose velocities begin like this: their mass, and their momentum on later axes."""
            if len(leading) == 3:
                return [population(self.velocities.index(leading))]
            if (*leading, 1, 0, 0)[:3] not in self.velocities:
                mass, *later = summed((*leading, 0))
                return [mass, None, *later]
            backward, forward = summed((*leading, -1)), summed((*leading, 1))
            moving, net = _added(backward, forward), forward[0] - backward[0]
            mass, *later = _added(moving, summed((*leading, 0)))
            return [mass, net, *later]

        density, *momentum = summed(())
        if self.forced:
            momentum = [j + coefficient("half force", axis) for axis, j in enumerate(momentum)]
        return [density, *momentum, 1.5 / density]

    def collide(
        self, population: Population, moments: Sequence[Any], coefficient: Coefficient
    ) -> Iterator[tuple[int, Any]]:
        """Relaxes towards f_eq = w (ρ - 1.5 j·u + 3 c·j (1 + 1.5 c·u)), and adds Guo's force term.

        Opposite populations share the even part of both, and differ in the sign of the odd part. Each pair is read
        only when its turn comes, and yielded with its numbers at once, so that 16 registers are enough.
        """
        density, *momentum, scale = moments
        pushed = momentum
        if self.forced:  # The force's terms have the form of the equilibrium's, and so join the momentum.
            pushed = [j + coefficient("isotropic force", axis) for axis, j in enumerate(momentum)]
        square = momentum[0] * pushed[0] + momentum[1] * pushed[1] + momentum[2] * pushed[2]
        isotropic, rest = density - square * scale, self.size // 2
        yield rest, coefficient("kept", 0) * population(rest) + coefficient("isotropic", 0) * isotropic
        kept = coefficient("kept", 1)
        for shell, members in self.pairs.items():
            linear, base = coefficient("linear", shell), coefficient("isotropic", shell) * isotropic
            scaled, quadratic = [linear * j for j in momentum], coefficient("quadratic", shell) * scale
            for q in members:
                odd = driven = along = _dot(self.velocities[q], scaled)
                if self.forced:
                    odd, driven = along + coefficient("odd force", q), along + coefficient("even force", q)
                even = driven * along * quadratic + base
                forward, backward = population(q), population(self.size - 1 - q)
                ahead, behind = even + odd, even - odd
                if self.collision == "trt":
                    swapped = coefficient("swapped", 1)
                    ahead, behind = swapped * backward + ahead, swapped * forward + behind
                yield q, kept * forward + ahead
                yield self.size - 1 - q, kept * backward + behind


def _added(first: Sequence[Any], second: Sequence[Any]) -> list[Any]:
    """Adds two lists term by term. None stands for a term that is known to be zero."""
    return [b if a is None else a if b is None else a + b for a, b in zip(first, second, strict=True)]


def _dot(signs: Sequence[int], terms: Sequence[Any]) -> Any:
    """Returns the scalar product with a vector of -1, 0 and 1, whose first entry other than 0 is 1."""
    (_, total), *others = ((sign, term) for sign, term in zip(signs, terms, strict=True) if sign)
    for sign, term in others:
        total = total + term if sign > 0 else total - term
    return total
