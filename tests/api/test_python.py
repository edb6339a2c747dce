"""`perflab.time` and `perflab.run`, from a script and from a notebook."""

import asyncio
import functools
import os
import signal
import threading
import time
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from bench import is_running, two_cores, until

import perflab

FEW = {"max_launches": 3, "launch_time": "2ms", "repeat_disturbed": False}


def wall(summary):
    return summary[summary.metric == "wall_time"].reset_index(drop=True)


@pytest.mark.slow
def test_any_callables_are_compared_with_the_first_over_a_grid():
    lock = threading.Lock()  # which cannot be pickled

    def slow(ms):
        with lock:
            time.sleep(3 * ms / 1000)

    async def awaited(ms):
        await asyncio.sleep(ms / 1000)

    summary = wall(perflab.time(slow, lambda ms: time.sleep(ms / 1000), awaited, grid={"ms": [4, 8]}, **FEW))
    assert [*summary.function] == ["slow"] * 2 + ["lambda 2"] * 2 + ["awaited"] * 2 and [*summary.ms] == [
        4,
        8,
    ] * 3
    assert (summary["median"] >= [0.012, 0.024, 0.004, 0.008, 0.004, 0.008]).all() and (
        summary.ratio[2:] < 1
    ).all()


def test_a_callable_sees_the_callers_state_as_it_is_now(bench):
    script = """
        import shutil, numpy, pyarrow.csv, perflab
        numpy.ones((300, 300)) @ numpy.ones((300, 300)), pyarrow.csv.read_csv(pyarrow.py_buffer(b"a\\n1"))
        shutil.COPY_BUFSIZE = 7
        print(perflab.time(lambda: 7, lambda: shutil.COPY_BUFSIZE, max_launches=1).launches.all())
    """
    assert bench.call("python", bench.write("script.py", script)) == "True\n"


def test_a_grid_can_hold_any_objects():
    grid = {"kind": [np.float32, np.float64], "data": {"short": np.ones(3)}, "shape": [(1, 3)]}
    summary = perflab.time(
        {
            "got": lambda kind, data, shape: data.astype(kind).reshape(shape).nbytes,
            "known": lambda kind: 3 * kind().nbytes,
        },
        grid=grid,
        **FEW,
    )
    assert wall(summary).launches.all() and [*wall(summary).kind] == ["float32", "float64"] * 2


def test_a_callable_that_disagrees_or_crashes_gets_no_time_and_the_others_do():
    callables = lambda: 1, lambda: 2, lambda: 1 / 0, os.abort, functools.partial(int, "1")
    with pytest.warns(RuntimeWarning) as warned:
        summary = wall(perflab.time(*callables, **FEW))
    assert [*summary.status[1:4]] == ["wrong", "failed", "failed"] and [*summary.launches] == [3, 0, 0, 0, 3]
    assert "ZeroDivisionError" in summary.reason[2] and "SIGABRT" in summary.reason[3] and len(warned) == 3
    assert wall(perflab.time(*callables[:2], check=False, **FEW)).launches.all()


@pytest.mark.slow
def test_the_peak_memory_is_that_of_the_calls():
    def set_up():
        np.ones(200 << 20, np.uint8)
        return perflab.Case(lambda: None)

    summary = perflab.time(lambda: None, lambda: len(np.ones(100 << 20, np.uint8)) and None, set_up, **FEW)
    none, large, after_set_up = summary[summary.metric == "max_rss"]["median"] / 2**20
    assert (large - none, after_set_up - none) == pytest.approx((100, 0), abs=10)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: perflab.time(), "at least one callable"),
        (lambda: perflab.time(int, grid=[1]), "a dict of axes"),
        (lambda: perflab.time(3), "3 is not callable"),
        (lambda: perflab.time(lambda n: n), "needs n, which is no axis"),
        (lambda: perflab.time(lambda: 1, grid={"n": [1]}), "no callable has a parameter n"),
        (lambda: perflab.time(print, precison="1%"), "did you mean precision"),
        (
            lambda: perflab.run({"studies": {"s": {"comand": "true"}}}),
            "studies.s.comand: unknown key; did you mean command",
        ),
        (lambda: perflab.run({"studies": {"s": {"function": print}}}), "a config holds text"),
        (lambda: perflab.run("absent.yaml"), "absent.yaml: No such file"),
    ],
)
def test_a_mistake_is_an_exception_with_the_configs_message(call, message):
    with pytest.raises(perflab.LabError, match=message):
        call()


def state():
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGCHLD)]
    files = sorted(os.listdir("/proc/self/fd"))
    return os.sched_getaffinity(0), handlers, os.getcwd(), threading.enumerate(), dict(os.environ), files


def test_a_dict_is_run_into_the_store_and_the_caller_is_left_as_it_was(bench, monkeypatch):
    monkeypatch.chdir(bench.folder)
    bench.counter()
    sampling = {"max_launches": 3, "repeat_disturbed": False}
    study = {
        "command": "./count.sh {n}",
        "grid": {"n": range(2), "threads": [1]},
        "env": {"TOKEN": "s3cr3t-value"},
        "sampling": sampling,
    }
    config = {"results": Path("out"), "studies": {"s": study, "bad": {"command": "false"}}}
    perflab.run, perflab.time  # noqa: B018
    before, result = state(), perflab.run(config)
    perflab.time(lambda: os.chdir("/"), **FEW)
    assert state() == before
    assert [*wall(result.summary("s")).n] == [0, 1] and len(wall(result.samples("s"))) == 6
    assert not result.passed and "exit status 1" in result._repr_html_()
    assert result.summary("s").equals(perflab.load("out", "s")) and bench.launched().total() == 8
    perflab.run(config)
    assert not bench.launched()
    with pytest.raises(perflab.LabError, match="choose from bad, s"):
        result.summary("t")


