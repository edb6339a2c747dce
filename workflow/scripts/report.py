"""Draws all figures that have something to show, and writes the report."""

from typing import Any

from perflab.workflow.job import run_job
from perflab.analysis.tables import read_table
from perflab.report.contents import update_figures
from perflab.report.page import write_report
from perflab.store.layout import Results


def report(options: dict[str, Any], results: Results) -> None:
    tables = [read_table(results, study) for study in options]
    figures = {t.name: update_figures(t, results, options[t.name] or t.figures) for t in tables}
    write_report(results, tables, figures)


run_job(report)
