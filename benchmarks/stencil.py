"""Times the stencil against lbmpy on boxes and models that are drawn anew each time, and prints the tables of
docs/stencil-speed.md. It needs the `peers` extra and g++.

Each problem runs in a process of its own, in which the two sides take turns. Where the CPU has AVX-512, every problem
runs a second time with both sides held to AVX2.
"""

import argparse
import ctypes
import json
import math
import os
import random
import statistics
import subprocess
import sys
import time
from dataclasses import asdict, dataclass
from pathlib import Path

from perflab.hardware.processor import this_machine

STEPS = 48  # in a call
SMALL, LARGE, LARGEST = 64, 128, 320  # edges of cubes with as many cells as the boxes
FIELD_BYTES = 1.5 * 2**30  # at most, as four fields are in memory at once
SAMPLE_SECONDS = 0.15
AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2"}
FLOWS = {
    "periodic": {},
    "forced": {"force": (1e-6, -2e-6, 3e-6)},
    "cavity": {"walls": "xyz", "lid": (0.05, 0, 0)},
}


@dataclass(frozen=True)
class Problem:
    shape: list[int]
    stencil: str
    collision: str
    precision: str
    flow: str


def draw(seed, count):
    """Returns `count` large problems and four at 64³. Choices are dealt like cards, so that a few cover them all."""
    chance = random.Random(seed)

    def dealt(choices, count):
        return [card for _ in range(count) for card in chance.sample(choices, len(choices))][:count]

    models = [
        (stencil, collision, precision)
        for stencil in ("D3Q19", "D3Q27")
        for collision in ("srt", "trt")
        for precision in ("float64", "float32")
    ]
    problems = []
    for model, flow in zip(dealt(models, count), dealt(["periodic", *FLOWS], count), strict=True):
        cell_bytes = int(model[0][3:]) * int(model[2][5:]) // 8
        edge = LARGE * (min(LARGEST, math.cbrt(FIELD_BYTES / cell_bytes)) / LARGE) ** chance.random()
        stretches = [2 ** chance.uniform(-0.6, 0.6) for _ in range(3)]
        shape = [math.ceil(edge * each / statistics.geometric_mean(stretches)) for each in stretches]
        problems.append(Problem(shape, *model, flow))
    # The lightest model has the least work to hide its overheads behind, so it is always among the small ones.
    small = [*models[:2], *chance.sample(models[2:], 2)]
    flows = ["periodic", "periodic", *dealt([*FLOWS], 2)]
    return problems + [Problem([SMALL] * 3, *model, flow) for model, flow in zip(small, flows, strict=True)]


def rate(solver, steps):
    """Returns the MLUPS of calls of so many steps. There are at least two steps, an even and an odd one."""
    done, start = 0, time.perf_counter()
    while (seconds := time.perf_counter() - start) < SAMPLE_SECONDS or done % 2:
        solver.advance(steps)
        done += steps
    return math.prod(solver.shape) * done / seconds / 1e6


def require_same_flow(lattice, peer):
    """Compares one plane after two steps, away from the faces, across which lbmpy exchanges nothing."""
    import numpy as np

    column = np.random.default_rng(0).uniform(-0.02, 0.02, (*lattice.shape[:2], 1, 3))
    for solver in (lattice, peer):
        solver.set_equilibrium(
            np.broadcast_to(1.0, solver.shape), np.broadcast_to(column, (*solver.shape, 3))
        )
        solver.advance(2)
    theirs = next(moments for window, moments in peer.slabs() if window[2].start == 4)[3:-3, 3:-3, 0, 1:]
    tolerance = 1e-6 if lattice.dtype == np.float32 else 1e-13
    np.testing.assert_allclose(lattice.velocity()[3:-3, 3:-3, 4], theirs, rtol=0, atol=tolerance)


def measure(problem, rounds):
    """Returns the rates of each contender in each round, by the number of threads."""
    # Only the process that measures imports Numba, which reads its variables on import.
    from perflab.kernels.stencil import Lattice, peers
    from perflab.kernels.stencil.reference import Reference
    from perflab.kernels.threads import pin_team, placement, start_numba_team

    cores, shape = len(placement()), tuple(problem.shape)
    physics = {
        "omega": 1.6,
        "stencil": problem.stencil,
        "collision": problem.collision,
        **FLOWS[problem.flow],
    }
    openmp = ctypes.CDLL("libgomp.so.1")
    pin_team(lambda: start_numba_team(cores))
    # Pulling moves half as many bytes again, so only the caches could make it lbmpy's best.
    variants = [name for name in peers.VARIANTS if name != "lbmpy-pull" or max(shape) == SMALL]
    others = {
        name: peers.Lbmpy(shape, Reference(**physics), problem.precision, name, "cpu", (1, 1, 1))
        for name in variants
    }
    rates = {}
    for threads in sorted({1, cores}, reverse=True):
        openmp.omp_set_num_threads(threads)
        lattice = Lattice(shape, precision=problem.precision, threads=threads, **physics)
        if threads == cores:
            require_same_flow(lattice, others["lbmpy-aa-split"])
        turns = {"blocked": (lattice, STEPS), "single": (lattice, 1)}
        turns |= {name: (peer, 2 if max(shape) > SMALL else STEPS) for name, peer in others.items()}
        rates[threads] = {name: [] for name in turns}
        for _ in range(rounds):
            for name in random.sample([*turns], len(turns)):
                turns[name][0].advance(2)  # This gives it the caches back, and wakes its threads.
                rates[threads][name].append(rate(*turns[name]))
        del lattice, turns
    return rates