@pytest.mark.slow
def test_a_run_from_python_leaves_nothing_for_the_command_to_measure(bench):
    bench.counter()
    bench.study("command: ./count.sh")
    result = perflab.run(bench.config, bench.results.root)
    assert (
        bench.launched() and result.figure()._repr_png_().startswith(b"\x89PNG") and result.report().exists()
    )
    bench.run()
    assert not bench.launched()


@two_cores
@pytest.mark.slow
def test_it_works_after_numpy_and_numba_have_started_threads(bench):
    script = """
        import os, numba, numpy as np, perflab
        matrix = np.ones((300, 300))
        total = numba.njit(parallel=True)(lambda a: a.sum())
        matrix @ matrix
        print(perflab.time(lambda: matrix @ matrix, max_launches=1).launches.all())
        total(matrix)
        print(perflab.time(lambda: total(matrix), matrix.sum, max_launches=1, check=False).launches.all())
        counts = lambda threads: threads, lambda: numba.config.NUMBA_NUM_THREADS, lambda: len(os.sched_getaffinity(0))
        print(perflab.time(*counts, grid={"threads": [1, 2]}, max_launches=1).launches.all())
    """
    assert (
        bench.call(
            "python", bench.write("script.py", script.replace("matrix.sum,", "lambda: matrix.sum(),"))
        ).split()
        == ["True"] * 3
    )


@pytest.mark.slow
def test_ctrl_c_ends_the_launch_and_leaves_the_caller_able_to_go_on(bench):
    script = """
        import os, pathlib, time, perflab
        try:
            perflab.time(lambda: (pathlib.Path("pid").write_text(str(os.getpid())), time.sleep(60)))
        except KeyboardInterrupt:
            print(perflab.time(lambda: 1, max_launches=1).launches.all())
    """
    with bench.start("python", bench.write("script.py", script), start_new_session=True) as process:
        until(lambda: (bench.folder / "pid").exists() and (bench.folder / "pid").read_text())
        os.killpg(process.pid, signal.SIGINT)
        assert process.communicate(timeout=30)[0] == "True\n"
    assert not is_running(int((bench.folder / "pid").read_text()))


@pytest.mark.slow
def test_a_notebook_shows_the_table_and_the_figure(bench):
    manager = pytest.importorskip("jupyter_client.manager")
    kernel, client = manager.start_new_kernel(cwd=str(bench.folder))
    shown = []
    try:
        for cell in (
            "import asyncio, perflab\ndef old(): print('a'); return 1\nasync def new(): await asyncio.sleep(0); return 1",
            "summary = perflab.time(old, new, max_launches=3); summary",
            "summary.figure()",
        ):
            reply = client.execute_interactive(
                cell, timeout=60, output_hook=lambda message: shown.append(message["content"])
            )
            assert reply["content"]["status"] == "ok", shown
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)
    table, figure = (content["data"] for content in shown if "data" in content)
    assert (
        "<td>new</td>" in table["text/html"] and "failed" not in table["text/html"] and "image/png" in figure
    )
    assert not [content for content in shown if "text" in content]


@pytest.mark.slow
def test_one_function_runs_under_several_pythons_each_with_its_own_packages(bench):
    for name in ("old", "new"):
        venv.create(bench.folder / name, symlinks=True)
        packages = next((bench.folder / name).glob("lib/*/site-packages"))
        (packages / "library.py").write_text(f"VERSION = {name!r}")
    bench.write(
        "f.py",
        "import importlib.util, library\ndef f():\n    assert not importlib.util.find_spec('numpy')\n    return library.VERSION\n",
    )
    bench.study(
        "function: f.py:f\npython: '{venv}/bin/python'\ngrid: {venv: [old, new, absent]}\ncheck: {expected: '{venv}'}"
    )
    summary = bench.measure()
    assert [*summary.launches] == [3, 3, 0] and "there is no program" in summary.reason[2]
    (packages / "library.py").write_text("VERSION = 'newer'")
    assert bench.measure().status[1] == "wrong"


def test_every_call_gets_its_input_as_it_was():
    array, numbers = np.arange(3.0), [0]

    class Holder:
        def __init__(self):
            self.items = [0]

        def spoil(self):
            return 1 / (1 - self.items.pop())

    def spoil(data):
        assert not data[0]
        data[0] = 1
        return 1

    callables = (
        spoil,
        lambda: spoil(array),
        lambda: spoil(numbers),
        functools.partial(spoil, [0]),
        Holder().spoil,
    )
    named = {str(place): (lambda f=f: f()) if place == 3 else f for place, f in enumerate(callables)}
    assert wall(perflab.time(named, grid={"data": [np.zeros(2)]}, **FEW)).launches.all()


def test_the_callers_files_keep_their_positions_and_their_buffers(tmp_path):
    (tmp_path / "in").write_text("abc")
    with (tmp_path / "in").open() as source, (tmp_path / "out").open("w") as target:
        target.write("once")
        perflab.time(lambda: (source.read(), target.flush()), **FEW)
        assert source.read() == "abc"
    assert (tmp_path / "out").read_text() == "once"


def test_a_pool_of_the_caller_is_refused_instead_of_waited_for():
    with ThreadPoolExecutor(1) as pool, pytest.raises(perflab.LabError, match="a pool of the caller's"):
        pool.submit(int).result()
        perflab.time(lambda: pool.submit(int).result())
