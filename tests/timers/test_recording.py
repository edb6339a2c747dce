import contextlib
import csv
import io
import json
import math
import mmap
import os
import shutil
import subprocess
import sys
import threading
import time

import numba
import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import perflab
from perflab import timers
from perflab.timers import counters, nodes
from perflab.timers.compiled import CompiledRegions, enter, leave
from perflab.timers.reduction import gather_report

SPREAD = "call_min", "q1", "median", "q3", "call_max"


def by_name():
    return {row.name: row for row in gather_report(None).timers}


def paths():
    return {row.path: row.values["calls"] for row in gather_report(None).tree}


@given(st.lists(st.integers(0, 10**12), min_size=1, max_size=700))
def test_statistics_are_numpys(clock, durations):
    timers.reset()
    clock.spend("a", *durations)
    row = by_name()["a"]
    assert (row.values["calls"], row.values["total"], row.approximate) == (
        len(durations),
        sum(durations) / 1e9,
        False,
    )
    assert [row.values[name] for name in SPREAD] == pytest.approx(
        np.quantile(durations, [0, 0.25, 0.5, 0.75, 1]) / 1e9
    )


@pytest.mark.parametrize("median", [50, 3000, 10**9])
def test_past_the_limit_quantiles_are_within_a_percent_and_totals_exact(clock, median):
    timers.configure(memory_limit=10_000)
    durations = np.random.default_rng(0).lognormal(np.log(median), 1.5, 50_001).astype(np.int64)
    clock.spend("a", *durations)
    row = by_name()["a"]
    assert (row.values["calls"], row.values["total"], row.approximate) == (
        50_001,
        durations.sum() / 1e9,
        True,
    )
    assert [row.values[name] for name in SPREAD] == pytest.approx(
        np.quantile(durations, [0, 0.25, 0.5, 0.75, 1]) / 1e9, rel=0.01
    )
    assert all(len(node.calls.stamps) <= 10_000 for _, _, node in nodes.walk())
    assert " ~" in timers.report(columns=["median"])


def test_a_timer_can_keep_totals_only_and_all_can_be_off(clock):
    perflab.region("totals").keep_totals_only()
    clock.spend("totals", *range(1000))
    timers.configure(enabled=False)
    clock.spend("off", 5)
    perflab.section("off").start().stop()
    (row,) = by_name().values()
    assert (row.values["calls"], row.values["total"]) == (1000, 499_500 / 1e9) and "median" not in row.values


def test_recursion_and_exceptions(clock):
    @perflab.region("f")
    def f(depth):
        """Documented."""
        clock.now += 10
        return f(depth - 1) if depth else 1 / 0

    with pytest.raises(ZeroDivisionError):
        f(2)
    clock.spend("after", 1)
    assert paths() == {("f",): 1, ("f", "f"): 1, ("f", "f", "f"): 1, ("after",): 1}
    assert (by_name()["f"].values["total"], by_name()["f"].values["calls"], f.__doc__) == (
        30e-9,
        3,
        "Documented.",
    )


def test_threads_nest_apart_and_are_merged():
    meeting = threading.Barrier(4)

    def work(number):
        with perflab.region(f"outer{number % 2}"):
            meeting.wait()
            for _ in range(3000):
                with perflab.region("inner"):
                    pass

    team = [threading.Thread(target=work, args=[number]) for number in range(4)]
    for act in (threading.Thread.start, threading.Thread.join):
        list(map(act, team))
    assert paths() == {("outer0",): 2, ("outer1",): 2, ("outer0", "inner"): 6000, ("outer1", "inner"): 6000}


def test_sections_overlap_but_do_not_start_twice(clock):
    for act, name in (("start", "a"), ("start", "b"), ("stop", "a"), ("stop", "b")):
        clock.now = 2 * clock.now + 1
        getattr(perflab.section(name), act)()
    assert [row.values["total"] for row in by_name().values()] == [6e-9, 12e-9]
    with pytest.raises(timers.NestingError, match="not running"):
        perflab.section("a").stop()
    with perflab.section("a"), pytest.raises(timers.NestingError, match="already running"):
        perflab.section("a").start()


@pytest.mark.parametrize("name", ["", "two\nlines", " padded", "| bar", len])
def test_a_name_that_no_report_could_hold_is_refused(name):
    with pytest.raises((TypeError, ValueError)):
        perflab.region(name)


def test_an_exit_stack_can_hold_a_region():
    with contextlib.ExitStack() as stack:
        stack.enter_context(perflab.region("a"))
    assert paths() == {("a",): 1}


