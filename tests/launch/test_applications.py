"""Programs that need decks, folders, hooks and result files."""

import gzip
import os
import shutil
import subprocess

import pandas as pd
import pytest
from bench import Bench, application, is_running, two_cores
from hypothesis import given
from hypothesis import strategies as st

import perflab
from perflab.errors import LabError
from perflab.launch.numbers import number

V = "metrics: {v: {regex: 'v=(\\S+)', better: neither}}"


def value(bench, metric="v"):
    bench.measure()
    return list(bench.summary(metric)["median"]) or list(bench.summary().reason)


@pytest.mark.slow
@two_cores
@pytest.mark.skipif(not shutil.which("mpiexec"), reason="needs mpiexec")
def test_an_application_with_every_habit_runs_on_several_ranks(bench):
    verify = application(bench)
    output = bench.run()
    verify()
    assert "1.96" in output and bench.results.figure("s", "phases", "svg").exists()
    assert "Nothing to be done" in bench.run()


def test_each_launch_gets_a_new_folder_with_texts_templates_copies_and_links(bench):
    for name, text in {"deck": "{n}{{n}}${n}", "one": "1", "tree/two": "2", "three": "3"}.items():
        bench.write(name, text)
    bench.study("""
        shell: true
        command: test -L d && test ! -L c && test ! -e left && touch left && echo 9 >> c && cat a b/b c t/two d
        grid: {n: [4]}
        files: {a: "n={n}", b/b: {template: deck}, c: {copy: one}, t: {copy: tree}, d: {link: three}}
        check: {regex: '(?s)(n=.*)', expected: "n=44{{n}}${n}19\\n23"}
    """)
    assert bench.measure().launches[0] == 3, bench.summary().reason[0]
    assert (bench.folder / "one").read_text() == "1" and not [*bench.folder.rglob("left")]


@pytest.mark.parametrize("how", ["template", "copy", "link"])
def test_an_edited_source_of_a_file_measures_again(bench, how):
    bench.write("deck", "v=1")
    bench.study(f"command: cat in\nfiles: {{in: {{{how}: deck}}}}\n{V}")
    assert value(bench) == [1] and bench.launches_after() == 0
    bench.write("deck", "v=2")
    assert value(bench) == [2]


@pytest.mark.parametrize("encoded", [b"\xef\xbb\xbfv={n}\r\n", b"v={n}\r", b"v={n}\n# Gr\xf6\xdfe\n"])
def test_a_deck_from_another_editor_gives_the_same_result(bench, encoded):
    (bench.folder / "deck").write_bytes(encoded)
    bench.study(f"command: grep -ax v=7 in\nparams: {{n: 7}}\nfiles: {{in: {{template: deck}}}}\n{V}")
    assert value(bench) == [7]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ("{../up: x}", "no name inside"),
        ("{/tmp/up: x}", "no name inside"),
        ("{'{name}': x}", "no name inside"),
        ("{a: {link: .}, a/b: x}", "lies inside"),
        ("{a: '{nmae}'}", "did you mean name"),
        ("{a: {template: deck}}", r"deck: line 2: unknown placeholder \{nmae\}"),
        ("{a: {copy: absent}}", "there is no .*absent"),
        ("{a: {copy: deck, link: deck}}", "exactly one of"),
    ],
)
def test_a_mistake_in_the_files_is_reported_before_anything_runs(bench, files, message):
    bench.counter()
    bench.write("deck", "good\n{nmae}")
    bench.study(f"command: '{{here}}/count.sh'\ngrid: {{name: [fine, ../up]}}\nfiles: {files}")
    with pytest.raises(LabError, match=f"(?i){message}"):
        bench.measure()
    assert not bench.stored()


@pytest.mark.parametrize("placeholder", ["${n}", "{{n}}", "{{ n }}", "{n:5d}", "@n@"])
def test_a_placeholder_of_another_template_language_is_refused_unless_the_value_is_used(bench, placeholder):
    study = f"command: cat deck\nfiles: {{deck: {{template: t}}}}\ngrid: {{n: [1, 2]}}\n{V}"
    bench.study(study)
    bench.write("t", f"v=1\n{placeholder}")
    with pytest.raises(LabError, match=r"line 2: .* would stay as it is; write \{n\}"):
        bench.measure()
    bench.write("t", f"v={{n}}\n{placeholder}")
    assert value(bench) == [1, 2]


