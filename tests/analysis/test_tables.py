import csv

import pandas as pd
import pytest
from matplotlib.image import imread

import perflab
from perflab.analysis.tables import read_table
from perflab.errors import LabError
from perflab.report.terminal import print_study
from perflab.study.names import KINDS
from perflab.workflow import steps

CONTRACT = (
    "metric, unit, status, reason, launches, median, ci_low, ci_high, q1, q3, min, max, mean, speedup, "
    "speedup_low, speedup_high, efficiency, ratio, ratio_low, ratio_high, verdict"
)


def draw_all(bench):
    for name in KINDS:
        steps.figure(bench.results, "s", name)
    steps.report(bench.results, "s")


def test_the_summary_has_its_columns_and_agrees_with_the_samples(bench):
    bench.study("command: 'true'\ngrid: {size: [1, 20], version: [3.10, 3.9]}")
    summary = bench.measure()
    assert list(summary.columns[:23]) == ["size", "version", *CONTRACT.split(", ")]
    assert (list(summary["size"]), list(summary.version)) == ([1, 1, 20, 20], ["3.10", "3.9"] * 2)
    assert list(perflab.load(bench.results.root, "s").metric[:3]) == ["wall_time", "cpu_time", "max_rss"]
    samples = pd.read_parquet(bench.results.samples("s")).query("metric == 'wall_time'")
    assert list(samples.groupby(["size", "version"]).sample_value.median()) == list(summary["median"])
    with pytest.raises(LabError, match="choose from s"):
        perflab.load(bench.results.root, "solver")


def test_users_text_stays_text(bench, capsys):
    labels = ["<script>alert(1)</script>", "$x^$", "[red]x", "=1+1", "-O2", "-3"]
    bench.study(f"command: 'true'\ngrid: {{v: {labels}}}")
    assert list(bench.measure().v) == labels
    draw_all(bench)
    assert "<script>alert" not in bench.results.report.read_text()
    with bench.results.summary("s", "csv").open() as stream:
        assert [row["v"] for row in csv.DictReader(stream)][9::3] == ["'=1+1", "'-O2", "-3"]
    print_study(read_table(bench.results, "s"))
    assert "[red]x" in capsys.readouterr().out


@pytest.mark.parametrize(
    "study",
    [
        "command: 'true'",
        "command: 'false'\ngrid: {threads: [1, 2]}",
        "command: 'true'\ngrid: {threads: [1, 2], a: [1, 2, 3], b: [x, y], c: [p, q, r], d: [4, 5]}\nbaseline: {b: x}",
        f"command: 'true'\ngrid: {{v: [{'long ' * 30}, short]}}\nbaseline: {{v: short}}",
    ],
    ids=["one point", "no valid point", "five axes", "long labels"],
)
def test_any_study_can_be_drawn(bench, study):
    bench.study(study, "sampling: {min_launches: 1, max_launches: 1}")
    bench.measure()
    draw_all(bench)
    assert all(imread(bench.results.figure("s", name, "png")).std() > 0.01 for name in KINDS)
    assert ("The time figure" in bench.results.report.read_text()) == ("false" not in study)
