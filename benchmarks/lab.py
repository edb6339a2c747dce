"""Measures the lab itself: its overheads, its error rates, its scaling and what kills cost it.

Usage: lab.py [start] [dependencies] [flood] [overhead] [verdicts] [coverage] [scale] [kills]. Needs gcc.
"""

import json
import os
import random
import signal
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np

import perflab
from perflab import lab
from perflab.files import digest
from perflab.prepare.keys import point_parts
from perflab.store.launch import Header, Launch
from perflab.store.writing import Writer

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from bench import Bench
from simulation import simulate

# Works for `rounds` of about a microsecond, and longer by `slope` for every second since `since`.
WORK = """
#include <stdlib.h>
#include <time.h>
int main(int argc, char **argv) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    double rounds = atof(argv[1]) * (1 + atof(argv[2]) * (now.tv_sec + now.tv_nsec * 1e-9 - atof(argv[3])));
    volatile unsigned long x = 1;
    for (long i = 0; i < 1000 * rounds; i++) x = x * x + 1;
}
"""


def seconds_per_launch(bench):
    """From the start of the first launch to that of the last, so with all that lies between them."""
    launches = [launch for launch in bench.stored() if launch["round"] > 1]  # the first has the observed ones
    return (launches[-1]["started"] - launches[0]["started"]) / (len(launches) - 1)


def overhead(new):
    grid = f"grid: {{n: {list(range(20))}}}\nsampling: {{min_launches: 50, max_launches: 50, warmup: 0}}"
    bench = new()
    bench.study(f"command: /bin/true\n{grid}")
    bench.run()
    whole, inside = seconds_per_launch(bench), bench.summary()["mean"].mean()
    print(f"command: {whole * 1e3:.2f} ms a launch of /bin/true, of which {inside * 1e3:.2f} are its own")
    bench = new()
    bench.write("deck", "n = {n}\n" * 20)
    files = "files: {a: '{n}', b: {template: deck}, c: {template: deck}, d: {copy: deck}, e: {link: deck}}"
    bench.study(f"command: /bin/true\n{files}\n{grid}")
    bench.run()
    print(f"with a folder of five files: {(seconds_per_launch(bench) - whole) * 1e3:.2f} ms more")
    for points in (20, 1):
        bench = new()
        bench.write("f.py", "import numpy\ndef f(): pass")
        bench.study(
            f"function: f.py:f\ngrid: {{n: {list(range(points))}}}\nsampling: {{min_launches: 10, max_launches: 10}}"
        )
        bench.run()
        print(
            f"function that imports NumPy, {points} a round: {seconds_per_launch(bench) * 1e3:.0f} ms a launch"
        )
    for kernel, params in (("histogram", "rows: 1000"), ("stencil", "cells: 16, steps: 2")):
        bench = new()
        bench.study(
            f"kernel: {kernel}\nparams: {{{params}}}\ngrid: {{threads: [1, 2], binding: [compact, spread]}}"
        )
        bench.run()
        print(f"{kernel}, 4 a round: {seconds_per_launch(bench) * 1e3:.0f} ms a launch")


def verdicts(new):
    for title, count, factor, slope in (
        ("identical", 200, 1, 0),
        ("slowing", 200, 1, 0.005),
        ("10% slower", 100, 1.1, 0),
    ):
        bench = new()
        bench.write("work.c", WORK)
        bench.study(f"""
            build: gcc -O2 work.c -o {{exe}}
            command: "{{exe}} {{rounds}} {slope} {time.time()}"
            params: {{threads: 1}}
            grid: {{trial: {list(range(count))}, side: [a, b]}}
            derive: {{rounds: "17000 * ({factor} if side == 'b' else 1)"}}
            baseline: {{side: a}}
            sampling: {{budget: 1h}}
        """)
        bench.run()
        table = bench.summary()
        found = table[table.side == "b"].verdict.value_counts().to_dict()
        print(
            f"{title}: {found}; {table['median'].median() * 1e3:.1f} ms, {table.launches.mean():.1f} launches a point"
        )


def coverage(new):
    generator = np.random.default_rng(0)
    shapes = {"exponential": (generator.exponential, np.log(2)), "lognormal": (generator.lognormal, 1.0)}
    for name, (draw, median) in shapes.items():
        shares = []
        for spread in (0.005, 0.01, 0.02, 0.03, 0.05, 0.1, 0.3):
            bench = new()
            bench.study(f"command: x\ngrid: {{n: {list(range(5000))}}}", sampling="")
            rows = simulate(bench, lambda _, spread=spread, draw=draw: 1 + spread * draw())
            shares.append(np.mean([row["ci_low"] <= 1 + spread * median <= row["ci_high"] for row in rows]))
        print(f"coverage, {name}: {' '.join(f'{share:.1%}' for share in shares)}")


