import subprocess
import sys

import pytest
from matplotlib.image import imread
from tables import SPREAD, table_of

from perflab.analysis.writing import write_table
from perflab.errors import LabError
from perflab.report.figures.drawing import draw_figure, draw_figures
from perflab.store.launch import Launch
from perflab.store.layout import Results
from perflab.study.names import KINDS

ANY = {"time", "metric", "weak_scaling", "distribution"}


def files(results):
    return {path.name for path in results.root.glob("s/figures/*")}


@pytest.mark.parametrize(
    ("study", "expected"),
    [
        pytest.param("", ANY, id="one point"),
        pytest.param("grid: {threads: [1, 2], ends: [badly]}", {"placement"}, id="no valid point"),
        pytest.param("grid: {threads: [2]}", ANY | {"placement"}, id="one thread count"),
        pytest.param(
            f"grid: {{v: [{'long ' * 30}, '$x^$']}}\nbaseline: {{v: '$x^$'}}",
            ANY | {"speedup"},
            id="odd labels",
        ),
        pytest.param(
            "grid: {threads: [1, 2, 4], a: [1, 2, 3], b: [x, y], c: [p, q, r], d: [4, 5]}\nbaseline: {b: x}",
            ANY | {"speedup", "efficiency", "inverse_efficiency", "scalability", "heatmap", "placement"},
            id="five axes",
            marks=pytest.mark.slow,
        ),
    ],
)
@pytest.mark.slow
def test_a_study_gets_exactly_the_figures_that_have_something_to_show(tmp_path, study, expected):
    table = table_of(
        f"command: x\n{study}", lambda n, ends="", **_: Launch("failed") if ends else 1, rounds=1
    )
    results = Results(tmp_path)
    assert {*draw_figures(table, results, {kind: {} for kind in KINDS})} == expected
    assert files(results) == {f"{name}.{ending}" for name in expected for ending in ("png", "svg")}
    for name in expected:  # text and axes are grey, so colour means data
        pixels = imread(results.figure("s", name, "png"))
        assert (abs(pixels[..., 0] - pixels[..., 2]) > 0.2).any(), name


def test_a_figure_asked_for_by_name_says_why_it_is_empty_until_the_study_is_drawn_again(tmp_path):
    table, results = table_of("command: x", lambda n: 1), Results(tmp_path)
    draw_figure(table, results, "speedup", {})
    draw_figure(table, results, "mine", {"metric": "wal_time"})
    assert "no threads or ranks axis" in results.figure("s", "speedup", "svg").read_text()
    assert "did you mean wall_time" in results.figure("s", "mine", "svg").read_text()
    assert draw_figures(table, results, {"speedup": {}}) == [] and files(results) == {"mine.png", "mine.svg"}
    with pytest.raises(LabError, match="did you mean heatmap"):
        draw_figure(table, results, "heatmp", {})


@pytest.mark.slow
def test_a_report_imports_matplotlib_only_to_draw_and_scipy_only_to_fit(tmp_path):
    write_table(
        table_of("command: x\ngrid: {threads: [1, 2]}", lambda n, threads: SPREAD[n]), Results(tmp_path)
    )
    code = """
import pathlib, sys
from perflab.analysis.tables import Results, read_table
from perflab.report import page, terminal
table = read_table(results := Results(pathlib.Path()), "s")
page.write_report(results, [table], {})
print("matplotlib" in sys.modules)
from perflab.report.figures.drawing import draw_figures
print("speedup" in draw_figures(table, results, table.figures), "scipy" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path).split() == [
        b"False",
        b"True",
        b"False",
    ]
