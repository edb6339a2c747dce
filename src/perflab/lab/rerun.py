"""Measures the builds that two results folders kept, in the same rounds."""

import os
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from perflab import stats
from perflab.analysis.comparison import Change, without_figures
from perflab.analysis.metrics import quantities
from perflab.errors import LabError
from perflab.files import file_digest, stamp
from perflab.hardware.record import detect
from perflab.lab.measuring import invocations, measure
from perflab.launch.invocation import Invocation
from perflab.launch.launcher import Launcher
from perflab.launch.turns import turn
from perflab.prepare.prepare import Prepared, Setup
from perflab.sampling.evidence import Evidence
from perflab.sampling.records import Records
from perflab.store.layout import Results
from perflab.store.store import Writer
from perflab.study.columns import Row

_SIDE = "compared side"  # no axis has a space in its name


def rerun_changes(old: Results, new: Results, study: str) -> Iterator[Change]:
    sides = {"old": (old, Records.read(old, study)), "new": (new, Records.read(new, study))}
    found = {
        side: {call.point.id: (call, index) for index, call in enumerate(invocations(records, results))}
        for side, (results, records) in sides.items()
    }
    calls: list[Invocation] = []
    setups: dict[str, Setup] = {}
    names = []
    for key in found["new"] | found["old"]:
        if not all(key in points for points in found.values()):
            call = (found["new"].get(key) or found["old"][key])[0]
            yield Change(study, call.point.labels, "wall_time", "s", note="only one side has this point")
            continue
        for side, (results, records) in sides.items():
            call, index = found[side][key]
            names.append(f"{side} {records.prepared.points[index]}")
            if names[-1] not in setups:
                setups[names[-1]] = _kept(results, records, records.setup(index), call)
            fits = {*call.point.all_cpus} <= os.sched_getaffinity(0)
            point = replace(call.point, labels=call.point.labels | {_SIDE: side}, scaling_base=None)
            point = replace(point, baseline=len(calls) // 2 * 2, cpus=point.cpus if fits else [])
            calls.append(replace(call, point=point))
    if not calls:
        return
    plan = replace(sides["new"][1].plan, points=[call.point for call in calls], machine=detect())
    watched = {path: stamp(path) for setup in setups.values() for path in (setup.code | setup.data).values()}
    store = new.root / study / "reruns" / time.strftime(f"%Y%m%dT%H%M%SZ-{os.getpid()}", time.gmtime())
    records = Records(plan, Prepared(setups, names, watched), store, new.answers(study))
    records.stored.outputs.update(*(side.stored.outputs for _, side in sides.values()))
    with turn(alone=True):
        launcher = Launcher(new)
        measure(
            records,
            calls,
            Writer(store, records.stored, records.keys, plan.machine),
            launcher,
            plan.machine["cpus"],
        )
    evidence = records.weigh()
    for index in range(0, len(calls), 2):
        yield from _changes(records, index, evidence[index], evidence[index + 1], launcher.units)


def _kept(results: Results, records: Records, setup: Setup, call: Invocation) -> Setup:
    """The setup with only the files that a launch needs, once those are known to be what was measured."""
    if setup.build.problem:
        return setup
    files = setup.code | {
        name: path for name, path in setup.data.items() if name not in records.stored.outputs
    }
    if call.exe:  # what it was built from no longer matters
        words = call.mentioned(call.plan.method.command)
        files = {name: path for name, path in files.items() if name in words or ".so" in name}
        files |= {"{exe}": call.exe} if "{exe}" in setup.code else {}
    for name, path in files.items():
        is_system_library = ".so" in name and path.startswith(("/lib", "/usr"))
        if not is_system_library and not (
            stamp(path) and file_digest(Path(path)) == setup.context["files"][name]
        ):
            problem = (
                f"{name} has changed since {results.root} measured it, and only builds into {{exe}} are kept"
            )
            raise LabError(f"cannot run {records.plan.study} again: {problem}")
    code = {name: path for name, path in files.items() if name not in setup.data}
    return replace(setup, code=code, data={name: path for name, path in files.items() if name in setup.data})


def _changes(
    records: Records, index: int, old: Evidence, new: Evidence, units: dict[str, str]
) -> Iterator[Change]:
    plan = records.plan
    labels = {axis: label for axis, label in new.point.labels.items() if axis != _SIDE}
    if not (old.used and new.used):
        rows = []
        for offset, side in enumerate((old, new)):
            setback = side.setback or records.obstacle(index + offset, plan.machine["cpus"])
            if setback:
                rows.append(Row(labels, "wall_time", "s", setback.status, setback.reason))
            else:
                median = stats.median(list(side.series("wall_time").values()))
                rows.append(Row(labels, "wall_time", "s", "ok", "", len(side.used), median))
        yield without_figures(plan.study, labels, *rows)
        return
    for metric, quantity in quantities(plan, units).items():
        if old.series(metric) and new.series(metric):
            was, now = (stats.median(list(side.series(metric).values())) for side in (old, new))
            change = Change(plan.study, labels, metric, quantity.unit, was, now, new.ratio_to(old, metric))
            yield replace(change, better=quantity.better, tolerance=plan.method.sampling.precision)
