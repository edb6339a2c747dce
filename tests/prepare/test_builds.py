"""Each variant measures what its own build made."""

import shutil
import subprocess

import pytest

from perflab.errors import LabError
from perflab.lab.status import study_status
from perflab.store.layout import Results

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
@pytest.mark.slow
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


@pytest.mark.slow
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


@pytest.mark.slow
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


@pytest.mark.slow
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
        ("build: test -f p || gcc -DK={k} p.c -o p\ncommand: ./p", "every build overwrites p,"),
        (
            "build: sed -i s/a/a/ n.h; test -f p || gcc -DK={k} p.c -o p; cp p {exe}\ncommand: '{exe}'",
            "it kept the p of an earlier build",
        ),
    ],
)
@pytest.mark.slow
def test_builds_that_would_share_one_program_are_refused(project, study, message):
    project.write("m.c", "void f(void); int main(void) { f(); }")
    project.study(study + FLAGS, ONE)
    with pytest.raises(LabError, match=message):
        project.measure()


@pytest.mark.slow
def test_builds_in_place_may_each_have_a_program_of_their_own(project, caplog):
    project.study("build: make K={k} && mv p p{k}\ncommand: ./p{k}" + FLAGS, ONE)
    assert values(project) == values(project) == [3, 6] and caplog.text.count("building for") == 2


@pytest.mark.slow
def test_variants_with_identical_programs_are_named(project, caplog):
    project.study("build: gcc -DK=1 -DUNUSED={k} p.c -o {exe}\ncommand: '{exe}'" + FLAGS, ONE)
    reasons = project.measure().reason
    assert "identical" not in reasons[0] and "its program is identical to that of k=1" in reasons[1]
    assert "k=2: its program is identical" in caplog.text


def test_a_failed_build_fails_only_its_points(project):
    project.study("build: gcc -DK={k} p.c -o {exe}\ncommand: '{exe}'\ngrid: {k: [0, oops]}", ONE)
    summary = project.measure()
    assert summary.launches[0] == 1 and summary.status[1] == "failed" and "oops" in summary.reason[1]


@pytest.mark.slow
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


@pytest.mark.slow
def test_a_library_that_a_build_makes_for_a_function_is_followed(bench):
    bench.write("f.py", "import ctypes\ndef f(): return ctypes.CDLL('./libl.so').f()")
    bench.study("build: gcc -shared -fPIC l.c -o libl.so\nfunction: f.py:f\ncheck: {expected: 1}", ONE)
    statuses = []
    for value in (1, 2, 1):
        bench.write("l.c", f"int f(void) {{ return {value}; }}")
        statuses.append(bench.measure().status[0] == "wrong")
    assert statuses == [False, True, False]


needs_cmake = pytest.mark.skipif(not shutil.which("cmake"), reason="needs CMake")
CMAKE = "cmake -S . -B b {o} && cmake --build b && cp b/p {exe}"


def by_hand(bench, command):
    subprocess.run(command, shell=True, cwd=bench.folder, check=True, capture_output=True)


def built_with(bench, build, more=""):
    bench.study(f"build: {build}\nshell: true\ncommand: '{{exe}}'\n{more}{VALUE}", ONE)


@pytest.fixture
def cmake(project):
    project.write("n.h", "#define N 3\n#ifndef K\n#define K 7\n#endif\n")
    project.write(
        "CMakeLists.txt", "cmake_minimum_required(VERSION 3.10)\nproject(x C)\nadd_executable(p p.c)"
    )
    return project


@needs_cmake
@pytest.mark.slow
def test_cmake_takes_each_variants_variables_and_a_second_run_builds_nothing(cmake, caplog):
    built_with(cmake, CMAKE.replace("{o}", ""), "env: {CFLAGS: '-DK={k}'}\ngrid: {k: [1, 2]}")
    assert values(cmake) == values(cmake) == [3, 6] and caplog.text.count("building for") == 2
    built_with(cmake, CMAKE.replace("{o}", ""), "env: {CFLAGS: '-DK=5'}")
    assert values(cmake) == [15]


@needs_cmake
@pytest.mark.slow
@pytest.mark.parametrize("first", ["-DK=2", "-DK=oops"])
def test_a_cmake_option_does_not_carry_into_the_next_variant_even_from_a_failed_one(cmake, first):
    built_with(cmake, CMAKE, f"grid: {{o: [-DCMAKE_C_FLAGS={first}, -DCMAKE_BUILD_TYPE=Release]}}")
    assert values(cmake)[-1] == 21


@needs_cmake
@pytest.mark.slow
@pytest.mark.parametrize(
    "more", ["grid: {o: [-DCMAKE_C_FLAGS=-DK=2, -DX=1]}", "grid: {o: [-DX=1]}\nenv: {CFLAGS: -DK=2}"]
)
def test_a_cmake_cache_made_by_hand_is_kept_and_refused_if_it_would_overrule_flags(cmake, more):
    by_hand(cmake, "cmake -S . -B b -DCMAKE_C_FLAGS=-DK=2")
    built_with(cmake, CMAKE, more)
    with pytest.raises(LabError, match=r"b/CMakeCache\.txt.*remove that file"):
        cmake.measure()
    assert (cmake.folder / "b/CMakeCache.txt").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    "build",
    [
        "test -f p || gcc -DK={k} p.c -o p; cp p {exe}",
        "test -d d || (mkdir d; echo -DK={k} > d/flags); gcc @d/flags p.c -o {exe}",
        "test -f n.old || cp n.h n.old; sed s/3/3*{k}/ n.old > n.h; gcc -DK=1 p.c -o {exe}",
    ],
)
def test_a_build_inherits_nothing_from_another_except_the_backup_of_a_source(project, build):
    built_with(project, build, "grid: {k: [1, 2, 3]}")
    assert values(project) == [3, 6, 9]


