import shutil

import pytest
from bench import two_cores

GOOD = {"ok", "unconverged"}
NOTE = "import os\nfrom perflab import Case, Skip\ndef note(text):\n    with open('launched.log', 'a') as log: print(text, file=log)\n"


@pytest.mark.slow
def test_imports_are_paid_once_a_round_and_each_launch_is_a_process(bench):
    bench.write(
        "f.py", NOTE + "note('import')\ndef f(x):\n    note(os.getpid())\n    return Case(lambda: None)"
    )
    bench.study("function: f.py:f\ngrid: {x: [1, 2, 3, 4], unused: [a]}")
    bench.measure()
    notes = bench.launched()
    assert notes.pop("import") == 3 + 1 and len(notes) == 4 * (3 + 1)  # one of each is observed


def test_only_run_is_timed_and_a_clock_can_replace_the_wall(bench):
    code = """
now = [0.0]
def spend(seconds): now[0] += seconds
def f():
    return Case(lambda: spend(2), reset=lambda: spend(100), sync=lambda: spend(1), work={"bytes": 30}, clock=lambda: now[0])
"""
    bench.write("f.py", NOTE + code)
    bench.study("function: f.py:f")
    assert bench.measure()["median"][0] == 3
    assert tuple(bench.summary("bytes_per_second").loc[0, ["median", "unit"]]) == (10, "bytes/s")


def test_very_short_calls_are_looped(bench):
    bench.write("f.py", "def f(): pass")
    bench.study("function: f.py:f")
    bench.measure()
    assert all(launch["calls"] > 1 for launch in bench.stored())


@pytest.mark.slow
def test_faults_of_functions(bench):
    code = """
import time
def fail(): assert 1 == 2, "off by one"
def f(how):
    if how == "raise": raise KeyError("oops")
    if how == "abort": os.abort()
    if how == "exit": os._exit(0)
    if how == "hang": time.sleep(300)
    if how == "skip": raise Skip("no GPU")
    if how == "generator": return (x for x in ())
    checks = {"false": lambda: False, "assert": fail, "result": lambda result: result == 7}
    return Case(lambda: 7, check=checks[how])
"""
    bench.write("f.py", NOTE + code)
    bench.study("""
        function: f.py:f
        grid: {how: [raise, abort, exit, hang, skip, generator, 'false', assert, result]}
        sampling: {min_launches: 2, max_launches: 2, timeout: 1s}
    """)
    summary = bench.measure()
    assert list(summary.status[:8]) == ["failed"] * 3 + ["timeout", "skipped", "failed", "wrong", "wrong"]
    assert summary.status[8] in GOOD
    assert list(summary.reason[[0, 4, 7]]) == ["KeyError: 'oops'", "no GPU", "off by one"]


def test_an_import_that_fails_is_named(bench):
    bench.write("f.py", "import no_such_module\ndef f(): pass")
    bench.study("function: f.py:f")
    assert "No module named 'no_such_module'" in bench.measure().reason[0]


@pytest.mark.slow
def test_what_a_function_returns_can_be_checked(bench):
    bench.write("f.py", "def f(x): return [1.0, x / 3]")
    bench.study("function: f.py:f\ngrid: {x: [3, 3.0000001, 4]}\ncheck: {same_across: [x], rtol: 1e-6}")
    assert [status == "wrong" for status in bench.measure().status] == [False, False, True]


@two_cores
@pytest.mark.slow
def test_libraries_are_imported_under_the_points_thread_count(bench):
    code = "SEEN = os.environ['OMP_NUM_THREADS'], len(os.sched_getaffinity(0)), os.environ.get('OMP_PROC_BIND')\n"
    bench.write("f.py", NOTE + code + "def f(threads):\n    note((threads, *SEEN))\n    return Case(int)")
    bench.study("function: f.py:f\ngrid: {threads: [1, 2]}")
    bench.measure()
    assert set(bench.launched()) == {"(1, '1', 1, None)", "(2, '2', 2, None)"}


@pytest.mark.slow
def test_a_module_that_starts_threads_is_not_forked(bench):
    code = "from concurrent.futures import ThreadPoolExecutor\npool = ThreadPoolExecutor(1)\npool.submit(int).result()\n"
    bench.write("f.py", code + "def f(): return pool.submit(int).result()")
    bench.study("function: f.py:f\nsampling: {min_launches: 2, max_launches: 2, timeout: 20s}")
    assert bench.measure().status[0] in GOOD


@two_cores
def test_a_function_whose_threads_lost_their_cpus_is_misplaced(bench):
    bench.write("f.py", "import os\ndef f(): os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])")
    bench.study("function: f.py:f\nparams: {threads: 2}")
    assert bench.measure().status[0] == "misplaced"


@two_cores
@pytest.mark.skipif(not shutil.which("mpiexec"), reason="needs mpiexec")
@pytest.mark.slow
def test_over_ranks_a_call_takes_as_long_as_on_the_slowest(bench):
    code = """
from mpi4py import MPI
now = [0.0]
def run(): now[0] += MPI.COMM_WORLD.allreduce(1) + 10 * MPI.COMM_WORLD.rank
def f(): return Case(run, clock=lambda: now[0])
"""
    bench.write("f.py", NOTE + code)
    bench.study("function: f.py:f\ngrid: {ranks: [1, 2]}")
    assert list(bench.measure()["median"]) == [1, 12]


@pytest.mark.slow
def test_a_function_finds_its_build_through_env(bench):
    bench.write("f.py", "import os\ndef f(): return open(os.environ['LIBRARY']).read()")
    bench.study("build: cp seven {exe}\nfunction: f.py:f\nenv: {LIBRARY: '{exe}'}\ncheck: {expected: 7}")
    bench.write("seven", "7")
    assert bench.measure().status[0] in GOOD
