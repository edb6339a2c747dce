"""Measures what two results folders measured once more, in the same rounds."""

import os
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

from perflab.analysis.comparison import Change, paired_changes
from perflab.errors import LabError
from perflab.files import digest
from perflab.hardware.record import detect
from perflab.lab import engine
from perflab.lab.measured import Measured, records_of
from perflab.launch.child.uses import FILE
from perflab.plan.plan import Plan
from perflab.prepare.dependencies import Inspector
from perflab.prepare.prepare import Prepared, PreparedPoint
from perflab.prepare.states import DECLARED, SOURCES, explain
from perflab.store.context import Dependencies
from perflab.store.layout import Results

_SIDE = "compared side"  # no axis has a space in its name


class _Side:
    """One results folder's points, with the builds that it kept and what its launches depended on."""

    def __init__(self, results: Results, study: str) -> None:
        self.results, self.plan = results, Plan.read(results.plan(study))
        self.points: dict[str, PreparedPoint] = {}
        for part in self.plan.parts or [""]:
            self.points |= Prepared.read(results.prepared(study, part), self.plan.of(part), results).points
        self._jobs = [Measured.read(path) for path in results.manifests(study)]
        self.outputs = [name for job in self._jobs for name in job.outputs]

    def dependencies(self, point: str) -> list[Dependencies]:
        contexts = (job.contexts[name] for job in self._jobs for name in job.points.get(point, ()))
        return [context.dependencies for context in contexts if context.dependencies]

    def states(self, point: str) -> dict[str, str]:
        used = self.dependencies(point)
        variables = {f"variable {name}": state for some in used for name, state in some.variables.items()}
        return {key: state for some in used for key, state in some.states.items()} | variables


def _require_own_inputs(side: _Side, other: _Side, names: list[str]) -> None:
    """What has changed since must have been the same for both sides, or they would now both get the same of it."""
    with closing(Inspector(side.plan.folder, side.results, [*side.outputs, *other.outputs])) as inspector:
        for name in names:
            point = side.points[name]
            # A source that the build was seen to read is taken to be there for the build, which is kept.
            built_from = point.receipt.dependencies.states if point.receipt else {}
            for dependencies in side.dependencies(name):
                problems = ["what it depends on could not be observed"] * bool(dependencies.unobserved_in)
                for key, (old, new) in inspector.changes(dependencies, point.setting).items():
                    is_source = key.startswith(SOURCES) or (
                        key.startswith(DECLARED) and key.replace(DECLARED, FILE, 1) in built_from
                    )
                    if other.states(name).get(key, "absent") != old and not (is_source and built_from):
                        problems.append(f"{explain(key, old, new)} since {side.results.root} measured it")
                if problems:
                    raise LabError(
                        f"cannot run {side.plan.study} again: {problems[0]}, and only builds into {{exe}} are kept"
                    )


def rerun_changes(old_results: Results, new_results: Results, study: str) -> Iterator[Change]:
    old, new = _Side(old_results, study), _Side(new_results, study)
    for name, point in (new.plan.by_id | old.plan.by_id).items():
        if name not in old.points or name not in new.points:
            yield Change(study, point.labels, "wall_time", "s", note="only one side has this point")
    if not (shared := [name for name in new.points if name in old.points]):
        return
    _require_own_inputs(old, new, shared)
    _require_own_inputs(new, old, shared)
    points: dict[str, PreparedPoint] = {}
    for name in shared:
        for label, side in (("old", old), ("new", new)):
            invocation = side.points[name].invocation
            point = replace(
                invocation.point,
                id=digest([name, label]),
                labels=invocation.point.labels | {_SIDE: label},
                cpus=invocation.point.cpus if {*invocation.point.all_cpus} <= os.sched_getaffinity(0) else [],
                scaling_base=None,
                baseline=digest([name, "old"]),
            )
            points[point.id] = replace(side.points[name], invocation=replace(invocation, point=point))
    plan = replace(
        new.plan, points=[point.invocation.point for point in points.values()], machine=detect(), parts={}
    )
    store = (
        new_results.root / study / "reruns" / time.strftime(f"%Y%m%dT%H%M%SZ-{os.getpid()}", time.gmtime())
    )
    measured = engine.measure(Prepared(plan, points), new_results, store=store)
    records = records_of(plan, [measured], new_results, store)
    evidence = records.final_evidence()
    for name in shared:
        was, now = (evidence[digest([name, label])] for label in ("old", "new"))
        yield from paired_changes(plan, new.plan.by_id[name].labels, was, now, records.stored.units)
