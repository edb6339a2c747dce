"""Amdahl's law and Gunther's Universal Scalability Law, fitted to speed-ups."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from perflab.analysis.tables import StudyTable
from perflab.study.columns import Row
from perflab.study.names import SCALED, describe

_WIDEST_INTERVAL = 1.2  # the upper end of a speed-up's interval over its lower end


@dataclass(frozen=True)
class Law:
    """The speed-up n / (1 + contention (n - 1) + coherency n (n - 1)), where n is the workers over the fewest."""

    fewest: int
    contention: float  # Amdahl's serial share
    coherency: float = 0.0

    def __call__(self, count: float) -> float:
        n = count / self.fewest
        return n / (1 + self.contention * (n - 1) + self.coherency * n * (n - 1))

    @property
    def best(self) -> int | None:
        """The number of workers with the highest speed-up, or None if more never make it slower."""
        if self.contention >= 1:
            return self.fewest
        if not self.coherency:
            return None
        peak = max(self.fewest, self.fewest * math.sqrt((1 - self.contention) / self.coherency))
        return max(math.floor(peak), math.ceil(peak), key=self)


def fit(points: Sequence[tuple[int, float]]) -> tuple[Law | None, Law | None]:
    """Fits both laws to pairs of workers and speed-up, by least squares on relative errors.

    Amdahl's law takes three different counts and the USL four: one more than it needs, so that it can be seen to fit.
    """
    counts = {count for count, _ in points}
    if len(counts) < 3:
        return None, None
    from scipy.optimize import nnls  # importing it takes longer than drawing a figure

    fewest = min(counts)
    scaled = [(count / fewest, speedup) for count, speedup in points]
    # n / S - 1 is linear in both parameters, and S / n is the weight that makes its errors relative.
    terms, losses = [((n - 1) * s / n, (n - 1) * s) for n, s in scaled], [1 - s / n for n, s in scaled]
    (serial,) = nnls([term[:1] for term in terms], losses)[0].tolist()
    usl = Law(fewest, *nnls(terms, losses)[0].tolist()) if len(counts) > 3 else None
    return Law(fewest, min(1.0, serial)), usl


@dataclass(frozen=True)
class ScalingGroup:
    """Points that differ only in their threads and ranks, with the fewest first. The title is what they share."""

    title: str
    rows: list[Row]

    def laws(self) -> tuple[Law | None, Law | None]:
        return fit([(row.point_workers, row.speedup) for row in self.rows])

    @property
    def is_precise(self) -> bool:
        """Whether the speed-ups are known well enough for a fitted law's best count to mean anything."""
        return all(row.speedup_high <= _WIDEST_INTERVAL * row.speedup_low for row in self.rows)


def scaling_groups(table: StudyTable, metric: str = "wall_time") -> list[ScalingGroup]:
    """Returns the groups that have speed-ups at two counts of workers or more."""
    groups: dict[tuple[tuple[str, str], ...], list[Row]] = {}
    for row in sorted((row for row in table.rows(metric) if row.has_speedup), key=lambda r: r.point_workers):
        shared = tuple((axis, label) for axis, label in row.labels.items() if axis not in SCALED and label)
        groups.setdefault(shared, []).append(row)
    return [
        ScalingGroup(describe(dict(shared)) if shared else "", rows)
        for shared, rows in groups.items()
        if rows[-1].point_workers > rows[0].point_workers
    ]
