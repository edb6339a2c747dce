"""What each rule does. A step imports only what it needs, as every job is a process of its own."""

import logging
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from perflab.files import read_json, write_json
from perflab.measure.layout import Results

FIGURES = "time", "speedup", "efficiency", "phases", "placement"
log = logging.getLogger("perflab")


def detect(results: Results) -> None:
    from perflab.hardware import record

    machine = record.detect()
    write_json(results.machine, machine, indent=2)
    log.info(f"machine: {machine['model']}, {machine['cores']} usable cores")
    for note in record.advice(machine):
        log.info(f"machine: {note}")


def calibrate(results: Results, cores: str) -> None:
    from perflab.measure import calibration, measuring, prepare
    from perflab.measure.launcher import Launcher
    from perflab.measure.plan import make_plan
    from perflab.measure.records import Records
    from perflab.measure.store import Writer

    machine = read_json(results.machine)
    plan = make_plan(calibration.calibration_study(results), machine)
    store = results.store(plan.study)
    records = Records(plan, prepare.prepare(plan, results, None), store)
    writer = Writer(store, records.stored, records.keys, machine)
    measuring.measure(records, measuring.invocations(records, results), writer, Launcher(results), int(cores))
    content = {
        "unit": "B/s",
        "bandwidth": calibration.bandwidths(records),
        "cores": int(cores),
        "machine": machine,
    }
    write_json(results.calibration, content, indent=2)


def plan(results: Results, study: str, config: str) -> None:
    from perflab.measure.plan import make_plan
    from perflab.study.config import read_config

    (definition,) = (definition for definition in read_config(Path(config))[1] if definition.name == study)
    planned = make_plan(definition, read_json(results.machine))
    planned.write(results.plan(study))
    log.debug(f"{study}: {len(planned.points)} points")


def prepare(results: Results, study: str, cores: str, surroundings: str) -> None:
    from perflab.measure import measuring, prepare
    from perflab.measure.launcher import Launcher
    from perflab.measure.plan import Plan
    from perflab.measure.records import Records

    plan = Plan.read(results.plan(study))
    with closing(Launcher(results)) as launcher:
        prepared = replace(prepare.prepare(plan, results, launcher), surroundings=surroundings)
        if plan.method.kernel:
            measuring.warm_caches(
                Records(plan, prepared, results.store(study)), results, launcher, int(cores)
            )
    prepared.write(results.prepared(study))
    log.debug(
        f"{study}: {len(prepared.setups)} distinct sets of files, {len(prepared.watched)} paths watched"
    )


def measure(results: Results, study: str, cores: str) -> None:
    from perflab.measure import calibration, measuring
    from perflab.measure.launcher import Launcher
    from perflab.measure.records import Records, count_bad
    from perflab.measure.store import Writer, listing

    records, store = Records.read(results, study), results.store(study)
    plan = records.plan
    roofline = read_json(results.calibration) if plan.method.kernel else {"bandwidth": {}}
    launcher = Launcher(results, partial(calibration.roofline_hint, roofline))
    writer = Writer(store, records.stored, records.keys, plan.machine)
    measuring.measure(records, measuring.invocations(records, results), writer, launcher, int(cores))
    manifest = {
        "cores": int(cores),
        "needs_cores": min(
            (p.workers for p in plan.points if p.cpus and p.workers > int(cores)), default=None
        ),
        "bad": count_bad(plan, records.setbacks(records.weigh(), int(cores))),
        "outputs": sorted(str(plan.folder / name) for name in records.stored.outputs),
        "store": listing(store),
    }
    write_json(results.manifest(study), manifest, indent=2)


def reduce(results: Results, study: str) -> None:
    from perflab.analysis.summary import Summary
    from perflab.analysis.writing import write_tables
    from perflab.measure.records import Records

    records = Records.read(results, study)
    write_tables(Summary(records, read_json(results.manifest(study))["cores"]), records.plan, results)
    log.debug(f"{study}: reduced {sum(map(len, records.histories))} launches")


def figure(results: Results, study: str, name: str) -> None:
    from perflab.analysis.figures import draw
    from perflab.analysis.tables import read_table

    draw(read_table(results, study), name, [results.figure(study, name, suffix) for suffix in ("png", "svg")])
    log.debug(f"{study}: drew {name}")


def report(results: Results, *studies: str) -> None:
    from perflab.analysis.report import write_report

    write_report(results, studies, FIGURES)
    log.debug(f"wrote {results.report}")
