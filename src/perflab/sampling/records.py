"""A plan joined with the store: each point's key, and the launches that bear it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from perflab.files import digest
from perflab.plan.plan import Plan
from perflab.prepare.identity.keys import point_parts
from perflab.prepare.prepare import Prepared, Setup
from perflab.sampling.answers import Judge
from perflab.sampling.evidence import BAD, Evidence, weigh
from perflab.store.layout import Results
from perflab.store.store import Launch, Stored, read_store, without


class Records:
    def __init__(self, plan: Plan, prepared: Prepared, store: Path, answers: Path | None = None) -> None:
        self.plan, self.prepared, self._store = plan, prepared, store
        self._judge = Judge(plan.method.check, answers or store / "answers") if plan.method.check else None
        self._join(read_store(store))

    def refresh(self) -> None:
        """Takes in what other jobs have stored meanwhile."""
        stored, outputs = read_store(self._store), self.stored.outputs
        outputs |= stored.outputs
        self._join(replace(stored, outputs=outputs))

    def _join(self, stored: Stored) -> None:
        self.stored, plan, prepared = stored, self.plan, self.prepared
        outputs = self.stored.outputs
        self._contexts = {name: without(setup.context, outputs) for name, setup in prepared.setups.items()}
        digests = {name: digest(context) for name, context in self._contexts.items()}
        # A launch from before a file was known to be an output still has that file in its context.
        aliases: dict[str, list[str]] = {}
        for name, context in self.stored.contexts.items():
            aliases.setdefault(digest(without(context, outputs)), []).append(name)
        self.keys = [
            (digest(point_parts(point, plan)), digests[setup])
            for point, setup in zip(plan.points, prepared.points, strict=True)
        ]
        self.histories: list[list[Launch]] = []
        self.budgets: list[float] = []
        for point, context_digest in self.keys:
            stored_keys = [(point, alias) for alias in aliases.get(context_digest, ())]
            launches = (launch for key in stored_keys for launch in self.stored.launches.get(key, ()))
            self.histories.append(sorted(launches, key=lambda launch: launch.run))
            self.budgets.append(max((self.stored.budgets.get(key, 0.0) for key in stored_keys), default=0.0))

    @staticmethod
    def read(results: Results, study: str, part: str | None = None) -> "Records":
        """Of one part, or else of the whole study."""
        plan = Plan.read(results.plan(study))
        if part is not None or not plan.parts:
            return Records(
                plan.of(part or ""), Prepared.read(results.prepared(study, part or "")), results.store(study)
            )
        parts = {part: Prepared.read(results.prepared(study, part)) for part in plan.parts}
        names = {part: iter(prepared.points) for part, prepared in parts.items()}
        setups = {name: setup for prepared in parts.values() for name, setup in prepared.setups.items()}
        return Records(
            plan,
            Prepared(setups, [next(names[point.part]) for point in plan.points], {}),
            results.store(study),
        )

    def setup(self, index: int) -> Setup:
        return self.prepared.setups[self.prepared.points[index]]

    def parts(self, index: int) -> tuple[dict[str, Any], dict[str, Any]]:
        return point_parts(self.plan.points[index], self.plan), self._contexts[self.prepared.points[index]]

    def weigh(self, histories: Sequence[Sequence[Launch]] | None = None) -> list[Evidence]:
        return weigh(self.plan, self.histories if histories is None else histories, self._judge)

    def obstacle(self, index: int, cores: int) -> Launch | None:
        """What keeps a point from being launched, in the shape of a launch."""
        point = self.plan.points[index]
        if not point.cpus:
            return Launch("skipped", point.obstacle or "it needs other CPUs than this machine has")
        if point.workers_per_node > cores:
            return Launch("skipped", f"needs {point.workers_per_node} cores; --cores gave {cores}")
        problem = self.setup(index).build.problem
        return Launch("failed", problem) if problem else None

    def setbacks(self, evidence: Sequence[Evidence], cores: int) -> list[Launch | None]:
        """For each point, why it has no figures. What is stored counts, even if it could not be launched now."""
        found = []
        for index, item in enumerate(evidence):
            obstacle = self.obstacle(index, cores)
            has_record = item.setback or (item.valid and not (obstacle and obstacle.status in BAD))
            found.append(item.setback if has_record else obstacle or Launch("skipped", "not measured yet"))
        return found


def count_bad(plan: Plan, setbacks: Sequence[Launch | None]) -> int:
    """Without the points that are wrong as expected."""
    statuses = (
        (setback.status, point) for setback, point in zip(setbacks, plan.points, strict=True) if setback
    )
    return sum(status in BAD and not (status == "wrong" and point.expect_wrong) for status, point in statuses)
