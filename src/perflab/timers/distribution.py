"""The durations of a timer's calls, merged over threads and places in the tree."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from perflab.timers.calls import Calls, bin_centres
from perflab.timers.nodes import Node

Integers = NDArray[np.int64]
QUARTILES = 0.25, 0.5, 0.75


@dataclass(frozen=True)
class Distribution:
    """In nanoseconds."""

    count: int
    total: int
    low: int
    high: int
    values: Integers  # sorted: the calls that were kept, and the centres of the bins of the others
    ranks: Integers  # how many calls there are before each value, and then in all
    approximate: bool
    counted: dict[str, float]

    @property
    def complete(self) -> bool:
        """False if some calls went only into the totals."""
        return int(self.ranks[-1]) == self.count

    def at_most(self, limits: Integers) -> Integers:
        return self.ranks[np.searchsorted(self.values, limits, "right")]

    def order_statistics(self, places: Integers) -> Integers:
        return self.values[np.searchsorted(self.ranks, places, "right") - 1]


def quartile_places(count: int) -> Integers:
    """The two order statistics round each quartile, counted from 0."""
    return np.array(
        [(count - 1) * k // 4 + up * bool((count - 1) * k % 4) for k in (1, 2, 3) for up in (0, 1)]
    )


def interpolate(count: int, neighbours: Sequence[int]) -> list[float]:
    """As `numpy.quantile` does; in seconds."""
    pairs = zip(QUARTILES, neighbours[::2], neighbours[1::2], strict=True)
    return [(low + (high - low) * ((count - 1) * share % 1)) / 1e9 for share, low, high in pairs]


def merge(nodes: Sequence[tuple[Node, bool]]) -> Distribution:
    """Each node comes with whether it is the outermost of its name: time in a recursion counts once."""
    kept, count, total, extremes = [], 0, 0, []
    bins: Counter[int] = Counter()
    counted: dict[str, float] = {}
    for node, outermost in nodes:
        recent = Calls()
        recent.add(node.finished(), 2**62, bool(node.timer and node.timer.totals_only))
        for calls in (node.calls, recent):
            kept.append(calls.durations())
            count += calls.count + len(kept[-1])
            total += (calls.total + int(kept[-1].sum())) * outermost
            bins.update(calls.bins)
            extremes += [calls.low, calls.high] * bool(calls.bins)
        for name, amount in node.counted.items() if outermost else ():
            counted[name] = counted.get(name, 0.0) + amount
    values = np.sort(np.concatenate(kept))
    extremes += values[[0, -1]].tolist() if len(values) else []
    low, high, ranks = min(extremes, default=0), max(extremes, default=0), np.arange(len(values) + 1)
    if bins:
        weights = np.r_[np.ones(len(values), np.int64), list(bins.values())]
        values = np.r_[values, np.clip(bin_centres(list(bins)).astype(np.int64), low, high)]
        order = np.argsort(values)
        values, ranks = values[order], np.r_[0, np.cumsum(weights[order])]
    return Distribution(count, total, low, high, values, ranks, bool(bins), counted)
