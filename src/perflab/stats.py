"""Intervals and tests, for the stopping rule and the summary alike. Every value is one launch's median."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

CONFIDENCE = 0.95
# Stopping as soon as an interval is narrow costs it coverage, which this pays for. Six launches still reach it.
_MEDIAN_CONFIDENCE = 0.968
SIGNIFICANCE = 0.01
_TRIM = 0.2  # of the launches at each end; Wilcox's advice for heavy tails


def quantile(ordered: Sequence[float], share: float) -> float:
    position = share * (len(ordered) - 1)
    low, high = ordered[math.floor(position)], ordered[math.ceil(position)]
    return low + (high - low) * (position % 1)


def median(values: Sequence[float]) -> float:
    return quantile(sorted(values), 0.5)


@functools.cache
def _t(freedom: float) -> float:
    from scipy.special import stdtrit  # only now, as SciPy takes longer to load than a small study to measure

    return float(stdtrit(freedom, (1 + CONFIDENCE) / 2))


@functools.cache
def _outside(count: int) -> int:
    """How many values at each end lie outside the median's interval; -1 if even all of them are too few."""
    tail = 0.0
    for skipped in range(count):
        ways = math.lgamma(count + 1) - math.lgamma(skipped + 1) - math.lgamma(count - skipped + 1)
        tail += math.exp(ways - count * math.log(2))
        if 2 * tail > 1 - _MEDIAN_CONFIDENCE:
            return skipped - 1
    return -1


def median_interval(values: Sequence[float]) -> tuple[float, float] | None:
    """Between order statistics, which holds for any distribution but needs six values.

    With fewer it is their range, widened to Student's interval.
    """
    ordered, count = sorted(values), len(values)
    if count < 2:
        return None
    if (skipped := _outside(count)) >= 0:
        return ordered[skipped], ordered[-1 - skipped]
    positive = ordered[0] > 0
    centre, error, freedom = _trimmed_mean([math.log(x) for x in ordered] if positive else ordered, trim=0)
    ends = (centre + sign * _t(freedom) * error for sign in (-1, 1))
    low, high = (_exp(end) if positive else end for end in ends)
    return min(low, ordered[0]), max(high, ordered[-1])


def mean_interval(values: Sequence[float]) -> tuple[float, float, float]:
    """Returns the mean of two values or more, and the ends of Student's interval."""
    centre, error, freedom = _trimmed_mean(values, trim=0)
    return centre, centre - _t(freedom) * error, centre + _t(freedom) * error


def relative_width(values: Sequence[float]) -> float:
    """How far the median's interval reaches on its longer side, as a share of the median."""
    if (interval := median_interval(values)) is None:
        return math.inf
    centre = median(values)
    reach = max(centre - interval[0], interval[1] - centre)
    return reach / abs(centre) if centre else math.inf if reach else 0.0


def outliers(values: Sequence[float], at_least: float) -> list[bool]:
    """Beyond Tukey's outer fences, and further than `at_least` of the median from the quartiles."""
    ordered = sorted(values)
    q1, q2, q3 = (quantile(ordered, share) for share in (0.25, 0.5, 0.75))
    reach = max(3 * (q3 - q1), at_least * abs(q2))
    return [not q1 - reach <= value <= q3 + reach for value in values]


def _exp(power: float) -> float:
    return math.exp(max(-700.0, min(power, 700.0)))


def _trimmed_mean(values: Sequence[float], trim: float = _TRIM) -> tuple[float, float, int]:
    """The mean, its standard error and the degrees of freedom, after Tukey and McLaughlin."""
    ordered, count = sorted(values), len(values)
    cut = int(trim * count)
    kept = ordered[cut : count - cut]
    if len(kept) < 2:
        return kept[0], math.inf, 1
    clamped = [kept[0]] * cut + kept + [kept[-1]] * cut
    centre = math.fsum(clamped) / count
    squares = sum((value - centre) ** 2 for value in clamped)
    return math.fsum(kept) / len(kept), math.sqrt(squares / len(kept) / (len(kept) - 1)), len(kept) - 1


