"""The four steps from a study's definition to its table, and `run`, which takes them in order."""

import logging
import os
import secrets
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from perflab import __version__
from perflab.files import digest, write_json
from perflab.hardware.record import detect
from perflab.lab import calibration
from perflab.lab.freshness import write_receipt
from perflab.lab.measured import Measured, known_outputs, records_of
from perflab.lab.measuring import Measurer
from perflab.lab.provenance import Repositories, as_run, provenance_table, revision
from perflab.lab.setups import run_cleanups, run_setups
from perflab.launch.launcher import Launcher
from perflab.launch.runner import Runner
from perflab.launch.turns import turn
from perflab.plan.plan import Plan, Point
from perflab.plan.planning import make_plan
from perflab.prepare.builds import find_builds
from perflab.prepare.dependencies import Inspector
from perflab.prepare.prepare import Prepared
from perflab.profiling import rings
from perflab.sampling.records import Records, count_bad
from perflab.sampling.rounds import Rounds, open_points, points_to_profile
from perflab.sampling.stopping import WHOLE, Shard, profiles_lacking
from perflab.store.context import Context
from perflab.store.launch import Header, Launch
from perflab.store.layout import Results
from perflab.store.ownership import require_own_files
from perflab.store.reading import listing
from perflab.store.writing import Writer
from perflab.study.config import Definition
from perflab.study.names import describe

if TYPE_CHECKING:
    from perflab.analysis.tables import StudyTable

Machine = dict[str, Any]  # the content of machine.json
log = logging.getLogger("perflab")


def plan(definition: Definition, machines: Mapping[str, Machine] | None = None) -> Plan:
    """Lists a study's points and pins them. `machines` are by node type; by default all points run on this one."""
    return make_plan(definition, dict(machines or {"": detect()}))


def prepare(plan: Plan, results: Results) -> Prepared:
    """Builds what the plan's points need and have no build of yet."""
    if not plan.method.build:
        return Prepared.of(plan, results, {})
    inspector = Inspector(plan.folder, results, known_outputs(results, plan.study))
    with turn(alone=False), closing(Runner(results)) as runner, closing(inspector):
        builds = find_builds(plan, results.builds(plan.study).absolute(), inspector, runner)
    prepared = Prepared.of(plan, results, builds)
    twins = {
        prepared.points[name].build: (name, remark) for name, remark in reversed(prepared.twins().items())
    }
    for name, remark in reversed(twins.values()):
        log.info(f"{plan.study}: {describe(plan.by_id[name].labels)}: {remark}")
    return prepared


def measure(
    prepared: Prepared,
    results: Results,
    cores: int | None = None,
    shard: Shard = WHOLE,
    run: str = "",
    store: Path | None = None,
    is_throwaway: bool = False,
) -> Measured:
    """Launches the points in rounds until each is precise enough, and appends the launches to the store.

    A point that needs more than `cores` is skipped. The shards of one run give the same name as `run`.
    If no later run will use the launches, `is_throwaway` saves observing what they depend on.
    """
    plan, run = prepared.plan, run or secrets.token_hex(6)
    store, cores = store or results.store(plan.study), cores or len(os.sched_getaffinity(0))
    inspector = Inspector(plan.folder, results, known_outputs(results, plan.study))
    with (
        turn(alone=True),
        closing(Runner(results, is_throwaway)) as runner,
        closing(inspector),
        ExitStack() as ending,
    ):
        records, setups = open_records(prepared, results, inspector, cores, run, store), {}
        denial = rings.obstacle() if plan.method.profile else ""
        can_profile = plan.method.profile and not denial
        if (plan.method.setup or plan.method.cleanup) and (
            open_points(records, evidence := records.evidence(), 0, False, shard)
            or (can_profile and points_to_profile(records, evidence, 0))
        ):
            able = [point for name, point in prepared.points.items() if not records.of[name].obstacle]
            ending.callback(run_cleanups, able, runner)
            setups = run_setups(able, runner, inspector)
            # They may have changed inputs.
            records = open_records(prepared, results, inspector, cores, run, store)
            for name in (name for name, setup in setups.items() if setup.problem):
                records.of[name].obstacle = Launch("failed", setups[name].problem)
        keys = digest(sorted(record.key for record in records.of.values()))
        measurer = Measurer(
            prepared, Launcher(runner, results, plan.study), inspector, setups, run, records.is_wrong
        )
        commit, dirty = (None, None) if is_throwaway else revision(plan.folder)
        header = Header(run, keys, plan.machine, perflab=__version__, commit=commit, dirty=dirty)
        with closing(Writer(store, header)) as writer:
            # Parents start anew for each round, so that rounds differ in their memory layout.
            Rounds(records, writer, measurer.launches, shard).run(runner.spawners.close_parents, can_profile)
    repositories, evidence = Repositories(plan.folder), records.final_evidence()
    too_wide = [p.workers_per_node for p in plan.points if p.cpus and _exceeds(p, plan, cores)]
    return Measured(
        contexts={
            name: context for record in records.of.values() for name, context in record.contexts.items()
        },
        points={name: [*record.contexts] for name, record in records.of.items()},
        obstacles={
            name: (r.obstacle.status, r.obstacle.reason) for name, r in records.of.items() if r.obstacle
        },
        remarks=prepared.twins(),
        as_run={
            name: as_run(prepared.points[name], record, repositories) for name, record in records.of.items()
        },
        bad=count_bad(evidence),
        needs_cores=min(too_wide, default=None),
        outputs=sorted(inspector.outputs),
        store=listing(store),
        unprofiled=sum(profiles_lacking(plan.method, item) > 0 for item in evidence.values()),
        denial=denial,
    )


