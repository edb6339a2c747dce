"""A result is measured again exactly when something that it was seen to depend on has changed."""

import os
import random
import shutil
import subprocess
import sys

import pytest
from bench import Bench, two_cores

from perflab.errors import LabError
from perflab.lab.status import study_status
from perflab.launch.child import syscalls

needs_gcc = pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
ONE = "sampling: {max_launches: 1}"
VALUE = "\nmetrics: {v: {regex: 'v=(\\S+)', unit: s}}"


def why(bench):
    (point,) = study_status(bench.definition, bench.results)
    return point.reason


def value(bench):
    bench.measure()
    return bench.summary("v")["median"][0]


PROJECTS = {
    "a script's script": ("command: ./a.sh", {"a.sh": '#!/bin/sh\n. "$(dirname "$0")/b.sh"', "b.sh": "true"}),
    "a program behind cd": ("shell: true\ncommand: cd build && ./prog", {"build/prog": "#!/bin/sh"}),
    "a file that the program opens": ("command: sh a.sh", {"a.sh": "cat $(echo in).txt", "in.txt": "1"}),
    "a file above the config": ("command: cat ../in.txt", {"../in.txt": "1"}),
    "a file whose date it asks for": ("command: stat in.txt", {"in.txt": "1"}),
    "a computed import": ("command: python -m p", {"p/__main__.py": "__import__('p.' + 'c')", "p/__init__.py": "", "p/c.py": ""}),
    "a function's import": ("function: a.py:f", {"a.py": "import b\ndef f(): pass", "b.py": ""}),
    "a file that a function opens": ("function: a.py:f", {"a.py": "def f(): open('in.txt').read()", "in.txt": "1"}),
    "a thread's file": ("function: a.py:f", {"a.py": "from concurrent.futures import *\npool = ThreadPoolExecutor()\npool.submit(open, 'in.txt').result()\ndef f(): pass", "in.txt": "1"}),
    "a file of the last rank": ("command: sh a.sh\nparams: {ranks: 2}", {"a.sh": "cat in$PMI_RANK", "in0": "0", "in1": "1"}),
    "a listed source": ("command: 'true'\nsources: [data]", {"data/deep/x": "1"}),
}  # fmt: skip


@pytest.mark.parametrize(
    "project", [pytest.param(name, marks=[two_cores] * ("rank" in name)) for name in PROJECTS]
)
@pytest.mark.slow
def test_an_edit_measures_again_and_is_named_but_a_touch_an_undo_or_a_new_file_does_not(bench, project):
    study, files = PROJECTS[project]
    bench.study(study, ONE)
    for name, text in files.items():
        path = bench.write(name, text)
    assert bench.launches_after() == 1
    assert (
        bench.launches_after(lambda: (path.touch(), bench.write("plot.py", ""), bench.write("README", "")))
        == 0
    )
    path.write_text(f"{text}\n# edited")
    assert why(bench) == f"{name} changed" and bench.launches_after() == 1
    assert bench.launches_after(lambda: path.write_text(text)) == 0


@pytest.mark.parametrize(
    ("command", "name", "reason"),
    [
        ("sh -c 'cat tuning.cfg || true'", "tuning.cfg", "tuning.cfg is new"),
        ("sh -c 'echo data/*'", "data/b", "data/b is new"),
        ("python -c 'import os; os.listdir(\"data\")'", "data/b", "data/b is new"),
        ("python -c 'import colorsys'", "colorsys.py", "the module colorsys is new"),
        ("true", "bin/true", "the program true on the PATH changed"),
    ],
)
def test_a_file_that_was_looked_for_in_vain_or_would_be_listed_counts(
    bench, monkeypatch, command, name, reason
):
    monkeypatch.setenv("PATH", f"{bench.folder}/bin:{os.environ['PATH']}")
    bench.write("data/a", "")
    bench.study(f"command: >-\n  {command}", ONE)
    bench.measure()
    bench.write(name, "#!/bin/sh")
    assert why(bench) == reason


def test_a_link_that_points_elsewhere_counts(bench):
    bench.study("command: sh -c 'cat $(readlink current)'" + VALUE, ONE)
    for number in (1, 2):
        (bench.folder / "current").unlink(missing_ok=True)
        (bench.folder / "current").symlink_to(bench.write(f"v{number}", f"v={number}").name)
        assert value(bench) == number


@needs_gcc
def test_a_library_that_is_loaded_later_counts(bench):
    bench.write("a.py", "import ctypes\nprint(f'v={ctypes.CDLL(\"./libl.so\").f()}')")
    bench.study("command: python a.py" + VALUE, ONE)
    for number in (1, 2):
        source = f"int f(void) {{ return {number}; }}"
        subprocess.run(
            ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", "libl.so"],
            input=source,
            text=True,
            cwd=bench.folder,
            check=True,
        )
        assert value(bench) == number


def test_a_file_that_the_program_makes_when_it_is_missing_is_an_input_from_then_on(bench):
    bench.write("prog", "#!/bin/sh\nif [ -f cache ]; then cat cache; else echo v=1 | tee cache; fi")
    bench.study("command: ./prog" + VALUE)
    assert value(bench) == 1
    bench.write("cache", "v=2")
    assert value(bench) == 2


