"""Measures the profiler: how well it finds planted losses, what it costs a launch, and how it scales.

Usage: profiles.py [planted] [balanced] [histogram] [hour]. Needs gcc, clang and two cores.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

import perflab
from perflab import stats
from perflab.profiling.reduction import reduce_recordings

TESTS = Path(__file__).parent.parent / "tests"
sys.path.append(str(TESTS))
import recording  # noqa: E402
from bench import Bench  # noqa: E402

SIX = "sampling: {min_launches: 6, max_launches: 6}"
# Arithmetic that does not go by the clock, so that what sampling takes shows in its time.
BALANCED = """
int main(void) {
    for (int step = 0; step < 100; step++) {
#pragma omp parallel for
        for (int part = 0; part < 2; part++) {
            volatile unsigned long x = 3;
            for (long i = 0; i < 2000000; i++) x = x * x + 1;
        }
    }
}
"""


def widest(bench, study, sampling=SIX):
    bench.study(f"{study}\nprofile: true", sampling)
    bench.measure(judge_load=True)
    table = pd.read_csv(bench.results.losses("s")).fillna({"function": ""})
    return table[table.iloc[:, 0] == 2].set_index(["cause", "function"]).share.sort_index()


def planted(new):
    coarse, fine, locks = "3 40 100 90 30 20", "1000 0.08 0.2 0.18 0.06 0", {("imbalance", "under_lock"): 15}
    parts = {("serial", "read_mesh"): 20, ("imbalance", "uneven"): 15}
    sleep = {("blocked", "wait_for_disk"): 20}
    for title, compiler, policy, arguments, lost, whole in (
        ("libgomp, spinning", "gcc", "active", coarse, parts | locks | sleep, 200),
        ("libgomp, sleeping", "gcc", "passive", coarse, parts | locks | sleep, 200),
        ("libomp", "clang", "active", coarse, parts | locks | sleep, 200),
        ("libgomp, phases of 0.03 to 0.08 ms", "gcc", "active", fine, parts | locks, 180),
        ("MPICH", "mpicc -DWITH_MPI", "active", "8 40 100 90 0 20", parts | sleep, 170),
    ):
        bench, axis = new(), "ranks" if "mpi" in compiler else "threads"
        words = [
            *compiler.split(),
            "-O1",
            "-fopenmp",
            TESTS / "profiling/planted.c",
            "-o",
            bench.folder / "p",
        ]
        subprocess.run(words, env=os.environ | {"MPICH_CC": "gcc"}, check=True)
        found = widest(
            bench, f"command: ./p {arguments}\nenv: {{OMP_WAIT_POLICY: {policy}}}\ngrid: {{{axis}: [1, 2]}}"
        )
        cells = (
            f"{key[1]} {100 * found.get(key, 0):.1f} ({100 * ms / whole:.1f})" for key, ms in lost.items()
        )
        others = found.drop("work").drop([*lost], errors="ignore").abs()
        print(f"{title}: {', '.join(cells)}; the largest other loss is {others.max():.1%} {others.idxmax()}")


def balanced(new):
    bench = new()
    bench.write("p.c", BALANCED)
    study = "build: gcc -O1 -fopenmp p.c -o {exe}\ncommand: '{exe}'\ngrid: {threads: [1, 2]}"
    losses = widest(bench, study, "sampling: {min_launches: 20, max_launches: 20}").drop("work")
    print(f"balanced: the largest loss is {losses.max():.1%} {losses.idxmax()}")
    launches = perflab.launches(bench.results.root, "s").query("not disturbed")
    for threads, some in launches.groupby("threads"):
        times = some.pivot_table("wall_time", "round", "kind").dropna()
        ratio = stats.paired_ratio([*zip(times.profiled, times.timed, strict=True)])
        print(
            f"sampled over plain on {threads} threads:", *(f"{x:.3f}" for x in (ratio.value, *ratio.interval))
        )


def histogram(new):
    bench = new()
    params = "params: {variant: baseline, rows: 200000, features: 500, node_fraction: 0.01}"
    found = widest(bench, f"kernel: histogram\n{params}\ngrid: {{threads: [1, 2]}}")
    launches = perflab.launches(bench.results.root, "s").query("threads == '2' and not disturbed")
    for kind in ("timed", "profiled"):
        some = launches[launches.kind == kind]
        timers = {
            name: (some[f"region:{name}"] / some.wall_time).median()
            for name in ("zero", "accumulate", "reduce", "wait")
        }
        print(
            f"timers of the {kind} launches:",
            ", ".join(f"{name} {share:.1%}" for name, share in timers.items()),
        )
    running = found.loc[["work", "inflation"]].groupby("function").sum().nlargest(5)
    idle = found.drop(["work", "inflation"]).sum() + found.get(("work", "[threading runtime]"), 0)
    print(
        "profile:",
        ", ".join(f"{name} {share:.1%}" for name, share in running.items()),
        f"and waiting {idle:.1%}",
    )


def hour(new):
    def phases(core):
        steps = [(f"step{number}", 0.3) for number in range(200)]
        return [
            (recording.ASLEEP if core else "read", 10),
            *steps,
            ("f", 30 * (core % 2)),
            (recording.RUNTIME, 30 * (1 - core % 2)),
        ]

    made = recording.record(new().folder / "samples", 128, 3600, phases)
    size, start = sum(path.stat().st_size for path in made.folders[0].iterdir()), time.perf_counter()
    found = recording.shares(reduce_recordings([made], 128))
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    shares = f"serial {found['serial', 'read']:.1%} (9.9%), imbalance {found['imbalance', 'f']:.1%} (15%)"
    print(
        f"128 threads for an hour: {size / 2**30:.2f} GiB of samples, {seconds:.1f} s, {peak:.2f} GiB; {shares}"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        numbers = iter(range(10**6))
        for name in sys.argv[1:] or ["hour", "planted", "balanced", "histogram"]:
            globals()[name](lambda: Bench(Path(folder, str(next(numbers)))))
