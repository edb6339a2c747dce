import shutil
import subprocess

import pytest

from perflab.errors import LabError
from perflab.lab.racing import check_config
from perflab.races.native.processes import _fixed_addresses
from perflab.races.native.trials import Options

pytestmark = pytest.mark.skipif(
    not shutil.which("gcc") or not shutil.which("make"), reason="needs gcc and make"
)
SOURCE = """
    int a[100];
    int main(void) {
    #pragma omp parallel for
        for (int i = 0; i < 100; i++)
            a[INDEX] = i;
    }
"""
MAKEFILE = (
    "app: app.o\n\tgcc -fopenmp -s app.o -o app\napp.o: app.c\n\tgcc -O3 -fopenmp -DINDEX=$(INDEX) -c app.c\n"
)


def check(project):
    return check_config(project.config, Options())


def files(folder):
    return {
        path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()
    }


@pytest.mark.parametrize("place", ["../code", "{code}"])
@pytest.mark.slow
def test_a_built_tree_outside_the_configs_folder_is_built_again_and_left_alone(project, tmp_path, place):
    project.write("../code/app.c", SOURCE)
    project.write("../code/Makefile", MAKEFILE)
    subprocess.run(["make", "-C", "../code", "INDEX=i"], check=True)
    place = place.format(code=tmp_path / "code")
    project.study(f"build: make -C {place} INDEX=0\ncommand: {place}/app\ngrid: {{threads: [1]}}")
    before = files(tmp_path)
    findings = check(project)
    assert findings.exit_status == 1 and f"{tmp_path}/code/app.c:5: a[INDEX] = i;" in str(findings)
    assert files(tmp_path) == before


@pytest.mark.slow
def test_every_variant_gets_its_own_build(project):
    project.write("app.c", SOURCE)
    project.write("Makefile", MAKEFILE)
    project.study("build: make INDEX={index}\ncommand: ./app\ngrid: {index: [i, 0]}")
    assert len(check(project).races) == 1


def test_a_launch_gets_the_studys_files_hooks_and_variables(project):
    project.write("app.c", SOURCE)
    project.write("input.txt", "typed\n")
    project.study(f"""
        shell: true
        build: {shutil.which("gcc")} -fopenmp -DINDEX=i app.c -o {{exe}}
        setup: echo mesh > mesh
        before: touch ready
        files: {{deck: "{{threads}}", mesh: {{link: mesh}}}}
        stdin: input.txt
        env: {{SIZE: "{{n}}"}}
        exit_codes: [5]
        command: test "$(cat deck mesh -) $SIZE" = "${{OMP_NUM_THREADS}}mesh"$'\\n'"typed 7"; test -e ready; {{exe}}; exit 5
        grid: {{n: [7], threads: [1, 2]}}
    """)
    assert str(check(project)).startswith("clean")
    assert not (project.folder / "mesh").exists()


@pytest.mark.skipif(not shutil.which("cmake"), reason="needs cmake")
@pytest.mark.slow
def test_a_folder_that_the_user_configured_with_cmake_keeps_its_options(project):
    project.write("app.c", SOURCE)
    project.write(
        "CMakeLists.txt",
        """
        cmake_minimum_required(VERSION 3.13)
        project(app C)
        find_package(OpenMP REQUIRED)
        add_executable(app app.c)
        target_compile_definitions(app PRIVATE INDEX=${INDEX})
        target_link_libraries(app OpenMP::OpenMP_C)
        """,
    )
    subprocess.run(["cmake", "-B", "build", "-DINDEX=0", "-DCMAKE_BUILD_TYPE=Release"], check=True)
    project.study("build: cmake --build build\ncommand: build/app")
    before = files(project.folder)
    assert check(project).exit_status == 1 and files(project.folder) == before


@pytest.mark.skipif(not shutil.which("mpicc"), reason="needs mpicc")
@pytest.mark.slow
def test_the_ranks_of_a_hybrid_program_are_checked(project):
    source = """
        #include <mpi.h>
        int a[100], rank;
        int main(void) {
            MPI_Init(0, 0);
            MPI_Comm_rank(MPI_COMM_WORLD, &rank);
        #pragma omp parallel for
            for (int i = 0; i < 100; i++)
                a[rank ? 0 : i] = i;
            MPI_Finalize();
        }
    """
    project.write("app.c", source)
    project.study('build: mpicc -fopenmp app.c -o {exe}\ncommand: "{exe}"\ngrid: {ranks: [2]}')
    findings = check(project)
    assert len(findings.races) == 1 and not findings.unchecked


def test_a_compiler_that_the_shims_cannot_replace_gives_no_verdict(project):
    project.write("app.c", SOURCE)
    project.write("Makefile", MAKEFILE.replace("gcc", shutil.which("gcc")))
    project.study("build: make INDEX=0\ncommand: ./app")
    findings = check(project)
    assert findings.exit_status == 3 and "ran no instrumented program" in str(findings)


def test_an_object_that_the_build_does_not_make_gives_no_verdict(project):
    project.write("app.c", SOURCE.replace("a[INDEX] = i", "{ void bump(void); bump(); }"))
    project.write("bump.c", "int count; void bump(void) { count++; }")
    subprocess.run(["gcc", "-c", "bump.c"], check=True)
    project.study('build: gcc -fopenmp app.c bump.o -o {exe}\ncommand: "{exe}"')
    findings = check(project)
    assert findings.exit_status == 3 and f"{project.folder}/bump.o is not instrumented" in str(findings)


@pytest.mark.parametrize("recipe", ["gcc app.c -o {0}", "gcc app.c -o app && cp app {0}"])
def test_no_instrumented_program_stays_outside_the_copy(project, tmp_path, recipe):
    project.write("app.c", "int main(void) {}")
    project.write("Makefile", f"all:\n\t{recipe.format(tmp_path / 'installed')}\n")
    project.study(f"build: make\ncommand: {tmp_path / 'installed'}")
    with pytest.raises(LabError, match="have it write to"):
        check(project)
    assert not (tmp_path / "installed").exists()


def test_a_config_without_a_command_is_an_error(bench):
    bench.study("kernel: triad")
    with pytest.raises(LabError, match="no study has a `command`"):
        check(bench)


def test_a_thread_count_that_is_compiled_in_is_kept(project):
    project.write("app.c", "#include <omp.h>" + SOURCE)
    project.study("""
        build: gcc -fopenmp "-DINDEX=omp_get_thread_num()%{threads}" app.c -o {exe}
        command: "{exe}"
        grid: {threads: [1, 2]}
    """)
    assert check(project).exit_status == 0


def test_an_instrumented_program_refuses_to_run_outside_a_check(project, tmp_path):
    project.write("app.c", "int main(void) {}")
    project.write("Makefile", f"all:\n\tgcc app.c -o app && cp app {tmp_path / 'stray'}\n")
    project.study("build: make\ncommand: ./app")
    check(project)
    with _fixed_addresses():
        done = subprocess.run([tmp_path / "stray"], capture_output=True, text=True)
    assert done.returncode and "must not be timed" in done.stderr
