"""Measures the memory bandwidth by thread count."""

from pathlib import Path

from perflab.workflow.job import run_job
from perflab.files import read_json
from perflab.lab import engine
from perflab.store.layout import Results
from perflab.workflow.cluster import require_same_nodes


def calibrate(machine: Path, results: Results, cores: int, site: str) -> None:
    require_same_nodes(record := read_json(machine))
    engine.calibrate(record, results, cores, site)


run_job(calibrate, alone=True)
