"""How long each thread worked, and how long it waited."""

from matplotlib.figure import Figure

from perflab.analysis.tables import StudyTable
from perflab.report import wording
from perflab.report.figures.arrangement import MAX_PANELS, Options
from perflab.report.figures.canvas import COLOURS, caption, notice, panels
from perflab.timers.model import THREAD


def figure(table: StudyTable, options: Options) -> Figure:
    times: dict[str, dict[str, dict[int, float]]] = {}
    for row in (row for row in table.rows if row["metric"].startswith(THREAD)):
        thread, _, state = row["metric"].removeprefix(THREAD).partition(":")
        if thread.isdecimal() and state in ("busy", "wait"):
            times.setdefault(table.point(row), {"busy": {}, "wait": {}})[state][int(thread)] = row["median"]
    if not times:
        return notice(f"{table.name}: no point tells the busy and waiting time of its threads.")
    most = max(len(states["busy"]) for states in times.values())
    widest = [point for point, states in times.items() if len(states["busy"]) == most]
    result, grid = panels(widest[:MAX_PANELS], "thread", "")
    for point, axes in grid.items():
        busy, wait = (
            times[point]["busy"],
            [times[point]["wait"].get(thread, 0.0) for thread in times[point]["busy"]],
        )
        divisor, unit = wording.scale(max(busy.values()) + max(wait), "s")
        working = [seconds / divisor for seconds in busy.values()]
        axes.bar([*busy], working, color=COLOURS[0], label="busy")
        axes.bar(
            [*busy],
            [seconds / divisor for seconds in wait],
            bottom=working,
            color=COLOURS[4],
            label="waiting",
        )
        axes.set_ylabel(f"{unit} per call")
        axes.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
        axes.grid(axis="x", visible=False)
    result.legend(*axes.get_legend_handles_labels(), loc="outside right center")
    return caption(
        result, table, "medians, of the points with the most threads", left_out=len(widest) - len(grid)
    )