@pytest.mark.parametrize("there_before", [False, True])
def test_what_a_launch_writes_and_its_scratch_files_do_not_count(bench, there_before):
    bench.write(
        "prog",
        "#!/bin/sh\necho $1 >> log; date +%N > out$1; cat out$1 /proc/uptime; ls; d=$(mktemp -d); date > $d/x; cat $d/*; rm -r $d",
    )
    for name in ("log", "out1", "out2") * there_before:
        bench.write(name, "old")
    bench.study("command: ./prog {x}\ngrid: {x: [1, 2]}")
    assert [bench.launches_after(), bench.launches_after(lambda: bench.write("out1", "edited"))] == [6, 0]


@pytest.mark.parametrize(
    "change", ["epoch: 2", "env: {A: 1}", "params: {binding: none}", "files: {}", "before: 'true'"]
)
def test_a_setting_that_can_change_a_result_measures_again(bench, change):
    bench.study("command: echo 1")
    bench.measure()
    assert bench.launches_after(lambda: bench.study(f"command: echo 1\n{change}")) == 3


@pytest.mark.parametrize(
    ("name", "counts"),
    [("TILE", True), ("FI_PROVIDER", True), ("KOKKOS_DEVICE_ID", True), ("POSIXLY_CORRECT", True), ("UNRELATED_THING", False), ("SLURM_JOB_NAME", False), ("SSH_TTY", False)],
)  # fmt: skip
def test_a_variable_counts_if_the_program_can_read_it_and_it_outlasts_a_shell(
    bench, monkeypatch, name, counts
):
    bench.write("prog", "#!/bin/sh\n: $TILE $SSH_TTY; date")
    bench.study("command: ./prog", ONE)
    bench.measure()
    monkeypatch.setenv(name, "hunter2")
    assert (why(bench) == f"the variable {name} is new") == counts and bench.launches_after() == counts
    assert (b"hunter2" in bench.all_written()) == name.startswith(("FI", "KOKKOS"))


def test_a_secret_is_not_stored_as_part_of_a_name_or_of_another_variable(bench, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "hunter2")
    monkeypatch.setenv("NCCL_X", "id hunter2")
    bench.study("command: sh -c 'echo > page-$API_TOKEN'", ONE)
    assert bench.measure().launches[0] == 1 and b"hunter2" not in bench.all_written()


