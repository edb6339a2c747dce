"""Which steps are out of date, judged by what the results hold and never by Snakemake's own records.

A stale step is cheap: the keys decide what is measured.
"""

import os
import re
from pathlib import Path
from typing import Any

from perflab.files import read_json, stamp
from perflab.measure.layout import Results
from perflab.measure.store import listing
from perflab.study.config import Definition


def _read(path: Path) -> dict[str, Any]:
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


def stale_machine_steps(results: Results, machine: dict[str, Any], cores: int) -> set[str]:
    calibration = _read(results.calibration)
    calibrated = calibration.get("machine") == machine and calibration["cores"] >= min(
        cores, machine["cores"]
    )
    return {
        step
        for step, fresh in (("detect", _read(results.machine) == machine), ("calibrate", calibrated))
        if not fresh
    }


def stale_study_steps(
    results: Results, definition: Definition, machine: dict[str, Any], cores: int, surroundings: str
) -> set[str]:
    study = definition.name
    plan, prepared, manifest = (
        _read(path(study)) for path in (results.plan, results.prepared, results.manifest)
    )
    outputs = {os.path.normpath(path) for path in manifest.get("outputs", ())}
    builds = [setup["build"] for setup in prepared.get("setups", {}).values()]
    fresh = {
        "plan": plan.get("fingerprint") == definition.fingerprint and plan["machine"] == machine,
        "prepare": prepared.get("surroundings") == surroundings
        and all(stamp(path) == state for path, state in prepared["watched"].items() if path not in outputs)
        and not any(build["problem"] for build in builds),
        "measure": manifest.get("store") == listing(results.store(study))
        and not manifest["bad"]
        and cores < (manifest["needs_cores"] or cores + 1),
    }
    return {step for step, is_fresh in fresh.items() if not is_fresh}
