import os
import shutil
import subprocess

import pytest

from perflab.errors import LabError
from perflab.races.native import toolchain, trials

needs_gfortran = pytest.mark.skipif(not shutil.which("gfortran"), reason="needs gfortran")


def main(body, head=""):
    return f"#include <omp.h>\n#include <stdlib.h>\n#include <string.h>\n{head}\nint a[100], b[100], n = 100;\nint main(int argc, char **argv) {{\n{body}\nreturn 0;\n}}\n"


def loop(body, clauses="", count="n"):
    return f"#pragma omp parallel for {clauses}\nfor (int i = 0; i < {count}; i++) {{\n{body}\n}}"


def test_each_pair_of_lines_is_reported_once_with_its_expressions(native):
    findings = native(main(loop("a[0] += i;\nb[i] = b[(i + 1) % n];")))
    assert [(r.one.site.line, r.one.element, r.other.site.line) for r in findings.races.values()] == [
        (9, "a[0]", 9),
        (10, "b[i]", 10),
    ]
    assert "reads b[(i + 1) % n]\n    main.c:10: b[i] = b[(i + 1) % n];" in str(findings)
    assert findings.exit_status == 1 and str(findings).endswith("2 races in 1 parallel region")


def test_synchronised_code_is_clean_and_leaves_no_file(native, project):
    body = "sum += i;\n#pragma omp critical\na[0]++;\n#pragma omp atomic\nb[0]++;"
    findings = native(
        main("int sum = 0;\n" + loop(body, "reduction(+: sum)")), "-O3", "-o", "out", "-fipa-pta"
    )
    assert str(findings) == "clean: 0 races in 1 parallel region, on this input"
    assert os.listdir(project.folder) == ["main.c"]


def test_a_race_inside_memcpy_is_found(native):
    findings = native(main(loop("memcpy(a, &b[i], n / 25);")))
    assert str(findings).startswith("race on a\n")


def test_many_threads_separate_neighbouring_iterations(native, monkeypatch):
    monkeypatch.setattr(trials, "_COUNTS", (200,))
    assert native(main(loop("a[i == 1 ? 0 : i] = i;"))).exit_status == 1


def test_a_program_that_indexes_by_thread_number_does_not_get_many_threads(native, monkeypatch):
    monkeypatch.setattr(trials, "_COUNTS", (200,))
    assert native(main(loop("a[omp_get_thread_num() % 16] += i;"))).exit_status == 0


@pytest.mark.slow
def test_a_race_between_short_tasks_is_found(native):
    tasks = "#pragma omp parallel\n#pragma omp single\n{\n#pragma omp task\na[0] = 1;\n#pragma omp task\na[0] = 2;\n}"
    assert native(main(tasks), threads=[2, 3, 4] * 4).exit_status == 1


@pytest.mark.parametrize("guard", ["", "std::scoped_lock hold(lock);"])
@pytest.mark.slow
def test_threads_without_openmp_are_checked_at_the_users_line(native, guard):
    source = f"""
        #include <mutex>
        #include <thread>
        #include <vector>
        std::vector<int> items; std::mutex lock;
        void add() {{ {guard}
            items.push_back(1);
        }}
        int main() {{ items.reserve(9); std::thread one(add), other(add); one.join(); other.join(); }}
    """
    findings = native(source, name="main.cpp")
    assert findings.exit_status == (0 if guard else 1)
    assert guard or "writes items\n    main.cpp:6: items.push_back(1);" in str(findings)


