"""Shows what each core did during one profiled launch."""

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from perflab.analysis.tables import StudyTable
from perflab.profiling import profile
from perflab.report import wording
from perflab.report.explanation import short_name, widest_points
from perflab.report.figures.arrangement import Options
from perflab.report.figures.canvas import COLOURS, caption, panels, wrapped
from perflab.report.figures.losses import profiled_panels

_STATES = {
    profile.OTHER_MARK: ("other functions", "#6B4E16"),
    profile.MPI_MARK: ("in MPI", "0.55"),
    profile.RUNTIME_MARK: ("in the threading runtime", "0.8"),
    profile.ASLEEP_MARK: ("not running", "white"),
}


def figure(table: StudyTable, options: Options) -> Figure:
    profiled_panels(table)
    row = widest_points(table)[0]
    timeline = table.losses[row.point_id].timeline
    assert timeline
    named = enumerate(zip(map(short_name, timeline.functions), COLOURS, strict=False))
    states = {chr(ord("A") + place): state for place, state in named} | _STATES
    divisor, unit = wording.scale(timeline.seconds, "s")
    count = len(timeline.cpus)
    result, (axes,) = panels([row.title], f"time ({unit})", "CPU", 7.0, max(1.8, 0.14 * count))
    colours = {mark: to_rgb(colour) for mark, (_, colour) in states.items()}
    picture = np.array([[colours[mark] for mark in marks] for marks in timeline.rows])
    extent = 0, timeline.seconds / divisor, count - 0.5, -0.5
    axes.imshow(picture, aspect="auto", interpolation="nearest", extent=extent)
    axes.hlines(np.arange(count - 1) + 0.5, *extent[:2], color="white", linewidth=0.8)
    axes.set_yticks(range(count), [*map(str, timeline.cpus)], fontsize=7)
    axes.grid(visible=False)
    present = {*"".join(timeline.rows)}
    keys = [
        Patch(facecolor=colour, edgecolor="0.6", label=f" {wrapped(name, 30)}")
        for mark, (name, colour) in states.items()
        if mark in present
    ]
    result.legend(handles=keys, loc="outside right center", fontsize=7)
    return caption(
        result, table, f"one typical profiled launch, at {len(timeline.rows[0])} evenly spaced moments"
    )
