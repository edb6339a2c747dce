"""Real programs with planted losses. Their work goes by the clock, so that their shares are known."""

import ctypes
import errno
import os
import shutil
import struct
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest
from bench import two_cores

import perflab
from perflab.analysis.tables import read_table
from perflab.hardware.perf_events import SOFTWARE
from perflab.launch import sampled
from perflab.profiling import recorder, rings
from perflab.profiling.records import read_samples
from perflab.profiling.reduction import Recording, reduce_recordings

HERE = Path(__file__).parent
pytestmark = [two_cores, pytest.mark.skipif(bool(rings.obstacle()), reason="needs perf events")]
# On two cores, each repeat takes 40 + 50 + 60 + 30 + 20 ms.
PLANTED = "2 40 100 90 30 20"
LOSSES = {
    ("serial", "read_mesh"): 0.10,
    ("imbalance", "uneven"): 0.075,
    ("imbalance", "under_lock"): 0.075,
    ("blocked", "wait_for_disk"): 0.10,
}


def compiled(bench, compiler, source, *flags):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    subprocess.run(
        [compiler, "-O1", source, "-o", bench.folder / "program", *flags], cwd=bench.folder, check=True
    )


def losses(bench, workload, grid="threads: [1, 2]", more=""):
    """Returns the shares at the widest point, by cause and function."""
    bench.study(f"{workload}\nprofile: true\ngrid: {{{grid}}}\n{more}")
    bench.measure()
    table = pd.read_csv(bench.results.losses("s")).fillna({"function": ""})
    axes = [*table.columns[:-5]]
    assert [*table.groupby(axes).share.sum()] == pytest.approx([1, 1])
    assert (table.share_low <= table.share).all() and (table.share <= table.share_high).all()
    widest = table[(table[axes] == table[axes].iloc[-1]).all(axis=1)]
    return {(row.cause, row.function): row.share for row in widest.itertuples()}


def recorded(bench, folder, arguments, share=1.0):
    """Samples the planted program on one thread, without the lab."""
    compiled(bench, "gcc", HERE / "planted.c", "-fopenmp")
    with recorder.Recorder(str(folder), sorted(os.sched_getaffinity(0)), share, []):
        start = time.monotonic()
        subprocess.run(
            [bench.folder / "program", *arguments.split()], env={"OMP_NUM_THREADS": "1"}, check=True
        )
        return Recording([folder], start, time.monotonic())


def assert_losses(found, expected):
    """The margin is wider than the method's error, since other work on the machine also shifts a real program."""
    lost = {
        key: share for key, share in found.items() if key[0] != "work" and (share > 0.06 or key in expected)
    }
    assert lost == pytest.approx(expected, abs=0.05)


@pytest.mark.slow
@pytest.mark.parametrize(("compiler", "policy"), [("gcc", "active"), ("gcc", "passive"), ("clang", "active")])
def test_planted_losses_are_found_in_their_functions(bench, compiler, policy):
    compiled(bench, compiler, HERE / "planted.c", "-fopenmp", "-g")
    assert_losses(
        losses(bench, f"command: ./program {PLANTED}", more=f"env: {{OMP_WAIT_POLICY: {policy}}}"), LOSSES
    )
    functions = pd.read_csv(bench.results.functions("s")).query("threads == 2").set_index("function")
    assert dict(functions.speedup[["balanced", "read_mesh"]]) == pytest.approx(
        {"balanced": 2, "read_mesh": 1}, 0.15
    )
    assert functions.source["read_mesh"].startswith("planted.c:")


@pytest.mark.slow
def test_ranks_that_wait_in_mpi_blame_the_function_of_the_rank_that_works(bench, monkeypatch):
    monkeypatch.setenv("MPICH_CC", "gcc")
    compiled(bench, "mpicc", HERE / "planted.c", "-fopenmp", "-DWITH_MPI")
    found = losses(bench, "command: ./program 2 100 0 225 0 0", "ranks: [1, 2]")
    found = {
        key: share for key, share in found.items() if key[1] in ("read_mesh", "uneven")
    }  # not MPI's start
    assert_losses(found, {("serial", "read_mesh"): 0.18, ("imbalance", "uneven"): 0.13})