@pytest.mark.parametrize("observed", [False, True])
def test_closing_out_of_order_names_both_and_reaches_no_tool(observed):
    heard = []

    class Listener(timers.Tool):
        def pop_region(self, name):
            heard.append(name)

    tool = Listener()
    if observed:
        timers.add_tool(tool)
    with (
        perflab.region("outer") as _,
        perflab.region("inner"),
        pytest.raises(timers.NestingError, match=r"'outer'.*'inner'"),
    ):
        perflab.region("outer").__exit__(None, None, None)
    timers.remove_tool(tool)
    assert heard == ["inner", "outer"] * observed


CONNECTOR = r"""
#include <stdint.h>
#include <stdio.h>
void kokkosp_init_library(int n, uint64_t version, uint32_t devices, void *info) { printf("init %lu\n", version); }
void kokkosp_finalize_library(void) { puts("finalize"); }
void kokkosp_push_profile_region(const char *name) { printf("push %s\n", name); }
void kokkosp_pop_profile_region(void) { puts("pop"); }
void kokkosp_create_profile_section(const char *name, uint32_t *id) { *id = 7; printf("create %s\n", name); }
void kokkosp_start_profile_section(uint32_t id) { printf("start %u\n", id); }
void kokkosp_stop_profile_section(uint32_t id) { printf("stop %u\n", id); }
void kokkosp_destroy_profile_section(uint32_t id) { printf("destroy %u\n", id); }
"""
PROGRAM = """
import threading, perflab
with perflab.region("größe"):
    perflab.section("s").start()
    thread = threading.Thread(target=perflab.region("elsewhere")(int))
    thread.start(), thread.join()
    try: perflab.region("never opened").__exit__(None, None, None)
    except perflab.timers.NestingError: pass
perflab.section("s").stop()
perflab.region("left open").__enter__()
"""


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
def test_a_kokkos_connector_sees_a_true_stack(tmp_path):
    for name, source in (("full", CONNECTOR), ("empty", "int nothing;")):
        subprocess.run(
            ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / f"{name}.so"],
            input=source,
            text=True,
            check=True,
        )
    env = os.environ | {"KOKKOS_TOOLS_LIBS": f"{tmp_path}/full.so;{tmp_path}/empty.so"}
    heard = subprocess.check_output([sys.executable, "-c", PROGRAM], env=env, text=True).splitlines()
    expected = (
        "init 20210623, push größe, create s, start 7, pop, stop 7, push left open, pop, destroy 7, finalize"
    )
    assert heard == expected.split(", ")


def test_nvtx_gets_ranges():
    pytest.importorskip("nvtx")
    spy = """
import nvtx
for name in "push_range", "pop_range", "start_range", "end_range":
    setattr(nvtx, name, lambda *a, real=getattr(nvtx, name), name=name, **k: (print(name[:-6]), real(*a, **k))[1])
"""
    heard = subprocess.check_output(
        [sys.executable, "-c", spy + PROGRAM], env=os.environ | {"PERFLAB_NVTX": "1"}, text=True
    )
    assert heard.split() == ["push", "start", "push", "pop", "pop", "end", "push"]


def test_counters_count_or_say_that_they_cannot():
    timers.configure(counters=counters.NAMES)
    with perflab.region("work"):
        memory = mmap.mmap(-1, 20 << 20)
        memory.write(b"x" * (20 << 20))
        until = time.thread_time() + 0.02
        while time.thread_time() < until:
            time.sleep(0)
        time.sleep(0.001)
    values = by_name()["work"].values
    assert (
        values["cpu_time"] >= 0.02
        and values["memory"] >= 19e6
        and min(values["page_faults"], values["context_switches"]) >= 1
    )
    (row,) = csv.DictReader(io.StringIO(timers.report("csv")))
    for name in ("cycles", "instructions", "energy", "task_clock"):
        assert row[name] == "unavailable" if math.isnan(values[name]) else float(row[name]) > 0


def test_energy_survives_a_wrapping_counter(tmp_path, monkeypatch):
    for zone, name in (("0", "package-0"), ("0:0", "core")):
        (tmp_path / zone).mkdir()
        for file, text in (("name", name), ("energy_uj", "9000000"), ("max_energy_range_uj", "10000000")):
            (tmp_path / zone / file).write_text(text)
    monkeypatch.setattr(counters, "_RAPL", f"{tmp_path}/*")
    timers.configure(counters=["energy"])
    with perflab.region("work"):
        for zone in ("0", "0:0"):
            (tmp_path / zone / "energy_uj").write_text("2000000")
    assert by_name()["work"].values["energy"] == 3


def test_the_trace_has_every_call_and_the_yaml_its_metadata(clock):
    with perflab.region("outer"):
        clock.spend("inner", 1000, 3000)
    calls = [
        (e["name"], e["ts"], e["dur"])
        for e in json.loads(timers.report("trace"))["traceEvents"]
        if e["ph"] == "X"
    ]
    assert calls == [("outer", 0, 4), ("inner", 0, 1), ("inner", 1, 3)]
    metadata = yaml.safe_load(timers.report("yaml", metadata={"n": np.int64(3)}))["Metadata"]
    assert (
        metadata["parameters"] == {"n": 3} and metadata["machine"]["cores"] and metadata["binding"][0]["cpus"]
    )
    with pytest.raises(ValueError, match="did you mean median"):
        timers.report(columns=["medain"])


