import shutil
import subprocess

import pytest
from bench import Bench, two_cores

from perflab.errors import LabError

needs_gcc = pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")


def launches_after(bench, change=lambda: None):
    before = len(bench.stored())
    change()
    bench.measure()
    return len(bench.stored()) - before


def test_adding_a_grid_value_measures_only_it_and_its_baseline(bench):
    bench.counter()
    bench.study("command: ./count.sh {n}\ngrid: {n: [1, 4]}\nbaseline: {n: 1}")
    bench.measure()
    assert bench.launched() == {"1": 3, "4": 3}
    bench.study("command: ./count.sh {n}\ngrid: {n: [4, 2, 1]}\nbaseline: {n: 1}")
    assert bench.measure().ratio.notna().all()
    assert bench.launched() == {"1": 3, "2": 3}


def test_a_baseline_that_is_added_later_runs_alone_and_says_so(bench):
    bench.counter()
    bench.study("command: ./count.sh {n}\ngrid: {n: [4]}")
    bench.measure()
    bench.launched()
    bench.study("command: ./count.sh {n}\ngrid: {n: [4, 1]}\nbaseline: {n: 1}")
    assert "allows for drift" in bench.measure().reason[0] and bench.launched() == {"1": 3}


def test_more_launches_add_only_the_rest(bench):
    bench.study("command: 'true'")
    bench.measure()
    assert (
        launches_after(
            bench, lambda: bench.study("command: 'true'\nsampling: {min_launches: 5, max_launches: 5}")
        )
        == 2
    )


@two_cores
def test_fewer_cores_skip_a_point_but_hide_nothing(bench):
    bench.study("command: 'true'\ngrid: {threads: [1, 2, 100000]}")
    summary = bench.measure(cores=1)
    assert list(summary.status[1:]) == ["skipped"] * 2 and "--cores gave 1" in summary.reason[1]
    assert list(bench.measure(cores=36).launches) == list(bench.measure(cores=1).launches) == [6, 3, 0]


PROJECTS = {
    "a script": ("command: sh a.sh", {"a.sh": "true"}),
    "a script's script": ("command: ./a.sh", {"a.sh": '#!/bin/sh\n. "$(dirname "$0")/b.sh"', "b.sh": "true"}),
    "a script behind a shell": ("shell: true\ncommand: true && sh a.sh | cat", {"a.sh": "true"}),
    "an input": ("command: cat in.txt", {"in.txt": "1"}),
    "a module": ("command: python a.py", {"a.py": "import b", "b.py": "from p import c", "p/__init__.py": "", "p/c.py": ""}),
    "a module behind -m": ("command: python -m p", {"p/__main__.py": "from . import c", "p/__init__.py": "", "p/c.py": ""}),
    "a lazy import": ("function: a.py:f", {"a.py": "def f():\n    import b", "b.py": ""}),
    "an import off the path": ("function: a.py:f", {"a.py": "import sys\nsys.path.append('lib')\nfrom b import f", "lib/b.py": "def f(): pass"}),
    "a listed folder": ("command: 'true'\nsources: [data]", {"data/deep/x": "1"}),
}  # fmt: skip


@pytest.mark.parametrize("project", PROJECTS)
def test_an_edit_measures_again_and_its_revert_does_not(bench, project):
    study, files = PROJECTS[project]
    bench.study(study)
    for name, text in files.items():
        path = bench.write(name, text)
    assert launches_after(bench) == 3
    assert launches_after(bench, path.touch) == 0
    assert launches_after(bench, lambda: path.write_text(f"{text}\n# edited")) == 3
    assert launches_after(bench, lambda: path.write_text(text)) == 0


@pytest.mark.parametrize(
    "change", ["epoch: 2", "env: {A: 1}", "params: {binding: none}", "metrics: {t: {regex: '1'}}"]
)
def test_what_can_change_a_result_measures_again(bench, change):
    bench.study("command: echo 1")
    bench.measure()
    assert launches_after(bench, lambda: bench.study(f"command: echo 1\n{change}")) == 3


def test_an_inherited_tuning_variable_measures_again(bench, monkeypatch):
    bench.study("command: 'true'")
    bench.measure()
    assert launches_after(bench, lambda: monkeypatch.setenv("UNRELATED", "1")) == 0
    assert launches_after(bench, lambda: monkeypatch.setenv("OMP_WAIT_POLICY", "active")) == 3


