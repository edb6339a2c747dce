"""Prints how long a user waits, through the CLI, Snakemake and Python."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).absolute().parent.parent
LATTICE = """
import time
from perflab.kernels.jit import load_compiler
from perflab.kernels.stencil import Lattice
load_compiler()
start = time.perf_counter()
lattice = Lattice((32, 32, 32), {})
lattice.advance(2)
lattice.density()
print(time.perf_counter() - start)
"""


def seconds(folder, *words, repeats=3):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        subprocess.run(words, cwd=folder, capture_output=True, check=True)
        times.append(time.perf_counter() - start)
    return f"{statistics.median(times):.2g}" if max(times) < 10 else f"{statistics.median(times):.0f}"


def commands(folder):
    snakemake = (
        "snakemake",
        "-s",
        ROOT / "Snakefile",
        "--workflow-profile",
        ROOT / "profiles/default",
        "--cores",
        "2",
    )
    snakemake += "--configfile", ROOT / "config/smoke.yaml", "--config", "results=smoke", "--"
    subprocess.run(["perflab", "init"], cwd=folder, capture_output=True, check=True)
    for name, words, repeats in (
        ("`perflab --help`", ["perflab", "--help"], 9),
        ("The study of `perflab init`, from the start to the report", ["perflab", "run", "study.yaml"], 1),
        ("The same again", ["perflab", "run", "study.yaml"], 3),
        (
            "Redrawing one figure",
            ["perflab", "run", "study.yaml", "-f", "results/sorting/figures/time.png"],
            3,
        ),
        ("`perflab status`", ["perflab", "status", "study.yaml"], 3),
        ("`perflab compare`", ["perflab", "compare", "results", "results"], 3),
        (
            "`perflab.load`, with Python's start",
            [sys.executable, "-c", "import perflab; perflab.load('results', 'sorting')"],
            3,
        ),
        (
            "`perflab races` on `baseline`",
            ["perflab", "races", "perflab.kernels.histogram.race_checks:baseline"],
            3,
        ),
        ("`snakemake` on `config/smoke.yaml`, with the kernels compiled", snakemake, 1),
        ("The same again", snakemake, 3),
    ):
        yield name, seconds(folder, *words, repeats=repeats)


def compilation(arguments):
    """Cold, and then from the cache."""
    with tempfile.TemporaryDirectory() as cache:
        words, env = (
            [sys.executable, "-c", LATTICE.format(arguments)],
            os.environ | {"NUMBA_CACHE_DIR": cache},
        )
        return [f"{float(subprocess.check_output(words, env=env)):.2g}" for _ in range(2)]


def table(header, rows):
    for cells in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(map(str, cells))} |")
    print(flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        table(["Waiting for", "Seconds"], list(commands(scratch)))
    variants = {
        "D3Q19 SRT": "",
        "D3Q27 TRT with walls and a force": "'D3Q27', 'trt', walls='y', force=(1e-5, 0, 0)",
        "`pull` with an exchange": "streaming='pull'",
    }
    table(
        ["Variant", "Compiling, s", "Loading, s"],
        [[name, *compilation(text)] for name, text in variants.items()],
    )
