"""A plan joined with the store: for each point, the stored launches that still hold."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from perflab.files import digest
from perflab.launch.readings import definitions, read_again, with_derived
from perflab.plan.plan import Plan, Point
from perflab.prepare.keys import point_parts
from perflab.sampling.answers import Judge, Reference
from perflab.sampling.evidence import Evidence, assess
from perflab.store.answer import Answer
from perflab.store.context import Context
from perflab.store.launch import BAD, Launch
from perflab.store.reading import read_store

# Tells whether the launches of a point that were made in a context still hold. It gets the context's id too.
Holds = Callable[[Point, str, Context], bool]


@dataclass(slots=True)
class Record:
    """What is known of one point."""

    point: Point
    key: str  # the first half of its launches' keys
    parts: dict[str, Any]  # what went into that
    obstacle: Launch | None  # what keeps it from being launched, in the shape of a launch
    contexts: dict[str, Context] = field(default_factory=dict)  # those that hold, by id
    launches: list[Launch] = field(default_factory=list)  # of those contexts, in the order of their making
    context: Context | None = (
        None  # the one to store further launches under; without it, the next is observed
    )
    budget: float = 0.0  # the largest that it has outlasted


class Records:
    def __init__(
        self,
        plan: Plan,
        store: Path,
        kept: Path,
        holds: Holds,
        obstacles: Mapping[str, Launch],
        outputs: set[str] | None = None,
    ) -> None:
        """`kept` is the folder of the launches' files. The files that they wrote are added to `outputs`."""
        self.plan, self._store, self._holds = plan, store, holds
        self._outputs = set() if outputs is None else outputs
        self._kept, self._readings = kept, definitions(plan.method)
        self._judge = Judge(plan.method.check, kept) if plan.method.check else None
        self.of: dict[str, Record] = {}
        for point in plan.points:
            parts = point_parts(point, plan)
            self.of[point.id] = Record(point, digest(parts), parts, obstacles.get(point.id))
        self.refresh()

    def refresh(self) -> None:
        """Reads the store, to which other jobs may have added."""
        self.stored = stored = read_store(self._store)
        self._outputs |= stored.outputs
        for record in self.of.values():
            made = [
                (launch, name)
                for name, launches in stored.launches.get(record.key, {}).items()
                if name in record.contexts or self._holds(record.point, name, stored.contexts[name])
                for launch in launches
            ]
            record.launches = []
            for launch, name in sorted(made, key=lambda item: (item[0].run, item[0].started)):
                if again := read_again(launch, self.plan.method, self._readings, self._kept):
                    self.add(record, again, name, stored.contexts[name])
            record.budget = max(
                (stored.budgets.get((record.key, name), 0) for name in record.contexts), default=0
            )

    def add(self, record: Record, launch: Launch, context_id: str, context: Context) -> None:
        record.contexts[context_id] = context
        record.launches.append(with_derived(launch, self.plan.method, record.point))
        # A launch that ended early has not shown all that a whole one would read.
        if launch.status != "ok":
            record.context = None
        elif context.dependencies and context.dependencies.is_settled:
            record.context = context

    def evidence(self, before_round: int | None = None) -> dict[str, Evidence]:
        histories = {
            name: [x for x in record.launches if x.round < before_round] if before_round else record.launches
            for name, record in self.of.items()
        }
        return assess(self.plan, histories, self._judge)

    def is_wrong(self, name: str) -> bool:
        """Tells whether a point's latest answers differ from the one that the study expects."""
        record, expected = self.of[name], self.of[name].point.expected
        if not self._judge or expected is None or not record.launches:
            return False
        reference = Reference(Answer(expected), is_typed=True)
        return any(self._judge.objection(answer, reference) for answer in record.launches[-1].answers)

    def final_evidence(self) -> dict[str, Evidence]:
        """Says why each point without figures has none. What is stored counts, even if it cannot be launched now."""
        evidence = self.evidence()
        for name, item in evidence.items():
            obstacle = self.of[name].obstacle
            if not item.problem and (not item.valid or (obstacle and obstacle.status in BAD)):
                evidence[name] = replace(
                    item, used=[], problem=obstacle or Launch("skipped", "not measured yet")
                )
        return evidence


def count_bad(evidence: Mapping[str, Evidence]) -> int:
    """Counts the bad points, without those that are wrong as expected."""
    problems = ((item.problem.status, item.point) for item in evidence.values() if item.problem)
    return sum(status in BAD and not (status == "wrong" and point.expect_wrong) for status, point in problems)
