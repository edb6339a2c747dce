"""Amdahl's law and Gunther's Universal Scalability Law, fitted to speed-ups."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from perflab.analysis.tables import WORKERS, Row, StudyTable
from perflab.study.names import SCALED, describe

_WIDEST = 1.2  # of a speed-up's interval, as its upper end over its lower one


def workers(row: Row) -> int:
    return int(row[WORKERS])


def scaling_groups(table: StudyTable, metric: str = "wall_time") -> dict[str, list[Row]]:
    """The valid points that differ only in threads and ranks, fewest first, by what they share."""
    groups: dict[str, list[Row]] = {}
    for row in sorted((row for row in table.of(metric) if row["speedup"] is not None), key=workers):
        others = {axis: label for axis, label in table.labels(row).items() if axis not in SCALED and label}
        groups.setdefault(describe(others) if others else "", []).append(row)
    return {title: rows for title, rows in groups.items() if workers(rows[-1]) > workers(rows[0])}


@dataclass(frozen=True)
class Law:
    """S = n / (1 + contention (n - 1) + coherency n (n - 1)), where n counts in units of the fewest workers."""

    fewest: int
    contention: float  # Amdahl's serial share
    coherency: float = 0.0

    def __call__(self, count: float) -> float:
        n = count / self.fewest
        return n / (1 + self.contention * (n - 1) + self.coherency * n * (n - 1))

    @property
    def best(self) -> int | None:
        """None if more workers never make it slower."""
        if self.contention >= 1:
            return self.fewest
        if not self.coherency:
            return None
        peak = max(self.fewest, self.fewest * math.sqrt((1 - self.contention) / self.coherency))
        return max(math.floor(peak), math.ceil(peak), key=self)


def fit(points: Sequence[tuple[int, float]]) -> tuple[Law | None, Law | None]:
    """Amdahl's from three different counts, and the USL from four, by least squares on relative errors.

    Each has one point more than it needs, so that it can be seen to fit.
    """
    fewest, distinct = min(count for count, _ in points), len({count for count, _ in points})
    # n / S - 1 is linear in both parameters, and S / n is the weight that makes its errors relative.
    rows = [
        ((n - 1) * s / n, (n - 1) * s, 1 - s / n) for n, s in ((count / fewest, s) for count, s in points)
    ]
    if distinct < 3:
        return None, None
    aa, ab, bb, ay, by = (
        sum(row[i] * row[j] for row in rows) for i, j in ((0, 0), (0, 1), (1, 1), (0, 2), (1, 2))
    )
    amdahl = Law(fewest, min(1.0, max(0.0, ay / aa)))
    if distinct < 4:
        return amdahl, None
    both = Law(fewest, (ay * bb - by * ab) / (aa * bb - ab * ab), (by * aa - ay * ab) / (aa * bb - ab * ab))
    allowed = [
        amdahl,
        Law(fewest, 0.0, max(0.0, by / bb)),
        *[both] * (both.contention >= 0 and both.coherency > 1e-12),
    ]
    return amdahl, min(
        allowed, key=lambda law: sum((law.contention * a + law.coherency * b - y) ** 2 for a, b, y in rows)
    )


def fit_rows(rows: Sequence[Row]) -> tuple[Law | None, Law | None]:
    return fit([(workers(row), row["speedup"]) for row in rows])


def is_precise(rows: Sequence[Row]) -> bool:
    """Tells whether the speed-ups are known well enough for a fitted law's best count to mean anything."""
    return all(row["speedup_low"] and row["speedup_high"] <= _WIDEST * row["speedup_low"] for row in rows)


def verdict(law: Law, most: int) -> str:
    """`most` is the largest count that was measured."""
    if law.best is None or law.best > 2 * most:  # so far out, the fit says nothing
        return f"best well beyond {most}"
    return f"best at {law.best}" + ", extrapolated" * (law.best > most)