def test_the_name_of_a_file_is_not_taken_for_its_text(bench):
    bench.write("base.in", "v=1")
    bench.study("command: cat deck\nfiles: {deck: base.in}")
    with pytest.raises(LabError, match=r"write \{template: base.in\}"):
        bench.measure()


@pytest.mark.parametrize(("source", "reason"), [(".", "holds the results"), ("d", "is a named pipe")])
def test_a_folder_that_cannot_be_copied_fails_the_point(bench, source, reason):
    os.mkfifo(bench.write("d/a", "").with_name("pipe"))
    bench.study(f"command: 'true'\nfiles: {{x: {{copy: {source}}}}}")
    assert reason in bench.measure().reason[0]


def test_a_failed_launch_leaves_its_folder_without_secrets(bench):
    bench.study("""
        shell: true
        command: echo "$DB_PASSWORD $DB_URL" | tee log; test {n} = 1
        env: {DB_PASSWORD: "swordfish{n}", DB_URL: "postgres://u:marlinspike@db/{n}"}
        grid: {n: [1, 2]}
        files: {}
    """)
    good, bad = bench.measure().reason
    (log,) = bench.results.root.rglob("log")
    assert bad.endswith(f"its folder is {log.parent}") and "folder" not in str(good)
    assert b"swordfish" not in bench.all_written() and b"marlinspike" not in bench.all_written()


