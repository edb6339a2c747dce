"""Shows where the time of each point goes, and how each region scales."""

from typing import Any

from matplotlib.figure import Figure

from perflab.analysis.laws import ScalingGroup, scaling_groups
from perflab.analysis.tables import StudyTable
from perflab.report import wording
from perflab.report.figures.arrangement import Options
from perflab.report.figures.canvas import COLOURS, NothingToShow, draw_speedups, wrapped
from perflab.study.columns import Row
from perflab.timers.model import REGION

_MAX_POINTS, _MAX_PANELS, _MAX_REGIONS = 24, 4, 6
_SLACK = 1.05  # the medians of the parts need not add up to the median of the whole
Phases = dict[str, float]  # seconds by region


def figure(table: StudyTable, options: Options) -> Figure:
    timed = {row.point_id for name in table.metrics if name.startswith(REGION) for row in table.valid(name)}
    if not (rows := [row for row in table.valid() if row.point_id in timed]):
        raise NothingToShow(
            "No regions. Use perflab.region in a function, or `timers` or `region:` metrics for a command."
        )
    if len(rows) > _MAX_POINTS:
        extremes = [pick(row.point_workers for row in rows) for pick in (min, max)]
        rows = [row for row in rows if row.point_workers in extremes][:_MAX_POINTS]
    # A summary may not say which regions nest. Those that add up to more than the whole must not be stacked.
    is_stacked = all(sum(table.phases(row.point_id).values()) <= _SLACK * row.median for row in rows)
    parts = [(table.phases if is_stacked else table.region_times)(row.point_id) for row in rows]
    totals = {name: sum(other.get(name, 0) for other in parts) for part in parts for name in part}
    names = sorted(totals, key=totals.__getitem__, reverse=True)[:_MAX_REGIONS]
    groups = [g for g in scaling_groups(table) if all(row.point_id in timed for row in g.rows)][:_MAX_PANELS]
    height = 1.4 + len(rows) * (0.3 if is_stacked else 0.12 * (len(names) + 1))
    figure = Figure(figsize=(9, max(height, 2.4) + 2.6 * bool(groups)), layout="constrained")
    grid = figure.add_gridspec(1 + bool(groups), height_ratios=[max(height - 1, 1.4), *[2.2] * bool(groups)])
    _bars(axes := figure.add_subplot(grid[0]), rows, parts, names, is_stacked)
    if groups:
        panels = grid[1].subgridspec(1, len(groups))
        for place, group in enumerate(groups):
            _speedups(
                figure.add_subplot(panels[place], ylabel="speed-up of each region" * (not place)),
                table,
                group,
                names,
            )
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right upper")
    left_out = len(table.valid()) - len(rows)
    figure.suptitle(table.name + f" ({left_out} more points not shown)" * bool(left_out), fontweight="bold")
    return figure


def _bars(axes: Any, rows: list[Row], parts: list[Phases], names: list[str], is_stacked: bool) -> None:
    """Draws the named regions of each point. If times differ too much for one scale, each bar shows shares."""
    walls = [row.median for row in rows]
    if is_stacked and max(walls) > 30 * min(walls):
        divisors, unit = [wall / 100 for wall in walls], "% of each"
        labels = [f"{row.title} ({wording.estimate(row.median, unit='s')})" for row in rows]
    else:
        divisor, unit = wording.scale(max(walls), "s")
        divisors, labels = [divisor] * len(rows), [row.title for row in rows]
    ends, thickness = [0.0] * len(rows), 0.7 if is_stacked else 0.8 / len(names)
    for number, name in enumerate(names):
        widths = [part.get(name, 0.0) / divisor for part, divisor in zip(parts, divisors, strict=True)]
        places = [k + (0 if is_stacked else (number + 0.5) * thickness - 0.4) for k in range(len(rows))]
        # A label that starts with an underscore would be left out of the legend.
        axes.barh(places, widths, thickness, ends, color=COLOURS[number], label=f" {wrapped(name, 32)}")
        ends = [end + width * is_stacked for end, width in zip(ends, widths, strict=True)]
    if is_stacked:
        rest = [max(0.0, wall / by - end) for wall, by, end in zip(walls, divisors, ends, strict=True)]
        axes.barh(range(len(rows)), rest, thickness, ends, color="0.85", label=" all else")
    axes.set_yticks(range(len(rows)), [wrapped(label, 48) for label in labels], fontsize=8)
    axes.invert_yaxis()
    axes.grid(axis="y", visible=False)
    meaning = "without nested regions" if is_stacked else "side by side, as they overlap"
    axes.set_xlabel(f"median time per call ({unit}), {meaning}")


def _speedups(axes: Any, table: StudyTable, group: ScalingGroup, names: list[str]) -> None:
    """Draws the speed-up of each named region over the points of one group."""
    for name, colour in zip(names, COLOURS, strict=False):
        found = (table.find(row.point_id, REGION + name) for row in group.rows)
        draw_speedups(axes, [row for row in found if row and row.has_speedup], "o-", colour)
    counts = [row.point_workers for row in group.rows]
    axes.plot(counts, [count / counts[0] for count in counts], ":", color="0.5")
    axes.set(xlabel="threads × ranks", ylim=(0, 1.3 * counts[-1] / counts[0]))
    axes.set_title(wrapped(group.title, 30), fontsize=8)
