"""A report of timers, whether it was just measured or read from a file."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

Path = tuple[str, ...]
# Teuchos's statistics: its name for each, and the column with the count that it prints beside it.
TEUCHOS = {
    "min": ("MinOverProcs", "min_calls"),
    "mean": ("MeanOverProcs", "calls"),
    "max": ("MaxOverProcs", "max_calls"),
    "per_call": ("MeanOverCallCounts", "calls"),
}
QUANTILES = "q1", "median", "q3", "mean_of_medians", "median_of_medians"
STATISTICS = (
    *TEUCHOS,
    "calls",
    "min_calls",
    "max_calls",
    "total",
    "ranks",
    "imbalance",
    "call_min",
    "call_max",
    *QUANTILES,
)
UNAVAILABLE = "unavailable"
# In a study: a timer's metric, and its time outside its children, which only the phases figure uses.
REGION, OWN = "region:", "own:"
THREAD = "thread:"  # before the name of a part of one thread's time


@dataclass
class Row:
    path: Path
    values: dict[
        str, float
    ]  # by column: absent if the report lacks it, and NaN if the machine could not count it
    approximate: bool = False  # its quantiles come from a histogram

    @property
    def name(self) -> str:
        return self.path[-1]


@dataclass
class Report:
    timers: list[Row]  # by name
    tree: list[Row] | None = None  # by path, parents first; None if the nesting is not known
    processes: int | None = None
    metadata: dict[str, Any] = field(default_factory=dict)

    @staticmethod
    def from_tree(tree: list[Row], processes: int | None = None) -> "Report":
        """Totals and counts add up over the places of a name; its other statistics do not."""
        places: dict[str, list[Row]] = {}
        for row in tree:
            places.setdefault(row.name, []).append(row)
        timers = []
        for name, rows in places.items():
            values = dict(rows[0].values) if len(rows) == 1 else _summed(rows)
            if values.get("calls") and "mean" in values:
                values.setdefault("per_call", values["mean"] / values["calls"])
            timers.append(Row((name,), values, len(rows) == 1 and rows[0].approximate))
        return Report(timers, tree, processes)


def _summed(rows: list[Row]) -> dict[str, float]:
    parts = {"calls": rows, "mean": [row for row in rows if is_outermost(row.path)]}
    return {
        key: sum(row.values[key] for row in part)
        for key, part in parts.items()
        if all(key in r.values for r in part)
    }


def is_outermost(path: Path) -> bool:
    return path[-1] not in path[:-1]


def in_tree_order(paths: Iterable[Path]) -> list[Path]:
    """Parents first, siblings as they first appear, and with the parents that were not given."""
    position: dict[Path, tuple[int, ...]] = {(): ()}
    for path in paths:
        for depth in range(1, len(path) + 1) if path not in position else ():
            position.setdefault(path[:depth], (*position[path[: depth - 1]], len(position)))
    return sorted(position, key=position.__getitem__)[1:]


def own_times(totals: dict[Path, float]) -> dict[str, float]:
    """By name, the time that is in none of a timer's children. These can be stacked."""
    left = dict(totals)
    for path, seconds in totals.items():
        if path[:-1] in left:
            left[path[:-1]] -= seconds
    own: dict[str, float] = {}
    for path, seconds in left.items():
        own[path[-1]] = own.get(path[-1], 0.0) + max(0.0, seconds)
    return own