@pytest.mark.slow
def test_hooks_run_in_order_and_untimed_and_a_program_may_consume_what_they_restore(bench):
    bench.write("original", "v=5")
    bench.study(f"""
        shell: true
        setup: echo setup {{n}} >> order
        before: echo before >> order; cp original work; sleep 0.05
        command: echo launch >> order; cat work; echo v=0 > work
        after: echo after >> order
        grid: {{n: [1], other: [a, b]}}
        {V}
        sampling: {{min_launches: 1, max_launches: 1}}
    """)
    assert value(bench) == [5, 5]
    first, *rest = (bench.folder / "order").read_text().splitlines()
    assert first == "setup 1" and rest == ["before", "launch", "after"] * (len(rest) // 3)
    table = perflab.launches(bench.results.root, "s").query("kind == 'timed'")
    assert (table.elapsed - table.wall_time >= 0.05).all()
    assert bench.launches_after() == 0 and (bench.folder / "order").read_text().count("setup") == 1
    bench.write("original", "v=6")
    assert value(bench) == [6, 6]


@pytest.mark.parametrize("key", ["setup", "before", "after"])
@pytest.mark.parametrize(("hook", "reason"), [("'false'", "exit status 1"), ("sleep 30", "0.2 s")])
def test_a_hook_that_fails_or_hangs_fails_the_point(bench, key, hook, reason):
    bench.study(f"command: 'true'\n{key}: {hook}\nsampling: {{timeout: 0.2}}")
    row = bench.measure().iloc[0]
    assert row.status in ("failed", "timeout") and f"`{key}` failed" in row.reason and reason in row.reason


def test_a_server_lives_as_long_as_the_study(bench):
    bench.study("""
        shell: true
        setup: setsid sleep 100 & echo $! > pid
        command: kill -0 $(cat pid)
    """)
    assert bench.measure().launches[0] == 3 and not is_running(int((bench.folder / "pid").read_text()))
    assert bench.launches_after() == 0


def test_setups_that_overwrite_each_others_files_are_refused(bench):
    bench.study(f"shell: true\nsetup: echo v={{n}} > mesh\ncommand: cat mesh\ngrid: {{n: [1, 2]}}\n{V}")
    with pytest.raises(LabError, match="every setup overwrites mesh"):
        bench.measure()


def test_a_setup_that_keeps_the_file_of_another_is_refused_until_each_has_its_own(bench):
    study = f"shell: true\nsetup: test -f NAME || echo v={{n}} > NAME\ncommand: cat NAME\ngrid: {{n: [1, 2]}}\n{V}"
    bench.study(study.replace("NAME", "mesh"))
    for _ in range(2):
        with pytest.raises(LabError, match="for n=2 it made nothing, and kept the mesh of another setup"):
            bench.measure()
    bench.study(study.replace("NAME", "mesh-{n}"))
    assert value(bench) == [1, 2]


def test_an_edited_input_of_the_setup_measures_again(bench):
    bench.write("source", "v=1")
    bench.study(f"setup: cp source mesh\ncommand: cat mesh\n{V}")
    assert value(bench) == [1] and bench.launches_after() == 0
    bench.write("source", "v=2")
    assert value(bench) == [2]


def test_every_launch_reads_the_whole_standard_input(bench):
    bench.write("in-1", "v=1")
    bench.study(f"command: cat\nstdin: in-{{n}}\ngrid: {{n: [1]}}\n{V}")
    assert value(bench) == [1] and bench.summary().launches[0] == 3
    bench.write("in-1", "v=2")
    assert value(bench) == [2]


def test_only_the_listed_exit_codes_succeed(bench):
    bench.study("command: sh -c 'exit {code}'\nexit_codes: [3]\ngrid: {code: [0, 3, 4]}")
    assert list(bench.measure().status == "failed") == [True, False, True]


def test_a_result_file_of_an_earlier_launch_is_not_read(bench):
    bench.write("out", "v=1")
    bench.study("command: echo\nmetrics: {v: {regex: 'v=(.)', file: out}}")
    assert value(bench) == ["it did not write out"]


def test_a_star_finds_the_one_file_that_the_launch_wrote(bench):
    study = "shell: true\nmetrics: {v: {regex: 'v=(.)', file: 'out[a]-*.txt'}}\ncommand: "
    bench.write("out[a]-old.txt", "v=1")
    bench.study(study + 'echo v=2 > "out[a]-$$.txt"')
    assert value(bench) == [2]
    bench.study(study + 'echo v=2 | tee "out[a]-$$.txt" "out[a]-b.txt"')
    assert "it wrote several of out[a]-*.txt" in value(bench)[0]


def test_only_what_a_launch_adds_to_a_log_is_its_own(bench):
    bench.write("log", "v=7\n")
    study = "command: sh -c 'echo {text} >> log'\nmetrics: {v: {regex: 'v=(.)', file: log}}\nparams: "
    bench.study(study + "{text: gave up}")
    assert value(bench) == ["the regex v=(.) of the metric v matched nothing in log"]
    bench.study(study + "{text: v=2}")
    assert value(bench) == [2]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("t: \x1b[32m12.5\x1b[0m", 12.5),
        ("t: 1\rt: 2\rt: 3\r", 3),
        ("t: NaN\nt: 4\ndt: NaN", 4),
        ("t: 1.5\nt:   NaN", "finds only a value from before `t: NaN`"),
        ("t: 1.5\nt:******", "finds only a value from before `t:******`"),
        ("t: 0.1234-101", "takes only 0.1234 of the number 0.1234-101"),
    ],
)
def test_a_regex_for_digits_gives_the_last_value_or_none(bench, text, expected):
    (bench.folder / "out").write_text(text)
    bench.study("command: cat out\nmetrics: {v: {regex: '^t: *([\\d.]+)'}}")
    (found,) = value(bench)
    assert expected in found if isinstance(expected, str) else found == expected


def test_one_point_does_not_read_the_result_file_of_another(bench):
    bench.study("""
        shell: true
        command: test {n} = 2 || echo v=1 > out
        grid: {n: [1, 2]}
        metrics: {v: {regex: 'v=(.)', file: out}}
    """)
    assert list(bench.measure().status == "failed") == [False, True]


@pytest.mark.parametrize(
    ("text", "path", "expected"),
    [
        ('starting\n{"a": {"b.c": [1,\n2.5]}}\ndone', "a.b.c[1]", [2.5]),
        ('{"t": 1}\n{"t": "2e3"}\n{"other": 0}', "t", [2000]),
        ('\ufeff{"t": 4}\r\n', "t", [4]),
        ('{"t": 1}{"t": 2}', "t", [2]),
        ("[5, 6]\n[1] rank 1 is done", "[0]", [5]),
        (
            '{"t": 1}\n{"t": 2, "x": inf}',
            "t",
            ["the last JSON in the output that has t is cut off or not valid"],
        ),
        ('{"t": true}', "t", ["the metric v is 'True', not a number"]),
        ('{"t": NaN}', "t", ["the metric v is nan, which cannot be a measurement"]),
        ('{"u": 1}', "t", ["the JSON in the output has no t"]),
        ('{"t": 1', "t", ["the output holds no valid JSON in UTF-8"]),
    ],
)
def test_a_metric_in_json(bench, text, path, expected):
    bench.write("out", text)
    bench.study(f"command: cat out\nmetrics: {{v: {{json: '{path}'}}}}")
    assert value(bench) == expected


