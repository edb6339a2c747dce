"""A study's results in memory, and how they are read from a results folder."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow.parquet as pq

from perflab.analysis import migration
from perflab.case import Findings, Profile
from perflab.declaration import Quantity
from perflab.errors import LabError, suggest
from perflab.store.layout import Results
from perflab.study.columns import SUMMARY, Row
from perflab.timers.model import REGION

METADATA_KEY = b"perflab"  # under which summary.parquet holds the other fields of its StudyTable
MachineRecord = dict[str, Any]  # the content of machine.json


@dataclass(frozen=True, eq=False)
class StudyTable:
    """A study's summary and samples, with all that is needed to show them without the config or the store.

    In both tables, an axis holds its labels as text.
    """

    name: str
    summary: pd.DataFrame
    read_samples: Callable[[], pd.DataFrame]  # called on demand, as the samples are many and seldom needed
    axes: list[str]
    baseline: dict[str, str]
    scaling: str
    precision: float
    quantities: dict[str, Quantity]  # by metric
    unpermitted: int  # how many points are bad although the study does not allow that
    placements: dict[str, list[list[int]]]  # the CPUs of each rank at the widest points, by a title
    own_times: dict[
        str, dict[str, float]
    ]  # the median seconds outside nested regions, by point id and region
    inspections: dict[str, Findings]  # the profiles and the picture of a point's last launch, by point id
    config: str
    machines: list[MachineRecord]  # one for each node type
    figures: dict[str, dict[str, Any]]  # the options that the config gives, by the figure's name
    provenance: Sequence[Sequence[object]] = ()  # a header and a row for each point; only a new table has it

    @cached_property
    def samples(self) -> pd.DataFrame:
        return self.read_samples()

    @cached_property
    def _rows(self) -> dict[str, dict[str, Row]]:
        """The summary as typed rows, by metric and point id."""
        texts = dict.fromkeys(["verdict", "scaling_base_id", "baseline_id"], "")
        cells = self.summary.fillna(texts)
        rows: dict[str, dict[str, Row]] = {}
        for values in zip(*(cells[name].tolist() for name in (*self.axes, *SUMMARY)), strict=True):
            row = Row(dict(zip(self.axes, values, strict=False)), *values[len(self.axes) :])
            rows.setdefault(row.metric, {})[row.point_id] = row
        return rows

    @property
    def metrics(self) -> list[str]:
        """The metrics that have a row, in the order of the summary."""
        return list(self._rows)

    def rows(self, metric: str = "wall_time") -> list[Row]:
        """Returns a metric's rows in the order of the grid. Every point has one for the wall time."""
        return list(self._rows.get(metric, {}).values())

    def valid(self, metric: str = "wall_time") -> list[Row]:
        """Returns those of a metric's rows that have values."""
        return [row for row in self.rows(metric) if row.launches]

    def find(self, point_id: str | None, metric: str = "wall_time") -> Row | None:
        """Returns a point's row for a metric, if it has values."""
        row = self._rows.get(metric, {}).get(point_id or "")
        return row if row and row.launches else None

    def wall_time(self, point_id: str) -> Row:
        return self._rows["wall_time"][point_id]

    def scaling_base_of(self, row: Row) -> Row | None:
        return self.find(row.scaling_base_id, row.metric) if row.has_speedup else None

    def baseline_of(self, row: Row) -> Row | None:
        return self.find(row.baseline_id, row.metric) if row.has_ratio else None

    def region_times(self, point_id: str) -> dict[str, float]:
        """Returns the median seconds of each of a point's regions, including the regions nested in it."""
        rows = (self.find(point_id, metric) for metric in self._rows if metric.startswith(REGION))
        return {row.metric.removeprefix(REGION): row.median for row in rows if row}

    def phases(self, point_id: str) -> dict[str, float]:
        """Returns the median seconds of each of a point's regions, without nested ones where the nesting is known."""
        return self.own_times.get(point_id) or self.region_times(point_id)


def findings_from_json(record: dict[str, Any]) -> Findings:
    profiles = [Profile(**profile) for profile in record["profiles"]]
    return Findings({}, record["subject"], record["resolution"], profiles, record["picture"])


def _read_summary(results: Results, study: str) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Returns the summary and its metadata in today's form, whichever version wrote them."""
    if not results.summary(study).exists():
        way_out = suggest(study, results.studies())
        raise LabError(f"{results.root} has no summary of a study {study!r}; {way_out}")
    stored = pq.ParquetFile(results.summary(study)).read()
    summary, metadata = stored.to_pandas(), json.loads(stored.schema.metadata[METADATA_KEY])
    return (summary, metadata) if "quantities" in metadata else migration.upgrade(summary, metadata)


def _read_samples(path: Path, axes: list[str]) -> pd.DataFrame:
    samples = pq.ParquetFile(path).read().to_pandas().astype(dict.fromkeys(axes, "str"))
    return samples if "point_id" in samples else samples.assign(point_id=migration.point_ids(samples, axes))


def read_table(results: Results, study: str) -> StudyTable:
    """Reads what `write_table` wrote."""
    summary, metadata = _read_summary(results, study)
    metadata["quantities"] = {name: Quantity(**fields) for name, fields in metadata["quantities"].items()}
    metadata["inspections"] = {key: findings_from_json(item) for key, item in metadata["inspections"].items()}
    axes = metadata["axes"]
    read_samples = partial(_read_samples, results.samples(study), axes)
    return StudyTable(study, summary.astype(dict.fromkeys(axes, "str")), read_samples, **metadata)


def load(results: str | Path, study: str) -> pd.DataFrame:
    """Returns a study's summary, which has one row for each point and metric."""
    return _read_summary(Results(Path(results)), study)[0]
