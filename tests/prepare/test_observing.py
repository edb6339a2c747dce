"""The observed launch acts as the others do, and what it hides or uses up is noticed."""

import os
import shutil
import struct
import zipfile

import pytest
from bench import Bench, two_cores

from perflab.errors import LabError
from perflab.store.layout import Results

needs_gcc = pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
ONE = "sampling: {max_launches: 1}"
VALUE = "\nmetrics: {v: {regex: 'v=(\\S+)', unit: s}}"


def value(bench):
    bench.measure()
    return bench.summary("v")["median"][0]


def shell(bench, script, more="", sampling=ONE):
    bench.study(f"shell: true\ncommand: >-\n  {script}\n{more}" + VALUE, sampling)


@needs_gcc
@pytest.mark.slow
@pytest.mark.parametrize("leak", ["", "for (int i = 0; i < 9; i++) malloc(9);"])
def test_a_sanitized_program_is_cached_and_its_leaks_still_fail_it(bench, leak):
    bench.write("m.c", f"#include <stdlib.h>\nint main(void) {{ {leak} }}")
    bench.study('build: gcc -w -fsanitize=address m.c -o {exe}\ncommand: "{exe}"', ONE)
    assert (bench.measure().status[0] == "failed") == bool(leak)
    assert leak or bench.launches_after() == 0


def test_the_observed_launch_has_the_python_path_of_the_others(bench, monkeypatch):
    bench.write("lib/g.py", "import os\nprint('v=%d' % len(os.environ['PYTHONPATH']))")
    bench.write("a.sh", "unset PYTHONPATH; python -c 'import os; os.environ[\"PYTHONPATH\"]' && exit 1")
    bench.write("b.sh", 'echo "$PYTHONPATH" >> launched.log; sh a.sh; PYTHONPATH=lib python -c "import g"')
    bench.study("command: sh b.sh" + VALUE, ONE)
    assert value(bench) == 3 and len(bench.launched()) == 1
    assert bench.launches_after(lambda: bench.write("lib/other.py", "")) == 0


@pytest.mark.parametrize(
    ("script", "more"),
    [
        ("ln -sf d/in INPUT && cat INPUT", ""),
        ('t=$(mktemp -d); ln -s "$PWD/d" $t/l; cd $t; cat l/in; rm -r $t', ""),
        ("mv d/in INPUT; cat INPUT; mv INPUT d/in", ""),
        ("mv d e; cat e/in; mv e d", ""),
        ("cat INPUT", "before: ln -sf d/in INPUT"),
    ],
)
@pytest.mark.slow
def test_an_input_counts_under_another_name_that_the_launch_gives_it(bench, script, more):
    shell(bench, script, more)
    for number in (1, 2):
        bench.write("d/in", f"v={number}")
        assert value(bench) == number and bench.launches_after() == 0


def test_changing_an_input_through_memory_is_refused(bench):
    (bench.folder / "d").write_bytes(struct.pack("2d", 2, 1))
    bench.write("a.py", "import mmap\nf = open('d', 'r+b')\nm = mmap.mmap(f.fileno(), 0)\nm[:8] = m[8:]")
    bench.study("command: python -S a.py", ONE)
    with pytest.raises(LabError, match="reads d and then changes it"):
        bench.measure()


RESTART = "if [ -f restart.dat ]; then echo v=1; else echo v=100; echo done >restart.dat; fi"


@pytest.mark.parametrize(
    ("script", "name"),
    [
        (RESTART, "restart.dat"),
        ("make; echo v=100", "new"),
        ("[ -f s1 ] || date > s1; [ -f s2 ] && echo again; date > s2; echo v=100", "s1"),
        ("make old; echo v=100", "old"),
        ("[ -d out ] || (mkdir out; date > out/a); echo v=100", "out"),
    ],
)
@pytest.mark.slow
def test_work_that_only_the_first_launch_does_is_refused_until_a_hook_undoes_it(bench, script, name):
    bench.write("Makefile", "new:\n\ttouch new\nold: Makefile\n\ttouch old\n")
    os.utime(bench.write("old", ""), (1, 1))
    shell(bench, script)
    for _ in range(2):
        with pytest.raises(LabError, match=f"finds {name}, which an earlier launch made"):
            bench.measure()
    shell(bench, script, f"before: rm -rf {name}")
    assert value(bench) == 100


def test_a_program_that_resumes_from_its_last_numbered_checkpoint_is_refused(bench):
    shell(
        bench, "i=1; while [ -e ck.$i ]; do i=$((i+1)); done; cat ck.$((i-1)) || true; date > ck.$i; echo v=1"
    )
    with pytest.raises(LabError, match=r"finds ck\.1"):
        bench.measure()


def test_a_file_that_the_first_launch_makes_can_be_declared_an_input(bench):
    shell(bench, RESTART)
    with pytest.raises(LabError, match="`sources`"):
        bench.measure()
    shell(bench, RESTART, "sources: [restart.dat]")
    assert value(bench) == 1


def test_an_argument_that_the_program_generates_and_reads_is_an_input(bench):
    bench.write("a.sh", '[ -f "$1" ] || echo v=1 > "$1"; cat "$1"')
    bench.study("command: sh a.sh data" + VALUE, ONE)
    assert value(bench) == 1
    bench.write("data", "v=2")
    assert value(bench) == 2


def test_emptying_a_queue_is_refused_unless_a_hook_fills_it(bench):
    bench.write("q/a", "")
    shell(bench, script := "echo v=$(ls q|wc -l); rm -f q/*")
    with pytest.raises(LabError, match="finds q/a and then removes it"):
        bench.measure()
    shell(bench, script, "before: touch q/a")
    assert value(bench) == 1


