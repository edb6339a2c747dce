"""Whether an answer is right: equal to the expected one, and to that of the points it must agree with."""

import math
import re
from collections.abc import Sequence
from decimal import Decimal

from perflab.measure.outcome import number
from perflab.measure.plan import Plan, other_labels
from perflab.study.names import describe
from perflab.study.schema import Check

_SEPARATORS = re.compile(r"[\s,;()\[\]{}]+")
_DECIMAL = re.compile(
    r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?"
)  # so that a hash such as 12e45678 stays text
_VOTERS = 25


def agree(one: str, other: str, check: Check) -> bool:
    """Word by word: numbers within the tolerances, and all else exactly. NaN agrees with nothing."""
    if one == other and "nan" not in one.lower():
        return True
    words = [[word for word in _SEPARATORS.split(text) if word] for text in (one, other)]
    return len(words[0]) == len(words[1]) and all(_close(a, b, check) for a, b in zip(*words, strict=True))


def _close(one: str, other: str, check: Check) -> bool:
    a, b = number(one), number(other)
    if a is None or b is None or math.isinf(a) or math.isinf(b):
        return one == other
    if not check.rtol and not check.atol and _DECIMAL.fullmatch(one) and _DECIMAL.fullmatch(other):
        return Decimal(one) == Decimal(other)  # a 64-bit checksum has more digits than a float
    return math.isclose(a, b, rel_tol=check.rtol, abs_tol=check.atol)


def references(plan: Plan, answers: Sequence[str | None]) -> list[tuple[str, str] | None]:
    """For each point, the answer that it has to give and where that comes from, given each point's first.

    Among points that must agree, those with the fewest threads and ranks are trusted, as they have the fewest
    races; then the baseline; then the majority; then the first.
    """
    check = plan.method.check
    if not check or check.expected is not None or not check.same_across:
        return [None if p.expected is None else (p.expected, "is expected") for p in plan.points]
    groups: dict[tuple[str, ...], list[int]] = {}
    for index, point in enumerate(plan.points):
        if answers[index] is not None and agree(str(answers[index]), str(answers[index]), check):
            groups.setdefault(other_labels(point, check.same_across), []).append(index)

    def distrust(index: int) -> tuple[bool, int, bool]:
        point = plan.points[index]
        return point.expect_wrong, point.workers, point.baseline != index

    chosen = {}
    for group, members in groups.items():
        least = min(map(distrust, members))
        voters = [index for index in members if distrust(index) == least][:_VOTERS]
        winner = max(
            voters, key=lambda i: sum(agree(str(answers[i]), str(answers[j]), check) for j in voters)
        )
        chosen[group] = str(answers[winner]), f"is the answer at {describe(plan.points[winner].labels)}"
    return [
        chosen.get(other_labels(point, check.same_across), ("a number", "is expected"))
        for point in plan.points
    ]
