"""`kernel: stencil`."""

import math
import os
from collections.abc import Sequence

import numpy as np

from perflab.case import Case, Rate, Skip
from perflab.kernels.arguments import on_cpu, one_of, whole
from perflab.kernels.cache import cached
from perflab.kernels.jit import load_compiler
from perflab.kernels.memory import Array
from perflab.kernels.stencil import peers
from perflab.kernels.stencil.lattice import VARIANTS, Lattice, box
from perflab.kernels.stencil.physics import Q
from perflab.kernels.stencil.reference import Ring
from perflab.kernels.threads import pin_team, start_numba_team

load_compiler()


def case(
    variant: str = "tuned",
    cells: int | Sequence[int] = 128,
    steps: int = 48,
    stencil: str = "D3Q19",
    collision: str = "srt",
    precision: str = "float64",
    omega: float = 1.8,
    threads: int = 1,
    device: str = "cpu",
) -> Case:
    on_cpu(device)
    shape = box(cells if isinstance(cells, list | tuple) else [cells] * 3)
    steps = whole("steps", steps)
    lattice: Lattice | peers.Lbmpy
    try:
        if one_of("variant", variant, [*VARIANTS, *peers.VARIANTS]) in VARIANTS:
            lattice = Lattice(shape, stencil, collision, omega, precision, threads, variant)
            pin_team(lambda: start_numba_team(threads))
        else:
            lattice = peers.Lbmpy(shape, stencil, collision, omega, precision, variant, steps)
    except MemoryError as error:
        raise Skip(str(error)) from None
    ring = Ring(shape)
    lattice.set_equilibrium(*map(ring.in_box, ring.start))
    expected = cached(lambda: ring.after(omega, steps), "ring", shape, omega, steps)
    # Rounded weights make the mass drift by about one epsilon a step.
    tolerance = float(np.finfo(precision).eps) * (20 + 3 * steps)

    def check() -> None:
        inside = lattice.exact_after(steps) if isinstance(lattice, peers.Lbmpy) else (slice(None),) * 3
        for name, read, values in zip(
            ("density", "velocity"), (lattice.density, lattice.velocity), expected, strict=True
        ):
            error = _largest_difference(read()[inside], ring.in_box(values)[inside])
            if not error <= tolerance:
                raise AssertionError(
                    f"the {name} is off by {error:.3g}, where rounding explains {tolerance:.3g}"
                )

    updates = math.prod(shape) * steps
    work = {"mlups": Rate(updates / 1e6, "MLUPS")}
    if bandwidth := os.environ.get("PERFLAB_BANDWIDTH"):
        # Without temporal blocking, an update reads and writes each population once.
        work["roofline_share"] = Rate(updates * 2 * Q * np.dtype(precision).itemsize / float(bandwidth), "")
    return Case(run=lambda: lattice.advance(steps), check=check, work=work)


def _largest_difference(found: Array, expected: Array) -> float:
    """A plane at a time, to need no more memory."""
    return float(np.max([np.abs(a - b).max() for a, b in zip(found, expected, strict=True)]))
