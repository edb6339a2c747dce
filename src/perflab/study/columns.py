"""The columns of the result tables, whose names a study cannot give to an axis."""

from math import isnan, nan
from typing import NamedTuple

from perflab.study.names import describe


class Row(NamedTuple):
    """One point's result for one metric. A number that it lacks is NaN, and docs/format.md explains the columns."""

    labels: dict[str, str]  # a table has a column for each axis instead
    metric: str
    unit: str
    status: str
    reason: str
    launches: int = 0
    median: float = nan
    ci_low: float = nan
    ci_high: float = nan
    q1: float = nan
    q3: float = nan
    min: float = nan
    max: float = nan
    mean: float = nan
    speedup: float = nan
    speedup_low: float = nan
    speedup_high: float = nan
    efficiency: float = nan
    ratio: float = nan
    ratio_low: float = nan
    ratio_high: float = nan
    verdict: str | None = None
    failed_launches: int = 0
    disturbed_launches: int = 0
    outlier_launches: int = 0
    point_id: str = ""
    point_workers: int = 1
    scaling_base_id: str | None = None
    baseline_id: str | None = None
    is_superlinear: bool = False
    uses_disturbed_launches: bool = False

    @property
    def title(self) -> str:
        return describe(self.labels)

    @property
    def has_speedup(self) -> bool:
        return not isnan(self.speedup)

    @property
    def has_ratio(self) -> bool:
        return not isnan(self.ratio)

    @property
    def is_scaling_base(self) -> bool:
        return self.has_speedup and self.scaling_base_id == self.point_id

    @property
    def is_oversubscribed(self) -> bool:
        return OVERSUBSCRIBED in (self.reason or "")

    @property
    def is_baseline(self) -> bool:
        return self.has_ratio and self.baseline_id == self.point_id


SUMMARY = Row._fields[1:]
# The names have prefixes, so that they leave the usual words free for axes.
SAMPLES = (
    *("metric", "unit", "launch_round", "launch_cpus", "launch_foreign_load", "launch_disturbed"),
    *("launch_outlier", "launch_used", "sample_calls", "sample_value", "point_id"),
)
BUILT_IN_METRICS = {"wall_time": "s", "cpu_time": "s", "max_rss": "B"}
ROOFLINE_SHARE = "roofline_share"
ERROR = "error"  # the value of a workload's Findings that is drawn against their resolution
OVERSUBSCRIBED = "oversubscribed: it shared too few cores, so its times say nothing about scaling"