@pytest.mark.slow
@pytest.mark.parametrize("flags", [["-pthread"], ["-DWITH_TBB", "-ltbb"]], ids=["threads", "tbb"])
def test_cpp_is_demangled_and_a_lambda_goes_by_its_function(bench, flags):
    if "-ltbb" in flags and not Path("/usr/include/tbb").exists():
        pytest.skip("needs TBB")
    compiled(bench, "g++", HERE / "planted.cpp", *flags)
    found = losses(bench, "command: ./program {threads}")
    assert_losses(
        found, {("serial", "mesh::Reader<float>::operator()"): 0.25, ("imbalance", "assemble"): 0.25}
    )


@pytest.mark.slow
def test_fortran_is_named_as_in_its_source(bench):
    compiled(bench, "gfortran", HERE / "planted.f90", "-fopenmp", "-fno-inline")
    expected = {("serial", "read_deck"): 0.25, ("imbalance", "solver::relax"): 0.25}
    assert_losses(losses(bench, "command: ./program"), expected | {("inflation", "solver::relax"): 0.25})


@pytest.mark.slow
def test_a_stripped_library_is_charged_as_a_whole(bench):
    compiled(bench, "gcc", HERE / "planted.c", "-fopenmp", "-shared", "-fPIC", "-s", "-Dmain=planted")
    (bench.folder / "program").rename(bench.folder / "libplanted.so")
    source = bench.write(
        "main.c", "int planted(int, char **); int main(int n, char **words) { planted(n, words); }"
    )
    compiled(bench, "gcc", source, "-L.", "-lplanted", "-Wl,-rpath,$ORIGIN")
    found = losses(bench, "command: ./program 1 100 200 0 0 0")
    assert_losses(found, {("imbalance", "libplanted.so"): 0.25})
    assert found["work", "libplanted.so"] == pytest.approx(0.75, abs=0.06)


NUMBA = """
    import numba, numpy as np

    @numba.njit(cache=True)
    def prefix(count):
        total = 0.0
        for i in range(count):
            total = np.sqrt(total + i)
        return total

    @numba.njit(parallel=True, cache=True)
    def triangle(sums):
        for i in numba.prange(len(sums)):
            for j in range(i):
                sums[i] = np.sqrt(sums[i] + j)

    def step():
        prefix(1_500_000), triangle(np.ones(2000))
"""


@pytest.mark.slow
def test_only_the_timed_calls_of_a_function_count_and_numbas_functions_have_names(bench):
    bench.write("kernels.py", NUMBA)
    found = losses(bench, "function: kernels.py:step")
    largest = sorted((key for key in found if key[0] in ("serial", "imbalance")), key=found.get)[-2:]
    assert {*largest} == {("serial", "prefix"), ("imbalance", "triangle")}
    assert sum(share for (_, name), share in found.items() if name in ("prefix", "triangle")) > 0.9


@pytest.mark.slow
def test_profiled_launches_share_the_rounds_and_stay_out_of_the_timings(bench):
    compiled(bench, "gcc", HERE / "planted.c", "-fopenmp")
    study = "command: ./program 1 20 40 0 0 0\ngrid: {threads: [1, 2]}\nsampling: {min_launches: 4, max_launches: 4}"
    bench.study(study)
    timed = bench.measure()
    assert not bench.results.losses("s").exists()
    bench.study(f"{study}\nprofile: true")
    pd.testing.assert_frame_equal(bench.measure(), timed)
    launches = perflab.launches(bench.results.root, "s")
    profiled = launches[launches.kind == "profiled"]
    assert {*profiled.threads} == {"1", "2"} and profiled.groupby("threads").size().min() >= 4
    assert {*profiled.groupby("round").threads.nunique()} >= {2} and {*profiled.cpus} == {*launches.cpus}
    bench.measure()
    assert len(perflab.launches(bench.results.root, "s")) == len(launches)
    bench.study(study)
    bench.measure()
    assert not bench.results.losses("s").exists()


def test_a_profiled_launch_with_a_wrong_answer_makes_its_point_wrong(bench):
    bench.write("p.sh", '#!/bin/sh\necho "answer=${PERFLAB_SAMPLES:+1}42"\n')
    bench.study("command: ./p.sh\nprofile: true\ncheck: {regex: 'answer=(.*)', expected: 42}")
    assert [*bench.measure().status] == ["wrong"]


def test_a_launch_that_is_too_short_gets_no_shares(bench):
    bench.study("command: 'true'\nprofile: true")
    assert bench.measure().launches[0] == 3
    (found,) = read_table(bench.results, "s").losses.values()
    assert (found.shares, found.remark) == ([], "a launch must run for 20 ms to be sampled")


