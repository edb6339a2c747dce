"""`perflab time`, as it is typed."""

import csv
import json
import logging
import os
import shutil
import signal
import subprocess

import pytest
from bench import is_running, two_cores, until

import perflab
from perflab.cli.time.command import main


@pytest.fixture
def time(bench, monkeypatch, capsys):
    """Runs the command in this process, and returns the results of its JSON export."""
    monkeypatch.chdir(bench.folder)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    for name in ("filters", "handlers", "level", "propagate"):  # so that they are put back
        monkeypatch.setattr(logger := logging.getLogger("perflab"), name, getattr(logger, name))
    bench.counter()

    def run(*words, status=0):
        export = bench.folder / "out.json"
        export.unlink(missing_ok=True)
        assert main(["--export-json", "out.json", *words]) == status
        run.printed = "".join(capsys.readouterr())
        return json.loads(export.read_text())["results"] if export.exists() else None

    return run


def log(bench):
    return (bench.folder / "launched.log").read_text().split()


def test_the_commands_are_interleaved_and_run_exactly_as_often_as_asked(bench, time):
    results = time("--runs", "5", "--warmup", "2", "./count.sh a", "./count.sh b")
    assert [(r["command"], len(r["times"]), r["exit_codes"]) for r in results] == [
        ("./count.sh a", 5, [0] * 5),
        ("./count.sh b", 5, [0] * 5),
    ]
    order = log(bench)
    assert len(order) == 14 and all({*order[place : place + 2]} == {"a", "b"} for place in range(6, 14, 2))


def test_many_runs_are_still_counted_exactly(time):
    assert [len(result["times"]) for result in time("-r", "203", "true", "true")] == [203, 203]


def test_a_clear_difference_gets_its_sentence_and_its_ratio(time):
    old, new = time("-r", "6", "-n", "old", "-n", "new", "sleep 0.06", "sleep 0.01")
    assert (old["ratio"], new["verdict"]) == (1, "better") and new["ratio_low"] <= new["ratio"] <= new[
        "ratio_high"
    ] < 1
    assert f"new is {1 / new['ratio']:.2f} times as fast as old [" in time.printed
    assert new["min"] == min(new["times"]) and new["mean"] == pytest.approx(sum(new["times"]) / 6)


def test_hooks_run_in_hyperfines_order_and_are_not_timed(bench, time):
    hooks = {"-s": "setup", "-p": "prepare", "-C": "conclude", "-c": "cleanup"}
    words = (word for flag, name in hooks.items() for word in (flag, f"./count.sh {name}; sleep 0.05"))
    (result,) = time("-r", "2", *words, "./count.sh run")
    assert log(bench) == ["setup", *["prepare", "run", "conclude"] * 2, "cleanup"] and result["min"] < 0.05


def test_each_command_can_have_its_own_preparation(bench, time):
    time("-r", "2", "-p", "echo a > x", "-p", "echo b > x", "grep a x", "grep b x")
    assert "once for each of the 3" in (time("-p", ":", "-p", ":", "a", "b", "c", status=2) or time.printed)


def test_a_server_that_prepare_starts_lives_until_conclude(time):
    time("-r", "2", "-p", "sleep 60 & echo $! > pid", "-C", "kill $(cat pid)", "kill -0 $(cat pid)")
    assert "median" in time.printed


def test_commands_whose_setups_differ_each_run_after_their_own(bench, time):
    results = time(
        "-r", "3", "-L", "v", "a,b", "-s", "echo {v} > x", "-c", "./count.sh end", "./count.sh $(cat x)"
    )
    assert log(bench) == [*"aaa", "end", *"bbb", "end"] and "one after the other" in time.printed
    assert [result["parameters"] for result in results] == [{"v": "a"}, {"v": "b"}]


@pytest.mark.parametrize(
    ("words", "commands"),
    [
        (["-P", "n", "1", "3", "echo {n}"], ["echo 1", "echo 2", "echo 3"]),
        (["-P", "n", "0.3", "0.7", "-D", "0.2", "echo {n}"], ["echo 0.3", "echo 0.5", "echo 0.7"]),
        (["-L", "a", "x,y\\,z", "echo {a}", "echo {b}"], ["echo x", "echo {b}", "echo y,z", "echo {b}"]),
        (["-L", "a", "1,2", "-L", "b", "x,", "echo {a}{b}"], ["echo 1x", "echo 2x", "echo 1", "echo 2"]),
        (["-L", "a", "1,2", "-n", "n{a}", "echo {a}"], ["n1", "n2"]),
        (["-L", "x", "-O2,-O3", "echo {x}"], ["echo -O2", "echo -O3"]),
        (["true", "-n", "first", "true"], ["first", "true"]),
    ],
)
def test_parameters_and_names_mean_what_they_do_in_hyperfine(time, words, commands):
    assert [result["command"] for result in time("-r", "1", *words)] == commands


@pytest.mark.skipif(not shutil.which("hyperfine"), reason="needs hyperfine")
def test_the_exports_have_all_that_hyperfines_have(bench, time):
    words = ["-r", "2", "-L", "n", "1,2", "sleep 0.00{n}"]
    exports = ["--export-json", "h.json", "--export-csv", "h.csv", "--export-markdown", "h.md"]
    subprocess.run(["hyperfine", *words, *exports], cwd=bench.folder, check=True, capture_output=True)
    ours = time(*words, "--export-csv", "p.csv", "--export-markdown", "p.md")
    for own, theirs in zip(ours, json.loads((bench.folder / "h.json").read_text())["results"], strict=True):
        assert {key: type(own[key]) for key in theirs} == {key: type(value) for key, value in theirs.items()}
        assert all(own[key] == theirs[key] for key in ("command", "parameters", "exit_codes"))
    for ending, count in (("csv", 1), ("md", 2)):
        own, theirs = ((bench.folder / f"{who}.{ending}").read_text().splitlines() for who in "ph")
        assert own[:count] == theirs[:count] and len(own) == len(theirs)


