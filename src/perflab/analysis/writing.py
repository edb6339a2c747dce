"""Writes a summary as CSV and Parquet, and its samples as Parquet."""

import json
import re
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from perflab.analysis.summary import Summary
from perflab.analysis.tables import ABOUT, write_csv
from perflab.files import replacing
from perflab.plan.plan import Plan
from perflab.store.layout import Results
from perflab.store.store import listing
from perflab.study import columns
from perflab.study.names import describe

_TYPES = {
    **dict.fromkeys(["metric", "unit", "status", "reason", "verdict", "launch_cpus"], pa.string()),
    **dict.fromkeys(
        ["launch_round", "sample_calls", *(n for n in columns.SUMMARY if "launches" in n)], pa.int64()
    ),
    **dict.fromkeys(["launch_disturbed", "launch_outlier", "launch_used"], pa.bool_()),
}


def _axis(labels: list[str]) -> Any:
    """Numbers where that loses nothing of how they were typed, and else text."""
    distinct = set(labels)
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", label) for label in distinct):
        return pa.array(map(int, labels), pa.int64())
    if all(re.fullmatch(r"-?[0-9]+\.[0-9]+", label) and repr(float(label)) == label for label in distinct):
        return pa.array(map(float, labels), pa.float64())
    return pa.array(labels, pa.string())


def _widest_placements(plan: Plan) -> dict[str, list[list[int]]]:
    """Of each binding. Where that fills the machine and so all look alike, also the widest that does not."""
    shapes = {
        describe(
            {name: point.values[name] for name in ("ranks", "threads", "binding") if name in point.values}
        ): point
        for point in sorted(plan.points, key=lambda point: point.workers)
        if point.pinned and point.cpus and point.part == next(iter(plan.parts), "")
    }
    widest = {str(point.values.get("binding")): title for title, point in shapes.items()}
    partial = {
        str(p.values.get("binding")): title
        for title, p in shapes.items()
        if p.workers < plan.machine["cores"]
    }
    return {
        title: shapes[title].cpus[: shapes[title].ranks_per_node]
        for title in [*(partial.values() if len(widest) > 1 else ()), *widest.values()]
    }


def write_tables(summary: Summary, plan: Plan, results: Results) -> None:
    names = [*plan.axes, *columns.SUMMARY]
    rows = [[row.get(name) for name in names] for row in summary.rows()]
    with replacing(results.summary(plan.study, "csv")) as path:
        write_csv(path, names, rows)
    cells = dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))
    table = {axis: _axis(cells[axis]) for axis in plan.axes}
    table |= {name: pa.array(cells[name], _TYPES.get(name, pa.float64())) for name in columns.SUMMARY}
    about = {
        "axes": plan.axes,
        "baseline": plan.baseline,
        "scaling": plan.method.scaling,
        "precision": plan.method.sampling.precision,
        "workers": [point.workers for point in plan.points],
        "better": {name: quantity.better for name, quantity in summary.quantities.items()},
        "unpermitted": summary.unpermitted(),
        "placements": _widest_placements(plan),
        "own_times": summary.own_times(),
        "config": plan.config,
        "reduced": {"plan": plan.fingerprint, "store": listing(results.store(plan.study))},
        "machine": plan.machine,
        "machines": [*plan.parts.values()],
        "figures": plan.figures,
        "exhibits": summary.exhibits(),
        "links": [[point.scaling_base, point.baseline] for point in plan.points],
    }
    del rows, cells

    samples = summary.sample_columns()
    points = pa.array(samples.pop("point"), pa.int64())
    sampled = {axis: _axis([point.labels[axis] for point in plan.points]).take(points) for axis in plan.axes}
    sampled |= {name: pa.array(samples.pop(name), _TYPES.get(name, pa.float64())) for name in columns.SAMPLES}
    with replacing(results.samples(plan.study)) as path:
        pq.write_table(pa.table(sampled), path)
    with replacing(results.summary(plan.study)) as path:
        pq.write_table(pa.table(table, metadata={ABOUT: json.dumps(about)}), path)