@pytest.mark.parametrize(
    ("text", "decimal", "expected"),
    [("0.12D+02", None, 12), ("0.5-100", None, None), ("0.12345-101", None, 0.12345e-101), ("415,534", None, 415534), ("415,534", ",", 415.534), ("1.234.567,5", None, 1234567.5), ("1,234.5", None, 1234.5), ("1,5", None, None), ("0,534", None, None), ("12,34,5", None, None)],
)  # fmt: skip
def test_numbers_as_programs_print_them(text, decimal, expected):
    if expected is None:
        with pytest.raises(ValueError, match=r"comma|not a number"):
            number(text, decimal, "")
    else:
        assert number(text, decimal, "") == expected


@pytest.mark.parametrize("title", ["", "Solver 2.1 "])
def test_a_comma_is_asked_about_where_the_program_writes_decimal_commas(title):
    with pytest.raises(ValueError, match="decimal mark"):
        number("415,534", None, f"{title}took 0,25 s: 415,534")


def test_two_columns_are_not_read_as_one_number_with_thousands(bench):
    bench.study("command: echo copy,12,345\nmetrics: {v: {regex: 'copy,(.+)'}}")
    assert "'12,345', which may be several columns" in value(bench)[0]


@given(st.integers(-(10**15), 10**15), st.integers(0, 2))
def test_separators_between_thousands_change_no_number(whole, decimals):
    grouped = f"{whole / 10**decimals:,.{decimals}f}"
    expected = float(grouped.replace(",", ""))
    assert number(grouped, None, "") == expected == number(grouped.translate({44: ".", 46: ","}), ",", "")


def test_metrics_that_are_added_or_corrected_measure_nothing(bench):
    study = "shell: true\ncommand: echo a=1 b=2; echo c=3 d=4 > out\nparams: {n: 10}\nmetrics:\n  "
    bench.study(study + "c: {regex: 'c=(.)', file: out}\n  v: {regex: 'a=(.)'}")
    assert value(bench) == [1]
    for metric, expected in [("regex: 'b=(.)'", 2), ("regex: 'd=(.)', file: out", 4), ("derive: c * n", 30)]:
        bench.study(f"{study}c: {{regex: 'c=(.)', file: out}}\n  v: {{{metric}}}")
        assert bench.launches_after() == 0 and list(bench.summary("v")["median"]) == [expected]


def test_a_metric_in_a_part_that_was_not_kept_measures_again(bench):
    study = "shell: true\ncommand: echo v=7; seq 300000\n"
    bench.study(study)
    bench.measure()
    (kept,) = bench.results.kept("s").iterdir()
    assert 1 << 19 < len(gzip.decompress(kept.read_bytes())) <= 1 << 20
    assert bench.launches_after(lambda: bench.study(study + V)) == 3 and value(bench) == [7]


def test_a_derived_metric_is_taken_launch_by_launch(bench):
    bench.study("""
        shell: true
        command: echo a=$RANDOM b=1$RANDOM
        metrics: {a: {regex: 'a=(\\d+)'}, b: {regex: 'b=(\\d+)'}, v: {derive: a / b}}
    """)
    found = value(bench)
    table = perflab.launches(bench.results.root, "s").query("kind == 'timed'")
    assert found == [(table.a / table.b).median()]


def test_a_mapping_of_commands_is_an_axis(bench):
    bench.study(
        f"command: {{old: echo v=1, new: 'echo v={{n}}'}}\nparams: {{n: 2}}\nbaseline: {{command: old}}\n{V}"
    )
    assert value(bench) == [1, 2] and list(bench.summary().command) == ["old", "new"]
    bench.config.write_text(bench.config.read_text().replace("echo v=1", "echo v=3"))
    assert bench.launches_after() >= 3 and value(bench) == [3, 2]


