"""The models, written once for anything with arithmetic: arrays, SIMD vectors or lines of CUDA."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

# By how many components of the velocity are not zero.
STENCILS = {"D3Q19": (1 / 3, 1 / 18, 1 / 36), "D3Q27": (8 / 27, 2 / 27, 1 / 54, 1 / 216)}
COLLISIONS = "srt", "trt"
_MAGIC = 3 / 16  # TRT's Λ at which halfway bounce-back puts a straight wall exactly halfway


class Constants(NamedTuple):
    even: Any  # the relaxation rate of the even moments, which sets the viscosity
    odd: Any
    force_x: Any
    force_y: Any
    force_z: Any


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

    def moments(self, populations: Sequence[Any], constants: Constants) -> list[Any]:
        """Density, the three components of momentum with half a step of the force, and 1.5 / density."""
        partial: dict[tuple[int, ...], Any] = dict(zip(self.velocities, populations, strict=True))
        momentum = []
        for force in constants[2:]:  # summing out an axis at a time lets the four sums share their additions
            lines: dict[tuple[int, ...], list[Any]] = {}
            for velocity, value in partial.items():
                lines.setdefault(velocity[1:], []).append(value)
            component = _dot([velocity[0] for velocity in partial], list(partial.values()))
            momentum.append(component + 0.5 * force if self.forced else component)
            partial = {rest: _total(line) for rest, line in lines.items()}
        return [partial[()], *momentum, 1.5 / partial[()]]

    def collide(
        self, populations: Sequence[Any], macroscopic: Sequence[Any], constants: Constants
    ) -> list[Any]:
        """Relaxes towards f_eq = w (ρ - 1.5 j·u + 3 c·j (1 + 1.5 c·u)), and adds Guo's force term.

        Opposite populations share the even part of both, and differ in the sign of the odd part.
        """
        density, *momentum, scale = macroscopic
        two_rates, force = self.collision == "trt", constants[2:]
        even_rate, odd_rate = constants.even, constants.odd if two_rates else constants.even
        speed = [component * scale for component in momentum]  # 1.5 u
        isotropic = density - momentum[0] * speed[0] - momentum[1] * speed[1] - momentum[2] * speed[2]
        for_odd = for_even = momentum
        if self.forced:  # the force's terms have the form of the equilibrium's, and so join the momentum
            share = 2.0 / even_rate - 1.0
            isotropic = isotropic - _total([(share * f) * u for f, u in zip(force, speed, strict=True)])
            for_even = [j + share * f for j, f in zip(momentum, force, strict=True)]
            for_odd = [j + (1.0 / odd_rate - 0.5) * f for j, f in zip(momentum, force, strict=True)]
        if two_rates:
            speed = [u * (even_rate * (1.0 / odd_rate)) for u in speed]
        result, rest, swapped = list(populations), self.size // 2, 0.5 * (odd_rate - even_rate)
        kept = 1.0 - even_rate - swapped if two_rates else 1.0 - even_rate
        result[rest] = (1.0 - even_rate) * populations[rest] + (even_rate * self.weights[rest]) * isotropic
        for q in range(rest + 1, self.size):
            velocity, weight, f, opposite = (
                self.velocities[q],
                self.weights[q],
                populations[q],
                populations[-1 - q],
            )
            odd, quadratic = (
                _dot(velocity, [(odd_rate * (3 * weight)) * j for j in js]) for js in (for_odd, for_even)
            )
            even = quadratic * _dot(velocity, speed) + (even_rate * weight) * isotropic
            if two_rates:
                result[q] = kept * f + (swapped * opposite + (even + odd))
                result[-1 - q] = kept * opposite + (swapped * f + (even - odd))
            else:
                result[q], result[-1 - q] = kept * f + even + odd, kept * opposite + even - odd
        return result


def _total(terms: Sequence[Any]) -> Any:
    """Summed as a tree, which keeps the chain of dependent additions short."""
    half = len(terms) // 2
    return _total(terms[:half]) + _total(terms[half:]) if half else terms[0]


def _dot(signs: Sequence[int], terms: Sequence[Any]) -> Any:
    """The scalar product with a vector of -1, 0 and 1, without multiplying."""
    added = [term for sign, term in zip(signs, terms, strict=True) if sign > 0]
    taken = [term for sign, term in zip(signs, terms, strict=True) if sign < 0]
    if added and taken:
        return _total(added) - _total(taken)
    return _total(added) if added else -_total(taken)
