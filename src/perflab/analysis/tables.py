"""Summaries in files."""

import csv
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow.parquet as pq

from perflab.errors import LabError, suggest
from perflab.measure.layout import Results
from perflab.spreadsheet import spreadsheet_rows
from perflab.timers.model import REGION

if TYPE_CHECKING:
    import pandas

ABOUT = b"perflab"  # the key of a summary's metadata
Row = dict[str, Any]


@dataclass(frozen=True)
class StudyTable:
    """A summary and what is needed to show it, without the config or the store. Axes hold their labels."""

    name: str
    rows: list[Row]
    axes: list[str]
    baseline: dict[str, str]
    scaling: str
    precision: float
    lower_is_better: dict[str, bool]
    unpermitted: int
    placements: dict[str, list[list[int]]]  # the CPUs of each rank at the widest points, by a title
    own_times: dict[str, dict[str, float]]  # by point and region: the median seconds outside nested regions
    config: str
    machine: dict[str, Any]

    @property
    def has_regions(self) -> bool:
        return any(row["metric"].startswith(REGION) for row in self.rows)

    def labels(self, row: Row) -> dict[str, str]:
        return {axis: row[axis] for axis in self.axes}

    def of(self, metric: str) -> list[Row]:
        return [row for row in self.rows if row["metric"] == metric]


def _summary_path(results: Results, study: str) -> Path:
    if not results.summary(study).exists():
        raise LabError(
            f"{results.root} has no summary of a study {study!r}; {suggest(study, results.studies())}"
        )
    return results.summary(study)


def read_rows(path: Path, axes: Sequence[str]) -> list[Row]:
    rows: list[Row] = pq.ParquetFile(path).read(use_threads=False).to_pylist()
    for row in rows:
        for axis in axes:
            row[axis] = str(row[axis])
    return rows


def read_table(results: Results, study: str) -> StudyTable:
    path = _summary_path(results, study)
    about = json.loads(pq.ParquetFile(path).schema_arrow.metadata[ABOUT])
    return StudyTable(study, read_rows(path, about["axes"]), **about)


def load(results: str | Path, study: str) -> "pandas.DataFrame":
    """A study's summary: one row per point and metric."""
    return pq.ParquetFile(_summary_path(Results(Path(results)), study)).read().to_pandas()


def write_csv(path: Path, names: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows(spreadsheet_rows(names, rows))
