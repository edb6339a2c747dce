import csv

import pandas as pd
import pytest
from tables import SPREAD, table_of

import perflab
from perflab.analysis.tables import read_table
from perflab.analysis.writing import write_table
from perflab.errors import LabError
from perflab.store.launch import Launch
from perflab.store.layout import Results


def written(folder, study, launch=lambda n, **_: SPREAD[n]):
    write_table(table := table_of(study, launch), results := Results(folder))
    return table, results


@pytest.mark.parametrize("status", ["ok", "failed"])
@pytest.mark.parametrize("grid", ["{}", "{threads: [1, 2], size: [0.1, 2.5], version: [3.10, 3.9]}"])
def test_a_table_is_read_as_it_was_written(tmp_path, grid, status):
    found = {"subject": "x", "resolution": 8, "profiles": [], "picture": [[[1.0, 2.0]]]}
    launch = Launch(status, samples={"wall_time": [2.0], "own:r": [1.0]}, findings=found)
    table, results = written(tmp_path, f"command: x\ngrid: {grid}", lambda n, **_: launch)
    again = read_table(results, "s")
    pd.testing.assert_frame_equal(again.summary, table.summary)
    pd.testing.assert_frame_equal(again.samples, table.samples)
    for name in ("quantities", "inspections", "own_times", "placements", "unpermitted", "figures"):
        assert getattr(again, name) == getattr(table, name)


def test_an_axis_is_stored_as_numbers_only_if_that_keeps_its_labels(tmp_path):
    _, results = written(tmp_path, "command: x\ngrid: {size: [1, 20], share: [0.1], version: [3.10, 3.9]}")
    for frame in (perflab.load(tmp_path, "s"), pd.read_parquet(results.samples("s"))):
        assert frame.iloc[0, :3].tolist() == [1, 0.1, "3.10"] and frame["size"].dtype == "int64"
    with pytest.raises(LabError, match="choose from s"):
        perflab.load(tmp_path, "solver")


def test_the_csv_keeps_text_from_being_evaluated_and_leaves_missing_numbers_empty(tmp_path):
    labels = ["=1+1", "-O2", "-3", "a,b"]
    _, results = written(tmp_path, f"command: x\ngrid: {{v: {labels}}}")
    with results.summary("s", "csv").open() as stream:
        rows = list(csv.DictReader(stream))
    assert [row["v"] for row in rows] == ["'=1+1", "'-O2", "-3", "a,b"]
    assert [rows[0][name] for name in ("launches", "ci_low", "ratio", "verdict")] == ["6", "0.99", "", ""]
    assert list(perflab.load(tmp_path, "s").v) == labels
