"""The metrics of a study: what each one means, and how `roofline_share` follows from the memory traffic."""

from collections.abc import Mapping

import numpy as np

from perflab import stats
from perflab.declaration import Quantity, Roofline
from perflab.plan.plan import Plan
from perflab.sampling.evidence import Evidence
from perflab.store.store import VALUE
from perflab.study import units
from perflab.study.columns import BUILT_IN_METRICS, ROOFLINE_SHARE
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
        known[name] = Quantity(metric.unit, metric.better, ideal, bool(metric.work) and not metric.ideal)
    return known


def available_bandwidth(evidence: Evidence, roofline: Roofline, calibrated: Mapping[int, float]) -> float:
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
