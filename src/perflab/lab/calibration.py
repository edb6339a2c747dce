"""The machine's memory bandwidth by thread count. It is a study like any other, and lives in the store."""

from bisect import bisect_left
from collections.abc import Mapping
from typing import Any

from perflab import stats
from perflab.launch.invocation import Invocation
from perflab.sampling.records import Records
from perflab.store.layout import Results
from perflab.study.config import CALIBRATION, Definition
from perflab.study.schema import Study


def calibration_study(results: Results) -> Definition:
    sampling = {"min_launches": 3, "max_launches": 3, "launch_time": "100ms"}
    study = Study.model_validate({"kernel": "triad", "grid": {"threads": "auto"}, "sampling": sampling})
    return Definition(CALIBRATION, results.calibration(), study)


def bandwidths(records: Records) -> dict[str, float]:
    """Bytes per second, by thread count."""
    series = {str(evidence.point.threads): evidence.series("bandwidth") for evidence in records.weigh()}
    return {threads: stats.median(list(values.values())) for threads, values in series.items() if values}


def roofline_hint(calibration: Mapping[str, Any], invocation: Invocation) -> dict[str, str]:
    """The bandwidth for a point's threads, interpolated between the counts that were measured."""
    known = {int(threads): bandwidth for threads, bandwidth in calibration["bandwidth"].items()}
    counts, workers = sorted(known), invocation.point.workers_per_node
    if not counts:
        return {}
    place = min(bisect_left(counts, workers), len(counts) - 1)
    low, high = counts[max(0, place - 1)], counts[place]
    share = min(1.0, (workers - low) / (high - low)) if high > low else 0.0
    return {"PERFLAB_BANDWIDTH": repr(known[low] + share * (known[high] - known[low]))}
