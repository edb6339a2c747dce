import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from bench import ROOT, two_cores

GOOD = {"ok", "unconverged"}
pytestmark = pytest.mark.slow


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
    assert bench.work("items_per_second", "sorting") == [1000, 1000, 100000, 100000]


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
    assert bench.work("updates_per_second", "fashion-mnist").expected[0] == pytest.approx(60_000 * 784)
    assert set(bench.summary(study="fashion-mnist").status) <= GOOD | {"skipped"}
    shutil.rmtree(bench.results.cache)
