"""Which steps are out of date, judged by what the results hold and never by Snakemake's own records.

A stale step is cheap: the keys decide what is measured.
"""

import os
import re
import sys
from pathlib import Path
from typing import Any

from perflab.files import read_json, stamp
from perflab.hardware.record import detect
from perflab.store.layout import Results
from perflab.store.store import listing
from perflab.study.config import Definition
from perflab.workflow.jobs import Part

Record = dict[str, Any]


def read_if_there(path: Path) -> Record:
    try:
        return dict(read_json(path))
    except (OSError, ValueError):
        return {}


def reported_studies(results: Results) -> list[str]:
    """Those in the report, which another config may have written."""
    if not results.report.exists():
        return []
    with results.report.open(encoding="utf-8") as page:
        title = re.search(r"<title>perflab: (.*)</title>", page.read(100_000))
    return title[1].split(", ") if title else []


def expected_record(stored: Record, request: Record) -> Record:
    """What `detect` would write, as far as that can be told from here; empty if it cannot."""
    kept = stored if stored.get("request") == request else {}
    if "slurm" in request:
        return kept
    # Under conda, these are the environment's to tell.
    theirs = {name: kept[name] for name in ("software", "gpu_details") if name in kept}
    return detect() | theirs | ({"request": request} if request else {})


def stale_machine_steps(results: Results, site: str, machine: Record, cores: int) -> set[str]:
    calibration = read_if_there(results.calibration(site))
    fresh = {
        "detect": machine and read_if_there(results.machine(site)) == machine,
        "calibrate": calibration.get("machine") == machine
        and calibration["cores"] >= min(cores, machine["cores"]),
    }
    return {step for step, is_fresh in fresh.items() if not is_fresh}


def stale_study_steps(
    results: Results,
    definition: Definition,
    parts: dict[str, Part],
    machines: dict[str, Record],
    cores: int,
    surroundings: str,
) -> set[str]:
    study, records = definition.name, [machines[part.site] for part in parts.values()]
    plan = read_if_there(results.plan(study))
    manifests = [
        read_if_there(results.manifest(study, name, shard))
        for name, part in parts.items()
        for shard in part.shards
    ]
    outputs = {os.path.normpath(path) for manifest in manifests for path in manifest.get("outputs", ())}
    # A login node has system files of its own. A job notices a change in its node's before it stores a launch.
    on_slurm = "slurm" in records[0].get("request", {})
    visible = tuple(map(str, (definition.folder, Path.cwd(), Path.home(), sys.prefix))) if on_slurm else ("",)

    def is_prepared(prepared: Record) -> bool:
        return (
            prepared.get("surroundings") == surroundings
            and all(
                stamp(path) == state
                for path, state in prepared["watched"].items()
                if path not in outputs and path.startswith(visible)
            )
            and not any(setup["build"]["problem"] for setup in prepared["setups"].values())
        )

    fresh = {
        "plan": plan.get("fingerprint") == definition.fingerprint
        and ([*plan.get("parts", {}).values()] or [plan["machine"]]) == records,
        "prepare": all(is_prepared(read_if_there(results.prepared(study, name))) for name in parts),
        # Of jobs that ran side by side, only the last has seen the whole store.
        "measure": all(manifests)
        and listing(results.store(study)) in [manifest["store"] for manifest in manifests]
        and all(
            not manifest["bad"] and cores < (manifest["needs_cores"] or cores + 1) for manifest in manifests
        ),
    }
    return {step for step, is_fresh in fresh.items() if not is_fresh}
