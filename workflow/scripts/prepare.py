"""Builds what a study's points need."""

from pathlib import Path

from perflab.workflow.job import run_job
from perflab import lab
from perflab.plan.plan import Plan
from perflab.store.layout import Results
from perflab.workflow.cluster import require_same_nodes


def prepare(plan: Path, part: str, results: Results, prepared: Path) -> None:
    own = Plan.read(plan).of(part)
    require_same_nodes(own.machine)
    lab.prepare(own, results).write(prepared)


run_job(prepare)