def test_a_command_stays_text_in_the_exports(bench, time):
    time("-r", "1", "-n", "=1|`x`", "true", "--export-csv", "t.csv", "--export-markdown", "t.md")
    assert [*csv.reader((bench.folder / "t.csv").open())][1][0] == "'=1|`x`"
    assert "| `` =1\\|`x` `` |" in (bench.folder / "t.md").read_text()


def test_a_failure_is_an_error_unless_it_is_ignored(time):
    assert [r["command"] for r in time("-r", "2", "true", "echo why >&2; exit 3", status=1)] == ["true"]
    assert "exit status 3; -i ignores that\n  | why" in time.printed
    assert time("-r", "2", "-i", "exit 3")[0]["exit_codes"] == [3, 3]
    assert time("-r", "1", "-i", "sh -c 'kill -SEGV $$'")[0]["exit_codes"] == [139]
    assert time("-r", "1", "--ignore-failure=1,2", "exit 3", status=1) is None
    assert time("-r", "1", "false | cat", status=1) is None and time("-r", "1", "-S", "sh", "false | cat")


def test_a_hook_that_fails_is_an_error_under_its_own_name(time):
    assert (
        time("-r", "1", "--style", "none", "-c", "false", "true", status=1)
        and "`cleanup` failed" in time.printed
    )
    assert not time("-r", "1", "-p", "false", "true", status=1) and "--prepare failed" in time.printed


def test_input_and_output_go_where_they_are_sent(bench, time):
    bench.write("in.txt", "abc\n")
    time("-r", "2", "--input", "in.txt", "--output", "out.txt", "tr a-c A-C")
    assert (bench.folder / "out.txt").read_text() == "ABC\n"
    time("-r", "2", "--show-output", "-n", "x", "echo shown")
    assert time.printed.count("shown") == 2
    assert time("-r", "1", "test /dev/stdout -ef /dev/null") and time(
        "-r", "1", "--output=pipe", "test -p /dev/stdout"
    )


def test_the_shell_is_the_one_that_is_named_and_its_start_is_not_charged(bench, time):
    bench.write("slow-shell", '#!/bin/sh\nsleep 0.02; exec sh "$@"\n')
    assert time("-r", "3", "-S", "./slow-shell", "true")[0]["min"] < 0.015
    time("-r", "1", "-N", "./count.sh $HOME ;")
    time("-r", "1", "A=1 ./count.sh *.sh {x} '{y}'")
    assert log(bench) == ["$HOME", ";", "count.sh", "{x}", "{y}"]


@two_cores
def test_threads_pin_each_command_and_set_its_count(bench, time):
    results = time("-r", "1", "--threads", "1,2", "./count.sh {threads}$OMP_NUM_THREADS$(nproc)")
    assert sorted(log(bench)) == ["111", "222"] and results[1]["parameters"] == {"threads": "2"}


def test_a_saved_study_makes_the_same_comparison(bench, time):
    time("-r", "3", "-p", "./count.sh p", "--save", "study.yaml", "./count.sh {a}", "./count.sh b | cat")
    ran = bench.launched()
    summary = perflab.run("study.yaml").summary().query("metric == 'wall_time'")
    assert [*summary.command] == ["./count.sh {a}", "./count.sh b | cat"] and summary.ratio[0] == 1
    assert bench.launched().keys() == ran.keys()
    assert "exists already" in (time("--save", "study.yaml", "true", status=2) or time.printed)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "at least one command"),
        (["--runs", "x", "true"], "not a whole number"),
        (["-m", "5", "-M", "2", "true"], "--max-runs only 2"),
        (["-P", "n", "3", "1", "true"], "no numbers lead from 3 up to 1"),
        (["-P", "n", "1", "1e12", "true"], "more than 10,000"),
        (["-P", "n", "1", "inf", "true"], "no numbers lead"),
        (["-N", ""], "cannot be empty"),
        (["-N", "echo 'a"], "No closing quotation"),
        (["--export-csv", "nowhere/x.csv", "./count.sh"], "cannot be written"),
        (["--input", "absent", "cat"], "absent"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(bench, time, words, message):
    time(*words, status=2)
    assert message in time.printed and not bench.launched()


def test_it_leaves_no_file_and_after_ctrl_c_no_process(bench, tmp_path):
    (temporary := tmp_path / "tmp").mkdir()
    env = os.environ | {"TMPDIR": str(temporary), "HOME": str(temporary)}
    bench.call("perflab", "time", "-r", "2", "true", env=env)
    assert not [*bench.folder.iterdir(), *temporary.iterdir()]
    with bench.start(
        "perflab", "time", "-c", "touch cleaned", "echo $$ > pid; exec sleep 60", env=env
    ) as process:
        until(lambda: (bench.folder / "pid").exists() and (bench.folder / "pid").read_text())
        process.send_signal(signal.SIGINT)
        assert process.wait(20) == 130 and "Traceback" not in process.stdout.read()
    assert not is_running(int((bench.folder / "pid").read_text())) and not [*temporary.iterdir()]
