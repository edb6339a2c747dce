"""Where the time of each point goes, and how each timer scales."""

from typing import Any

from matplotlib.figure import Figure

from perflab.analysis.laws import scaling_groups, workers
from perflab.analysis.tables import Row, StudyTable
from perflab.report import wording
from perflab.report.figures.arrangement import Options
from perflab.report.figures.canvas import COLOURS, notice, wrapped
from perflab.study.names import describe
from perflab.timers.model import REGION

_MAX_POINTS, _MAX_PANELS = 24, 4
_SLACK = 1.05  # medians of parts need not add up to the median of the whole


def figure(table: StudyTable, options: Options) -> Figure:
    if not table.has_regions:
        return notice(
            f"{table.name}: no regions. Use perflab.region in a function, or `timers: teuchos` for a command."
        )
    rows: dict[str, dict[str, Row]] = {}
    for row in table.rows:
        if row["median"] is not None:
            rows.setdefault(describe(table.labels(row)), {})[row["metric"]] = row
    every = {
        point: metrics for point, metrics in rows.items() if any(name.startswith(REGION) for name in metrics)
    }
    counts = sorted({workers(metrics["wall_time"]) for metrics in every.values()})
    ends = [
        point for point, metrics in every.items() if workers(metrics["wall_time"]) in (counts[0], counts[-1])
    ]
    rows = {
        point: every[point] for point in (list(every) if len(every) <= _MAX_POINTS else ends[:_MAX_POINTS])
    }
    totals = {
        point: {
            name.removeprefix(REGION): row["median"]
            for name, row in metrics.items()
            if name.startswith(REGION)
        }
        for point, metrics in rows.items()
    }
    parts = {point: table.phases(point) for point in rows}
    walls = {point: metrics["wall_time"]["median"] for point, metrics in rows.items()}
    # A table does not say which timers nest. Those that add up to more than the whole must not be stacked.
    stacked = all(sum(parts[point].values()) <= _SLACK * walls[point] for point in rows)
    parts = parts if stacked else totals
    weight = {name: sum(p.get(name, 0) for p in parts.values()) for part in parts.values() for name in part}
    names = sorted(weight, key=weight.__getitem__, reverse=True)[:6]
    groups = {
        title: [every[table.point(row)] for row in group]
        for title, group in scaling_groups(table).items()
        if all(table.point(row) in every for row in group)
    }
    groups = dict([*groups.items()][:_MAX_PANELS])
    height = 1.4 + len(rows) * (0.3 if stacked else 0.12 * (len(names) + 1))
    figure = Figure(figsize=(9, max(height, 2.4) + 2.6 * bool(groups)), layout="constrained")
    grid = figure.add_gridspec(1 + bool(groups), height_ratios=[max(height - 1, 1.4), *[2.2] * bool(groups)])
    axes = figure.add_subplot(grid[0])
    _bars(axes, parts, walls, names, stacked)
    if groups:
        panels = grid[1].subgridspec(1, len(groups))
        for place, (title, points) in enumerate(groups.items()):
            _speedups(figure.add_subplot(panels[place]), title, points, names, not place)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right upper")
    left_out = sum(row["median"] is not None for row in table.of("wall_time")) - len(rows)
    figure.suptitle(table.name + f" ({left_out} more points not shown)" * bool(left_out), fontweight="bold")
    return figure


def _bars(
    axes: Any, parts: dict[str, dict[str, float]], walls: dict[str, float], names: list[str], stacked: bool
) -> None:
    # Where times differ too much for one scale, each bar shows shares of its own.
    relative = stacked and max(walls.values()) > 30 * min(walls.values())
    divisor, unit = (0.01, "% of each") if relative else wording.scale(max(walls.values()), "s")
    labels = [
        f"{point} ({wording.estimate(wall, unit='s')})" if relative else point
        for point, wall in walls.items()
    ]
    if relative:
        parts = {
            point: {name: seconds / walls[point] for name, seconds in part.items()}
            for point, part in parts.items()
        }
        walls = dict.fromkeys(walls, 1.0)
    ends = [0.0] * len(parts)
    for number, name in enumerate(names):
        widths = [part.get(name, 0.0) / divisor for part in parts.values()]
        thickness = 0.7 if stacked else 0.8 / len(names)
        places = [k + (0 if stacked else (number + 0.5) * thickness - 0.4) for k in range(len(parts))]
        # A label that starts with an underscore would be left out of the legend.
        axes.barh(places, widths, thickness, ends, color=COLOURS[number], label=f" {wrapped(name, 32)}")
        ends = [end + width * stacked for end, width in zip(ends, widths, strict=True)]
    if stacked:
        rest = [max(0.0, wall / divisor - end) for wall, end in zip(walls.values(), ends, strict=True)]
        axes.barh(range(len(parts)), rest, 0.7, ends, color="0.85", label=" all else")
    axes.set_yticks(range(len(parts)), [wrapped(label, 48) for label in labels], fontsize=8)
    axes.invert_yaxis()
    axes.grid(axis="y", visible=False)
    meaning = "without nested regions" if stacked else "side by side, as they overlap"
    axes.set_xlabel(f"median time per call ({unit}), {meaning}")


def _speedups(axes: Any, title: str, points: list[dict[str, Row]], names: list[str], first: bool) -> None:
    for number, name in enumerate(names):
        rows = sorted(
            (p[REGION + name] for p in points if p.get(REGION + name, {}).get("speedup")), key=workers
        )
        axes.plot(
            [*map(workers, rows)], [row["speedup"] for row in rows], "o-", color=COLOURS[number], markersize=3
        )
        for row in (row for row in rows if row["speedup_low"] is not None):
            axes.vlines(
                workers(row), row["speedup_low"], row["speedup_high"], color=COLOURS[number], alpha=0.6
            )
    counts = sorted(workers(point["wall_time"]) for point in points)
    axes.plot(counts, [count / counts[0] for count in counts], ":", color="0.5")
    axes.set(xlabel="threads × ranks", ylabel="speed-up" * first, ylim=(0, 1.3 * counts[-1] / counts[0]))
    axes.xaxis.get_major_locator().set_params(integer=True)
    axes.set_title(wrapped(title, 30), fontsize=8)
