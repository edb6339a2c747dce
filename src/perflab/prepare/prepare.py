"""A plan whose points all have their builds, and so can be launched."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from perflab.files import read_json, write_json
from perflab.launch.invocation import Invocation, inherited_environment
from perflab.launch.workloads import Workload, workload_of
from perflab.plan.plan import Plan, Point
from perflab.prepare import keys, variables
from perflab.prepare.builds import Build
from perflab.prepare.dependencies import Inspector, Setting
from perflab.prepare.receipts import EXE, Receipt, read_receipts
from perflab.prepare.states import explain
from perflab.store.context import Context
from perflab.store.layout import Results
from perflab.study.names import describe


@dataclass(frozen=True)
class PreparedPoint:
    """All that is needed to launch one point, and to tell whether a stored launch of it still holds."""

    invocation: Invocation
    settings: dict[str, Any]
    build: Build
    receipt: Receipt | None
    inherited: Mapping[str, str]

    @cached_property
    def workload(self) -> Workload:
        return workload_of(self.invocation)

    @cached_property
    def setting(self) -> Setting:
        workload = self.workload
        overruled = {
            *workload.overruled,
            *workload.method.env,
            *["OMP_SCHEDULE"] * ("schedule" in workload.point.values),
        }
        inherited = self.inherited
        if not overruled.isdisjoint(inherited):
            inherited = {name: value for name, value in inherited.items() if name not in overruled}
        return Setting(self.invocation, inherited, workload.command_line(), False, workload.uses_lab_python())

    def reasons_against(self, context: Context, inspector: Inspector, run: str = "") -> list[str]:
        """Says why launches that were made in this context no longer hold. There is no reason if they do."""
        if not context.dependencies:
            return ["it was measured by an earlier perflab, which did not observe what it depends on"]
        if context.dependencies.unobserved_in not in ("", run):
            return ["what it depends on could not be observed"]
        if self.build.pending:
            return [f"it has to be built again: {self.build.pending}"]
        if context.settings != self.settings:
            return keys.differences(context.settings, self.settings)
        return [
            *dict.fromkeys(
                explain(key, *states)
                for key, states in inspector.changes(context.dependencies, self.setting).items()
            )
        ]


@dataclass(frozen=True)
class Prepared:
    plan: Plan
    points: dict[str, PreparedPoint]  # by id

    @staticmethod
    def of(plan: Plan, results: Results, builds: Mapping[str, Build]) -> "Prepared":
        """`builds` are by the points' ids. A study without `build` has none."""
        folder, settings = results.builds(plan.study).absolute(), keys.settings(plan)
        receipts = {receipt.name: receipt for receipt in read_receipts(folder)}
        inherited = variables.lasting(inherited_environment())

        def prepared(point: Point, build: Build) -> PreparedPoint:
            invocation = Invocation(plan, point, f"{folder}/{build.name}/{EXE}" if build.name else "")
            return PreparedPoint(invocation, settings, build, receipts.get(build.name), inherited)

        return Prepared(
            plan, {point.id: prepared(point, builds.get(point.id, Build())) for point in plan.points}
        )

    @cached_property
    def products(self) -> dict[str, Point]:
        """A point whose build wrote it, for each file that builds left in the project."""
        builds = {point.build: point for point in self.points.values()}.values()
        return {name: p.invocation.point for p in builds if p.receipt for name in p.receipt.products}

    def twins(self) -> dict[str, str]:
        """Returns a remark for each point whose build, despite another command, made the same program as an earlier."""
        first: dict[str, PreparedPoint] = {}
        remarks = {}
        for name, point in self.points.items():
            if point.receipt and point.receipt.program:
                other = first.setdefault(point.receipt.program, point)
                if other.build.name.partition("-")[0] != point.build.name.partition("-")[0]:
                    remarks[name] = (
                        f"its program is identical to that of {describe(other.invocation.point.labels)}"
                    )
        return remarks

    def write(self, path: Path) -> None:
        builds: dict[Build, list[str]] = {}
        for name, point in self.points.items():
            builds.setdefault(point.build, []).append(name)
        write_json(path, {"builds": [vars(build) | {"points": names} for build, names in builds.items()]})

    @staticmethod
    def read(path: Path, plan: Plan, results: Results) -> "Prepared":
        entries = [(entry.pop("points"), Build(**entry)) for entry in read_json(path)["builds"]]
        return Prepared.of(plan, results, {name: build for names, build in entries for name in names})
