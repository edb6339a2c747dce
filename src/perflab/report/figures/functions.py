"""Shows how each of the largest functions scales, counting the waits that it causes as its own time."""

from matplotlib.figure import Figure

from perflab.analysis.tables import StudyTable
from perflab.report.explanation import short_name
from perflab.report.figures.arrangement import MAX_PANELS, Options
from perflab.report.figures.canvas import COLOURS, MARKERS, NothingToShow, caption, panels, wrapped
from perflab.report.figures.losses import profiled_panels

_SMALLEST = 0.02  # of the wall time on the most cores


def figure(table: StudyTable, options: Options) -> Figure:
    groups = [group for group in profiled_panels(table) if len(group.rows) > 1]
    if not groups:
        raise NothingToShow("A function's scaling needs profiles at two counts of threads or ranks.")
    shown = groups[:MAX_PANELS]
    sizes: dict[str, float] = {}
    for row in (group.rows[-1] for group in shown):
        for cost in table.losses[row.point_id].costs:
            sizes[cost.function] = max(sizes.get(cost.function, 0.0), cost.seconds / row.median)
    names = sorted((n for n in sizes if sizes[n] >= _SMALLEST), key=lambda n: -sizes[n])[: len(COLOURS)]
    result, grid = panels([group.title for group in shown], "cores", "speed-up of each function", 4.2, 3.0)
    keys = {}
    for group, axes in zip(shown, grid, strict=True):
        points = [table.losses[row.point_id] for row in group.rows]
        for name, colour, marker in zip(names, COLOURS, MARKERS, strict=False):
            found = [(p.cores, *cost[4:7]) for p in points for cost in p.costs if cost.function == name]
            if found:
                cores, speedups, lows, highs = zip(*found, strict=True)
                (keys[name],) = axes.plot(
                    cores, speedups, marker=marker, markersize=3, color=colour, gid=name
                )
                axes.vlines(cores, lows, highs, color=colour, alpha=0.6)
        counts = [point.cores for point in points]
        axes.plot(counts, [count / counts[0] for count in counts], ":", color="0.5")
        axes.set_ylim(0, 1.3 * counts[-1] / counts[0])
        axes.xaxis.get_major_locator().set_params(integer=True)
    labels = [f" {wrapped(short_name(name), 30)} ({sizes[name]:.0%})" for name in keys]
    result.legend([*keys.values()], labels, loc="outside right center", fontsize=7)
    note = "a function's time includes the waits that it causes; in brackets, its share of the time on the most cores"
    return caption(result, table, note, left_out=sum(len(group.rows) for group in groups[MAX_PANELS:]))
