"""What each rule does. A step imports only what it needs, as every job is a process of its own."""

import json
import logging
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from perflab.files import read_json, write_json
from perflab.store.layout import Results

log = logging.getLogger("perflab")


def detect(results: Results, site: str = "", request: str = "{}") -> None:
    from perflab.hardware import record

    machine = record.detect() | ({"request": asked} if (asked := json.loads(request)) else {})
    write_json(results.machine(site), machine, indent=2)
    log.info(f"machine: {machine['model']}, {machine['cores']} usable cores")
    for note in record.advice(machine):
        log.info(f"machine: {note}")


def calibrate(results: Results, cores: str, site: str = "") -> None:
    from perflab.lab import calibration, measuring
    from perflab.launch.launcher import Launcher
    from perflab.plan.plan import make_plan
    from perflab.prepare import prepare
    from perflab.sampling.records import Records
    from perflab.store.store import Writer
    from perflab.workflow.cluster import require_same_nodes

    require_same_nodes(machine := read_json(results.machine(site)))
    plan = make_plan(calibration.calibration_study(results), {"": machine})
    store = results.store(plan.study + site)
    records = Records(plan, prepare.prepare(plan, results, None), store)
    writer = Writer(store, records.stored, records.keys, machine)
    measuring.measure(records, measuring.invocations(records, results), writer, Launcher(results), int(cores))
    content = {
        "unit": "B/s",
        "bandwidth": calibration.bandwidths(records),
        "cores": int(cores),
        "machine": machine,
    }
    write_json(results.calibration(site), content, indent=2)


def plan(results: Results, study: str, config: str, sites: str = '{"": ""}') -> None:
    """`sites` are by node type."""
    from perflab.plan.plan import make_plan
    from perflab.study.config import read_config

    (definition,) = (definition for definition in read_config(Path(config))[1] if definition.name == study)
    planned = make_plan(
        definition, {name: read_json(results.machine(site)) for name, site in json.loads(sites).items()}
    )
    planned.write(results.plan(study))
    log.debug(f"{study}: {len(planned.points)} points")


def prepare(results: Results, study: str, cores: str, surroundings: str, part: str = "") -> None:
    from perflab.lab import measuring
    from perflab.launch.launcher import Launcher
    from perflab.plan.plan import Plan
    from perflab.prepare import prepare
    from perflab.sampling.records import Records
    from perflab.workflow.cluster import require_same_nodes

    plan = Plan.read(results.plan(study)).of(part)
    require_same_nodes(plan.machine)
    with closing(Launcher(results)) as launcher:
        prepared = replace(prepare.prepare(plan, results, launcher), surroundings=surroundings)
        if plan.method.kernel:
            measuring.warm_caches(
                Records(plan, prepared, results.store(study)), results, launcher, int(cores)
            )
    prepared.write(results.prepared(study, part))
    log.debug(
        f"{study}: {len(prepared.setups)} distinct sets of files, {len(prepared.watched)} paths watched"
    )


def measure(
    results: Results, study: str, cores: str, site: str = "", part: str = "", shard: str = "", run: str = ""
) -> None:
    """`run` names the invocation, which the shards of a part share."""
    from perflab.lab import measuring
    from perflab.launch.launcher import Launcher
    from perflab.sampling.records import Records, count_bad
    from perflab.sampling.stopping import WHOLE, Shard
    from perflab.store.store import Writer, listing
    from perflab.workflow.cluster import require_same_nodes

    records, store = Records.read(results, study, part), results.store(study)
    plan = records.plan
    require_same_nodes(plan.machine, max((point.nodes for point in plan.points), default=1))
    launcher = Launcher(results)
    writer = Writer(store, records.stored, records.keys, plan.machine, run + part if shard else "")
    share = Shard(int(shard[1:]), plan.shards) if shard else WHOLE
    measuring.measure(records, measuring.invocations(records, results), writer, launcher, int(cores), share)
    manifest = {
        "cores": int(cores),
        "needs_cores": min(
            (p.workers_per_node for p in plan.points if p.cpus and p.workers_per_node > int(cores)),
            default=None,
        ),
        "bad": count_bad(plan, records.setbacks(records.weigh(), int(cores))),
        "outputs": sorted(str(plan.folder / name) for name in records.stored.outputs),
        "store": listing(store),
    }
    write_json(results.manifest(study, part, shard), manifest, indent=2)


def summarized(records: Any, cores: int, bandwidth: dict[str, dict[int, float]]) -> Any:
    from perflab.analysis.summary import summarize

    weighed, ids = records.weigh(), {None: None} | dict(enumerate(p.id for p in records.plan.points))
    evidence = {}
    for item, setback in zip(weighed, records.setbacks(weighed, cores), strict=True):
        point = replace(
            item.point, scaling_base=ids[item.point.scaling_base], baseline=ids[item.point.baseline]
        )
        evidence[point.id] = replace(item, point=point, setback=setback)
    return summarize(records.plan, evidence, records.stored.units, bandwidth, {})


def reduce(results: Results, study: str) -> None:
    from perflab.analysis.writing import write_table
    from perflab.sampling.records import Records

    records = Records.read(results, study)
    cores = read_json(max(results.manifests(study), key=lambda path: path.stat().st_mtime))["cores"]
    calibrations = [read_json(path) for path in results.calibrations()]
    bandwidth = {
        part: {int(threads): rate for threads, rate in calibration["bandwidth"].items()}
        for part, machine in (records.plan.parts or {"": records.plan.machine}).items()
        for calibration in calibrations
        if calibration.get("machine", machine) == machine
    }
    write_table(summarized(records, cores, bandwidth), results)
    log.debug(f"{study}: reduced {sum(map(len, records.histories))} launches")


def figure(results: Results, study: str, name: str, options: str = "null") -> None:
    """Without `options` from a config, those that the study was reduced with."""
    from perflab.analysis.tables import read_table
    from perflab.report.figures.drawing import draw_figure

    table, given = read_table(results, study), json.loads(options)
    draw_figure(table, results, name, table.figures.get(name, {}) if given is None else given)
    log.debug(f"{study}: drew {name}")


def report(results: Results, *studies: str) -> None:
    from perflab.analysis.tables import read_table
    from perflab.report.figures.canvas import NothingToShow
    from perflab.report.figures.drawing import make_figure
    from perflab.report.page import write_report

    tables, names = [read_table(results, study) for study in studies], dict[str, list[str]]()
    for table in tables:
        for name, options in table.figures.items():
            if not results.figure(table.name, name, "svg").exists():
                continue
            with suppress(NothingToShow):
                make_figure(table, name, options)
                names.setdefault(table.name, []).append(name)
    write_report(results, tables, names)
    log.debug(f"wrote {results.report}")