def fill_store(bench):
    """Gives every point six launches, in the context of one real launch."""
    plan, results = lab.plan(bench.definition), bench.results
    first = lab.measure(lab.prepare(plan.select([plan.points[0].id]), results), results)
    context = next(iter(first.contexts.values()))
    with closing(Writer(results.store("s"), Header("made up", "", {}))) as writer:
        for number in range(101, 107):
            for point in plan.points:
                samples = {name: [random.gauss(1, 0.001)] for name in ("wall_time", "cpu_time", "max_rss")}
                parts = point_parts(point, plan)
                writer.add_launch(
                    Launch(samples=samples, round=number), (digest(parts), parts), context, (), True
                )


def timed_run(bench, *words):
    """Returns what a command printed, its seconds and its peak memory in GiB."""
    start = time.perf_counter()
    with bench.start(*words or ("perflab", "run", "study.yaml")) as process:
        output = process.stdout.read()
        peak = os.wait4(process.pid, 0)[2].ru_maxrss
    return output, time.perf_counter() - start, peak / 2**20


def scale(new):
    """The launches are made up; everything else is the real workflow, with its figures and report."""
    for hundreds in (50, 500):
        bench = new()
        grid = f"{{a: {list(range(hundreds))}, b: {list(range(100))}, threads: [1, 2]}}"
        bench.study(
            f"command: /bin/true {{a}} {{b}}\ngrid: {grid}\nbaseline: {{b: 0}}", "sampling: {max_launches: 6}"
        )
        if (filler := os.fork()) == 0:  # so that its memory does not count for the run
            fill_store(bench)
            os._exit(0)
        os.waitpid(filler, 0)
        output, seconds, peak = timed_run(bench)
        assert (
            "nothing to measure" in output and len(perflab.load(bench.results.root, "s")) == 600 * hundreds
        ), output
        print(f"{200 * hundreds} points: {seconds:.0f} s, {peak:.2f} GiB; again: {timed_run(bench)[1]:.1f} s")


def start(new):
    """A study of two points beside a workflow of one rule, in turns."""
    ours, theirs = [], []
    for _ in range(7):
        bench, bare = new(), new()
        bench.study("command: sleep {t}\ngrid: {t: [0.1, 0.11]}")
        bare.write("Snakefile", 'rule a:\n    output: "x"\n    shell: "touch {output}"\n')
        ours.append(timed_run(bench)[1])
        theirs.append(timed_run(bare, "snakemake", "--cores", 2)[1])
        assert bench.results.report.exists() and (bare.folder / "x").exists()
    print(
        f"two points, 0.84 s of launches: {np.median(ours):.2f} s; one touch rule: {np.median(theirs):.2f} s"
    )


def dependencies(new):
    """What it costs to find that nothing has changed. The large input is a sparse file."""
    bench = new()
    for number in range(5000):
        bench.write(f"parts/{number}.txt", f"{number}\n" * 1000)
    os.truncate(bench.write("large.bin", ""), 10 * 10**9)
    bench.study("command: cat parts/* | head -c 1G > /dev/null; head -c 1 large.bin\nshell: true")
    first, again = timed_run(bench), [timed_run(bench) for _ in range(5)]
    assert all("Nothing to be done" in output for output, _, _ in again), first[0]
    print(f"5,000 files and 10 GB: {first[1]:.0f} s, and then {np.median([run[1] for run in again]):.2f} s")


def flood(new):
    for metrics in ("", "metrics: {t: {regex: 't=(.)'}}"):
        bench = new()
        bench.study(f"command: yes | head -c 1000000000; echo t=1\nshell: true\n{metrics}")
        peak = timed_run(bench, "perflab", "run", "study.yaml", "results/s/measured.json")[2]
        bench.run()
        seconds = bench.summary()["median"][0]
        print(f"1 GB of output, {'with' if metrics else 'without'} a regex: {seconds:.2f} s, {peak:.2f} GiB")


def kills(new):
    bench, in_flight = new(), 0
    bench.write("work.sh", "#!/bin/sh\nsleep 0.02\necho $1 >> launched.log\n")
    study = "command: ./work.sh {n}\ngrid: {n: [1, 2, 3, 4]}\nbaseline: {n: 1}"
    bench.study(study, "sampling: {min_launches: 700, max_launches: 700, warmup: 0}")
    for number in range(50):
        stored = len(bench.stored(observed=True))
        with bench.start("perflab", "run", "study.yaml", start_new_session=True) as process:
            time.sleep(random.uniform(0.5, 4))
            (os.killpg if number % 2 else os.kill)(process.pid, signal.SIGKILL)
            process.communicate()
        missing = sum(bench.launched().values()) - (len(bench.stored(observed=True)) - stored)
        assert missing in (0, 1), missing
        in_flight += missing
    kept = json.dumps(bench.stored())
    bench.run()
    assert json.dumps(bench.stored()).startswith(kept[:-1])
    clean = sum(not launch["disturbed"] for launch in bench.stored())
    print(
        f"50 kills: {in_flight} caught a launch between its last line and the store; {clean} of 2800 launches"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        numbers = iter(range(10**6))
        for name in sys.argv[1:] or [
            "start",
            "dependencies",
            "flood",
            "overhead",
            "verdicts",
            "coverage",
            "scale",
            "kills",
        ]:
            globals()[name](lambda: Bench(Path(folder, str(next(numbers)))))