def test_a_variable_that_a_command_names_is_not_stored(bench, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2")
    bench.study("shell: true\ncommand: test -n $TOKEN")
    bench.measure()
    assert not any(
        b"hunter2" in path.read_bytes() for path in bench.results.root.rglob("*") if path.is_file()
    )


@pytest.mark.parametrize("there_before", [False, True])
def test_a_file_that_the_command_writes_is_no_input(bench, there_before):
    if there_before:
        bench.write("out.txt", "old")
    bench.study("shell: true\ncommand: echo {x} >> out.txt\ngrid: {x: [1, 2]}")
    assert [launches_after(bench) for _ in range(2)] == [6, 0]


def test_an_edit_during_a_run_stops_it_before_the_launch_is_stored(bench):
    bench.write("a.sh", "echo '# edited' >> a.sh")
    bench.study("command: sh a.sh")
    with pytest.raises(LabError, match=r"a\.sh changed while it was being measured"):
        bench.measure()
    assert not bench.stored()


def test_the_store_alone_serves_a_project_that_has_moved(bench, tmp_path):
    bench.counter()
    bench.study("command: ./count.sh")
    before = bench.measure()
    moved = Bench(tmp_path / "elsewhere")
    for name in ("count.sh", "study.yaml"):
        shutil.copy(bench.folder / name, moved.folder)
    shutil.copytree(bench.results.store("s"), moved.results.store("s"))
    assert moved.measure().equals(before) and not moved.launched()


PROGRAM = '#include <stdio.h>\n#include "n.h"\nint main(void) { printf("%d\\n", N * K); }'


@needs_gcc
@pytest.mark.parametrize("build", ["gcc -DK={k} p.c -o {exe}", "make -s K={k} OUT={exe}"])
def test_each_distinct_build_runs_once_and_follows_its_headers(bench, build, caplog):
    bench.write("p.c", PROGRAM)
    bench.write("Makefile", "all:\n\tgcc -DK=$(K) p.c -o '$(OUT)'\n")
    bench.study(
        f"build: {build}\ncommand: '{{exe}}'\ngrid: {{k: [1, 2], x: [a, b]}}\nmetrics: {{n: {{regex: '.+'}}}}"
    )
    caplog.set_level("INFO")
    for n, builds, launches in ((3, 2, 12), (5, 4, 12), (3, 4, 0)):
        bench.write("n.h", f"#define N {n}\n")
        assert launches_after(bench) == launches
        assert (
            list(bench.summary("n")["median"]) == [n, n, 2 * n, 2 * n]
            and caplog.text.count("building") == builds
        )
    assert launches_after(bench, lambda: shutil.rmtree(bench.results.builds("s"))) == 0


@needs_gcc
def test_builds_that_overwrite_each_other_are_refused(bench):
    bench.write("p.c", "int main(void) { return K; }")
    bench.study("build: gcc -DK={k} p.c -o prog\ncommand: ./prog\ngrid: {k: [0, 1]}")
    with pytest.raises(LabError, match="every build overwrites prog"):
        bench.measure()


@needs_gcc
def test_a_failed_build_fails_only_its_points(bench):
    bench.write("p.c", "int main(void) { return K; }")
    bench.study("build: gcc -DK={k} p.c -o {exe}\ncommand: '{exe}'\ngrid: {k: [0, oops]}")
    summary = bench.measure()
    assert summary.launches[0] == 3 and summary.status[1] == "failed" and "oops" in summary.reason[1]


@needs_gcc
def test_a_rebuilt_shared_library_measures_again(bench):
    def library(value):
        bench.write("l.c", f"int f(void) {{ return {value}; }}")
        subprocess.run(["gcc", "-shared", "-fPIC", "l.c", "-o", "libl.so"], cwd=bench.folder, check=True)

    library(1)
    bench.write("p.c", "int f(void); int main(void) { return !f(); }")
    subprocess.run(
        ["gcc", "p.c", "-L.", "-ll", "-Wl,-rpath,$ORIGIN", "-o", "p"], cwd=bench.folder, check=True
    )
    bench.study("command: ./p")
    assert [launches_after(bench), launches_after(bench, lambda: library(2))] == [3, 3]


@needs_gcc
def test_a_variable_multiplies_builds_only_if_the_build_reads_it(bench):
    bench.write("p.c", '#include <stdio.h>\nint main(void) { printf("%d\\n", K); }')
    bench.write("Makefile", "all:\n\tgcc -DK=$(LEVEL) p.c -o '$(OUT)'\n")
    bench.study("""
        build: make -s OUT={exe}
        command: "{exe}"
        grid: {k: [1, 2], size: [10, 20]}
        derive: {block: size // 2}
        env: {LEVEL: "{k}", BLOCK: "{block}"}
        metrics: {n: {regex: '.+'}}
    """)
    bench.measure()
    assert (
        list(bench.summary("n")["median"]) == [1, 1, 2, 2]
        and len(list(bench.results.builds("s").iterdir())) == 2
    )


@needs_gcc
def test_a_library_that_a_build_makes_for_a_function_is_followed(bench):
    bench.write("f.py", "import ctypes\ndef f(): return ctypes.CDLL('./libl.so').f()")
    bench.study("build: gcc -shared -fPIC l.c -o libl.so\nfunction: f.py:f\ncheck: {expected: 1}")
    statuses = []
    for value in (1, 2):
        bench.write("l.c", f"int f(void) {{ return {value}; }}")
        statuses.append(bench.measure().status[0] == "wrong")
    assert statuses == [False, True]


def test_numbas_cache_does_not_hide_an_edit_to_a_callee(bench):
    bench.write(
        "f.py", "from numba import njit\nfrom callee import g\n@njit(cache=True)\ndef f(): return g()"
    )
    bench.study("function: f.py:f\ncheck: {expected: 1}", "sampling: {max_launches: 1}")
    statuses = []
    for value in (1, 22):
        bench.write("callee.py", f"from numba import njit\n@njit\ndef g(): return {value}")
        statuses.append(bench.measure().status[0] == "wrong")
    assert statuses == [False, True]