@numba.njit(parallel=True)
def kernel(log, calls, inner, closed):
    for _ in numba.prange(2):
        enter(log, 0)
        for _call in range(calls):
            enter(log, inner)
            leave(log, closed)
        leave(log, 0)


@pytest.mark.parametrize("use_counter", [True, False])
@pytest.mark.parametrize("capacity", [100, 100_000])
@pytest.mark.slow
def test_compiled_regions_are_timed_per_thread_on_pythons_clock(monkeypatch, capacity, use_counter):
    if not use_counter:
        monkeypatch.setattr("perflab.timers.compiled.cpu_info", dict)
    regions = CompiledRegions("outer", "inner", inside=("python",), capacity=capacity)
    for _ in range(2):
        with perflab.region("python"):
            kernel(regions.log, 5000, 1, 1)
        counts, rows = paths(), by_name()
    assert counts == {("python",): 2, ("python", "outer"): 4, ("python", "outer", "inner"): 20_000}
    assert rows["inner"].approximate == (capacity == 100)
    assert (
        0 < rows["inner"].values["total"] < rows["outer"].values["total"] < 2 * rows["python"].values["total"]
    )
    events = [e for e in json.loads(timers.report("trace"))["traceEvents"] if e["ph"] == "X"]
    spans = [(e["ts"] - 5, e["ts"] + e["dur"] + 5) for e in events if e["name"] == "python"]
    assert all(any(a <= e["ts"] <= e["ts"] + e["dur"] <= b for a, b in spans) for e in events)


@pytest.mark.parametrize(
    ("inner", "closed", "message"), [(1, 0, "'outer' while region 'inner'"), (9, 9, "region 9")]
)
def test_a_fault_in_compiled_code_is_raised_by_the_report(inner, closed, message):
    kernel(CompiledRegions("outer", "inner").log, 1, inner, closed)
    with pytest.raises(timers.NestingError, match=message):
        timers.report()


def test_python_threads_that_overlap_in_compiled_regions_record_apart():
    regions, meeting = CompiledRegions("compiled"), threading.Barrier(2)

    def work():
        enter(regions.log, 0)
        meeting.wait()
        leave(regions.log, 0)

    team = [threading.Thread(target=work) for _ in range(2)]
    for act in (threading.Thread.start, threading.Thread.join):
        list(map(act, team))
    assert paths() == {("compiled",): 2}


RANKS = """
import sys, numpy as np, perflab
from mpi4py import MPI
from perflab.timers import recorder
now, comm = [0], MPI.COMM_WORLD
recorder.now = lambda: now[0] / 1e9
for name, durations in np.load(f"{sys.argv[1]}/{comm.rank}.npz").items():
    for duration in durations.tolist():
        with perflab.region(name): now[0] += duration
print(perflab.timers.report("csv", comm=comm), end="")
"""


@pytest.mark.skipif(not shutil.which("mpiexec"), reason="needs mpiexec")
def test_across_four_ranks_the_figures_are_numpys_on_the_pooled_calls(tmp_path):
    random = np.random.default_rng(0)
    having = {"all": range(4), "some": (1, 3), "one": (2,)}
    calls = {
        n: {r: random.integers(1, 10 ** (5 + r), 37 * r + 10) for r in ranks} for n, ranks in having.items()
    }
    for rank in range(4):
        np.savez(tmp_path / f"{rank}.npz", **{name: own[rank] for name, own in calls.items() if rank in own})
    text = subprocess.check_output(["mpiexec", "-n", "4", sys.executable, "-c", RANKS, tmp_path], text=True)
    rows = {row["name"]: row for row in csv.DictReader(io.StringIO(text))}
    for name, own in calls.items():
        ranks = [durations / 1e9 for durations in own.values()]
        totals, medians, pooled = (
            np.array([*map(np.sum, ranks)]),
            [*map(np.median, ranks)],
            np.concatenate(ranks),
        )
        expected = {
            "min": totals.min(),
            "mean": totals.mean(),
            "max": totals.max(),
            "per_call": pooled.mean(),
        }
        expected |= {
            "mean_of_medians": np.mean(medians),
            "median_of_medians": np.median(medians),
            "ranks": len(own),
        }
        expected |= {"imbalance": totals.max() / totals.mean(), "calls": len(pooled) / len(own)}
        expected |= dict(zip(SPREAD, np.quantile(pooled, [0, 0.25, 0.5, 0.75, 1]), strict=True))
        assert {key: float(rows[name][key]) for key in expected} == pytest.approx(expected, rel=1e-12)
