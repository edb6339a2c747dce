import re

import pytest
from tables import SPREAD, table_of

from perflab.analysis.tables import read_table
from perflab.analysis.writing import write_table
from perflab.report.figures.drawing import make_figure
from perflab.report.findings import findings
from perflab.report.page import write_report
from perflab.report.terminal import print_study
from perflab.store.launch import VALUE, Launch

STUDY = """command: x
grid: {threads: [1, 2, 4]}
metrics: {steps: {regex: x, better: neither}, clock: {regex: x, unit: s}, fom: {regex: x, unit: z/s}}
"""


def launch(n, threads):
    """The wall time scales perfectly, the program's own clock not at all, and its figure of merit by half."""
    values = {"wall_time": 8 / threads, "steps": 7, "clock": 1, "fom": 100 * threads**0.5}
    return {name: value * SPREAD[n] for name, value in values.items()}


def drawn(table, kind):
    axes = make_figure(table, kind, {}).axes[0]
    return axes.get_ylabel(), pytest.approx(list(axes.lines[0].get_ydata()), rel=0.01)


@pytest.mark.parametrize(
    ("study", "primary"),
    [
        (STUDY, "clock"),
        (STUDY + "primary: fom", "fom"),
        (STUDY + "primary: wall_time", "wall_time"),
        ("function: m:f\nmetrics: {fom: {regex: x, unit: z/s}}", "fom"),
        ("function: m:f", "items_per_second"),
    ],
)
def test_the_primary_is_the_chosen_metric_or_the_users_first_with_a_direction_or_a_rate(
    study, primary, bench
):
    units = {"error": VALUE, "items_per_second": "items/s"}
    table = table_of(study, lambda n, **_: launch(n, 1) | dict.fromkeys(units, 1), units=units)
    write_table(table, bench.results)
    assert table.primary == read_table(bench.results, "s").primary == primary


def test_the_findings_and_the_terminal_give_the_primarys_speedup_by_name(capsys):
    table = table_of(STUDY, launch)
    text = "\n".join(findings(table))
    assert "1.00 [1.00, 1.00] in clock over 1, where it is 1.00 s [0.990, 1.01]: an efficiency of 25%" in text
    print_study(table)
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert lines[2] == "threads clock [95%] wall time [95%] speed-up in clock status"
    assert lines[-1] == "4 1.00 s [0.990, 1.01] 2.00 s [1.98, 2.02] 1.00 [1.00, 1.00] ok"


def test_the_figures_draw_the_primary_and_time_stays_wall_time():
    table = table_of(STUDY + "primary: fom", launch)
    assert drawn(table, "time") == ("wall time per call (s)", [8, 4, 2])
    assert drawn(table, "efficiency") == ("parallel efficiency in fom (%)", [100, 70.7, 50])
    assert drawn(table, "scalability") == ("speed-up in fom", [1, 1.41, 2])
    assert drawn(table, "distribution") == ("fom (z/s)", [100 * factor for factor in SPREAD])


@pytest.mark.parametrize("keys", ["primary: fom\nscaling: weak", "primary: steps"])
def test_wall_time_stands_in_for_a_primary_without_a_speedup_and_says_so(keys, capsys):
    table, note = table_of(STUDY + keys, launch), "so scaling is shown in wall time"
    print_study(table)
    assert note in capsys.readouterr().out and note in "".join(findings(table))
    figure = make_figure(table, "speedup", {})
    assert "in wall time" in figure.axes[0].get_ylabel() and note in " ".join(figure.get_supxlabel().split())


@pytest.mark.parametrize(
    ("metric", "label", "values"),
    [
        ("regex: x, ideal: proportional", "fom (z/s) per core", [100, 50]),
        ("regex: x, ideal: constant", "fom (z/s)", [100, 200]),
        ("work: 8 * threads", "fom (z/s) per core", [1, 4]),
        ("work: 8", "fom (z/s)", [1, 4]),
        ("regex: x", "wall time per call (s)", [8, 2]),
    ],
)
def test_weak_scaling_draws_the_primary_so_that_level_is_ideal(metric, label, values):
    study = f"command: x\nscaling: weak\ngrid: {{threads: [1, 4]}}\nmetrics: {{fom: {{{metric}, unit: z/s}}}}"
    assert drawn(table_of(study, launch), "weak_scaling") == (label, values)


def test_the_pages_table_opens_on_the_primary_and_keeps_the_bad_points(bench):
    table = table_of(STUDY, lambda n, threads: Launch("failed") if threads == 4 else launch(n, threads))
    write_report(bench.results, [table], {})
    shown = re.findall(r'<tr class="(\w+)" data-metric="(\w+)">', bench.results.report.read_text())
    assert shown == [("ok", "clock"), ("ok", "clock"), ("failed", "clock")]
