"""Whether an answer is right: equal to the expected one, and to that of the points it must agree with."""

import ast
import functools
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from perflab.errors import LabError
from perflab.launch.child.answer import Parts
from perflab.plan.plan import Plan, Point
from perflab.store.answer import Answer
from perflab.study.names import describe
from perflab.study.schema import Check

_VOTERS = 25
_CHUNK = 1 << 20  # numbers that are compared at a time


class Reference(NamedTuple):
    """The answer that a point has to give, and the end of a sentence that says where it comes from."""

    answer: Answer
    source: str = "is expected"
    is_typed: bool = False  # in the config, and so not in the form of a function's result


class Judge:
    def __init__(self, check: Check, folder: Path) -> None:
        """The folder holds the numbers of large answers."""
        self._check, self._folder = check, folder
        self._difference = functools.cache(self._compare)

    def objection(self, answer: Answer, reference: Reference) -> str | None:
        """Says how the answer differs from the reference. Returns None if it agrees."""
        if (detail := self._difference(answer, reference.answer)) is None:
            return None
        if reference.is_typed and answer.structure:
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                if (
                    self._difference(answer, Parts(ast.literal_eval(reference.answer.text)).answer(""))
                    is None
                ):
                    return None
            if self._difference(Answer(answer.text), reference.answer) is None:
                return None
        texts = f"{answer.text:.80}", f"{reference.answer.text:.80}"
        sentence = f"the answer is {texts[0]}, but {texts[1]} {reference.source}"
        return f"{sentence} ({detail})" if answer.structure else sentence

    def agree(self, one: Answer, other: Answer) -> bool:
        return self._difference(one, other) is None

    def _compare(self, one: Answer, other: Answer) -> str | None:
        one, other = (side if side.structure else Parts(side.text).answer(side.text) for side in (one, other))
        if "nan" in (one.structure, other.structure):
            return "it holds NaN in place of a value"
        if one.exact == other.exact:
            return None
        if one.structure != other.structure:
            return "they differ in shape or in text"
        import numpy as np  # only now, as most studies never need it

        rtol, atol, ours, theirs = (
            self._check.rtol,
            self._check.atol,
            self._numbers(one),
            self._numbers(other),
        )
        for start in range(0, len(ours), _CHUNK):
            a, b = ours[start : start + _CHUNK], theirs[start : start + _CHUNK]
            with np.errstate(all="ignore"):
                near = np.abs(a - b) <= np.maximum(rtol * np.maximum(np.abs(a), np.abs(b)), atol)
            close = (near & np.isfinite(a) & np.isfinite(b)) | (a == b) | (np.isnan(a) & np.isnan(b))
            if not close.all():
                place = int(close.argmin())
                return f"number {start + place + 1} of {len(ours)} is {a[place]}, not {b[place]}"
        is_same = rtol or atol or one.is_complex != other.is_complex
        return None if is_same else "they differ beyond the sixteenth digit"

    def _numbers(self, answer: Answer) -> Any:
        import numpy as np

        kind = np.complex128 if answer.is_complex else np.float64
        if answer.numbers is not None:
            return np.frombuffer(bytes.fromhex(answer.numbers), kind)
        if not (path := self._folder / answer.exact).exists():
            raise LabError(f"{path} holds an answer and is missing; copy a store with all its folders")
        return np.memmap(path, kind, "r")

    def references(self, plan: Plan, answers: Mapping[str, Answer | None]) -> dict[str, Reference | None]:
        """Returns the reference of each point by its id, given the answer of each one's latest run.

        Among points that must agree, those with the fewest threads and ranks are trusted, as they have the fewest
        races; then the baseline; then the majority; then the first.
        """
        axes = self._check.same_across
        if self._check.expected is not None or not axes:
            return {
                p.id: None if p.expected is None else Reference(Answer(p.expected), is_typed=True)
                for p in plan.points
            }
        groups: dict[tuple[str, ...], list[tuple[Point, Answer]]] = {}
        for point in plan.points:
            if (answer := answers[point.id]) and self.agree(answer, answer):
                groups.setdefault(point.other_labels(axes), []).append((point, answer))
        chosen = {group: self._trusted(members) for group, members in groups.items()}
        # Until a group has an answer that agrees with itself, all that is known is that NaN is wrong.
        return {
            p.id: chosen.get(p.other_labels(axes), Reference(Answer("a number")) if answers[p.id] else None)
            for p in plan.points
        }

    def _trusted(self, members: list[tuple[Point, Answer]]) -> Reference:
        def distrust(point: Point) -> tuple[bool, int, bool]:
            return point.expect_wrong, point.workers, point.baseline != point.id

        least = min(distrust(point) for point, _ in members)
        voters = [member for member in members if distrust(member[0]) == least][:_VOTERS]
        point, answer = max(voters, key=lambda one: sum(self.agree(one[1], other) for _, other in voters))
        return Reference(answer, f"is the answer at {describe(point.labels)}")
