import shutil

import pytest
from bench import two_cores
from matplotlib.image import imread

from perflab.analysis.tables import read_table

FAKE_CLOCK = """
import perflab
from perflab.timers import recorder
now = [0]
recorder.now = lambda: now[0] / 1e9
def spend(name, seconds):
    with perflab.region(name): now[0] += int(seconds * 1e9)
"""


@two_cores
@pytest.mark.slow
def test_regions_of_a_function_become_metrics_with_scaling(bench):
    code = """
def f(threads):
    spend("set-up", 50)
    @perflab.region("step")
    def run():
        spend("serial", 1)
        spend("parallel", 4 / threads)
        spend("parallel", 4 / threads)
    return perflab.Case(run, reset=lambda: spend("serial", 100), clock=lambda: now[0] / 1e9)
"""
    bench.write("f.py", FAKE_CLOCK + code)
    bench.study("function: f.py:f\ngrid: {threads: [1, 2]}")
    bench.measure()
    assert [
        list(bench.summary(f"region:{name}")["median"]) for name in ("step", "serial", "parallel", "set-up")
    ] == [[9, 5], [1, 1], [8, 4], []]
    assert tuple(bench.summary("region:parallel").loc[1, ["speedup", "ci_low", "unit"]]) == (
        pytest.approx(2),
        4,
        "s",
    )
    assert read_table(bench.results, "s").own_times[bench.summary().point_id[1]] == {
        "step": 0,
        "serial": 1,
        "parallel": 4,
    }
    bench.report("phases")
    assert imread(bench.results.figure("s", "phases", "png")).shape[0] > 500


def test_threads_side_by_side_count_once(bench):
    code = """
import threading
def f():
    meeting = threading.Barrier(3, action=lambda: now.__setitem__(0, now[0] + 10**9))
    team = [threading.Thread(target=perflab.region("wait")(meeting.wait)) for _ in range(3)]
    for thread in team: thread.start()
    for thread in team: thread.join()
"""
    bench.write("f.py", FAKE_CLOCK + code)
    bench.study("function: f.py:f")
    bench.measure()
    assert bench.summary("region:wait")["median"][0] == 1


@two_cores
@pytest.mark.skipif(not shutil.which("mpiexec"), reason="needs mpiexec")
@pytest.mark.slow
def test_over_ranks_a_region_is_the_mean_of_those_that_have_it(bench):
    code = "from mpi4py import MPI\ndef f():\n    rank = MPI.COMM_WORLD.rank\n    spend('all', 1 + 2 * rank)\n    spend(f'only{rank}', 5)"
    bench.write("f.py", FAKE_CLOCK + code)
    bench.study("function: f.py:f\nparams: {ranks: 2}")
    bench.measure()
    assert [bench.summary(f"region:{name}")["median"][0] for name in ("all", "only1")] == [2, 5]


def test_a_commands_printed_report_is_collected(bench):
    tree = "Driver: 3 [1]\n|   Solve: total: 2 [4]\n|   Remainder: 1\n"
    for name, text in (("whole", f"step 1\n{tree}bye\n"), ("cut", tree[:40]), ("none", "hello")):
        bench.write(name, text)
    bench.study("command: cat {log}\ntimers: teuchos\ngrid: {log: [whole, cut, none]}")
    _, cut, none = bench.measure().reason
    assert (
        cut.startswith("its timer report is cut off or damaged at line ")
        and none == "it printed no timer report"
    )
    assert bench.summary("region:Solve: total")["median"][0] == 2
    assert read_table(bench.results, "s").own_times == {
        bench.summary().point_id[0]: {"Driver": 1, "Solve: total": 2}
    }


def test_regions_in_a_functions_workers_become_metrics(bench):
    code = """
import multiprocessing
def work(seconds): spend("work", seconds)
def f():
    with multiprocessing.get_context("fork").Pool(1) as pool: pool.map(work, [1, 2])
"""
    bench.write("f.py", FAKE_CLOCK + code)
    bench.study("function: f.py:f")
    bench.measure()
    assert bench.summary("region:work")["median"][0] == 3
