"""A launch that did not do the work gets no time."""

import shutil
import subprocess
import sys
import threading
import time
import types
from concurrent.futures import Future, ThreadPoolExecutor

import pytest
from bench import is_running

from perflab import Case
from perflab.errors import LabError
from perflab.launch import workloads
from perflab.launch.child import timing
from perflab.study.template import arguments

ONCE = "sampling: {max_launches: 1, warmup: 0}"


@pytest.mark.parametrize(
    ("script", "status"),
    [
        ("sh -c 'exit 3' | tee /dev/null", 3),
        ("sh -c 'kill -SEGV $$' | yes | head -n 1", 139),
        ("false | cat; echo done", 1),
        ("(cd / && false | cat)", 1),
        ("x=$(false | cat)", 1),
        ("f() { false | cat; }; f", 1),
        ("false; echo done", 1),
        ("false\necho done", 1),
        ("yes | head -n 1", 0),
        ("yes | head -n 1 && exit 7", 7),
        ("{ false || true; } | cat", 0),
        ("if echo a | grep -q b; then exit 1; fi", 0),
        ("false; test $? = 1", 0),
    ],
)
def test_a_script_fails_if_any_of_its_programs_does(script, status):
    assert subprocess.run(arguments(script, {}, shell=True), capture_output=True).returncode == status


@pytest.mark.parametrize(
    "study",
    [
        "command: sleep 0.2 &> /dev/null\nshell: true",
        "command: sh -c 'setsid sleep 0.2 &'",
        pytest.param(
            "command: sh -c 'sleep 0.2 &'\nparams: {ranks: 1}",
            marks=pytest.mark.skipif(not shutil.which("mpiexec"), reason="needs mpiexec"),
        ),
    ],
)
@pytest.mark.slow
def test_work_in_the_background_is_timed(bench, study):
    bench.study(study, ONCE)
    assert bench.measure()["median"][0] >= 0.2


@pytest.mark.parametrize("daemons", [False, True])
def test_a_process_that_stays_fails_the_launch_unless_it_is_a_daemon(bench, monkeypatch, daemons):
    monkeypatch.setattr(workloads, "LINGER", 0.1)
    bench.study(f"command: sh -c 'sleep 300 & echo $! > pid'\ndaemons: {daemons}", ONCE)
    assert ("sleep was still running in the background" in bench.measure().reason[0]) != daemons
    assert not is_running((bench.folder / "pid").read_text().strip())


@pytest.mark.parametrize("warmup", [0, 1])
@pytest.mark.parametrize(
    "command", ["sort -o data.txt data.txt", "sed -i s/b/c/ data.txt", "sh -c 'sort -o $0.txt $0.txt' data"]
)
def test_a_workload_that_overwrites_its_input_stops_the_study_before_anything_is_stored(
    bench, command, warmup
):
    bench.write("data.txt", "b\na\n")
    bench.study(f"command: {command}\nsampling: {{warmup: {warmup}}}")
    with pytest.raises(LabError, match=r"reads data\.txt and then changes it"):
        bench.measure()
    assert not bench.stored()


def test_so_does_one_that_resumes_from_the_warm_ups_checkpoint(bench):
    bench.write("prog", '#!/bin/sh\nstep=$(cat "$1"); echo $((step + 100)) > "$1"\n')
    bench.study("command: ./prog restart.dat", "")
    with pytest.raises(LabError, match=r"restart\.dat"):
        bench.measure()


def test_an_output_may_be_read_once_it_is_written(bench):
    bench.write("out.txt", "old")
    bench.study("shell: true\ncommand: date +%N > out.txt; cat out.txt")
    assert bench.measure().launches[0] == 3


def timed(function, *arguments, warmup=1):
    job = {"answers": "", "warmup": warmup, "launch_time": 0.003}
    return timing.time_function((function, [*arguments], {}), job, float)


async def stream():
    yield


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (lambda: lambda: 1, "returned a function"),
        (lambda: Case(lambda: print), "returned a function"),
        (lambda: map(abs, [1]), "lazy map"),
        (lambda: (3, {"rows": zip([1], [2], strict=True)}), "lazy zip"),
        (stream, "lazy async_generator"),
        (Future, "Future that was still running"),
        (lambda: threading.Thread(target=time.sleep, args=[0.3]).start(), "in the background"),
    ],
)
def test_a_call_that_returns_before_its_work_is_done_is_refused(result, message):
    with pytest.raises((TypeError, RuntimeError), match=message):
        timed(result)


def test_a_pool_that_stays_between_calls_is_fine():
    with ThreadPoolExecutor(2) as pool:
        assert timed(lambda: [*pool.map(abs, range(4))])["seconds"]


@pytest.fixture
def spend(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(timing, "perf_counter", lambda: now[0])
    return lambda seconds: now.append(now.pop() + seconds)


@pytest.mark.parametrize("warmup", [0, 1])
@pytest.mark.parametrize("seconds", [1e-5, 1.0])
def test_freeing_a_result_is_timed_whether_calls_are_looped_or_not(spend, seconds, warmup):
    class Result:
        def __del__(self):
            spend(3 * seconds)

    samples = timed(lambda: spend(seconds) or Result(), warmup=warmup)["seconds"]
    assert samples == pytest.approx([4 * seconds] * len(samples))


@pytest.mark.parametrize("warmup", [0, 1])
def test_work_that_is_queued_on_a_device_is_waited_for(spend, monkeypatch, warmup):
    cuda = types.SimpleNamespace(is_initialized=lambda: True, synchronize=lambda: spend(2))
    monkeypatch.setitem(sys.modules, "torch.cuda", cuda)
    assert timed(lambda: spend(1), warmup=warmup)["seconds"] == [3]


def test_a_function_that_sorts_its_argument_gets_it_unsorted_every_time():
    seen = []
    timed(lambda values: seen.append([*values]) or values.sort(), [3, 1, 2])
    assert len(seen) > 1 and all(values == [3, 1, 2] for values in seen)
