"""Shows how long each thread worked, and how long it waited."""

from matplotlib.figure import Figure

from perflab.analysis.tables import StudyTable
from perflab.report import wording
from perflab.report.figures.arrangement import MAX_PANELS, Options
from perflab.report.figures.canvas import COLOURS, NothingToShow, caption, panels
from perflab.timers.model import THREAD


def figure(table: StudyTable, options: Options) -> Figure:
    # The seconds of each state, by point id and thread.
    times: dict[str, dict[str, dict[int, float]]] = {"busy": {}, "wait": {}}
    for metric in (metric for metric in table.metrics if metric.startswith(THREAD)):
        number, _, state = metric.removeprefix(THREAD).partition(":")
        for row in table.valid(metric) if number.isdecimal() and state in times else ():
            times[state].setdefault(row.point_id, {})[int(number)] = row.median
    if not times["busy"]:
        raise NothingToShow("No point tells the busy and waiting time of its threads.")
    most = max(map(len, times["busy"].values()))
    widest = [row for row in table.valid() if len(times["busy"].get(row.point_id, ())) == most]
    result, grid = panels([row.title for row in widest[:MAX_PANELS]], "thread", "")
    for row, axes in zip(widest, grid, strict=False):
        busy = times["busy"][row.point_id]
        waits = [times["wait"].get(row.point_id, {}).get(thread, 0.0) for thread in busy]
        divisor, unit = wording.scale(max(busy.values()) + max(waits), "s")
        working, waiting = ([seconds / divisor for seconds in some] for some in (busy.values(), waits))
        axes.bar([*busy], working, color=COLOURS[0], label="busy")
        axes.bar([*busy], waiting, bottom=working, color=COLOURS[4], label="waiting")
        axes.set_ylabel(f"{unit} per call")
        axes.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
        axes.grid(axis="x", visible=False)
    result.legend(*axes.get_legend_handles_labels(), loc="outside right center")
    note = "medians, of the points with the most threads"
    return caption(result, table, note, left_out=len(widest) - len(grid))