@pytest.mark.parametrize(
    "script",
    [
        "mkdir -p out new; [ -d new ]; date > out/a",
        "[ -f o ] || true; date > o",
        "rm -f out/*; date > out/$$",
        "rm -rf out; mkdir out; date > out/b.txt",
        "[ -f a.lock ] || true; flock a.lock touch done",
        "mkdir -p .k; [ -f .k/a ] || date > .k/a",
    ],
)
def test_outputs_and_caches_are_not_taken_for_work_that_is_used_up(bench, script):
    bench.write("out/old.png", "")
    for number in (1, 2):
        shell(bench, f"{script}; echo v={number}")
        assert value(bench) == number


@pytest.mark.parametrize(
    "script",
    [
        "i=1; while [ -e out.$i ]; do i=$((i+1)); done; date > out.$i",
        "i=1; while [ -e run$i ]; do i=$((i+1)); done; mkdir run$i; date > run$i/o",
        "for i in 3 2 1; do [ -f r.$i ] && mv r.$i r.$((i+1)); done; [ -f r ] && mv r r.1; date > r",
        "[ -f run.log ] && gzip -f run.log; date > run.log",
        "echo m > m.mod0; cmp -s m.mod0 m.mod && rm m.mod0 || mv m.mod0 m.mod",
        "ls *.sh; date > run-$(date +%s%N).log",
    ],
)
def test_numbered_and_rotated_outputs_are_neither_refused_nor_measured_again(bench, script):
    bench.write("a.sh", f"{script}; echo v=1")
    bench.study("command: sh a.sh" + VALUE, "sampling: {max_launches: 3}")
    assert value(bench) == 1 and bench.launches_after() == 0


@pytest.mark.parametrize(
    "name", ["FLUX_LIMITER", "HISTOGRAM_BINS", "MODULE_SIZE", "CI_ROOTS", "WINDOW", "CONDA_PREFIX", "TEMP"]
)
def test_a_variable_counts_even_if_its_name_is_like_one_of_a_shell(bench, monkeypatch, name):
    bench.write("a.sh", f"echo v=${name}")
    bench.study("command: sh a.sh" + VALUE, ONE)
    for number in (1, 2):
        monkeypatch.setenv(name, str(number))
        assert value(bench) == number


def test_a_variable_that_a_compressed_archive_names_counts(bench, monkeypatch):
    with zipfile.ZipFile(bench.folder / "m.jar", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("__main__.py", "import os\nprint('v=' + os.environ['TILE_ROWS'])\n" + "#" * 99)
    bench.study("command: python -S m.jar" + VALUE, ONE)
    for number in (1, 2):
        monkeypatch.setenv("TILE_ROWS", str(number))
        assert value(bench) == number


def test_an_input_in_the_results_folder_counts(bench):
    shell(bench, "cat results/*.txt")
    for number in (1, 2):
        bench.write("results/in.txt", f"v={number}")
        assert value(bench) == number and bench.launches_after() == 0


def test_a_copy_of_a_project_depends_on_the_original_that_it_still_reads(bench, tmp_path):
    shell(bench, f"ls; date > o; cat '{bench.write('d', 'v=1')}'")
    bench.measure()
    copy = Bench(tmp_path / "copy")
    shutil.copytree(bench.folder, copy.folder, dirs_exist_ok=True)
    assert copy.launches_after() == 0
    bench.write("d", "v=2")
    assert value(copy) == 2


@pytest.mark.slow
def test_other_results_do_not_count_in_a_listing(bench):
    bench.write("a.dat", "v=1")
    shell(bench, "cat *.dat", sampling="sampling: {max_launches: 3, min_launches: 3}")
    bench.run()
    bench.results.root.rename(bench.folder / "before")
    bench.run()
    with bench.start("perflab", "compare", "before", "results", "--rerun") as process:
        assert "is new" not in process.communicate()[0]


@pytest.mark.slow
def test_results_beside_the_config_do_not_count_in_a_listing(bench):
    shell(bench, "ls; echo v=1")
    bench.config.write_text(f"results: .\n{bench.config.read_text()}")
    bench.results = Results(bench.folder)
    bench.run()
    launches = bench.stored()  # there are several if other work on the machine disturbed one
    bench.run()
    assert bench.stored() == launches


def test_what_a_launcher_makes_for_its_ranks_is_no_input(bench):
    """Open MPI's launcher fills a new folder for each launch, which its ranks read and then clear."""
    bench.write(
        "launcher",
        """#!/bin/sh
        export PMIX_SERVER_TMPDIR=$(mktemp -d); echo $$ > $PMIX_SERVER_TMPDIR/job
        mpiexec "$@" && rmdir $PMIX_SERVER_TMPDIR
        """,
    )
    bench.write("p.sh", "#!/bin/sh\ncat $PMIX_SERVER_TMPDIR/* && rm $PMIX_SERVER_TMPDIR/job\n")
    bench.study("command: ./p.sh\nlauncher: ./launcher -n {ranks}\nparams: {ranks: 1}")
    assert bench.measure().launches[0] >= 3
    assert bench.launches_after() == 0


@two_cores
def test_a_file_that_one_rank_makes_and_another_clears_is_no_input(bench):
    script = (
        "if [ $PMI_RANK = 0 ]; then echo 1 > new; mv new message; else sleep 0.2; cat message; rm message; fi"
    )
    bench.write("p.sh", f"#!/bin/sh\n{script}\n")
    bench.study("command: ./p.sh\nparams: {ranks: 2}", "sampling: {max_launches: 1}")
    assert bench.measure().launches[0] == 1
