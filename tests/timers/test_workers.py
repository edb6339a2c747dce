"""The regions of worker processes. Each program runs on a clock that moves only when it says so."""

import csv
import os
import subprocess
import sys

import pytest

PRELUDE = """
import multiprocessing, os, signal, sys, perflab
from concurrent.futures import ProcessPoolExecutor
from perflab.timers import harvest, recorder
now = [1.0]
recorder.now = lambda: now[0]
def spend(name, seconds):
    with perflab.region(name): now[0] += seconds
@perflab.region("work")
def work(seconds):
    spend("inner", seconds)
def run(target, *args):
    process = context.Process(target=target, args=args)
    process.start(), process.join()
spend("import", 1)
context = multiprocessing.get_context(sys.argv[1])
"""
METHODS = "fork", "spawn", "forkserver"


@pytest.fixture
def program(tmp_path):
    def run(main, method="fork", definitions=""):
        """Returns the calls and the total of each place in the final report, and what was printed before it."""
        body = "".join(
            f"    {line}\n" for line in [*main.strip().split("\n"), "print(perflab.timers.report('csv'))"]
        )
        (tmp_path / "main.py").write_text(f"{PRELUDE}{definitions}\nif __name__ == '__main__':\n{body}")
        env = os.environ | {"TMPDIR": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"}
        done = subprocess.run(
            [sys.executable, "main.py", method], cwd=tmp_path, env=env, capture_output=True, text=True
        )
        assert (done.returncode, done.stderr, os.listdir(tmp_path)) == (0, "", ["main.py"])
        printed, header, rest = done.stdout.partition("name,parent")
        rows = list(csv.DictReader((header + rest).splitlines()))
        run.rows = {row["name"]: row for row in rows}
        return {(r["parent"], r["name"]): (int(r["calls"]), float(r["total"])) for r in rows}, printed.split()

    return run


@pytest.mark.parametrize("method", METHODS)
def test_every_kind_of_worker_is_in_the_parents_report_once(program, method):
    main = """
with perflab.region("parent"):
    with context.Pool(2) as pool: pool.map(work, [1, 2, 3])
    with ProcessPoolExecutor(1, context) as pool: pool.submit(work, 10).result()
    run(work, 100)
    run(run, work, 1000)
perflab.timers.report()
"""
    places, _ = program(main, method)
    assert places == {
        ("", "import"): (1, 1),
        ("", "parent"): (1, 0),
        ("", "work"): (6, 1116),
        ("work", "inner"): (6, 1116),
    }


def test_a_killed_worker_loses_only_its_open_calls(program):
    definitions = """
def doomed():
    with perflab.section("section"): work(2)
    with perflab.region("open"): os.kill(os.getpid(), signal.SIGKILL)
"""
    places, _ = program("run(doomed)", definitions=definitions)
    assert places == {
        ("", "import"): (1, 1),
        ("", "section"): (1, 2),
        ("", "work"): (1, 2),
        ("work", "inner"): (1, 2),
    }


def test_a_study_gets_each_call_of_a_living_pool_once(program):
    main = """
perflab.timers.configure(memory_limit=48)
with context.Pool(1) as pool:
    for seconds in ([1, 2], [3, 4], [], [5] * 9, [6]):
        pool.map(work, seconds)
        print(harvest.take().get("region:work", 0))
"""
    assert [*map(float, program(main)[1])] == [3, 7, 0, 45, 6]


def test_calls_beyond_the_memory_limit_keep_their_count_and_total(program):
    main = "perflab.timers.configure(memory_limit=160)\nwith context.Pool(1) as pool: pool.map(work, range(1, 1001))"
    assert program(main)[0]["", "work"] == (1000, 500_500)
    row = program.rows["work"]
    assert (float(row["median"]), float(row["call_max"])) == (pytest.approx(500, rel=0.01), 1000)


def test_a_workers_counters_reach_the_parent(program):
    definitions = """
import time
time.thread_time = lambda: now[0] / 2
"""
    program(
        "perflab.timers.configure(counters=['cpu_time'])\nwith context.Pool(1) as pool: pool.map(work, [2, 6])",
        "fork",
        definitions,
    )
    assert float(program.rows["work"]["cpu_time"]) == 4


def test_the_memory_of_workers_that_have_ended_is_given_back(program):
    main = """
from perflab.timers import nodes, workers
for _ in range(20): run(work, 1)
harvest.take(), harvest.take()
print(os.stat(workers._find_inbox(os.getpid())).st_blocks, len(nodes.threads))
"""
    assert program(main)[1] == ["0", "1"]


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.slow
def test_compiled_regions_of_a_worker_reach_the_parent(program, method):
    definitions = """
os.environ["NUMBA_THREADING_LAYER"] = "workqueue"
from perflab.timers.compiled import CompiledRegions, enter, leave
log = CompiledRegions("compiled", capacity=2).log
def kernel(calls):
    for _ in range(calls): enter(log, 0), leave(log, 0)
"""
    places, _ = program(
        "kernel(1)\nwith context.Pool(1) as pool: pool.map(kernel, [2, 4])", method, definitions
    )
    assert places["", "compiled"][0] == 7
