"""A study's figures, by kind."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from perflab.analysis.tables import StudyTable
from perflab.errors import LabError, suggest
from perflab.report.figures.arrangement import Options
from perflab.report.figures.canvas import canvas, notice
from perflab.report.figures.charts import CHARTS
from perflab.report.figures.plotting import plot
from perflab.study.names import KINDS


def draw(table: StudyTable, name: str, options: dict[str, Any], paths: list[Path]) -> None:
    """A kind that is no chart is the function `figure` of the module of its name."""
    chosen = Options(**options)
    if not (kind := chosen.kind or (name if name in KINDS else chosen.metric and "metric")):
        raise LabError(f"{table.name} has no figure {name!r}; {suggest(name, {*KINDS, *table.figures})}")
    with canvas(paths) as save:
        if kind in CHARTS:
            chart = CHARTS[kind](table, chosen)
            save(plot(table, chart, chosen) if chart.rows else notice(f"{table.name}: {chart.absence}"))
        else:
            make: Callable[[StudyTable, Options], Figure] = import_module(f"{__package__}.{kind}").figure
            save(make(table, chosen))