def test_oversubscribed_points_run_only_when_asked_and_say_so(bench):
    study = "command: printenv OMP_NUM_THREADS\ngrid: {threads: [1, 4096]}\nmetrics: {v: {regex: '\\d+', better: neither}}"
    bench.study(study)
    assert value(bench) == [1]
    bench.study(study + "\noversubscribe: true")
    assert value(bench) == [1, 4096]
    assert ["oversubscribed" in str(reason) for reason in bench.summary().reason] == [False, True]


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
def test_the_provenance_says_what_was_run(bench):
    bench.write("m.c", "int main(void) { return 0; }")
    bench.study(
        "build: gcc {flag} m.c -o {exe}\ncommand: '{exe} \"a b\"'\ngrid: {flag: [-O1], threads: [1]}\nenv: {A: '{flag}'}"
    )
    for words in (
        ["init"],
        ["add", "m.c"],
        ["-c", "user.name=a", "-c", "user.email=a@example.invalid", "commit", "-m."],
    ):
        subprocess.run(["git", *words], cwd=bench.folder, check=True, capture_output=True)
    bench.write("m.c", "int main(void) { return 0; } ")
    bench.measure()
    (row,) = pd.read_csv(bench.results.provenance("s")).itertuples()
    assert row.build.startswith("gcc -O1 m.c -o ") and row.command.endswith(" 'a b'")
    assert subprocess.check_output(["gcc", "-dumpfullversion"], text=True).strip() in row.compilers
    assert (
        row.commit
        == subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=bench.folder, text=True).strip()
    )
    outer = Bench(bench.folder.parent / "beside")
    outer.study("command: cat '../my project/m.c'")
    outer.measure()
    assert f"../my project {row.commit} dirty" in pd.read_csv(outer.results.provenance("s")).repositories[0]
    assert row.dirty and {"A=-O1", "OMP_NUM_THREADS=1"} <= {*row.variables.split()}
    assert abs(pd.Timestamp(row.last_launch) - pd.Timestamp.now("UTC")) < pd.Timedelta("1h")


@pytest.mark.slow
def test_an_error_in_one_study_hides_no_other_table(bench):
    bench.write("data", "1")
    bench.config.write_text(
        "studies:\n  bad: {shell: true, command: 'cat data data > x; mv x data'}\n"
        "  s: {command: 'true', sampling: {min_launches: 3, max_launches: 3}}"
    )
    output = bench.run(expect=1)
    assert "and then changes it" in output and "s: 1 " in output and bench.summary().launches[0] >= 3


@pytest.mark.parametrize(
    ("study", "message"),
    [
        ("metrics: {'region:a': {regex: x, unit: '%'}}", "a region is a time"),
        ("params: {n: 1}\nmetrics: {n: {regex: x}, v: {derive: 2 * n}}", "n is both a value"),
        ("grid: {n: {start: 1, stop: 9}}", "a range has no start"),
        ("grid: {n: {to: 9, step: 2}}", "a range has `from` and `to`"),
    ],
)
def test_a_study_that_could_be_misread_is_refused(bench, study, message):
    bench.study(f"command: 'true'\n{study}")
    with pytest.raises(LabError, match=message):
        bench.measure()


def test_a_region_in_a_unit_that_is_spelled_out_is_stored_in_seconds(bench):
    bench.study("command: echo 250\nmetrics: {'region:a': {regex: '.+', unit: milliseconds}}")
    assert value(bench, "region:a") == [0.25]


def test_a_command_cannot_be_given_another_label_in_the_grid(bench):
    bench.study("command: {a: 'true'}\ngrid: {command: {x: a}}")
    with pytest.raises(LabError, match="has x, which is no label of a command"):
        bench.measure()


def test_a_secret_in_a_name_reaches_neither_the_reason_nor_the_failed_folder(bench):
    bench.study("""
        command: touch log-{token}
        params: {token: hunter2hunter}
        files: {}
        metrics: {v: {regex: x, file: "out-{token}"}}
    """)
    assert "it did not write out-$" in bench.measure().reason[0]
    assert b"hunter2" not in bench.all_written() and not [*bench.results.root.rglob("*hunter2*")]


@two_cores
@pytest.mark.skipif(not shutil.which("mpiexec"), reason="needs mpiexec")
def test_each_rank_gets_the_whole_of_a_large_standard_input(bench):
    bench.write("in", "x" * 300_000)
    bench.study(
        "command: sh -c 'test $(wc -c) = 300000'\nstdin: in\nparams: {ranks: 2}",
        "sampling: {max_launches: 1}",
    )
    assert bench.measure().launches[0] == 1