def launch(problem, is_held, rounds):
    cpus = [core.cpus[0] for core in this_machine().cores if core.cpus[0] in os.sched_getaffinity(0)]
    env = os.environ | {"PERFLAB_CPUS": ",".join(map(str, cpus)), **(AVX2 if is_held else {})}
    env |= {
        "NUMBA_NUM_THREADS": str(len(cpus)),
        "OMP_NUM_THREADS": str(len(cpus)),
        "OPENBLAS_NUM_THREADS": "1",
    }
    words = [sys.executable, __file__, "--measure", json.dumps(asdict(problem)), "--rounds", str(rounds)]
    return json.loads(subprocess.check_output(words, env=env))


def print_table(title, measured):
    """Takes problems with their rates. Each figure is a median, and lbmpy's is that of its best variant."""
    teams = sorted(measured[0][1], key=int)
    header = ["Box", "Model", "Precision"]
    for threads in teams:
        header += [f"{threads} thread{'s' * (threads != '1')}", "Times faster", "One step a call"]
    rows, gains = [], {}
    for problem, rates in measured:
        model = f"{problem.stencil} {problem.collision.upper()}, {problem.flow}"
        rows.append([" × ".join(map(str, problem.shape)), model, problem.precision])
        for threads in teams:
            medians = {name: statistics.median(values) for name, values in rates[threads].items()}
            blocked, single = medians.pop("blocked"), medians.pop("single")
            peer = max(medians.values())
            rows[-1] += [f"{blocked:.0f} : {peer:.0f}", f"{blocked / peer:.2f}", f"{single / peer:.2f}"]
            size = f"At {SMALL}³" if max(problem.shape) == SMALL else f"From {LARGE}³"
            for calls, ours in ((f"{STEPS} steps a call", blocked), ("one step a call", single)):
                gains.setdefault(f"{size}, {calls}", {}).setdefault(threads, []).append(ours / peer)
    means = [
        [name, *(f"{statistics.geometric_mean(found[n]):.2f} ({min(found[n]):.2f})" for n in teams)]
        for name, found in gains.items()
    ]
    print(f"\n## {title}")
    for heading, body in ((["Geometric mean (lowest)", *header[3::3]], means), (header, rows)):
        print(
            "", *(f"| {' | '.join(cells)} |" for cells in (heading, ["---"] * len(heading), *body)), sep="\n"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="repeat an earlier draw")
    parser.add_argument("--problems", type=int, default=8, help=f"how many to draw from {LARGE}³ up")
    parser.add_argument("--rounds", type=int, default=5, help="turns that each side takes")
    parser.add_argument("--keep", type=Path, help="a file of results, to which a run with the same seed adds")
    parser.add_argument("--seconds", type=float, default=math.inf, help="start no problem after so long")
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.rounds < 1 or options.problems < 0:
        parser.error("--rounds must be at least 1, and --problems at least 0")
    if options.measure:
        print(json.dumps(measure(Problem(**json.loads(options.measure)), options.rounds)))
        return
    machine, start = this_machine(), time.monotonic()
    print(f"Seed {options.seed}, on {machine.model}", flush=True)
    kept = json.loads(options.keep.read_text()) if options.keep and options.keep.exists() else {}
    kinds = {f"Vectors of {machine.vector_bits} bits": False}
    if machine.vector_bits == 512:
        kinds["Both sides held to AVX2, with this CPU's caches"] = True
    for title, is_held in kinds.items():
        measured = []
        for problem in draw(options.seed, options.problems):
            if (key := f"{title}: {problem}") not in kept:
                if time.monotonic() - start > options.seconds:
                    sys.exit("The time is up. With --keep and the same --seed, another run continues.")
                kept[key] = launch(problem, is_held, options.rounds)
                if options.keep:
                    options.keep.write_text(json.dumps(kept))
            measured.append((problem, kept[key]))
        print_table(title, measured)


if __name__ == "__main__":
    main()
