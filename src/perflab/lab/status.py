"""What a run would measure, and why. It builds nothing and launches nothing."""

from contextlib import closing
from dataclasses import dataclass

from perflab.files import read_if_there
from perflab.lab import engine
from perflab.lab.freshness import look
from perflab.lab.measured import known_outputs
from perflab.plan.plan import Plan
from perflab.prepare.dependencies import Inspector
from perflab.prepare.keys import differences
from perflab.prepare.prepare import PreparedPoint
from perflab.sampling.records import Record
from perflab.sampling.stopping import launches_wanted, profiles_lacking
from perflab.store.context import Dependencies
from perflab.store.layout import Results
from perflab.store.reading import Stored
from perflab.study.config import Definition
from perflab.study.names import listed


@dataclass(frozen=True)
class PointStatus:
    labels: dict[str, str]
    status: str  # done, pending or stale; or else that of its bad or skipped launch
    reason: str
    dependencies: list[Dependencies]  # of its build and its launches, as far as they still hold


def _plan(definition: Definition, results: Results) -> Plan:
    """The machine of a study on a cluster or under conda cannot be seen from here, so the last run's stands."""
    last = read_if_there(results.plan(definition.name))
    if last.get("machine", {}).get("request") and last["fingerprint"] == definition.fingerprint:
        return Plan.read(results.plan(definition.name))
    return engine.plan(definition)


def study_status(definition: Definition, results: Results) -> list[PointStatus]:
    whole = _plan(definition, results)
    return [status for part in whole.parts or [""] for status in _statuses(whole.of(part), results)]


def _statuses(plan: Plan, results: Results) -> list[PointStatus]:
    prepared, inspector = look(plan, results, known_outputs(results, plan.study))
    with closing(inspector):
        records = engine.open_records(
            prepared, results, inspector, max(point.workers for point in plan.points)
        )
        evidence, previous, statuses = records.evidence(), _previous(records.stored, plan.axes), []
        for name, record in records.of.items():
            point, item = prepared.points[name], evidence[name]
            earlier = previous.get(tuple(record.point.labels.values()))
            if not record.launches and record.obstacle:
                status, reason = record.obstacle.status, record.obstacle.reason
            elif not record.launches and earlier:
                status, reason = "stale", _why_stale(record, point, records.stored, earlier, inspector)
            elif not record.launches:
                status, reason = "pending", "never measured"
            elif item.problem:
                again = "" if item.final or item.problem.status == "skipped" else "; the next run tries again"
                status, reason = item.problem.status, item.problem.reason + again
            elif launches_wanted(plan.method, evidence, name, record.budget >= plan.method.sampling.budget):
                status, reason = "pending", f"needs more than its {len(item.valid)} launches"
            elif lacking := profiles_lacking(plan.method, item):
                status, reason = "pending", f"needs {lacking} more profiled launches"
            else:
                status, reason = "done", f"{len(item.used)} launches"
            used = [
                point.receipt.dependencies if point.receipt else None,
                *(c.dependencies for c in record.contexts.values()),
            ]
            statuses.append(PointStatus(record.point.labels, status, reason, [*filter(None, used)]))
    return statuses


def _previous(stored: Stored, axes: list[str]) -> dict[tuple[str, ...], tuple[str, str]]:
    """Returns the latest key under which each set of labels was measured."""
    keys = [
        (some[-1].started, point, context)
        for point, made in stored.launches.items()
        for context, some in made.items()
    ]
    labels = {point: parts["values"] | parts["labels"] for point, parts in stored.points.items()}
    return {
        tuple(str(labels[point].get(axis, "")) for axis in axes): (point, context)
        for _, point, context in sorted(keys)
    }


def _why_stale(
    record: Record, point: PreparedPoint, stored: Stored, earlier: tuple[str, str], inspector: Inspector
) -> str:
    reasons = differences(stored.points[earlier[0]] | {"arguments": {}}, record.parts | {"arguments": {}})
    reasons += point.reasons_against(stored.contexts[earlier[1]], inspector)
    return listed(reasons) or "too little of its output was kept for the metrics, or a value's type changed"
