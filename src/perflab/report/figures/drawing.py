"""Draws a study's figures by their names, each as a PNG and an SVG."""

from collections.abc import Callable, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from perflab.analysis.tables import StudyTable
from perflab.errors import LabError, suggest
from perflab.report.figures.arrangement import Options
from perflab.report.figures.canvas import NothingToShow, canvas, notice
from perflab.report.figures.charts import CHARTS
from perflab.report.figures.plotting import plot
from perflab.store.layout import Results
from perflab.study.names import KINDS


def draw_figures(
    table: StudyTable, results: Results, options_by_name: Mapping[str, Mapping[str, Any]]
) -> list[str]:
    """Draws those figures that have something to show and returns their names. The others' files are removed."""
    drawn = []
    for name, options in options_by_name.items():
        try:
            with canvas(_paths(table, results, name)) as save:
                save(make_figure(table, name, options))
            drawn.append(name)
        except NothingToShow:
            for path in _paths(table, results, name):
                path.unlink(missing_ok=True)
    return drawn


def draw_figure(table: StudyTable, results: Results, name: str, options: Mapping[str, Any]) -> None:
    """Draws a figure that was asked for by name. If it has nothing to show, its files say why."""
    with canvas(_paths(table, results, name)) as save:
        try:
            save(make_figure(table, name, options))
        except NothingToShow as reason:
            save(notice(f"{table.name}: {reason}"))


def make_figure(table: StudyTable, name: str, options: Mapping[str, Any]) -> Figure:
    """Returns a figure, or raises NothingToShow. A kind that is not in CHARTS has a module of its name."""
    chosen = Options(**options)
    if not (kind := chosen.kind or (name if name in KINDS else chosen.metric and "metric")):
        raise LabError(f"{table.name} has no figure {name!r}; {suggest(name, {*KINDS, *table.figures})}")
    if kind in CHARTS:
        return plot(table, CHARTS[kind](table, chosen), chosen)
    make: Callable[[StudyTable, Options], Figure] = import_module(f"{__package__}.{kind}").figure
    return make(table, chosen)


def _paths(table: StudyTable, results: Results, name: str) -> list[Path]:
    return [results.figure(table.name, name, ending) for ending in ("png", "svg")]
