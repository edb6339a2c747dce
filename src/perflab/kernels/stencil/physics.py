"""The D3Q19 model, written once for anything with arithmetic: scalars, arrays or SIMD vectors."""

import itertools
from collections.abc import Sequence
from typing import Any

# In this order, population q and population Q - 1 - q move in opposite directions.
VELOCITIES = tuple(c for c in itertools.product((-1, 0, 1), repeat=3) if sum(map(abs, c)) < 3)
WEIGHTS = tuple((1 / 3, 1 / 18, 1 / 36)[sum(map(abs, c))] for c in VELOCITIES)
Q = len(VELOCITIES)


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


def moments(populations: Sequence[Any]) -> list[Any]:
    """Density, the three components of momentum, and 1.5 / density."""
    partial: dict[tuple[int, ...], Any] = dict(zip(VELOCITIES, populations, strict=True))
    momentum = []
    for _ in range(3):  # summing out an axis at a time lets the four sums share their additions
        lines: dict[tuple[int, ...], list[Any]] = {}
        for velocity, value in partial.items():
            lines.setdefault(velocity[1:], []).append(value)
        momentum.append(_dot([velocity[0] for velocity in partial], list(partial.values())))
        partial = {rest: _total(line) for rest, line in lines.items()}
    return [partial[()], *momentum, 1.5 / partial[()]]


def collide(populations: Sequence[Any], macroscopic: Sequence[Any], omega: Any) -> list[Any]:
    """Single relaxation time: (1 - ω) f + ω f_eq, with f_eq = w (ρ - 1.5 j·u + 3 c·j (1 + 1.5 c·u))."""
    density, *momentum, scale = macroscopic
    speed = [component * scale for component in momentum]  # 1.5 u
    isotropic = density - momentum[0] * speed[0] - momentum[1] * speed[1] - momentum[2] * speed[2]
    kept = 1.0 - omega
    result = list(populations)
    result[Q // 2] = kept * populations[Q // 2] + (omega * WEIGHTS[Q // 2]) * isotropic
    for q in range(Q // 2 + 1, Q):
        # Opposite populations share the even part of the equilibrium, and differ in the sign of the odd part.
        odd = _dot(VELOCITIES[q], [(omega * (3 * WEIGHTS[q])) * component for component in momentum])
        even = odd * _dot(VELOCITIES[q], speed) + (omega * WEIGHTS[q]) * isotropic
        result[q] = kept * populations[q] + even + odd
        result[Q - 1 - q] = kept * populations[Q - 1 - q] + even - odd
    return result
