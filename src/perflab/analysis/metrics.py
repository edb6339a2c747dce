"""The metrics of a study: what each one means, and how `roofline_share` follows from the memory traffic."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from perflab import stats
from perflab.analysis.tables import DIRECTED
from perflab.declaration import Quantity, Roofline
from perflab.plan.plan import Plan
from perflab.sampling.evidence import Evidence
from perflab.store.launch import VALUE
from perflab.study import units
from perflab.study.columns import BUILT_IN_METRICS, ROOFLINE_SHARE
from perflab.study.schema import Method
from perflab.timers.model import REGION, THREAD


def quantities(plan: Plan, reported: Mapping[str, str]) -> dict[str, Quantity]:
    """Returns every metric that the study can have. `reported` has the units of those that launches added."""
    scaling, kernel = plan.method.scaling, plan.method.declaration
    known = {name: Quantity(unit, "lower") for name, unit in BUILT_IN_METRICS.items()}
    known["wall_time"] = Quantity("s", "lower", units.ideal("s", scaling))
    for name, unit in reported.items():
        if kernel and kernel.roofline and name in (kernel.roofline.traffic, ROOFLINE_SHARE):
            known[ROOFLINE_SHARE] = Quantity("", "higher")
        elif kernel and name in kernel.metrics:
            known[name] = kernel.metrics[name]
        elif unit == VALUE:
            known[name] = Quantity("", "higher" if name.endswith("_share") else "lower")
        elif name.startswith((REGION, THREAD)):
            known[name] = known["wall_time" if name.startswith(REGION) else "cpu_time"]
        else:
            known[name] = Quantity(unit, "higher", "proportional", is_rate=True)
    for name, metric in plan.method.metrics.items():
        ideal = metric.ideal or ("proportional" if metric.work else units.ideal(metric.unit, scaling))
        own = Quantity(metric.unit, metric.better, ideal, bool(metric.work) and not metric.ideal)
        known[name] = known["wall_time"] if name.startswith(REGION) else own
    return known


def primary_metric(method: Method, measured: Mapping[str, Quantity]) -> str:
    """Chooses among the measured metrics: the study's `primary`, its first with a direction, or the first rate."""
    own = (n for n, m in method.metrics.items() if m.better in DIRECTED and not n.startswith(REGION))
    rates = (name for name, quantity in measured.items() if quantity.is_rate and quantity.better in DIRECTED)
    return next((name for name in (method.primary, *own, *rates) if name and name in measured), "wall_time")


class Metrics:
    """Reads any metric of a study from a point's evidence, whether it is stored or derived."""

    def __init__(
        self, plan: Plan, reported: Mapping[str, str], bandwidth: Mapping[str, Mapping[int, float]]
    ) -> None:
        kernel = plan.method.declaration
        self.quantities = quantities(plan, reported)
        self._roofline, self._bandwidth = kernel.roofline if kernel else None, bandwidth

    def source(self, evidence: Evidence, metric: str) -> tuple[str, float]:
        """Returns the stored metric behind this one, and the factor that turns it into this one."""
        if metric != ROOFLINE_SHARE or not self._roofline or not evidence.series(self._roofline.traffic):
            return metric, 1.0
        calibrated = self._bandwidth.get(evidence.point.part, {})
        available = _available_bandwidth(evidence, self._roofline, calibrated)
        return (self._roofline.traffic, 1 / available) if available else (metric, 1.0)

    def medians(self, evidence: Evidence, metric: str) -> list[float]:
        """Returns the median of each launch that the statistics use."""
        source, factor = self.source(evidence, metric)
        return [value * factor for value in evidence.series(source).values()]

    def ratio(self, evidence: Evidence, base: Evidence, metric: str) -> stats.Ratio | None:
        """Returns a point's value over that of `base`, if both have one."""
        (source, factor), (base_source, base_factor) = (
            self.source(evidence, metric),
            self.source(base, metric),
        )
        ratio = evidence.ratio_to(base, source) if source == base_source else None
        if ratio and factor != base_factor:
            return replace(ratio, centre=ratio.centre + math.log(factor / base_factor))
        return ratio


def _available_bandwidth(evidence: Evidence, roofline: Roofline, calibrated: Mapping[int, float]) -> float:
    """Returns the bytes per second that a point's cores or GPUs can move, or 0 if that is not known.

    `calibrated` is the bandwidth of one node by thread count, which is interpolated between the counts.
    """
    point = evidence.point
    if point.values.get("device") == "cuda":
        measured = list(evidence.series(roofline.device_bandwidth).values())
        return stats.median(measured) if measured else 0.0
    if not calibrated:
        return 0.0
    counts, rates = zip(*sorted(calibrated.items()), strict=True)
    return float(np.interp(point.workers_per_node, counts, rates)) * point.nodes