@needs_gfortran
@pytest.mark.parametrize(
    ("comment", "clause", "status"),
    [("", "", 1), ("", "reduction(+: total)", 0), ("! perflab: accept race on TOTAL", "", 0)],
)
@pytest.mark.slow
def test_fortran_is_checked(native, project, comment, clause, status):
    project.write("twice.c", "int twice_(int *i) { return 2 * *i; }")
    source = f"""
        module sums
          integer :: total = 0
        end module
        program main
          use sums
          integer, external :: twice
          {comment}
          !$omp parallel do {clause}
          do i = 1, 100
            total = total + twice(i)
          end do
          print *, total
        end program
    """
    findings = native(source, "twice.c", name="main.f90")
    assert findings.exit_status == status
    assert clause or "writes total\n    main.f90:10: total = total + twice(i)" in str(findings)
    assert sorted(os.listdir(project.folder)) == ["main.f90", "twice.c"]


def test_a_comment_accepts_only_the_named_variable_in_its_own_loop(native):
    accepted = "// perflab: accept race on a: any value will do\n" + loop("set(i);\nb[0] = i;")
    findings = native(
        main(f"{accepted}\n{loop('a[1] = i;')}", "extern int a[]; void set(int i) { a[0] = i; }")
    )
    assert [race.one.element for race in findings.accepted.values()] == ["a[0]"]
    assert [race.one.element for race in findings.races.values()] == ["b[0]", "a[1]"]


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("a[0] = 1;", "never ran its own code on two threads"),
        (
            loop("a[i] = 1;") + "\n" + loop("a[0] = i;", "if(n > 100)"),
            "region never had two threads\n    main.c:11:",
        ),
        (loop("a[0] = i;", count="argc"), "loop never had two iterations"),
        (loop("a[i] = 1;") + "\n*(volatile int *)0 = 1;", "a segmentation fault\n    main.c:11:"),
        (loop("a[i] = 1;") + "\nexit(4);", "exited with status 4"),
        (loop("a[i] = 1;") + "\nfor (;;);", "still running after 0.5 s"),
        ('#define LANES _Pragma("omp simd")\n' + loop("LANES\nfor (int j = 0; j < 1; j++) a[i]++;"), "SIMD"),
        (loop("a[i] = 1;") + "\n#pragma omp target map(a)\na[0] = 1;", "on a device"),
    ],
    ids=["serial", "one thread", "one iteration", "crash", "failure", "timeout", "simd", "offloading"],
)
@pytest.mark.slow
def test_what_cannot_be_seen_is_unchecked(native, body, reason):
    findings = native(main(body), timeout=0.5 if "0.5" in reason else 60)
    assert findings.exit_status == 3 and reason in str(findings)


@pytest.mark.parametrize(("flag", "file"), [("-c", "helper.o"), ("-shared", "./libhelper.so")])
@pytest.mark.slow
def test_code_that_was_compiled_without_the_sanitizer_is_unchecked(native, project, flag, file):
    project.write("helper.c", "int count; void bump(void) { count++; }")
    subprocess.run(["clang", "-fPIC", flag, "helper.c", "-o", file], check=True)
    findings = native(main(loop("bump();"), "void bump(void);"), file)
    assert findings.exit_status == 3 and f"{os.path.basename(file)} is not instrumented" in str(findings)


@pytest.mark.slow
def test_a_c_inline_function_without_a_definition_still_links(native):
    assert (
        native(main(loop("a[i] = twice(i);"), "inline int twice(int i) { return 2 * i; }")).exit_status == 0
    )


def test_lines_are_found_with_addr2line_too(native, monkeypatch):
    which = shutil.which
    monkeypatch.setattr(
        shutil, "which", lambda name, **how: None if "symbolizer" in name else which(name, **how)
    )
    monkeypatch.setattr(toolchain, "_programs", dict)
    assert "writes a[0]\n    main.c:9: a[0] = i;" in str(native(main(loop("a[0] = i;"))))


def test_a_compile_error_is_an_error_with_its_line(native):
    with pytest.raises(LabError, match=r"the build of main.c exited with status 1: main.c:7:\d+: error"):
        native(main("undeclared = 1;"))


def test_a_missing_archer_is_an_error(native, monkeypatch):
    monkeypatch.setattr(toolchain, "_archer", lambda clang: "")
    with pytest.raises(LabError, match="OpenMP needs Archer"):
        native(main(loop("a[i] = 1;")))


