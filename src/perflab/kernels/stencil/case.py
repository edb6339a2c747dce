"""`kernel: stencil`."""

import math
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from perflab.case import Case, Findings, Rate, Skip
from perflab.kernels.arguments import flag, is_cuda, one_of, triple, whole
from perflab.kernels.jit import load_compiler
from perflab.kernels.stencil import checks, peers, validation
from perflab.kernels.stencil.block import decompose
from perflab.kernels.stencil.flows import FLOWS, Flow
from perflab.kernels.stencil.lattice import VARIANTS, Lattice
from perflab.kernels.stencil.physics import COLLISIONS, STENCILS
from perflab.kernels.stencil.setup import OVERLAPPING
from perflab.kernels.threads import pin_team, start_numba_team

load_compiler()

# The most steps after which a flow is checked: NumPy would take long with walls, and ripples smooth out.
_CHECKED_STEPS, _ROUGH_STEPS = 12, 100
_CHEAP = 3e8  # cell updates of a validation that is done unasked


def case(
    variant: str = "tuned",
    cells: int | Sequence[int] = 128,
    steps: int = 48,
    stencil: str = "D3Q19",
    collision: str = "srt",
    precision: str = "float64",
    streaming: str | None = None,
    case: str = "periodic",
    omega: float | None = None,
    speed: float | None = None,
    reynolds: float = 100,
    validate: bool | None = None,
    decomposition: str = "xyz",
    strategy: str | None = None,
    scheme: str | None = None,
    inner_outer_split: int | Sequence[int] = 1,
    halo_depth: int | None = None,
    threads: int = 1,
    ranks: int = 1,
    nodes: int = 1,
    device: str = "cpu",
    gpu_block: Sequence[int] = (128, 1, 1),
    cuda_aware_mpi: bool = False,
) -> Case:
    shape, steps, comm = triple("cells", _thrice(cells)), whole("steps", steps), _world(ranks)
    for name, value in {"omega": omega, "speed": speed, "reynolds": reynolds}.items():
        if value is not None and (
            isinstance(value, bool) or not isinstance(value, Real) or not 0 < value < math.inf
        ):
            raise ValueError(f"{name} must be a positive number, not {value!r}")
    whole_box = tuple(
        count * length for count, length in zip(decompose(ranks, decomposition), shape, strict=True)
    )
    flow = FLOWS[one_of("case", case, FLOWS)](whole_box, omega, speed, reynolds)
    physics = replace(
        flow.physics,
        stencil=one_of("stencil", stencil, STENCILS),
        collision=one_of("collision", collision, COLLISIONS),
    )
    flow = replace(flow, physics=physics)
    of_device = _device_metrics(ranks) if is_cuda(device) else {}
    solver: Lattice | peers.Lbmpy
    try:
        if one_of("variant", variant, [*VARIANTS, *peers.VARIANTS]) in VARIANTS:
            pin_team(lambda: start_numba_team(threads))
            solver = Lattice(
                shape,
                precision=precision,
                threads=threads,
                variant=variant,
                streaming=streaming,
                comm=comm,
                decomposition=decomposition,
                strategy=strategy,
                scheme=scheme,
                inner_outer_split=_thrice(inner_outer_split),
                halo_depth=halo_depth,
                device=device,
                gpu_block=gpu_block,
                cuda_aware_mpi=cuda_aware_mpi,
                **{
                    name: getattr(physics, name)
                    for name in ("stencil", "collision", "omega", "walls", "lid", "force")
                },
            )
        elif comm or strategy not in (None, "kernelOnly"):
            raise Skip("lbmpy is timed on one rank, without a strategy")
        else:
            solver = peers.Lbmpy(shape, physics, precision, variant, device, triple("gpu_block", gpu_block))
    except MemoryError as error:
        raise Skip(str(error)) from None
    solver.set_equilibrium(*flow.start(solver.window))
    # Without an exchange, what the faces lack spreads inwards by a cell a step.
    leaks = strategy == "kernelOnly" or (isinstance(solver, peers.Lbmpy) and physics.walls != "xyz")
    to_validate = _steps_to_validate(flow, validate, leaks)

    def check() -> None:
        checked = steps if case == "periodic" and steps <= _ROUGH_STEPS else min(steps, _CHECKED_STEPS)
        if leaks and min(shape) <= 2 * (checked := min(checked, max(1, (min(shape) - 1) // 4))):
            raise Skip("without an exchange, no cell of so thin a block could be checked")
        if checked != steps:
            solver.set_equilibrium(*flow.start(solver.window))
            solver.advance(checked)
        checks.require_reference(solver, flow, checked, precision, margin=checked * leaks)

    def inspect() -> Findings:
        plane = checks.middle_plane(solver, flow, comm)
        if leaks:
            return Findings(of_device)
        found = Findings(
            {}, case, picture=None if case == "periodic" else validation.picture(plane / flow.speed)
        )
        if to_validate:
            found = checks.validate(solver, flow, to_validate, comm)
        found = replace(found, values={**found.values, **of_device})
        if not isinstance(solver, Lattice) or not (strategy or comm):
            return found
        hidden = (
            checks.hidden_share(solver, steps if scheme == "deep" else 4, comm)
            if strategy in OVERLAPPING
            else 0.0
        )
        return replace(found, values={**found.values, "hidden_share": hidden})

    updates = math.prod(whole_box) * steps / 1e6
    shares = {"mlups": 1, "mlups_per_rank": ranks, "mlups_per_core": ranks * threads}
    work = {
        name: Rate(updates / share, "MLUPS")
        for name, share in shares.items()
        if device == "cpu" or "core" not in name
    }
    # Without temporal blocking, an update reads and writes each population once.
    bytes_per_update = 2 * len(physics.velocities) * np.dtype(precision).itemsize
    work["memory_traffic"] = Rate(updates * 1e6 * bytes_per_update, "B/s")
    timed = Case(run=lambda: solver.advance(steps), check=check, work=work, inspect=inspect)
    if device == "cpu":
        return timed
    from perflab.kernels.cuda import on_device_clock

    return on_device_clock(timed)


def _thrice(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value] * 3


def _world(ranks: int) -> Any:
    if whole("ranks", ranks) == 1:
        return None
    from mpi4py import MPI

    if MPI.COMM_WORLD.size != ranks:
        raise ValueError(f"ranks is {ranks}, but MPI's world has {MPI.COMM_WORLD.size}")
    return MPI.COMM_WORLD


def _steps_to_validate(flow: Flow, wanted: bool | None, leaks: bool) -> int | None:
    steps = None if leaks else validation.steps_to_validate(flow)
    if wanted is None:
        return steps if steps and steps * math.prod(flow.shape) <= _CHEAP else None
    if flag("validate", wanted) and not steps:
        raise ValueError(
            "validate needs an exchange, and taylor_green, poiseuille, or a flat square cavity at reynolds 100"
        )
    return steps if wanted else None


def _device_metrics(ranks: int) -> dict[str, float]:
    """Measures the bandwidth of all ranks' GPUs, before the lattice takes their memory."""
    from perflab.kernels.cuda import copy_bandwidth, require_gpu

    require_gpu()
    return {"copy_bandwidth": copy_bandwidth() * ranks} if copy_bandwidth() else {}