@pytest.mark.slow
def test_a_recursive_make_keeps_no_object_that_was_built_by_hand(project):
    project.write(
        "lib/Makefile", "l.a: l.o\n\tar rcs l.a l.o\nl.o: ../p.c\n\tgcc -DK=$(K) -c ../p.c -o l.o\n"
    )
    project.write("Makefile", "p: p.c\n\t$(MAKE) -C lib\n\tgcc lib/l.a -o p\n")
    by_hand(project, "make K=9")
    built_with(project, "make K=1 && cp p {exe}")
    assert values(project) == [3]


@pytest.mark.slow
def test_a_header_that_was_generated_by_hand_is_generated_again_and_its_template_keeps_its_date(project):
    template = project.write("n.in", "#define N @\n")
    project.write("Makefile", "p: p.c n.h\n\tgcc -DK=1 p.c -o p\nn.h: n.in\n\tsed s/@/$(N)/ n.in > n.h\n")
    by_hand(project, "rm n.h; make N=9")
    date = template.stat().st_mtime_ns
    built_with(project, "make N=1 && cp p {exe}")
    assert values(project) == [1] and template.stat().st_mtime_ns == date


@pytest.mark.slow
def test_objects_in_a_hidden_folder_beside_the_study_are_built_again(project):
    project.write(
        "Makefile", "p: .o/p.o\n\tgcc $< -o p\n.o/p.o: p.c\n\tmkdir -p .o; gcc -DK=$(K) -c p.c -o $@\n"
    )
    project.config = project.write("bench/study.yaml", "")
    built_with(project, "make -C .. K={k} && cp ../p {exe}", "grid: {k: [1, 2]}")
    assert values(project) == [3, 6]


@pytest.mark.slow
@pytest.mark.parametrize("step", ["touch n.h", "sed -i 's/UNUSED.*/UNUSED {k}/' n.h"])
def test_a_source_that_the_build_writes_is_followed_through_an_edit_and_its_undoing(project, step, caplog):
    built_with(project, step + " && make K={k} && cp p {exe}", "grid: {k: [1, 2]}")
    for n in (3, 4, 3):
        project.write("n.h", f"#define N {n}\n#define UNUSED 2\n")
        assert values(project) == [n, 2 * n]
    caplog.clear()
    assert values(project) == [3, 6] and "building for" not in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize(("rpath", "builds"), [("$PWD", 2), (".", 1)])
def test_a_moved_project_is_built_again_if_its_program_holds_the_old_path(project, rpath, builds, caplog):
    project.write("m.c", "void f(void); int main(void) { f(); }")
    build = (
        f"gcc -DK=1 -Dmain=f -shared -fPIC p.c -o libl.so && gcc -g m.c -L. -ll -Wl,-rpath,{rpath} -o {{exe}}"
    )
    built_with(project, build, "grid: {x: [1]}")
    project.measure()
    project.folder = project.folder.rename(project.folder.with_name("moved"))
    project.config, project.results = project.folder / "study.yaml", Results(project.folder / "results")
    built_with(project, build, "grid: {x: [1, 2]}")
    assert values(project) == [3, 3] and caplog.text.count("building for") == builds


@pytest.mark.slow
def test_two_studies_that_build_in_one_folder_each_get_their_own_program(project):
    study = "{build: 'make K=@ && sleep 1 && cp p {exe}', shell: true, command: '{exe}', "
    a, b = (study.replace("@", k) + f"{VALUE.strip()}, {ONE}}}" for k in "12")
    project.config.write_text(f"studies:\n  a: {a}\n  b: {b}\n")
    project.run("results/a/summary.csv", "results/b/summary.csv")
    assert [project.summary("n", name)["median"][0] for name in "ab"] == [3, 6]


@pytest.mark.slow
@pytest.mark.parametrize(
    "step",
    [
        "[ {k} != 1 ] || echo -DK=5 > new; set -- $(cat new)",
        "[ {k} != 1 ] || touch on; set -- $(test -e on && echo -DK=5)",
        "[ {k} != 1 ] || echo -DK=5 > settings; set -- $(cat settings)",
        "[ {k} != 1 ] || echo -DK=5 >> settings; echo >> settings; set -- $(cat settings)",
        "test -f settings; set -- $(cat settings) $([ {k} = 1 ] && echo -DK=5); echo $* > settings",
    ],
)
def test_a_flag_that_one_build_leaves_in_any_file_does_not_reach_the_next(project, step, caplog):
    project.write("settings", "-O1\n")
    built_with(project, f"true; {step}; gcc -DK=1 $* p.c -o {{exe}}", "grid: {k: [1, 2, 3]}")
    assert values(project) == values(project) == [15, 3, 3] and caplog.text.count("building for") == 3


@pytest.mark.slow
@pytest.mark.parametrize(
    "step", ["sed -i s/3/3*{k}/ n.h", "test -f done || (sed -i s/3/3*{k}/ n.h; touch done)"]
)
def test_each_build_patches_the_source_as_the_user_left_it(project, step):
    built_with(project, step + "; gcc -DK=1 p.c -o {exe}", "grid: {k: [2, 4, 5]}")
    assert values(project) == [6, 12, 15]


def test_a_launch_that_reads_what_only_another_build_wrote_is_refused_unless_it_is_a_source(project):
    study = "build: '[ {k} = 2 ] || echo 5 > data; cp /bin/cat {exe}'\ncommand: '{exe} data'" + FLAGS
    project.study(study, ONE)
    with pytest.raises(LabError, match="for k=2 the workload uses data, which only the build for k=1 wrote"):
        project.measure()
    project.study(study + "\nsources: [data]", ONE)
    assert values(project) == [5, 5]
