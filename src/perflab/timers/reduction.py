"""From each rank's calls to one report. A timer's statistics are over the ranks that have it."""

import statistics
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from perflab.timers import nodes
from perflab.timers.distribution import Distribution, Integers, interpolate, merge, quartile_places
from perflab.timers.model import Path, Report, Row, in_tree_order, is_outermost

Key = tuple[bool, Path]  # whether it is a place in the tree, or a name wherever it stands


class Brief(NamedTuple):
    """What one rank tells the others about a timer. Its calls stay with it."""

    calls: int
    total: int
    low: int
    high: int
    quartiles: list[float] | None
    approximate: bool
    counted: dict[str, float]


def gather_report(comm: Any) -> Report:
    local = _distributions()
    briefs = {key: _brief(distribution) for key, distribution in local.items()}
    ranks = comm.allgather(briefs) if comm is not None else [briefs]
    having: dict[Key, list[Brief]] = {}
    for rank in ranks:
        for key, brief in rank.items():
            having.setdefault(key, []).append(brief)
    spread = {
        key: parts for key, parts in having.items() if len(parts) > 1 and all(p.quartiles for p in parts)
    }
    pooled = _pooled_quartiles(comm, spread, local) if spread else {}
    rows = {key: _row(key[1], parts, pooled.get(key)) for key, parts in having.items()}
    paths = in_tree_order(path for in_tree, path in rows if in_tree)
    tree = [rows.get((True, path)) or Row(path, {"calls": 0}) for path in paths]  # a parent may still be open
    return Report([rows[key] for key in sorted(rows) if not key[0]], tree, len(ranks))


def _distributions() -> dict[Key, Distribution]:
    places: dict[Key, list[tuple[nodes.Node, bool]]] = {}
    for _, path, node in nodes.walk():
        places.setdefault((True, path), []).append((node, True))
        places.setdefault((False, path[-1:]), []).append((node, is_outermost(path)))
    # Most names stand in one place, and so are merged once.
    merged = {parts: merge(parts) for parts in {tuple(parts) for parts in places.values()}}
    return {key: merged[tuple(parts)] for key, parts in places.items() if merged[tuple(parts)].count}


def _brief(d: Distribution) -> Brief:
    quartiles = (
        interpolate(d.count, d.order_statistics(quartile_places(d.count)).tolist()) if d.complete else None
    )
    return Brief(d.count, d.total, d.low, d.high, quartiles, d.approximate, d.counted)


def _pooled_quartiles(
    comm: Any, timers: Mapping[Key, Sequence[Brief]], local: Mapping[Key, Distribution]
) -> dict[Key, list[float]]:
    """Exact, without moving a call: the ranks bisect on how many calls lie below a duration."""
    counts = [sum(brief.calls for brief in parts) for parts in timers.values()]
    places = np.array([quartile_places(count) for count in counts])
    low: Integers = np.array([[min(brief.low for brief in parts)] * 6 for parts in timers.values()])
    high: Integers = np.array([[max(brief.high for brief in parts)] * 6 for parts in timers.values()])
    while (low < high).any():
        middle, own, pooled = (low + high) // 2, np.zeros_like(low), np.zeros_like(low)
        for k, key in enumerate(timers):
            if key in local:
                own[k] = local[key].at_most(middle[k])
        comm.Allreduce(own, pooled)
        low, high = np.where(pooled > places, low, middle + 1), np.where(pooled > places, middle, high)
    return {
        key: interpolate(count, found) for key, count, found in zip(timers, counts, low.tolist(), strict=True)
    }


def _row(path: Path, parts: list[Brief], pooled: list[float] | None) -> Row:
    least, most = min(parts, key=lambda part: part.total), max(parts, key=lambda part: part.total)
    calls, total = sum(part.calls for part in parts), sum(part.total for part in parts) / 1e9
    values = {
        "calls": calls / len(parts),
        "min": least.total / 1e9,
        "mean": total / len(parts),
        "max": most.total / 1e9,
        "per_call": total / calls,
        "min_calls": least.calls,
        "max_calls": most.calls,
        "total": total,
        "ranks": len(parts),
        "imbalance": most.total / 1e9 / (total / len(parts)) if total else 1.0,
    }
    medians = [part.quartiles[1] for part in parts if part.quartiles]
    if len(medians) == len(parts):
        values |= dict(zip(("q1", "median", "q3"), pooled or parts[0].quartiles or (), strict=True))
        values |= {"call_min": min(p.low for p in parts) / 1e9, "call_max": max(p.high for p in parts) / 1e9}
        values |= {
            "mean_of_medians": statistics.fmean(medians),
            "median_of_medians": statistics.median(medians),
        }
    for name in dict.fromkeys(name for part in parts for name in part.counted):
        values[name] = sum(part.counted.get(name, float("nan")) for part in parts) / len(parts)
    return Row(path, values, any(part.approximate for part in parts))
