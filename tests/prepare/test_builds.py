"""Each variant measures what its own build made."""

import shutil
import subprocess

import pytest

from perflab.errors import LabError
from perflab.lab.status import study_status

pytestmark = pytest.mark.skipif(
    not shutil.which("gcc") or not shutil.which("make"), reason="needs gcc and make"
)
ONE = "sampling: {max_launches: 1}"
VALUE = "\nmetrics: {n: {regex: '.+'}}"
FLAGS = "\ngrid: {k: [1, 2]}\nshell: true" + VALUE


@pytest.fixture
def project(bench, caplog):
    """Its makefile knows neither of the header nor of the flags."""
    caplog.set_level("INFO")
    bench.write("p.c", '#include <stdio.h>\n#include "n.h"\nint main(void) { printf("%d\\n", N * K); }')
    bench.write("n.h", "#define N 3")
    bench.write("Makefile", "K ?= 1\np: p.o\n\tgcc p.o -o p\np.o: p.c\n\tgcc -DK=$(K) -c p.c\n")
    return bench


def values(bench):
    bench.measure()
    return list(bench.summary("n")["median"])


@pytest.mark.parametrize("build", ["gcc -DK={k} p.c -o {exe}", "make K={k} && cp p {exe}"])
def test_each_distinct_build_runs_once_and_follows_its_headers(project, build, caplog):
    project.study(
        f"build: {build}\nshell: true\ncommand: '{{exe}}'\ngrid: {{k: [1, 2], x: [a, b]}}{VALUE}", ONE
    )
    for n, builds, launches in ((3, 2, 4), (5, 4, 4), (3, 4, 0)):
        assert project.launches_after(lambda n=n: project.write("n.h", f"#define N {n}\n")) == launches
        assert (
            list(project.summary("n")["median"]) == [n, n, 2 * n, 2 * n]
            and caplog.text.count("building for") == builds
        )
    assert project.launches_after(lambda: shutil.rmtree(project.results.builds("s"))) == 0


def test_what_was_built_by_hand_with_other_flags_is_not_measured_and_a_ready_made_library_keeps_its_date(
    project,
):
    subprocess.run(
        "make K=9 && ar rc ready.a p.o && echo 'p: ready.a' >> Makefile",
        shell=True,
        cwd=project.folder,
        check=True,
    )
    date = (project.folder / "ready.a").stat().st_mtime_ns
    project.study("build: make K=2\ncommand: ./p" + VALUE, ONE)
    assert values(project) == [6] and (project.folder / "ready.a").stat().st_mtime_ns == date


def test_a_build_in_place_follows_edits_flags_and_variables(project, monkeypatch):
    project.study("build: make\ncommand: ./p" + VALUE, ONE)
    assert values(project) == [3]
    project.write("n.h", "#define N 4")
    assert (
        study_status(project.definition, project.results)[0].reason == "it has to be built again: n.h changed"
    )
    assert values(project) == [4]
    monkeypatch.setenv("K", "5")
    assert values(project) == [20]
    project.study("build: make K=7\ncommand: ./p" + VALUE, ONE)
    assert values(project) == [28]
    subprocess.run(["make", "-B", "K=9"], cwd=project.folder, check=True)
    assert values(project) == [28]


def test_a_new_file_beside_the_makefile_compiles_nothing_and_forgets_no_header(project):
    project.study("build: make\ncommand: ./p" + VALUE, ONE)
    project.measure()
    date = (project.folder / "p.o").stat().st_mtime_ns
    assert project.launches_after(lambda: project.write("README", "")) == 0
    assert (project.folder / "p.o").stat().st_mtime_ns == date
    project.write("n.h", "#define N 4")
    assert values(project) == [4]


@pytest.mark.parametrize(
    ("study", "message"),
    [
        ("build: make K={k}\ncommand: ./p", "every build overwrites p,"),
        (
            "build: gcc -DK={k} -Dmain=f -shared -fPIC p.c -o l.so && gcc m.c ./l.so -o {exe}\ncommand: '{exe}'",
            "every build overwrites l.so,",
        ),
        (
            "build: test -f p || gcc -DK={k} p.c -o p; cp p {exe}\ncommand: '{exe}'",
            "it kept the p of an earlier build",
        ),
        ("build: test -f p || gcc -DK={k} p.c -o p\ncommand: ./p", "it kept the p of an earlier build"),
    ],
)
def test_builds_that_would_share_one_program_are_refused(project, study, message):
    project.write("m.c", "void f(void); int main(void) { f(); }")
    project.study(study + FLAGS, ONE)
    with pytest.raises(LabError, match=message):
        project.measure()


def test_builds_in_place_may_each_have_a_program_of_their_own(project, caplog):
    project.study("build: make K={k} && mv p p{k}\ncommand: ./p{k}" + FLAGS, ONE)
    assert values(project) == values(project) == [3, 6] and caplog.text.count("building for") == 2


def test_variants_with_identical_programs_are_named(project, caplog):
    project.study("build: gcc -DK=1 -DUNUSED={k} p.c -o {exe}\ncommand: '{exe}'" + FLAGS, ONE)
    reasons = project.measure().reason
    assert "identical" not in reasons[0] and "its program is identical to that of k=1" in reasons[1]
    assert "k=2: its program is identical" in caplog.text


def test_a_failed_build_fails_only_its_points(project):
    project.study("build: gcc -DK={k} p.c -o {exe}\ncommand: '{exe}'\ngrid: {k: [0, oops]}", ONE)
    summary = project.measure()
    assert summary.launches[0] == 1 and summary.status[1] == "failed" and "oops" in summary.reason[1]


def test_a_variable_multiplies_builds_only_if_the_build_can_read_it(project):
    project.study(
        """
        build: make && cp p {exe}
        shell: true
        command: "{exe}"
        grid: {k: [1, 2], size: [10, 20]}
        env: {K: "{k}", SOLVER_TILE: "{size}"}
        metrics: {n: {regex: '.+'}}
    """,
        ONE,
    )
    assert values(project) == [3, 3, 6, 6] and len(list(project.results.builds("s").iterdir())) == 2


def test_a_library_that_a_build_makes_for_a_function_is_followed(bench):
    bench.write("f.py", "import ctypes\ndef f(): return ctypes.CDLL('./libl.so').f()")
    bench.study("build: gcc -shared -fPIC l.c -o libl.so\nfunction: f.py:f\ncheck: {expected: 1}", ONE)
    statuses = []
    for value in (1, 2, 1):
        bench.write("l.c", f"int f(void) {{ return {value}; }}")
        statuses.append(bench.measure().status[0] == "wrong")
    assert statuses == [False, True, False]
