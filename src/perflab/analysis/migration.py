"""Brings the tables that perflab 0.1 and 0.2 wrote into today's form, as they are read.

Those versions had no ids and no flags, so this is the one place that has to work from labels and from `reason`.
"""

from dataclasses import asdict, replace
from typing import Any

import pandas as pd

from perflab.declaration import Quantity
from perflab.kernels.declarations import BUILT_IN
from perflab.study.names import ALWAYS, SCALED, describe, point_id

_UNCHANGED = "axes", "baseline", "scaling", "precision", "unpermitted", "placements", "config"


def _labels(table: pd.DataFrame, axes: list[str]) -> list[dict[str, str]]:
    return table[axes].astype("str").to_dict("records") if axes else [{}] * len(table)


def point_ids(table: pd.DataFrame, axes: list[str]) -> list[str]:
    """Returns the id of each row's point."""
    if not axes:
        return [point_id({})] * len(table)
    ids = [*map(point_id, _labels(table.drop_duplicates(axes), axes))]
    return [ids[number] for number in table.groupby(axes, sort=False).ngroup().tolist()]


def upgrade(summary: pd.DataFrame, old: dict[str, Any]) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Returns the summary with the columns that it lacks, and its metadata with today's keys."""
    summary = summary.assign(point_id=point_ids(summary, old["axes"]))
    times = summary[summary["metric"] == "wall_time"]
    ids, labels = times["point_id"].tolist(), _labels(times, old["axes"])
    workers = [*map(_workers, labels, (times["speedup"] / times["efficiency"]).fillna(1))]
    links = old.get("links") or _links(labels, workers, old["baseline"])
    bases = [[None if index is None else ids[index] for index in side] for side in zip(*links, strict=True)]
    columns = {"point_workers": workers, "scaling_base_id": bases[0], "baseline_id": bases[1]}
    points = pd.DataFrame(columns, ids).astype({"scaling_base_id": "str", "baseline_id": "str"})
    summary = summary.join(points, on="point_id").assign(
        is_superlinear=summary["reason"].str.contains("superlinear: a speed-up"),
        uses_disturbed_launches=summary["reason"].str.contains("foreign load, and had to be used"),
    )
    declared = {name: item for kernel in BUILT_IN.values() for name, item in kernel.metrics.items()}
    lower = old.get("lower_is_better", {})
    better = old.get("better") or {name: "lower" if lower[name] else "higher" for name in lower}
    id_of = dict(zip(map(describe, labels), ids, strict=True))
    return summary, {key: old[key] for key in _UNCHANGED} | {
        "quantities": {
            name: asdict(replace(declared.get(name, Quantity("", None)), unit=unit, better=better[name]))
            for name, unit in summary[["metric", "unit"]].drop_duplicates().to_numpy()
        },
        "own_times": {id_of[title]: times for title, times in old["own_times"].items()},
        "inspections": {id_of[title]: found for title, found in old.get("exhibits", {}).items()},
        "machines": old.get("machines") or [old["machine"]],
        "figures": old.get("figures") or {name: {} for name in ALWAYS},
    }


def _workers(labels: dict[str, str], growth: float) -> int:
    """Returns threads times ranks. If a label is no number, the growth over the scaling base stands in."""
    threads, ranks = labels.get("threads") or "1", labels.get("ranks") or labels.get("nodes") or "1"
    return int(threads) * int(ranks) if (threads + ranks).isdecimal() else round(growth)


def _links(labels: list[dict[str, str]], workers: list[int], baseline: dict[str, str]) -> list[Any]:
    """Returns the indices of each point's scaling base and baseline, which version 0.1 did not write down."""
    index_of = {point_id(point): index for index, point in enumerate(labels)}
    groups = [point_id(point | dict.fromkeys(SCALED, "")) for point in labels]
    fewest = {groups[index]: index for index in sorted(index_of.values(), key=workers.__getitem__)[::-1]}
    scales = any(axis in SCALED for axis in labels[0])
    return [
        (fewest[group] if scales else None, index_of.get(point_id(point | baseline)) if baseline else None)
        for point, group in zip(labels, groups, strict=True)
    ]