def test_another_path_that_finds_the_same_programs_measures_nothing(bench, monkeypatch, tmp_path):
    bench.study("command: sh -c 'env cat /dev/null'", ONE)
    bench.measure()
    assert bench.launches_after(lambda: monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")) == 0


def test_the_store_alone_serves_a_project_that_has_moved_or_been_copied(tmp_path):
    bench = Bench(tmp_path / "here/bench")
    bench.write("../in.txt", "v=1")
    bench.study("command: cat ../in.txt" + VALUE)
    before, copy = bench.measure(), Bench(tmp_path / "far/away/bench")
    shutil.copy(bench.config, copy.folder)
    shutil.copytree(bench.results.store("s"), copy.results.store("s"))
    copy.write("../in.txt", "v=1")
    assert copy.measure().equals(before)
    copy.write("../in.txt", "v=2")
    assert value(copy) == 2


def test_an_edit_during_a_run_stops_it_before_the_launch_is_stored(bench):
    bench.write("a.sh", "echo >> count; cat in.txt; [ $(wc -l < count) != 3 ] || echo 2 > in.txt")
    bench.write("in.txt", "1")
    bench.study("command: sh a.sh")
    with pytest.raises(LabError, match=r"in\.txt changed while it was being measured"):
        bench.measure()
    assert len(bench.stored()) == 1


@pytest.mark.slow
def test_numbas_cache_does_not_hide_an_edit_to_a_callee(bench):
    bench.write(
        "f.py", "from numba import njit\nfrom callee import g\n@njit(cache=True)\ndef f(): return g()"
    )
    bench.study("function: f.py:f\ncheck: {expected: 1}", ONE)
    statuses = []
    for number in (1, 22):
        bench.write("callee.py", f"from numba import njit\n@njit\ndef g(): return {number}")
        statuses.append(bench.measure().status[0] == "wrong")
    assert statuses == [False, True]


@pytest.mark.parametrize(
    ("program", "launches"), [("sleep 1", 1), ("cat" + " a.sh" * 300, 2)], ids=["long", "busy with files"]
)
@pytest.mark.slow
def test_without_a_warm_up_an_observed_launch_is_timed_only_if_observing_cost_next_to_nothing(
    bench, program, launches
):
    bench.write("a.sh", f"echo >> launched.log; exec {program}")
    bench.study("command: sh a.sh\nsampling: {max_launches: 1, warmup: 0}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("perflab.lab.measuring._NEGLIGIBLE", 0.1)  # as a busy machine stretches the stops
        assert bench.measure().launches[0] == 1 and bench.launched() == {"": launches}
    assert bench.launches_after() == 0


@pytest.mark.slow
def test_where_observing_is_denied_that_is_said_once_and_every_run_measures(bench):
    """A process can have only one tracer, so a lab that is itself observed cannot observe."""
    bench.study("command: echo {x}\ngrid: {x: [1, 2]}", ONE)
    code = """if True:
        import logging, pathlib
        from perflab import lab
        from perflab.launch.child.tracer import observe
        from perflab.store.layout import read_configs
        observe("trace", 0)
        logging.basicConfig(level="INFO")
        results, studies = read_configs([pathlib.Path("study.yaml")])
        lab.measure(lab.prepare(lab.plan(studies["s"]), results), results)
    """
    for run in (1, 2):
        output = bench.call(sys.executable.rpartition("/")[2], "-c", code)
        assert output.count("denies ptrace") == 1 and len([*bench.results.store("s").glob("*.jsonl")]) == run


def test_a_program_that_cannot_run_observed_is_measured_every_time(bench, caplog):
    bench.write("a.py", "import ctypes\nraise SystemExit(ctypes.CDLL(None).ptrace(0, 0, 0, 0))")
    bench.study("command: python -S a.py", ONE)
    caplog.set_level("INFO")
    assert [bench.launches_after(), bench.launches_after()] == [1, 1] and bench.summary().launches[0] == 1
    assert "does not work while it is observed" in caplog.text


@pytest.mark.parametrize(("sources", "again"), [("", 1), ("sources: [ssh]", 0)])
def test_work_that_is_handed_to_another_machine_is_trusted_only_with_sources(bench, sources, again):
    bench.write("ssh", "#!/bin/sh")
    bench.study(f"command: ./ssh\n{sources}", ONE)
    assert [bench.launches_after(), bench.launches_after()] == [1, again]


@pytest.mark.parametrize(
    ("machine", "header"),
    [("x86_64", "x86_64-linux-gnu/asm/unistd_64.h"), ("aarch64", "asm-generic/unistd.h")],
)
def test_the_numbers_of_the_system_calls_are_those_of_the_kernels_headers(machine, header):
    if not os.path.exists(path := f"/usr/include/{header}"):
        pytest.skip("needs the kernel's headers")
    with open(path) as lines:
        words = [line.replace("3264_fstatat", "_newfstatat").replace("3264", "").split() for line in lines]
    defined = {w[1].removeprefix("__NR_"): int(w[2]) for w in words if len(w) == 3 and w[2].isdecimal()}
    assert syscalls.numbers(machine).items() <= defined.items()
    assert len(syscalls.numbers(machine)) > 15


@needs_gcc
@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 6))])
@pytest.mark.slow
def test_after_random_edits_of_a_random_project_no_result_is_stale_and_no_launch_needless(
    bench, monkeypatch, seed
):
    """The program prints the sum of a random choice of inputs. Each state of those is to be measured just once."""
    dice = random.Random(seed)
    ways = {
        "header": ("inc/k.h", "#define K %d\n", ""),
        "makefile": ("config.mk", "M = %d\n", ""),
        "data": ("../data.txt", "%d", "cat ../data.txt; echo"),
        "optional": ("extra.txt", "%d", "cat extra.txt; echo"),
        "listed": ("parts/x", "%d", "for f in parts/*; do cat $f; echo; done"),
        "module": ("m.py", "V = %d", "python -B -c 'import m; print(m.V)'"),
        "variable": (None, "%d", "echo ${SOLVER_LEVEL:-0}"),
    }
    used = ["header", "makefile", *dice.sample(sorted(ways.keys() - {"header", "makefile"}), 3)]
    state = dict.fromkeys(ways, 0)

    def put(way, number):
        name, text, _ = ways[way]
        state[way] = number
        if not name:
            monkeypatch.setenv("SOLVER_LEVEL", str(number))
        elif number or way not in ("optional", "listed"):
            bench.write(name, text % number)
        else:
            (bench.folder / name).unlink(missing_ok=True)

    bench.write(
        "p.c", '#include <stdio.h>\n#include "inc/k.h"\nint main(void) { printf("%d\\n", K * 100 + M * 10); }'
    )
    bench.write("Makefile", "include config.mk\np: p.c\n\tgcc -DM=$(M) p.c -o p\n")
    bench.write("parts/first", "0")
    lines = "\n".join(ways[way][2] for way in used)
    bench.write(
        "run",
        f"#!/bin/sh\ndate > stamp\n{{ ./p\n{lines}\n}} 2>/dev/null | awk '{{ sum += $1 }} END {{ print \"v=\" sum }}'",
    )
    bench.study("build: make\ncommand: ./run" + VALUE, ONE)
    for way in ways:
        put(way, 0)
    seen = set()
    for _ in range(10):
        inputs, launches = tuple(state[way] for way in used), bench.launches_after()
        assert launches == (inputs not in seen), (used, state)
        assert bench.summary("v")["median"][0] == inputs[0] * 100 + inputs[1] * 10 + sum(inputs[2:])
        seen.add(inputs)
        put(dice.choice(sorted(ways)), dice.randrange(3))
        bench.write(f"notes{dice.randrange(9)}.md", "")
        (bench.folder / dice.choice(["p.c", "run", "Makefile"])).touch()