@dataclass(frozen=True)
class Ratio:
    """One series over another, held as a logarithm.

    If a value is zero or negative there is no ratio. The difference, as a share of the larger side, then stands
    in for the logarithm: it gives a verdict, but no number to show.
    """

    centre: float
    error: float
    freedom: float
    drift: float = 0.0  # how far runs made at different times may differ without cause
    is_defined: bool = True

    @property
    def value(self) -> float | None:
        return _exp(self.centre) if self.is_defined else None

    @property
    def reach(self) -> float:
        return _t(self.freedom) * self.error + self.drift

    @property
    def interval(self) -> tuple[float, float] | None:
        return (
            (_exp(self.centre - self.reach), _exp(self.centre + self.reach))
            if self.reach < math.inf and self.is_defined
            else None
        )

    @property
    def p_value(self) -> float:
        """Of there being no difference beyond drift."""
        from scipy.special import stdtr

        excess = abs(self.centre) - self.drift
        if excess <= 0 or self.error == 0:
            return float(excess <= 0)
        return float(2 * stdtr(self.freedom, -excess / self.error))

    def verdict(self, better: str | None, tolerance: float, p_value: float | None = None) -> str:
        """`p_value` stands in for the ratio's own once it has been corrected for other comparisons."""
        least = max(1 - tolerance, 0.5)  # or a wide tolerance would make any gain the same
        if least <= _exp(self.centre - self.reach) and _exp(self.centre + self.reach) <= 1 + tolerance:
            return "same"
        if (self.p_value if p_value is None else p_value) >= SIGNIFICANCE:
            return "inconclusive"
        if better not in ("lower", "higher"):
            return "changed"
        return "better" if (self.centre < 0) == (better == "lower") else "worse"


UNITY = Ratio(0.0, 0.0, 1)


def _comparable(tops: Sequence[float], bottoms: Sequence[float]) -> tuple[list[list[float]], bool]:
    """Returns both sides on a scale on which their difference is relative, and whether that is the logarithm."""
    if min(*tops, *bottoms) > 0:
        return [[*map(math.log, side)] for side in (tops, bottoms)], True
    size = max(abs(median(tops)), abs(median(bottoms))) or max(map(abs, (*tops, *bottoms))) or 1.0
    return [[max(-1e9, min(value / size, 1e9)) for value in side] for side in (tops, bottoms)], False


def paired_ratio(pairs: Sequence[tuple[float, float]]) -> Ratio:
    """From launches of the same round, in which the machine's drift cancels."""
    sides, is_defined = _comparable(*zip(*pairs, strict=True))
    return Ratio(*_trimmed_mean([top - bottom for top, bottom in zip(*sides, strict=True)]), 0.0, is_defined)


def unpaired_ratio(tops: Sequence[float], bottoms: Sequence[float], drift: float) -> Ratio:
    """Yuen's comparison of launches made at different times.

    A machine that is noisy within a run also wanders between runs, so the spread of the launches is added
    to the `drift` that is allowed for.
    """
    sides, is_defined = _comparable(sorted(tops), sorted(bottoms))
    (top, top_error, top_freedom), (bottom, bottom_error, bottom_freedom) = map(_trimmed_mean, sides)
    error, freedom = math.hypot(top_error, bottom_error), float(min(top_freedom, bottom_freedom))
    if 0 < error < math.inf:
        freedom = 1 / ((top_error / error) ** 4 / top_freedom + (bottom_error / error) ** 4 / bottom_freedom)
    spread = max(quantile(side, 0.75) - quantile(side, 0.25) for side in sides) / 2
    return Ratio(top - bottom, error, freedom, math.log1p(drift) + spread, is_defined)


def holm(p_values: Sequence[float]) -> list[float]:
    """Corrected so that the chance of any false alarm among them all is that of a single test."""
    corrected, floor = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        corrected[index] = floor = max(floor, min(1.0, (len(p_values) - rank) * p_values[index]))
    return corrected
