"""What a study asks of a lattice besides its speed."""

import statistics
from collections.abc import Iterator
from time import perf_counter
from typing import Any, Protocol

import numpy as np

from perflab.case import Findings
from perflab.kernels.memory import Array
from perflab.kernels.stencil import validation
from perflab.kernels.stencil.flows import Flow, Window
from perflab.kernels.stencil.lattice import Lattice
from perflab.kernels.stencil.stability import DivergenceError

_TRIALS = 5


class Solver(Protocol):
    shape: tuple[int, int, int]
    window: Window

    def set_equilibrium(self, density: Array, velocity: Array) -> None: ...
    def advance(self, steps: int) -> None: ...
    def slabs(self) -> Iterator[tuple[Window, Array]]: ...


def _stable_slabs(solver: Solver) -> Iterator[tuple[Window, Array]]:
    """In a study, a flow that has diverged is a wrong answer, which gets no time."""
    try:
        yield from solver.slabs()
    except DivergenceError as error:
        raise AssertionError(str(error)) from None


def _in_whole_box(solver: Solver, window: Window) -> Window:
    return tuple(
        slice(own.start + part.start, own.start + part.stop)
        for own, part in zip(solver.window, window, strict=True)
    )


def require_reference(solver: Solver, flow: Flow, steps: int, precision: str, margin: int) -> None:
    """Of the cells that are at least `margin` inside the block, `steps` after the start."""
    # Rounded weights make the mass drift by about one epsilon a step. float16 rounds only the distance from rest.
    epsilon = float(
        np.finfo(np.float32).eps + 0.005 * np.finfo(np.float16).eps
        if precision == "float16"
        else np.finfo(precision).eps
    )
    expected, tolerance = flow.expected(steps), epsilon * (20 + 3 * steps)
    for window, found in _stable_slabs(solver):
        inside = tuple(
            slice(max(0, margin - part.start), max(0, n - margin - part.start))
            for part, n in zip(window, solver.shape, strict=True)
        )
        errors = np.abs(found - expected(_in_whole_box(solver, window)))[inside]
        if not errors.max(initial=0) <= tolerance:
            name = "density" if errors[..., 0].max() > tolerance else "velocity"
            raise AssertionError(
                f"the {name} is off by {errors.max():.3g}, where rounding explains {tolerance:.3g}"
            )


def middle_plane(solver: Solver, flow: Flow, comm: Any) -> Array:
    """The velocity `[x, y, 2]` halfway along z of the whole box. Fails if the flow has diverged anywhere."""
    plane, middle = np.zeros((*flow.shape[:2], 2)), flow.shape[2] // 2
    for window, moments in _stable_slabs(solver):
        xs, ys, zs = _in_whole_box(solver, window)
        if zs.start <= middle < zs.stop:
            plane[xs, ys] = moments[:, :, middle - zs.start, 1:3]
    return np.asarray(comm.allreduce(plane)) if comm else plane


def validate(solver: Solver, flow: Flow, steps: int, comm: Any) -> Findings:
    solver.set_equilibrium(*flow.start(solver.window))
    solver.advance(steps)
    return validation.compare(flow, steps, middle_plane(solver, flow, comm))


def hidden_share(lattice: Lattice, steps: int, comm: Any) -> float:
    """How much less communication holds the block up under its strategy than under noOverlap, in turns.

    Each time is that of the rank that waited least, since the others also waited for it. On a GPU it is what a
    step takes longer than under kernelOnly, which leaves the flow spoilt.
    """
    engine = lattice.engine
    own, seconds = (
        engine.strategy,
        {
            name: list[float]()
            for name in (engine.strategy, "noOverlap", *["kernelOnly"] * engine.asynchronous)
        },
    )

    def clock() -> float:
        engine.sync()
        return perf_counter() if engine.asynchronous else engine.exposed

    lattice.advance(1)
    for _ in range(_TRIALS):
        for engine.strategy, times in seconds.items():
            before = clock()
            lattice.advance(steps)
            lost = clock() - before
            times.append(min(comm.allgather(lost)) if comm else lost)
    engine.strategy = own
    overlapped, plain, bare = [*map(statistics.median, seconds.values()), 0.0][:3]
    return min(1.0, max(0.0, (plain - overlapped) / (plain - bare))) if plain > bare else 0.0