def test_an_archer_that_does_not_start_gives_no_verdict(native, monkeypatch):
    find = toolchain._archer
    monkeypatch.setattr(toolchain, "_archer", lambda clang: f"{find(clang)}.gone")
    findings = native(main(loop("a[i] = 1;") + "\n" + loop("a[99 - i] = 2;")))
    assert findings.exit_status == 3 and "Archer did not start" in str(findings)


def test_a_missing_compiler_is_an_error(project):
    project.write("main.c", main(""))
    said = project.call(
        "perflab", "races", "main.c", expect=2, env=os.environ | {"PATH": str(project.folder)}
    )
    assert "need clang, which is not on PATH" in said


@pytest.mark.slow
def test_the_command_passes_flags_arguments_and_input_on(project):
    check = "if (argc != 3 || strcmp(argv[1], \"--threads\") || getchar() != 'x') return 1;\n"
    project.write("main.c", main(check + loop("a[INDEX] = i;"), "#include <stdio.h>"))
    with project.write("input", "x").open() as stdin:
        words = "main.c", "-D", "INDEX=0", "-lm", "--threads", "2,3", "--", "--threads", "9"
        said = project.call("perflab", "races", *words, expect=1, stdin=stdin)
    assert "OMP_NUM_THREADS=2, 3\n" in said and "race on a[INDEX]" in said and "unchecked" not in said


@pytest.mark.parametrize(
    ("words", "error"),
    [
        ("absent.c", "there is no file absent.c"),
        ("a.out", "nor a C, C++ or Fortran source"),
        ("main.c --threads 1", "at least two threads"),
        ("study.yaml -O2", "cannot follow a config"),
    ],
)
def test_a_wrong_command_line_is_explained(bench, words, error):
    assert error in bench.call("perflab", "races", *words.split(), expect=2)


def test_a_program_need_not_cope_with_the_extra_runs_many_threads(native, monkeypatch):
    monkeypatch.setattr(trials, "_COUNTS", (2, 200))
    findings = native(main("if (omp_get_max_threads() > 16) abort();\n" + loop("a[i] = i;")))
    assert findings.exit_status == 0


@pytest.mark.parametrize(("read", "status"), [("a[0]", 0), ("b[0]", 1)])
@pytest.mark.slow
def test_a_taskwait_with_dependences_waits_for_just_those(native, read, status):
    """A relaxed counter makes other threads run the tasks, one after the other, and orders no access."""
    body = f"""
        #pragma omp parallel
        #pragma omp single
        {{
            #pragma omp task depend(out: a[0])
            {{ a[0] = 1; DONE(1); }}
            WAIT(1);
            #pragma omp task
            {{ b[0] = 1; DONE(2); }}
            WAIT(2);
            #pragma omp taskwait depend(in: a[0])
            n = {read};
        }}
    """
    head = "int done;\n#define DONE(k) __atomic_store_n(&done, k, __ATOMIC_RELAXED)\n"
    head += "#define WAIT(k) while (__atomic_load_n(&done, __ATOMIC_RELAXED) < k)"
    assert native(main(body, head)).exit_status == status


def test_the_iterations_of_a_short_dynamic_loop_reach_different_threads(native):
    findings = native(main(loop("a[i] = a[i + 1];", "schedule(dynamic)", count="20")), threads=[2, 3, 4] * 4)
    assert findings.exit_status == 1


@needs_gfortran
def test_printing_a_variable_in_fortran_reads_it(native):
    source = "use omp_lib\n!$omp parallel\nif (omp_get_thread_num() == 0) n = 1\n"
    source += "if (omp_get_thread_num() == 1) print *, n\n!$omp end parallel\nend\n"
    assert "reads n\n    main.f90:4: if" in str(native(source, name="main.f90"))
