"""The table of samples, which has a row for every value that a valid launch reported."""

import functools
from array import array
from collections.abc import Mapping

import numpy as np
import pandas as pd

from perflab import stats
from perflab.analysis.metrics import Metrics
from perflab.hardware.machine import format_list
from perflab.plan.plan import Plan
from perflab.sampling.evidence import Evidence, samples
from perflab.study.columns import SAMPLES

_BATCH = 5000  # points whose launches are listed at one time, which bounds the memory that this takes
_LAUNCH_TYPES = {
    "launch_round": "int64",
    "launch_cpus": "str",
    "launch_foreign_load": "float64",
    "launch_disturbed": "bool",
    "launch_used": "bool",
    "sample_calls": "int64",
}


def sample_table(plan: Plan, evidence: Mapping[str, Evidence], metrics: Metrics) -> pd.DataFrame:
    """Returns the samples of all points that have figures, with the rounds numbered from 1."""
    valid = [(key, item) for key, item in evidence.items() if not item.problem]
    round_ids = sorted({launch.round_id for _, item in valid for launch in item.valid})
    rounds = {round_id: number for number, round_id in enumerate(round_ids, 1)}
    batches = (dict(valid[start : start + _BATCH]) for start in range(0, len(valid) or 1, _BATCH))
    return pd.concat([_samples(plan, batch, metrics, rounds) for batch in batches], ignore_index=True)


def _samples(
    plan: Plan, valid: Mapping[str, Evidence], metrics: Metrics, rounds: Mapping[tuple[int, int], int]
) -> pd.DataFrame:
    """Lists the points, metrics and launches once each, and then repeats their rows for their samples."""
    cpu_list = functools.cache(format_list)
    launches: list[tuple[object, ...]] = []
    values, groups = array("d"), array("q")  # a group is the samples of one metric in one launch
    for point_number, item in enumerate(valid.values()):
        for metric_number, metric in enumerate(metrics.quantities):
            source, factor = metrics.source(item, metric)
            medians = item.series(source)
            flags = stats.outliers([*medians.values()], plan.method.sampling.precision) if medians else []
            is_outlier = dict(zip(medians, flags, strict=True))
            for launch_number, launch in enumerate(item.valid, len(launches)):
                if found := samples(item.point, launch, source):
                    values.extend(found if factor == 1 else [value * factor for value in found])
                    flag = is_outlier.get(launch.round_id, False)
                    groups.extend((point_number, metric_number, launch_number, flag, len(found)))
        used = {id(launch) for launch in item.used}
        launches += [
            (rounds[x.round_id], cpu_list(tuple(x.cpus)), x.foreign_load, x.disturbed, id(x) in used, x.calls)
            for x in item.valid
        ]
    points = [(*map(item.point.labels.get, plan.axes), key) for key, item in valid.items()]
    units = [(name, quantity.unit) for name, quantity in metrics.quantities.items()]
    parts = (
        pd.DataFrame(points, columns=[*plan.axes, "point_id"], dtype="str"),
        pd.DataFrame(units, columns=["metric", "unit"], dtype="str"),
        pd.DataFrame(launches, columns=[*_LAUNCH_TYPES]).astype(_LAUNCH_TYPES),
        pd.DataFrame({"launch_outlier": [False, True]}),
    )
    *numbers, counts = np.array(groups).reshape(-1, len(parts) + 1).T
    repeated = [p.take(n.repeat(counts)).reset_index(drop=True) for p, n in zip(parts, numbers, strict=True)]
    return pd.concat(repeated, axis=1).assign(sample_value=np.array(values))[[*plan.axes, *SAMPLES]]
