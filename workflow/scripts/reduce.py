"""Computes a study's statistics, writes its tables, and prints the main one."""

from pathlib import Path

from perflab.workflow.job import run_job
from perflab import lab
from perflab.analysis.writing import write_table
from perflab.lab.freshness import write_receipt
from perflab.lab.measured import Measured
from perflab.plan.plan import Plan
from perflab.report.terminal import print_study
from perflab.store.layout import Results


def reduce(study: str, measured: list[Path], results: Results) -> None:
    """A study that is only being redrawn names no jobs, and is reduced from those of its last run."""
    for path in {*results.manifests(study)} - {*measured} if measured else ():
        path.unlink()  # it is of a shard or a node type that the study no longer has
    whole, jobs = Plan.read(results.plan(study)), [*map(Measured.read, results.manifests(study))]
    write_table(table := lab.reduce(whole, jobs, results), results)
    write_receipt(whole, jobs, results, table)
    print_study(table)


run_job(reduce)
