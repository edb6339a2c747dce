"""A study's results in memory, and how they are read from a results folder."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow.parquet as pq

from perflab.analysis import migration
from perflab.analysis.losses import Losses
from perflab.case import Findings, Profile
from perflab.declaration import Quantity
from perflab.errors import LabError, suggest
from perflab.store.layout import Results
from perflab.study.columns import BUILT_IN_METRICS, SUMMARY, Row
from perflab.timers.model import REGION, THREAD

METADATA_KEY = b"perflab"  # under which summary.parquet holds the other fields of its StudyTable
DIRECTED = "lower", "higher"  # the values of `better` by which points can be ranked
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
    primary: str  # the metric that leads wherever the results are shown
    # Why the results fail the run, whatever `allow_failures` says: unmet requirements and unknown metrics.
    objections: list[str] = field(default_factory=list)
    provenance: Sequence[Sequence[object]] = ()  # a header and a row for each point; only a new table has it
    command: str = ""  # that made the study, if it has no config
    is_profiled: bool = False
    losses: dict[str, Losses] = field(default_factory=dict)  # by point id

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

    @property
    def own_metrics(self) -> list[str]:
        """The metrics that the study or its workload defines, without regions and threads."""
        return [m for m in self.metrics if m not in BUILT_IN_METRICS and not m.startswith((REGION, THREAD))]

    @cached_property
    def speedup_metric(self) -> str:
        """The metric whose speed-ups are shown: the primary, or the wall time if only that has any."""
        is_directed = self.quantities[self.primary].better in DIRECTED
        return (
            self.primary if is_directed and (self.scales(self.primary) or not self.scales()) else "wall_time"
        )

    def scales(self, metric: str = "wall_time") -> bool:
        """Tells whether any point has a speed-up in this metric over one with fewer threads and ranks."""
        return any(row.has_speedup and not row.is_scaling_base for row in self.rows(metric))

    def primary_rows(self) -> list[Row]:
        """Returns a row of the primary metric for every point. Where it has no value, the row has only the status."""
        unit = self.quantities[self.primary].unit
        return [
            self.find(row.point_id, self.primary)
            or Row(row.labels, self.primary, unit, row.status, row.reason, point_id=row.point_id)
            for row in self.rows()
        ]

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


def axis_types(table: StudyTable) -> dict[str, str]:
    """Chooses numbers for an axis if that loses nothing of how its labels were typed, and otherwise text."""

    def type_of(labels: list[str]) -> str:
        if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", label) for label in labels):
            return "int64"
        if all(re.fullmatch(r"-?[0-9]+\.[0-9]+", label) and repr(float(label)) == label for label in labels):
            return "float64"
        return "string"

    return {axis: type_of(table.summary[axis].unique().tolist()) for axis in table.axes}


def with_typed_axes(frame: pd.DataFrame, table: StudyTable) -> pd.DataFrame:
    return frame.astype({axis: kind for axis, kind in axis_types(table).items() if kind != "string"})


def findings_from_json(record: dict[str, Any]) -> Findings:
    profiles = [Profile(**profile) for profile in record["profiles"]]
    return Findings({}, record["subject"], record["resolution"], profiles, record["picture"])


def _read_summary(results: Results, study: str) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Returns the summary and its metadata in today's form, whichever version wrote them."""
    if not results.summary(study).exists():
        way_out = suggest(study, results.studies())
        raise LabError(f"{results.root} has no summary of a study {study!r}; {way_out}")
    stored = pq.ParquetFile(results.summary(study)).read(use_threads=False)
    summary, metadata = stored.to_pandas(use_threads=False), json.loads(stored.schema.metadata[METADATA_KEY])
    return (summary, metadata) if "quantities" in metadata else migration.upgrade(summary, metadata)


def _read_samples(path: Path, axes: list[str]) -> pd.DataFrame:
    samples = (
        pq.ParquetFile(path)
        .read(use_threads=False)
        .to_pandas(use_threads=False)
        .astype(dict.fromkeys(axes, "str"))
    )
    return samples if "point_id" in samples else samples.assign(point_id=migration.point_ids(samples, axes))


def read_table(results: Results, study: str) -> StudyTable:
    """Reads what `write_table` wrote."""
    summary, metadata = _read_summary(results, study)
    metadata["quantities"] = {name: Quantity(**fields) for name, fields in metadata["quantities"].items()}
    metadata["inspections"] = {key: findings_from_json(item) for key, item in metadata["inspections"].items()}
    metadata["losses"] = {key: Losses.from_json(item) for key, item in metadata.get("losses", {}).items()}
    axes = metadata["axes"]
    read_samples = partial(_read_samples, results.samples(study), axes)
    summary, primary = summary.astype(dict.fromkeys(axes, "str")), metadata.pop("primary", None)
    table = StudyTable(study, summary, read_samples, primary=primary or "wall_time", **metadata)
    if primary:
        return table
    # An earlier version's summary does not say who defined a metric, so its first with a direction leads.
    directed = (metric for metric in table.own_metrics if table.quantities[metric].better in DIRECTED)
    return replace(table, primary=next(directed, "wall_time"))


def load(results: str | Path, study: str) -> pd.DataFrame:
    """Returns a study's summary, which has one row for each point and metric."""
    return _read_summary(Results(Path(results)), study)[0]
