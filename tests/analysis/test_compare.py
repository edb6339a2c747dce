import csv
import io
import shutil

import pytest

from perflab.cli.compare import print_comparison
from perflab.errors import LabError

STUDY = r"""
    command: sh say.sh {x}
    grid: {x: [a, 'b|c']}
    metrics: {t: {regex: 't=(\S+)', unit: s}, rate: {regex: 't=(\S+)', unit: GB/s}}
    sampling: {min_launches: 6, max_launches: 6, warmup: 0}
"""


def measured(bench, name, script=None):
    if script:
        bench.write("say.sh", script)
        bench.study(STUDY)
    bench.measure()
    return bench.results.root.rename(bench.folder / name)


def verdicts(capsys, old, new, rerun=False):
    capsys.readouterr()
    worse = print_comparison(old, new, "csv", rerun, "5%")
    return worse, {row["metric"]: row for row in csv.DictReader(io.StringIO(capsys.readouterr().out))}


@pytest.mark.parametrize(
    ("script", "t", "rate"),
    [("echo t=20", "worse", "better"), ("echo t=5", "better", "worse"), ("echo t=10.3", "same", "same")],
)
def test_verdicts_follow_the_metrics_direction_and_allow_for_drift(bench, capsys, script, t, rate):
    _, rows = verdicts(capsys, measured(bench, "old", "echo t=10"), measured(bench, "new", script))
    assert (rows["t"]["verdict"], rows["rate"]["verdict"]) == (t, rate)


def test_a_large_but_noisy_change_is_inconclusive_with_its_interval(bench, capsys):
    noisy = 'echo >> "$1.n"; echo t=$(($(wc -l < "$1.n") % 2 * 90 + 5))'
    _, rows = verdicts(capsys, measured(bench, "old", "echo t=10"), measured(bench, "new", noisy))
    assert rows["t"]["verdict"] == "inconclusive"
    assert float(rows["t"]["ratio_low"]) < 1 < 2 < float(rows["t"]["ratio"]) < float(rows["t"]["ratio_high"])


@pytest.mark.slow
@pytest.mark.slow
def test_a_point_that_broke_is_a_regression_in_every_format(bench):
    old, new = measured(bench, "old", "echo t=10"), measured(bench, "new", "exit 1")
    assert "worse" in bench.call("perflab", "compare", old, new, expect=1)
    assert r"| x=b\|c |" in bench.call("perflab", "compare", old, new, "--format", "markdown", expect=1)
    assert "worse" not in bench.call("perflab", "compare", old, old)
    assert "not a results folder" in bench.call("perflab", "compare", old, "nowhere", expect=2)


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
@pytest.mark.slow
def test_rerun_interleaves_the_two_kept_builds(bench, capsys):
    bench.study(
        "build: gcc p.c -o {exe}\ncommand: '{exe}'\nsources: [p.c]\nmetrics: {t: {regex: '.+', unit: s}}"
    )
    folders = []
    for name, value in (("old", 100), ("new", 104)):
        note = f'fputs("{name}\\n", fopen("launched.log", "a"));'
        bench.write("p.c", f'#include <stdio.h>\nint main(void) {{ {note} puts("{value}"); }}')
        folders.append(measured(bench, name))
    bench.launched()
    worse, rows = verdicts(capsys, *folders, rerun=True)
    assert worse and float(rows["t"]["ratio"]) == pytest.approx(1.04)
    lines = (bench.folder / "launched.log").read_text().split()
    assert all(
        {*lines[k : k + 2]} == {"old", "new"} for k in (4, 6)
    )  # after the first round, with its warm-ups


def test_rerun_refuses_a_script_that_was_not_kept(bench, capsys):
    with pytest.raises(LabError, match=r"say\.sh changed since"):
        verdicts(capsys, measured(bench, "old", "echo t=1"), measured(bench, "new", "echo t=2"), rerun=True)


@pytest.mark.parametrize(
    ("old", "new", "verdict"), [(0, 5000, "worse"), (5000, 0, "better"), (0, 0, "same"), (-10, -5, "worse")]
)
def test_a_change_from_zero_or_below_is_judged_without_a_ratio(bench, capsys, old, new, verdict):
    _, rows = verdicts(
        capsys, measured(bench, "old", f"echo t={old}"), measured(bench, "new", f"echo t={new}")
    )
    assert (rows["t"]["verdict"], rows["t"]["ratio"]) == (verdict, "")


def pair(bench, *studies):
    return [
        bench.study(study) or measured(bench, name)
        for name, study in zip(("old", "new"), studies, strict=True)
    ]


@pytest.mark.parametrize(
    ("studies", "message"),
    [
        (["command: echo\ngrid: {n: [1]}", "command: echo\ngrid: {n: [2]}"], "nothing was compared"),
        (["command: 'false'", "command: 'false'"], "nothing was compared"),
        (
            ["command: echo 1\nmetrics: {m: {regex: '.+'}}", "command: echo 9\nmetrics: {m: {regex: '.+'}}"],
            "give the metric `better`",
        ),
    ],
)
def test_runs_that_cannot_be_judged_do_not_pass(bench, studies, message):
    with pytest.raises(LabError, match=message):
        print_comparison(*pair(bench, *studies), "csv", False, "300%" if "m:" not in studies[0] else "100%")


@pytest.mark.slow
@pytest.mark.slow
def test_an_unfinished_run_does_not_pass(bench):
    old = shutil.copytree(measured(bench, "results", "echo t=1"), bench.folder / "old")
    bench.write("say.sh", "echo t=2; echo '# edited' >> say.sh; test $(wc -l < say.sh) -lt 9")
    bench.run(expect=1)
    with pytest.raises(LabError, match="is unfinished"):
        print_comparison(old, bench.results.root, "csv", False, "5%")


def test_parameters_metrics_and_machines_that_differ_are_named(bench, capsys, monkeypatch):
    bench.study("command: echo {size}\nparams: {size: 1000}\nmetrics: {gone: {regex: '.+'}}")
    old = measured(bench, "old")
    monkeypatch.setattr("platform.node", lambda: "elsewhere")
    bench.study("command: echo {size}\nparams: {size: 100}")
    print_comparison(old, measured(bench, "new"), "markdown", False, "5%")
    text = capsys.readouterr().out
    assert (
        "the value size changed from 1000 to 100" in text and "only the old run has the metric gone" in text
    )
    assert "the machine's host changed from" in text
