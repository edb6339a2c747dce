"""The real Kokkos with stand-in connectors: in a study, and in one process with the Python timers."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from bench import two_cores

from perflab.errors import LabError
from perflab.launch import connectors

SOURCES, HEADERS = Path(__file__).parent / "kokkos", Path("/usr/include/trilinos")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not (shutil.which("g++") and (HEADERS / "Kokkos_Core.hpp").exists()),
        reason="needs g++ and Debian's libtrilinos-kokkos-dev",
    ),
]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder, kokkos = tmp_path_factory.mktemp("kokkos"), "-ltrilinos_kokkoscore"
    for words in (
        ["g++", "-c", "-fPIC", f"-I{HEADERS}", SOURCES / "library.cpp"],
        ["g++", "library.o", kokkos, "-o", "program"],
        ["g++", "-shared", "library.o", kokkos, "-o", "library.so"],
        ["gcc", "-shared", "-fPIC", SOURCES / "connector.c", "-o", "libkp_kernel_timer.so"],
        ["gcc", "-shared", "-fPIC", SOURCES / "chain.c", "-o", "chain.so"],
    ):
        subprocess.run(words, cwd=folder, check=True)
    return folder


@pytest.fixture(autouse=True)
def without_the_users_connector(monkeypatch):
    for name in [name for name in os.environ if name.upper().startswith("KOKKOS")]:
        monkeypatch.delenv(name)


def study(bench, built, arguments="", more="env: {KOKKOS_TOOLS_LIBS: timer.so}"):
    shutil.copy(built / "libkp_kernel_timer.so", bench.folder / "timer.so")
    bench.study(f"command: {built}/program {arguments}\ntimers: kokkos\n{more}")
    return bench.measure()


def test_kernels_and_regions_become_metrics_and_only_the_launchs_own_files_are_touched(bench, built):
    earlier = shutil.copy(SOURCES / "kernel-times.dat", bench.folder / f"{os.uname().nodename}-1.dat")
    study(bench, built)
    assert [bench.summary(f"region:{name}")["median"][0] for name in ("axpy", "solve")] == [1, 5]
    assert bench.summary("region:tiny").empty and [*bench.folder.glob("*.dat")] == [earlier]
    assert bench.launches_after() == 0
    assert bench.report("phases") and (bench.results.root / "s/figures/phases.svg").exists()


def test_another_connector_measures_again(bench, built):
    study(bench, built)
    connector = bench.folder / "timer.so"
    assert bench.launches_after(lambda: connector.write_bytes(connector.read_bytes() + b"\0")) == 3


def test_an_installed_connector_is_found(bench, built, monkeypatch):
    monkeypatch.setenv("KokkosTools_ROOT", str(built))
    study(bench, built, more="files: {}")
    assert bench.summary("region:axpy")["median"][0] == 1


def test_the_file_is_found_when_the_program_hides_its_output(bench, built, monkeypatch):
    monkeypatch.setenv("KOKKOS_TOOLS_LIBS", str(built / "libkp_kernel_timer.so"))
    study(bench, built, "> /dev/null", "shell: true")
    assert bench.summary("region:axpy")["median"][0] == 1 and not [*bench.folder.glob("*.dat")]


@two_cores
@pytest.mark.skipif(not shutil.which("mpiexec"), reason="needs mpiexec")
def test_ranks_are_averaged_and_each_must_report(bench, built):
    more = "env: {KOKKOS_TOOLS_LIBS: timer.so}\ngrid: {ranks: [2]}"
    study(bench, built, more=more)
    assert bench.summary("region:axpy")["median"][0] == 1.5
    failed = study(bench, built, "$([ $PMI_RANK = 1 ] && echo unfinished)", f"{more}\nshell: true")
    assert "only 1 of 2 ranks reported" in failed.reason[0]


@pytest.mark.parametrize(
    ("arguments", "env", "reason"),
    [
        ("unfinished", "KOKKOS_TOOLS_LIBS: timer.so", "must call Kokkos::initialize and Kokkos::finalize"),
        ("failing", "KOKKOS_TOOLS_LIBS: timer.so", "exit status 1"),
        ("", "KOKKOS_TOOLS_LIBS: ./absent.so", "absent.so is missing or cannot be read"),
        ("", "KOKKOS_TOOLS_LIBS: ./study.yaml", "study.yaml is not a shared library"),
        ("", "KOKKOS_TOOLS_LIBS: libabsent.so", "Kokkos cannot load the connector (libabsent.so"),
        ("", "KOKKOS_TOOLS_LIBS: {built}/library.so", "library.so is not a connector whose results are read"),
        ("", "KOKKOS_TOOLS_LIBS: './sampler.so;./timer.so'", "passes on only some calls"),
        ("", "KOKKOS_TOOLS_LIBS: json.so", "json.so writes only JSON"),
        ("", "KOKKOS_TOOLS_LIBS: timer.so, KOKKOS_PROFILE_EXPORT_JSON: 1", "unset it"),
    ],
)
def test_a_launch_without_times_says_why_and_leaves_no_file(bench, built, arguments, env, reason):
    bench.write("sampler.so", "\x7fELF KOKKOS_TOOLS_SAMPLER_SKIP")
    bench.write("json.so", "\x7fELF kokkos-kernel-data")
    assert reason in study(bench, built, arguments, f"env: {{{env.format(built=built)}}}").reason[0]
    assert not [*bench.folder.glob("*.dat")]


def test_without_any_connector_the_reason_names_the_variable(bench, built, monkeypatch):
    monkeypatch.setattr(connectors, "_usual_places", lambda *_: [])
    assert "is named or installed; set KOKKOS_TOOLS_LIBS" in study(bench, built, more="").reason[0]


def test_a_function_is_told_to_become_a_command(bench):
    bench.study("function: f.py:f\ntimers: kokkos")
    with pytest.raises(LabError, match="run this as a `command`"):
        bench.measure()


def heard(built, code, libraries):
    paths = ";".join(str(built / name) for name in libraries)
    start = "import ctypes\nfrom perflab import region\nkokkos = ctypes.CDLL('./library.so')\n"
    done = subprocess.run(
        [sys.executable, "-c", start + code],
        env=os.environ | {"KOKKOS_TOOLS_LIBS": paths, "KOKKOS_PROFILE_LIBRARY": paths},
        cwd=built,
        capture_output=True,
        text=True,
        timeout=30,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.splitlines()


ORDERS = {
    "Kokkos starts first": "kokkos.start()\nwith region('outer'): kokkos.work()\nkokkos.stop()",
    "the region is open at the end": "kokkos.start()\nwith region('outer'): kokkos.work(); kokkos.stop()",
    "all is inside the region": "with region('outer'): kokkos.start(); kokkos.work(); kokkos.stop()",
    "perflab starts first": "with region('outer'): kokkos.start(); kokkos.work()\nkokkos.stop()",
}


@pytest.mark.parametrize("chained", [False, True], ids=["alone", "chained"])
@pytest.mark.parametrize("order", ORDERS)
def test_a_shared_connector_starts_once_and_hears_nothing_after_kokkos_ends(built, order, chained):
    libraries = ["chain.so"] * chained + ["libkp_kernel_timer.so"]
    work = ["for axpy"] if chained else ["push solve", "for axpy", "pop"]
    lines = heard(built, ORDERS[order] + "\nwith region('late'): pass", libraries)
    assert lines == ["init", "push outer", *work, "pop", "finalize"]


def test_a_first_region_after_kokkos_has_ended_does_not_restart_the_connector(built):
    code = "kokkos.start(); kokkos.stop()\nwith region('late'): pass"
    assert heard(built, code, ["libkp_kernel_timer.so"]) == ["init", "finalize"]


@pytest.mark.parametrize("first", ["", "region('early')\n"], ids=["Kokkos", "perflab"])
def test_kokkos_may_end_after_python_has(built, first):
    code = first + "kokkos.start(); kokkos.stop_after_python(); region('open').__enter__()"
    assert heard(built, code, ["libkp_kernel_timer.so"]) == ["init", "push open", "pop", "finalize"]


@pytest.mark.parametrize("first", ["chain.so", "libkp_kernel_timer.so"])
def test_a_connector_that_is_chained_or_named_twice_starts_once_without_kokkos(built, first):
    lines = heard(built, "with region('outer'): pass", [first, "libkp_kernel_timer.so"])
    assert lines == ["init", "push outer", "pop", "finalize"]
