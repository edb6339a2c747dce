"""Summaries in files."""

import csv
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow.parquet as pq

from perflab.errors import LabError, suggest
from perflab.spreadsheet import spreadsheet_rows
from perflab.store.layout import Results
from perflab.study.names import ALWAYS, describe
from perflab.timers.model import REGION

if TYPE_CHECKING:
    import pandas

ABOUT = b"perflab"  # the key of a summary's metadata
NOTICE = "notice"  # the id in the SVG of a figure that has nothing to show
WORKERS = "threads times ranks"  # a key of each row, which no axis can have as its name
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
    better: dict[str, str | None]
    unpermitted: int
    placements: dict[str, list[list[int]]]  # the CPUs of each rank at the widest points, by a title
    own_times: dict[str, dict[str, float]]  # by point and region: the median seconds outside nested regions
    config: str
    machine: dict[str, Any]
    machines: list[dict[str, Any]] = field(default_factory=list)  # of all node types, if it has several
    figures: dict[str, dict[str, Any]] = field(default_factory=lambda: {name: {} for name in ALWAYS})
    exhibits: dict[str, dict[str, Any]] = field(default_factory=dict)  # by point
    links: list[list[int | None]] = field(default_factory=list)  # each point's scaling base and baseline
    workers: list[int] = field(default_factory=list)  # each point's threads times its ranks
    reduced: dict[str, Any] = field(default_factory=dict)  # the plan's fingerprint and the store's files
    samples_file: Path | None = None

    @property
    def has_regions(self) -> bool:
        return any(row["metric"].startswith(REGION) for row in self.rows)

    def labels(self, row: Row) -> dict[str, str]:
        return {axis: row[axis] for axis in self.axes}

    def of(self, metric: str) -> list[Row]:
        return self._by_metric.get(metric, [])

    def valid(self, metric: str) -> list[Row]:
        return [row for row in self.of(metric) if row["median"] is not None]

    def absence(self, metric: str) -> str:
        """Why `valid` is empty."""
        if self.of(metric) or not self.valid("wall_time"):
            return "No point has a valid measurement."
        return f"No point has the metric {metric}; {suggest(metric, self._by_metric)}"

    def point(self, row: Row) -> str:
        return describe(self.labels(row))

    def difference(self, row: Row, other: Row) -> str:
        return describe({axis: row[axis] or "–" for axis in self.axes if row[axis] != other[axis]})

    def by_point(self, metric: str) -> dict[str, Row]:
        """Its valid rows."""
        if metric not in self._by_point:
            self._by_point[metric] = {self.point(row): row for row in self.valid(metric)}
        return self._by_point[metric]

    def phases(self, point: str) -> dict[str, float]:
        """The seconds of each region: outside nested ones, where the nesting is known."""
        rows = (self.by_point(metric).get(point) for metric in self._by_metric if metric.startswith(REGION))
        return self.own_times.get(point) or {
            row["metric"].removeprefix(REGION): row["median"] for row in rows if row
        }

    def workers_at(self, row: Row) -> int:
        if self.workers:
            return self.workers[self._numbers[self.point(row)]]
        return int(row.get("threads") or 1) * int(row.get("ranks") or row.get("nodes") or 1)

    def is_baseline(self, row: Row) -> bool:
        return bool(row["ratio_low"] == row["ratio_high"] == 1)

    def scaling_base_of(self, row: Row) -> Row | None:
        return self._linked(row, 0) if row["speedup"] is not None else None

    def baseline_of(self, row: Row) -> Row | None:
        return self._linked(row, 1) if row["ratio"] is not None else None

    def samples(self, rows: Sequence[Row]) -> list[Row]:
        """Those behind these rows."""
        names = [*self.axes, "metric", "launch_round", "launch_disturbed", "sample_value"]
        table = pq.ParquetFile(self.samples_file).read(names, use_threads=False).to_pydict()
        wanted = {tuple(row[name] for name in (*self.axes, "metric")) for row in rows}
        keys = zip(*(map(str, table[name]) for name in (*self.axes, "metric")), strict=True)
        return [
            dict(zip(names, (*key, *(table[name][place] for name in names[-3:])), strict=True))
            for place, key in enumerate(keys)
            if key in wanted
        ]

    def _linked(self, row: Row, kind: int) -> Row | None:
        index = self.links[self._numbers[self.point(row)]][kind] if self.links else None
        return (
            None
            if index is None
            else self.by_point(row["metric"]).get(self.point(self.of("wall_time")[index]))
        )

    @cached_property
    def _by_metric(self) -> dict[str, list[Row]]:
        rows: dict[str, list[Row]] = {}
        for row in self.rows:
            rows.setdefault(row["metric"], []).append(row)
        return rows

    @cached_property
    def _by_point(self) -> dict[str, dict[str, Row]]:
        return {}

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {self.point(row): number for number, row in enumerate(self.of("wall_time"))}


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
    if directions := about.pop("lower_is_better", None):  # as perflab 0.2 wrote it
        about["better"] = {
            metric: "lower" if is_lower else "higher" for metric, is_lower in directions.items()
        }
    table = StudyTable(study, read_rows(path, about["axes"]), **about, samples_file=results.samples(study))
    for row in table.rows:
        row[WORKERS] = table.workers_at(row)
    return table


def load(results: str | Path, study: str) -> "pandas.DataFrame":
    """A study's summary: one row per point and metric."""
    return pq.ParquetFile(_summary_path(Results(Path(results)), study)).read().to_pandas()


def write_csv(path: Path, names: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows(spreadsheet_rows(names, rows))
