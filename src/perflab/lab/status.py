"""What a run would measure, and why. It builds nothing and launches nothing."""

from contextlib import suppress
from typing import Any

from perflab.plan.plan import Plan, make_plan
from perflab.prepare.identity.keys import differences
from perflab.prepare.prepare import prepare
from perflab.sampling.records import Records
from perflab.sampling.stopping import launches_wanted
from perflab.store.layout import Results
from perflab.store.store import without
from perflab.study.config import Definition

_MAX_REASONS = 3


def _records(definition: Definition, results: Results, machine: dict[str, Any]) -> Records:
    """The keys of a study that runs on a cluster or under conda cannot be found from here, so the last run's stand."""
    with suppress(FileNotFoundError):
        last = Plan.read(results.plan(definition.name))
        if last.machine.get("request") and last.fingerprint == definition.fingerprint:
            return Records.read(results, definition.name)
    plan = make_plan(definition, {"": machine})
    return Records(plan, prepare(plan, results, None), results.store(plan.study))


def study_status(definition: Definition, results: Results, machine: dict[str, Any]) -> list[dict[str, str]]:
    """For each point: its labels, `status` and `reason`."""
    records = _records(definition, results, machine)
    plan = records.plan
    evidence, stored, rows = records.weigh(), records.stored, []
    # The latest key under which a point with the same labels was measured.
    previous: dict[tuple[object, ...], tuple[str, str]] = {}
    for key in sorted(stored.launches, key=lambda key: stored.launches[key][-1].round):
        parts = stored.parts[key[0]]
        previous[tuple(str((parts["values"] | parts["labels"]).get(axis, "")) for axis in plan.axes)] = key
    for index, (point, item) in enumerate(zip(plan.points, evidence, strict=True)):
        spent = records.budgets[index] >= plan.method.sampling.budget
        earlier = previous.get(tuple(point.labels.values()))
        if not records.histories[index] and (obstacle := records.obstacle(index, point.workers)):
            status, reason = obstacle.status, obstacle.reason
        elif not records.histories[index] and earlier:
            status, reason = "stale", _why_stale(records, index, earlier)
        elif not records.histories[index]:
            status, reason = "pending", "never measured"
        elif item.setback:
            again = "" if item.final or item.setback.status == "skipped" else "; the next run tries again"
            status, reason = item.setback.status, item.setback.reason + again
        elif launches_wanted(plan.method, evidence, index, spent):
            status, reason = "pending", f"needs more than its {len(item.valid)} launches"
        else:
            status, reason = "done", f"{len(item.used)} launches"
        rows.append(point.labels | {"status": status, "reason": reason})
    return rows


def _why_stale(records: Records, index: int, earlier: tuple[str, str]) -> str:
    stored, (own, context) = records.stored, records.parts(index)
    reasons = differences(stored.parts[earlier[0]] | {"arguments": {}}, own | {"arguments": {}})
    reasons += differences(without(stored.contexts[earlier[1]], stored.outputs), context)
    if records.setup(index).build.pending:  # and so the executable and its libraries are not there to compare
        reasons = [
            *(reason for reason in reasons if not reason.endswith("is gone")),
            "it has to be built again",
        ]
    more = f"; and {len(reasons) - _MAX_REASONS} more" * (len(reasons) > _MAX_REASONS)
    return "; ".join(reasons[:_MAX_REASONS]) + more or "the type of a value changed"