@pytest.mark.slow
def test_a_profile_whose_core_is_taken_is_repeated_and_never_shown(bench):
    compiled(bench, "gcc", HERE / "planted.c", "-fopenmp")
    bench.study("command: ./program 1 0 200 0 0 0\nprofile: true\nparams: {threads: 2}")
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            bench.measure()
        finally:
            busy.kill()
    launches = perflab.launches(bench.results.root, "s").query("kind == 'profiled'")
    assert len(launches) == 6 and launches.disturbed.all()
    assert min(profile["taken"] for profile in launches.profile) > sampled.TOLERATED
    (found,) = read_table(bench.results, "s").losses.values()
    assert not found.shares and "taking its cores" in found.remark


def test_counters_are_charged_to_the_functions_in_which_they_count(bench, monkeypatch, tmp_path):
    """Two software clocks stand in for the hardware's counters, which few virtual machines have."""
    monkeypatch.setattr(
        rings, "COUNTERS", {"cycles": ((SOFTWARE, 0), 700_000), "instructions": ((SOFTWARE, 1), 900_000)}
    )
    profile = reduce_recordings([recorded(bench, tmp_path / "samples", "1 100 0 0 0 0")], 1)
    seconds = {name: counts["read_mesh"] / 1e9 for name, counts in profile.counters.items()}
    assert seconds == pytest.approx(
        dict.fromkeys(rings.COUNTERS, profile.seconds["work"]["read_mesh"]), rel=0.1
    )


def test_a_launch_that_is_sampled_in_spans_keeps_less_and_shows_the_same(bench, tmp_path):
    recording = recorded(bench, folder := tmp_path / "samples", "200 3 1 0 0 0", share=0.4)
    work = reduce_recordings([recording], 1).seconds["work"]
    assert work["read_mesh"] / (work["read_mesh"] + work["balanced"]) == pytest.approx(0.75, abs=0.1)
    kept = sum(len(chunk.event) for path in folder.glob("samples-*") for chunk in read_samples(path))
    assert kept * recorder.PERIOD / 1e9 < 0.6 * (recording.end - recording.start)


def _deny_perf_events():
    """Makes perf_event_open fail in this process and its children, as a container's seccomp profile does."""
    number = {"x86_64": 298, "aarch64": 241}[os.uname().machine]
    steps = (0x20, 0, 0, 0), (0x15, 0, 1, number), (6, 0, 0, 0x50000 | errno.EACCES), (6, 0, 0, 0x7FFF0000)
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    prctl = ctypes.CDLL(None).prctl
    assert (
        prctl(38, 1, 0, 0, 0)
        == prctl(22, 2, struct.pack("HP", len(steps), ctypes.addressof(code)), 0, 0)
        == 0
    )


@pytest.mark.slow
def test_where_perf_events_are_denied_one_line_says_so_and_the_study_is_timed(bench):
    bench.study("command: sleep 0.05\nprofile: true\ngrid: {threads: [1, 2]}")
    output = bench.run(preexec_fn=_deny_perf_events)
    assert len([line for line in output.splitlines() if "kernel.perf_event_paranoid" in line]) == 1
    assert (bench.summary().launches >= 3).all()
    assert "Nothing to be done" in bench.run(preexec_fn=_deny_perf_events)
    assert "no core runs" in bench.run("results/s/losses.csv")


@pytest.mark.slow
def test_explain_profiles_a_command_line_and_writes_the_report(bench):
    compiled(bench, "gcc", HERE / "planted.c", "-fopenmp")
    output = bench.call(
        "perflab", "explain", "--threads", "1,2", "--", "./program", *["1", "50", "50", "0", "0", "0", "{x}"]
    )
    assert "2 threads reach an efficiency of" in output and "idle while read_mesh runs alone" in output
    assert "Parallelise read_mesh" in output
    page = bench.results.report.read_text()
    assert "idle while read_mesh runs alone" in page and "perflab explain --threads 1,2 -- ./program" in page
    assert all(f"The {name} figure" in page for name in ("losses", "functions", "timeline"))
    assert "not a list of counts" in bench.call(
        "perflab", "explain", "--threads", "1-4", "--", "true", expect=2
    )
    assert "there is no program" in bench.call("perflab", "explain", "--", "./absent", expect=1)
