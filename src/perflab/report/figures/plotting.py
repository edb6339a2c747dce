"""Draws a chart: estimates with their 95% intervals, over whatever axes a study has."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from perflab.analysis.tables import Row, StudyTable
from perflab.report.figures.arrangement import Arrangement, Options, arrange
from perflab.report.figures.canvas import COLOURS, MARKERS, caption, label_categories, panels, wrapped
from perflab.study.names import SCALED

_DASHES = "-", "--", "-.", (0, (4, 1, 1, 1, 1, 1))
_ALIKE = 5
Estimate = tuple[float, float | None, float | None]


@dataclass(frozen=True)
class Chart:
    label: str
    rows: list[Row]
    estimate: Callable[[Row], Estimate]
    bound: Callable[[Row], float] | None = None  # such as what perfect scaling would give
    bound_label: str = "ideal"
    absence: str = "No point has a valid measurement."
    note: str = ""
    prefer_x: tuple[str, ...] = SCALED


def plot(table: StudyTable, chart: Chart, options: Options) -> Figure:
    plan = arrange(table, chart.rows, chart.prefer_x, options)
    width = max(3.0, 0.25 * len(plan.values[plan.x]) if plan.x and not plan.numeric else 0)
    figure, grid = panels(
        [*plan.panels], plan.x or "", chart.label, min(width, 18 / plan.across), across=plan.across
    )
    estimates = {title: [*map(chart.estimate, rows)] for title, rows in plan.panels.items()}
    peaks = [max(value for value, _, _ in some) for some in estimates.values()]
    for title, axes in grid.items():
        _panel(axes, chart, plan, plan.panels[title])
        if options.log or not chart.bound:  # one scale for all panels, unless that would flatten some
            alike = max(peaks) <= _ALIKE * min(peaks)
            _scale_y(
                axes, [*itertools.chain(*estimates.values())] if alike else estimates[title], options.log
            )
    if chart.bound and not options.log:  # a wide interval of a few launches must not flatten everything else
        tops = [
            (max(chart.estimate(row)[0], chart.bound(row)), chart.estimate(row)[2] or 0) for row in chart.rows
        ]
        highest, reach = map(max, zip(*tops, strict=True))
        for axes in grid.values():
            axes.set_ylim(0, 1.06 * max(highest, min(reach, 1.5 * highest)))
    if handles := _legend(chart, plan):
        figure.legend(handles=handles, loc="outside right center")
    missing = len(table.of("wall_time")) - len(chart.rows)
    absent = f"{missing} of the points {'has' if missing == 1 else 'have'} no value" * bool(missing)
    return caption(figure, table, "bars are 95% intervals", chart.note, absent, left_out=plan.left_out)


def _look(colour: int, style: int) -> dict[str, Any]:
    face = "white" if style % 2 else COLOURS[colour]
    return {
        "color": COLOURS[colour],
        "marker": MARKERS[colour],
        "linestyle": _DASHES[style],
        "markerfacecolor": face,
    }


def _panel(axes: Any, chart: Chart, plan: Arrangement, rows: list[Row]) -> None:
    labels = plan.values[plan.x] if plan.x else [""]
    places = {label: float(label) if plan.numeric else float(place) for place, label in enumerate(labels)}
    series: dict[tuple[int, int], list[tuple[float, Row]]] = {}
    for row in rows:
        colour, style = (
            plan.values[axis].index(row[axis]) if axis else 0 for axis in (plan.colour, plan.style)
        )
        series.setdefault((colour, style), []).append((places[row[plan.x] if plan.x else ""], row))
    for number, (key, points) in enumerate(sorted(series.items())):
        points.sort(key=lambda point: point[0])
        shift = 0 if plan.numeric else 0.6 * ((number + 0.5) / len(series) - 0.5)
        xs, estimates = [x + shift for x, _ in points], [chart.estimate(row) for _, row in points]
        look = _look(*key) | ({} if plan.numeric else {"linestyle": "none"})
        axes.plot(
            xs, [y for y, _, _ in estimates], markersize=4 if len(xs) < 40 else 1, linewidth=1.2, **look
        )
        if bars := [
            (x, low, high) for x, (_, low, high) in zip(xs, estimates, strict=True) if low is not None
        ]:
            axes.vlines(*zip(*bars, strict=True), color=look["color"], linewidth=1.5, alpha=0.6)
    if chart.bound:
        _bounds(
            axes,
            {
                key: [(x, float(f"{chart.bound(row):.6g}")) for x, row in points]
                for key, points in series.items()
            },
            plan,
        )
    _scale_x(axes, plan, places)


def _bounds(axes: Any, bounds: dict[tuple[int, int], list[tuple[float, float]]], plan: Arrangement) -> None:
    """In grey if all series share them."""
    shared = sorted({point for points in bounds.values() for point in points})
    one = len({x for x, _ in shared}) == len(shared)
    for colour, points in (
        [("0.35", shared)] if one else [(COLOURS[key[0]], points) for key, points in bounds.items()]
    ):
        look = {"color": colour, "linestyle": ":", "linewidth": 1.6, "zorder": 1.9}
        if len({y for _, y in points}) == 1:
            axes.axhline(points[0][1], **look)
        elif plan.numeric:
            axes.plot(*zip(*points, strict=True), **look)
        else:
            axes.hlines(
                [y for _, y in points], *([x + end for x, _ in points] for end in (-0.4, 0.4)), **look
            )


def _scale_y(axes: Any, estimates: list[Estimate], log: bool | None) -> None:
    low, high = min(y for y, _, _ in estimates), max(y for y, _, _ in estimates)
    if low > 0 and (20 * low < high if log is None else log):
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(
            LogLocator(subs=(1, 2, 5) if high < 30 * low else (1, 3) if high < 1e3 * low else (1,))
        )
        axes.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axes.yaxis.set_minor_formatter(NullFormatter())
        axes.set_ylim(low / 1.6, high * 1.6)
    elif low >= 0 < high:
        axes.set_ylim(0, 1.08 * min(1.5 * high, max(top or y for y, _, top in estimates)))


def _scale_x(axes: Any, plan: Arrangement, places: dict[str, float]) -> None:
    low, high = min(places.values()), max(places.values())
    if plan.numeric and plan.x not in SCALED and 0 < 8 * low <= high and len(places) <= 40:
        axes.set_xscale("log")
        axes.minorticks_off()
    elif plan.numeric and low < high:
        axes.set_xlim(low - (high - low) / 20, high + (high - low) / 20)
    if not plan.numeric:
        label_categories(axes, [*places])
        axes.set_xlim(-0.5, high + 0.5)
    elif len(places) <= 8 and (axes.get_xscale() == "log" or high - low <= 24 * _closest(places)):
        axes.set_xticks(list(places.values()), list(places))
    elif axes.get_xscale() == "log":
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    elif plan.x in SCALED:
        axes.xaxis.get_major_locator().set_params(integer=True)


def _closest(places: dict[str, float]) -> float:
    return min((b - a for a, b in itertools.pairwise(sorted(places.values()))), default=1.0)


def _legend(chart: Chart, plan: Arrangement) -> list[Line2D]:
    handles = []
    for place, axis in enumerate((plan.colour, plan.style)):
        for number, label in enumerate(plan.values[axis] if axis else ()):
            look = _look(0, number) | {"color": "0.3"} if place else _look(number, 0)
            look |= {} if plan.numeric else {"linestyle": "none"}
            handles.append(Line2D([], [], label=wrapped(f" {axis}={label or '–'}", 26), markersize=4, **look))
    return handles + [Line2D([], [], color="0.35", linestyle=":", label=f" {chart.bound_label}")] * bool(
        chart.bound
    )
