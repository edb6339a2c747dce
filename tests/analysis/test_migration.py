"""The folders beside this file hold STUDY as those versions measured it, with two nested regions."""

import shutil
from pathlib import Path

import pytest
from tables import SPREAD, table_of

import perflab
from perflab.analysis.tables import read_table
from perflab.analysis.writing import write_table
from perflab.cli.compare import print_comparison
from perflab.report.figures.drawing import draw_figures
from perflab.report.page import write_report
from perflab.store.layout import Results

STUDY = "command: x\ngrid: {variant: [a, b], threads: [1, 2]}\nbaseline: {variant: a}"


@pytest.fixture(params=["0.1.0", "0.2.0"])
def old(request, tmp_path):
    return Results(shutil.copytree(Path(__file__).with_name(f"written-by-{request.param}"), tmp_path / "old"))


def test_an_old_summary_gets_the_columns_that_a_new_one_has(old):
    new, loaded = table_of(STUDY, lambda n, threads, **_: 1 / threads**2), perflab.load(old.root, "s")
    assert list(loaded.columns) == list(new.summary.columns) and list(loaded.threads[::3]) == [1, 2, 1, 2]
    added = list(loaded.columns[-6:])
    assert loaded.query("metric == 'wall_time'")[added].values.tolist() == new.summary[added].values.tolist()
    table = read_table(old, "s")
    assert table.phases(table.rows()[0].point_id) == pytest.approx({"outer": 0.002, "inner": 0.016}, abs=5e-4)
    by_point = table.samples.query("metric == 'wall_time'").groupby("point_id").sample_value.median()
    assert dict(by_point) == pytest.approx({row.point_id: row.median for row in table.rows()}, rel=0.02)


def test_an_old_folder_is_redrawn(old):
    table = read_table(old, "s")
    assert draw_figures(table, old, {"speedup": {}, "flow": {}}) == ["speedup"]
    write_report(old, [table], {"s": ["speedup"]})
    page = old.report.read_text()
    assert (
        "as fast as variant=a threads=2" in page
        and "The speed-up in wall time is superlinear at variant=a threads=2" in page
    )


def test_an_old_folder_is_compared_with_a_new_one(old, tmp_path, capsys):
    write_table(table_of(STUDY, lambda n, **_: SPREAD[n]), Results(tmp_path / "new"))
    assert print_comparison(old.root, tmp_path / "new", "table", False, "5%")
    assert "4 worse" in capsys.readouterr().out