def _exceeds(point: Point, plan: Plan, cores: int) -> bool:
    return point.workers_per_node > cores and not plan.method.oversubscribe


def open_records(
    prepared: Prepared,
    results: Results,
    inspector: Inspector,
    cores: int,
    run: str = "",
    store: Path | None = None,
) -> Records:
    """Joins the points with those of their stored launches that the files and variables of today still bear out."""
    plan, obstacles = prepared.plan, {}
    for point in plan.points:
        if not point.cpus:
            obstacles[point.id] = Launch(
                "skipped", point.obstacle or "it needs other CPUs than this machine has"
            )
        elif _exceeds(point, plan, cores):
            obstacles[point.id] = Launch(
                "skipped", f"needs {point.workers_per_node} cores; --cores gave {cores}"
            )
        elif problem := prepared.points[point.id].build.problem:
            obstacles[point.id] = Launch("failed", problem)
    inspector.outputs.update(
        name for point in prepared.points.values() if point.receipt for name in point.receipt.products
    )

    def holds(point: Point, _: str, context: Context) -> bool:
        return not prepared.points[point.id].reasons_against(context, inspector, run)

    return Records(
        plan,
        store or results.store(plan.study),
        results.kept(plan.study),
        holds,
        obstacles,
        inspector.outputs,
    )


def reduce(plan: Plan, jobs: Sequence[Measured], results: Results) -> "StudyTable":
    """Computes the statistics of the launches that these jobs found to hold."""
    from perflab.analysis.losses import losses_of  # only now, as NumPy and pandas take long to load
    from perflab.analysis.summary import summarize

    records = records_of(plan, jobs, results)
    evidence = records.final_evidence()
    remarks = {name: remark for job in jobs for name, remark in job.remarks.items()}
    table = summarize(plan, evidence, records.stored.units, calibration.read(plan, results), remarks)
    runs = {name: facts for job in jobs for name, facts in job.as_run.items()}
    losses = losses_of(plan, evidence, max((job.denial for job in jobs), default=""))
    return replace(table, provenance=provenance_table(plan, runs, evidence), losses=losses)


def calibrate(machine: Machine, results: Results, cores: int | None = None, site: str = "") -> None:
    """Measures the machine's memory bandwidth, as a study like any other, and writes calibration.json."""
    planned, store = plan(calibration.study(results), {"": machine}), results.store(calibration.NAME + site)
    measured = measure(prepare(planned, results), results, cores, store=store)
    calibration.write(
        records_of(planned, [measured], results, store), results.calibration(site), cores or machine["cores"]
    )


def run(
    definition: Definition, results: Results, points: Collection[str] | None = None, cores: int | None = None
) -> "StudyTable":
    """Measures a study in this process, or only the points with these ids and those that they are compared with.

    A whole study leaves the files that the workflow would, without the figures and the report.
    """
    from perflab.analysis.writing import write_table

    machine, name = detect(), definition.name
    planned = plan(definition, {"": machine})
    planned = planned if points is None else planned.select(points)
    require_own_files(results, [name])
    if calibration.is_needed(planned.method) and calibration.reason_to_repeat(
        results, "", machine, cores or machine["cores"]
    ):
        calibrate(machine, results, cores)
    if points is None:
        results.receipt(name).unlink(missing_ok=True)
        write_json(results.machine(), machine, indent=2)
        planned.write(results.plan(name))
    prepared = prepare(planned, results)
    measured = measure(prepared, results, cores)
    table = reduce(planned, [measured], results)
    if points is None:
        prepared.write(results.prepared(name))
        measured.write(results.manifest(name))
        write_table(table, results)
        write_receipt(planned, [measured], results, table)
    return table
