"""A study's figures, by name."""

from pathlib import Path

from matplotlib.figure import Figure

from perflab.analysis.canvas import canvas, notice
from perflab.analysis.phases import phases_figure
from perflab.analysis.placement import placement_figure
from perflab.analysis.scaling import CHARTS, chart_figure
from perflab.analysis.tables import StudyTable
from perflab.binding.planner import Placement
from perflab.hardware.machine import Machine


def draw(table: StudyTable, name: str, paths: list[Path]) -> None:
    with canvas(paths) as save:
        save(chart_figure(table, name) if name in CHARTS else _OTHERS[name](table))


def _placement(table: StudyTable) -> Figure:
    if not table.placements:
        return notice(f"{table.name}: no point is pinned.")
    plans = {
        title: [Placement(tuple(cpus), (), None, None) for cpus in ranks]
        for title, ranks in table.placements.items()
    }
    return placement_figure(Machine.from_json(table.machine["hardware"]), plans)


_OTHERS = {"placement": _placement, "phases": phases_figure}
