"""The stencil's CUDA kernels. That of a step is written for its lattice, with every stride a constant."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from perflab.kernels.cuda import cuda
from perflab.kernels.stencil.fields import HALF_SCALE, read_cell, write_cell
from perflab.kernels.stencil.layout import Layout
from perflab.kernels.stencil.setup import Setup


class _Value:
    """Arithmetic on it writes lines of Python."""

    def __init__(self, lines: list[str], expression: str) -> None:
        self._lines, self.name = lines, f"v{len(lines)}"
        lines.append(f"{self.name} = {expression}")

    def _apply(self, form: str, other: "_Value | float") -> "_Value":
        return _Value(
            self._lines,
            form.format(self.name, other.name if isinstance(other, _Value) else f"real({other!r})"),
        )

    def __add__(self, other: "_Value | float") -> "_Value":
        return self._apply("{} + {}", other)

    def __sub__(self, other: "_Value | float") -> "_Value":
        return self._apply("{} - {}", other)

    def __mul__(self, other: "_Value | float") -> "_Value":
        return self._apply("{} * {}", other)

    def __rtruediv__(self, other: float) -> "_Value":
        return self._apply("{1} / {0}", other)

    __radd__ = __add__
    __rmul__ = __mul__


def step_function(setup: Setup, layout: Layout, parity: int) -> Any:
    """One thread updates one cell of the box from (x0, y0, z0) up to (x1, y1, z1)."""
    model, half, lines = setup.model, setup.precision == "float16", []
    for letter in "xyz":
        lines += [
            f"{letter} = {letter}0 + cuda.blockIdx.{letter} * cuda.blockDim.{letter} + cuda.threadIdx.{letter}"
        ]
    lines += ["if x >= x1 or y >= y1 or z >= z1: return"]
    for axis, (letter, length) in enumerate(zip("xyz", setup.block.shape, strict=True)):
        first, second = (int(layout.along(axis, range(k, k + 1))[0]) for k in (0, 1))
        cells = [f"{letter} - 1", letter, f"{letter} + 1"]
        if not layout.pads[axis]:
            cells[::2] = (
                f"{letter} - 1 if {letter} else {length - 1}",
                f"{letter} + 1 if {letter} < {length - 1} else 0",
            )
        lines += [
            f"{letter}_{k} = np.uint32({first} + ({cell}) * {second - first})" for k, cell in enumerate(cells)
        ]

    def place(q: int, shift: Sequence[int]) -> str:
        """32 bits are enough within one population, and halve the work of finding an address."""
        cell = " + ".join(f"{letter}_{1 + step}" for letter, step in zip("xyz", shift, strict=True))
        return f"np.uint64({layout.slots[q]}) + np.uint64(np.uint32({cell}))"

    def arriving(q: int, parity: int) -> str:
        return place(model.size - 1 - q, model.velocities[-1 - q]) if parity else place(q, (0, 0, 0))

    populations = [_Value(lines, f"real(source[{arriving(q, parity)}])") for q in range(model.size)]
    if half:
        populations = [
            f * (1 / HALF_SCALE) + weight for f, weight in zip(populations, model.weights, strict=True)
        ]
    coefficients = model.coefficients(setup.constants)

    def coefficient(term: str, index: int) -> float:
        return coefficients[term, index]

    moments = model.moments(populations.__getitem__, coefficient)
    for q, f in sorted(model.collide(populations.__getitem__, moments, coefficient)):
        stored = (f - model.weights[q]) * HALF_SCALE if half else f
        lines.append(f"target[{arriving(model.size - 1 - q, parity * setup.in_place)}] = {stored.name}")
    names = {
        "cuda": cuda,
        "np": np,
        "real": np.promote_types(setup.precision, np.float32).type,
        "__name__": __name__,
    }
    exec("\n    ".join(["def step(source, target, x0, y0, z0, x1, y1, z1):", *lines]), names)
    return names["step"]


_write_cell, _read_cell = cuda.jit(device=True)(write_cell), cuda.jit(device=True)(read_cell)


def _write(field: Any, cells: Any, density: Any, velocity: Any) -> None:
    lines, rows = len(cells.lines), len(cells.rows)
    for i in range(cuda.grid(1), density.size, cuda.gridsize(1)):
        _write_cell(field, cells, i // (lines * rows), i // rows % lines, i % rows, density, velocity)


def _read(field: Any, cells: Any, result: Any) -> None:
    lines, rows = len(cells.lines), len(cells.rows)
    for i in range(cuda.grid(1), result.size // 4, cuda.gridsize(1)):
        _read_cell(field, cells, i // (lines * rows), i // rows % lines, i % rows, result)


def _reflect(field: Any, sources: Any, targets: Any, pushes: Any) -> None:
    for i in range(cuda.grid(1), len(pushes), cuda.gridsize(1)):
        field[targets[i]] = np.float64(field[sources[i]]) + pushes[i]


def _move(source: Any, origins: Any, target: Any, destinations: Any) -> None:
    for i in range(cuda.grid(1), len(origins), cuda.gridsize(1)):
        target[destinations[i]] = source[origins[i]]


write, read, reflect, move = map(cuda.jit, (_write, _read, _reflect, _move))
