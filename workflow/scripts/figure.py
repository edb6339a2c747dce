"""Draws one figure that was asked for by name."""

from typing import Any

from perflab.workflow.job import run_job
from perflab.analysis.tables import read_table
from perflab.report.figures.drawing import draw_figure
from perflab.store.layout import Results


def figure(study: str, name: str, options: dict[str, Any], results: Results) -> None:
    table = read_table(results, study)
    draw_figure(table, results, name, (options[study] or table.figures).get(name, {}))


run_job(figure)
