import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from bench import ROOT, two_cores

GOOD = {"ok", "unconverged"}


def example(bench, name, *programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"needs {program}")
    shutil.copytree(
        ROOT / "examples" / name, bench.folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("history")
    )


@two_cores
def test_openmp(bench):
    example(bench, "openmp", "gcc")
    bench.run()
    times = bench.summary("time", "solver")
    assert set(times.status) <= GOOD and times.ratio.notna().all() and times.speedup.notna().all()
    assert len(list(bench.results.builds("solver").iterdir())) == 2


def test_function(bench):
    example(bench, "function")
    bench.run()
    rates, times = bench.summary("items_per_second", "sorting"), bench.summary(study="sorting")
    assert list(rates["median"] * times["median"]) == pytest.approx([1000, 1000, 100000, 100000], rel=0.05)


@two_cores
def test_mpi(bench):
    example(bench, "mpi", "gcc", "mpicc")
    bench.run()
    two = bench.summary("time", "pi").set_index("ranks").loc[2]
    assert two.status in GOOD and two.speedup == pytest.approx(2 * two.efficiency)


def test_revisions_follow_a_branch_that_moves(bench):
    example(bench, "revisions", "gcc", "git")
    subprocess.run([bench.folder / "make-history.sh"], check=True)
    bench.run()
    assert set(bench.summary(study="revisions").status) <= GOOD
    bench.write("history/primes.c", '#include <stdio.h>\nint main(void) { puts("primes=7"); }\n')
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    subprocess.run(["git", *identity, "commit", "-qam", "Break it"], cwd=bench.folder / "history", check=True)
    bench.run(expect=1)
    assert bench.summary(study="revisions").set_index("revision").status["after"] == "wrong"


@pytest.mark.skipif(
    not Path("/usr/share/datasets/fashion-mnist").exists(), reason="needs dataset-fashion-mnist"
)
def test_fashion_mnist(bench):
    example(bench, "fashion-mnist")
    subprocess.run([sys.executable, bench.folder / "convert.py"], check=True)
    bench.run()
    times, rates = (bench.summary(metric, "fashion-mnist") for metric in ("wall_time", "updates_per_second"))
    assert times["median"][0] * rates["median"][0] == pytest.approx(60_000 * 784, rel=0.05)
    assert set(times.status) <= GOOD | {"skipped"}
    shutil.rmtree(bench.results.cache)
