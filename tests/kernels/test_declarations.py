import inspect
import os
import pkgutil
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import perflab
from perflab.errors import LabError
from perflab.kernels.declarations import BUILT_IN, bandwidth_kernel, find_kernel
from perflab.study.config import read_config
from perflab.study.figures import figures_of
from perflab.study.names import KINDS

DECLARATION = """
from perflab import DefaultFigure, Kernel, Quantity

def doubled(point, number):
    return 2 * number

KERNEL = Kernel(
    "adder",
    "adder_code:case",
    ("length", "threads"),
    {"waste": Quantity("sums/s", "lower", is_rate=True)},
    sizing=(doubled,),
    figures=(DefaultFigure("heatmap", axes=2),),
)
"""
CODE = """
from perflab import Case, Rate

def case(length=1, threads=1):
    return Case(lambda: sum(range(length)), work={"waste": Rate(length, "sums/s")})
"""


@pytest.fixture
def installed(bench, monkeypatch):
    """Puts a distribution on the path, and gives its file of entry points."""
    bench.write("site/adder_declaration.py", DECLARATION)
    bench.write("site/adder_code.py", CODE)
    bench.write("site/adder-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: adder\nVersion: 1.0\n")
    entries = bench.write(
        "site/adder-1.0.dist-info/entry_points.txt", "[perflab.kernels]\nadder = adder_declaration:KERNEL\n"
    )
    monkeypatch.syspath_prepend(bench.folder / "site")
    monkeypatch.setenv("PYTHONPATH", str(bench.folder / "site"), prepend=os.pathsep)
    yield entries
    find_kernel.cache_clear()


def python(code, **options):
    return subprocess.check_output([sys.executable, "-c", code], text=True, **options).split()


@pytest.mark.slow
@pytest.mark.parametrize("kernel", BUILT_IN.values(), ids=list(BUILT_IN))
def test_a_declaration_agrees_with_its_function(kernel):
    assert kernel.parameters == tuple(inspect.signature(pkgutil.resolve_name(kernel.function)).parameters)
    named = {*kernel.mpi_values, *(figure.parameter for figure in kernel.figures)}
    assert named | {quantity.x for quantity in kernel.metrics.values()} <= {"", *kernel.parameters}
    assert {figure.kind for figure in kernel.figures} <= {*KINDS}
    assert not kernel.assembly or callable(pkgutil.resolve_name(kernel.assembly))


def test_the_calibrating_kernel_reports_bytes_per_second():
    kernel = bandwidth_kernel()
    assert kernel.metrics[kernel.bandwidth_metric].unit == "B/s"


@pytest.mark.parametrize("workload", ["kernel: stencil\nparams: {cells: 8}", "command: x"])
def test_reading_a_study_loads_no_compiler_and_scans_no_entry_points(bench, workload):
    bench.study(f"{workload}\nderive: {{steps: scaled_time_steps(64)}}")
    code = """
import importlib.metadata, pathlib, sys
from perflab.study.config import read_config
scan, groups = importlib.metadata.entry_points, []
importlib.metadata.entry_points = lambda group: groups.append(group) or scan(group=group)
read_config(pathlib.Path("study.yaml"))[1][0].check_files()
print("perflab.kernels" in groups, "numba" in sys.modules, "numpy" in sys.modules)
"""
    assert python(code, cwd=bench.folder) == ["False"] * 3


@pytest.mark.slow
def test_another_package_adds_a_kernel_through_an_entry_point(bench, installed):
    bench.study("kernel: adder\ngrid: {half: [5, 50], threads: [1]}\nderive: {length: doubled(half)}")
    assert "heatmap" in figures_of(read_config(bench.config)[1][0].study)
    bench.measure()
    assert bench.work("waste") == [10, 100]
    assert bench.summary("waste").speedup.isna().all()  # an undeclared rate would have one


@pytest.mark.parametrize(
    ("study", "message"),
    [
        ("kernel: ader", r"studies\.s\.kernel: there is no kernel ader; did you mean adder"),
        ("kernel: adder\nparams: {lenght: 1}", "adder has no such parameter; did you mean length"),
        ("kernel: gone", "`gone = nowhere:KERNEL` cannot be loaded: No module named 'nowhere'"),
        ("kernel: odd", "must be a perflab.Kernel whose name is odd"),
    ],
)
def test_a_mistake_about_an_installed_kernel_is_named(bench, installed, study, message):
    installed.write_text(installed.read_text() + "gone = nowhere:KERNEL\nodd = adder_declaration:doubled\n")
    bench.study(study)
    with pytest.raises(LabError, match=message):
        read_config(bench.config)[1][0].check_files()


@pytest.mark.parametrize(
    ("study", "needed"),
    [
        ("kernel: stencil", False),
        ("kernel: stencil\ngrid: {scheme: [deep, datatypes]}", True),
        ("command: x\ngrid: {scheme: [datatypes]}", False),
        ("command: x\nparams: {ranks: 2}", True),
    ],
)
def test_mpi_is_needed_for_ranks_and_for_values_that_the_kernel_names(bench, study, needed):
    bench.study(study)
    assert read_config(bench.config)[1][0].study.needs_mpi is needed


def test_an_edit_to_one_kernel_keeps_the_caches_of_the_others(tmp_path):
    kernels = shutil.copytree(Path(perflab.__file__).parent, tmp_path / "perflab") / "kernels"
    files = [str(kernels / name) for name in ("histogram/gpu/case.py", "stencil/case.py", "threads.py")]
    code = f"from perflab.kernels.sources import sources_digest; print(*map(sources_digest, {files}))"

    def changed_by(name):
        before = python(code, cwd=tmp_path)
        (kernels / name).write_text((kernels / name).read_text() + "# edited\n")
        return [old != new for old, new in zip(before, python(code, cwd=tmp_path), strict=True)]

    assert changed_by("stencil/blocked/row.py") == [False, True, False]
    assert changed_by("intrinsics.py") == [True, True, True]


@pytest.mark.slow
def test_importing_one_kernel_neither_reads_nor_lists_another():
    code = """
import sys
touched = []
sys.addaudithook(lambda event, args: event in ("open", "os.scandir", "os.listdir") and touched.append(args[0]))
import perflab.kernels.histogram.case
print(*(any(f"kernels/{name}" in str(path) for path in touched) for name in ("histogram", "stencil", "triad")))
"""
    assert python(code) == ["True", "False", "False"]
