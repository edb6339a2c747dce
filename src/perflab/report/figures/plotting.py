"""Draws a chart: estimates with their 95% intervals, over whatever axes a study has."""

import itertools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from perflab.analysis.tables import StudyTable
from perflab.report.figures.arrangement import Arrangement, Options, arrange
from perflab.report.figures.canvas import COLOURS, MARKERS, caption, label_categories, panels, wrapped
from perflab.study.columns import Row
from perflab.study.names import SCALED

_DASHES = "-", "--", "-.", (0, (4, 1, 1, 1, 1, 1))
_ALIKE = 5  # panels share one scale if their peaks lie within this factor


class Mark(NamedTuple):
    """What a chart draws for one row: a value, its interval, and a bound such as what perfect scaling would give."""

    row: Row
    value: float
    low: float
    high: float
    bound: float = math.nan

    def times(self, factor: float) -> "Mark":
        return Mark(self.row, self.value * factor, self.low * factor, self.high * factor, self.bound * factor)

    def inverse(self) -> "Mark":
        return Mark(self.row, 1 / self.value, 1 / self.high, 1 / self.low, 1 / self.bound)

    @property
    def top(self) -> float:
        return self.value if math.isnan(self.high) else self.high


@dataclass(frozen=True)
class Chart:
    """The marks of a figure and its texts. The bounds are drawn only if they have a label."""

    label: str
    marks: list[Mark]
    bound_label: str = ""
    note: str = ""
    prefer_x: tuple[str, ...] = SCALED


def plot(table: StudyTable, chart: Chart, options: Options) -> Figure:
    marks = {mark.row.point_id: mark for mark in chart.marks}
    plan = arrange(table, [mark.row for mark in chart.marks], chart.prefer_x, options)
    width = max(3.0, 0.25 * len(plan.values[plan.x]) if plan.x and not plan.is_numeric else 0)
    titles, width = [panel.title for panel in plan.panels], min(width, 18 / max(plan.across, 1))
    figure, grid = panels(titles, plan.x or "", chart.label, width, across=plan.across)
    by_panel = [[marks[row.point_id] for row in panel.rows] for panel in plan.panels]
    peaks = [max(mark.value for mark in some) for some in by_panel]
    # A wide interval of a few launches must not flatten everything else.
    highest = max(max(mark.value, mark.bound) for mark in chart.marks)
    top = max(highest, min(max(mark.top for mark in chart.marks), 1.5 * highest))
    for some, axes in zip(by_panel, grid, strict=True):
        _panel(axes, plan, some, bool(chart.bound_label))
        if options.log or not chart.bound_label:
            is_alike = max(peaks) <= _ALIKE * min(peaks)
            _scale_y(axes, [*itertools.chain(*by_panel)] if is_alike else some, options.log)
        else:
            axes.set_ylim(0, 1.06 * top)
    if handles := _legend(chart, plan):
        figure.legend(handles=handles, loc="outside right center")
    missing = len(table.rows()) - len(marks)
    absent = f"{missing} of the points {'has' if missing == 1 else 'have'} no value" * bool(missing)
    return caption(figure, table, "bars are 95% intervals", chart.note, absent, left_out=plan.left_out)


def _look(colour: int, style: int) -> dict[str, Any]:
    """Returns how the series with these numbers of its colour and its line style is drawn."""
    look = {"color": COLOURS[colour], "marker": MARKERS[colour], "linestyle": _DASHES[style]}
    return look | {"markerfacecolor": "white" if style % 2 else COLOURS[colour]}


def _panel(axes: Any, plan: Arrangement, marks: list[Mark], has_bounds: bool) -> None:
    labels = plan.values[plan.x] if plan.x else [""]
    places = {label: float(label) if plan.is_numeric else float(place) for place, label in enumerate(labels)}
    series: dict[tuple[int, int], list[tuple[float, Mark]]] = {}
    for mark in marks:
        own = mark.row.labels
        colour, style = (
            plan.values[axis].index(own[axis]) if axis else 0 for axis in (plan.colour, plan.style)
        )
        series.setdefault((colour, style), []).append((places[own[plan.x] if plan.x else ""], mark))
    for number, (key, points) in enumerate(sorted(series.items())):
        points.sort(key=lambda point: point[0])
        shift = 0 if plan.is_numeric else 0.6 * ((number + 0.5) / len(series) - 0.5)
        xs, ys, lows, highs = zip(*((x + shift, m.value, m.low, m.high) for x, m in points), strict=True)
        look = _look(*key) | ({} if plan.is_numeric else {"linestyle": "none"})
        axes.plot(xs, ys, markersize=4 if len(xs) < 40 else 1, linewidth=1.2, **look)
        axes.vlines(xs, lows, highs, color=look["color"], linewidth=1.5, alpha=0.6)
    if has_bounds:  # they are rounded so that those of different series can be seen to be equal
        _bounds(
            axes, {k: [(x, float(f"{m.bound:.6g}")) for x, m in some] for k, some in series.items()}, plan
        )
    _scale_x(axes, plan, places)


def _bounds(axes: Any, bounds: dict[tuple[int, int], list[tuple[float, float]]], plan: Arrangement) -> None:
    """Draws the bounds of each series in its colour, or once in grey if all series share them."""
    shared = sorted({point for points in bounds.values() for point in points})
    own = [(COLOURS[colour], points) for (colour, _), points in bounds.items()]
    for colour, points in [("0.35", shared)] if len({x for x, _ in shared}) == len(shared) else own:
        look = {"color": colour, "linestyle": ":", "linewidth": 1.6, "zorder": 1.9}
        if len({y for _, y in points}) == 1:
            axes.axhline(points[0][1], **look)
        elif plan.is_numeric:
            axes.plot(*zip(*points, strict=True), **look)
        else:
            starts, ends = ([x + reach for x, _ in points] for reach in (-0.4, 0.4))
            axes.hlines([y for _, y in points], starts, ends, **look)


def _scale_y(axes: Any, marks: list[Mark], log: bool | None) -> None:
    """Makes the scale logarithmic if the values differ twentyfold, and otherwise starts it at zero."""
    low, high = (pick(mark.value for mark in marks) for pick in (min, max))
    if low > 0 and (20 * low < high if log is None else log):
        axes.set_yscale("log")
        ticks = (1, 2, 5) if high < 30 * low else (1, 3) if high < 1e3 * low else (1,)
        axes.yaxis.set_major_locator(LogLocator(subs=ticks))
        axes.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axes.yaxis.set_minor_formatter(NullFormatter())
        axes.set_ylim(low / 1.6, high * 1.6)
    elif low >= 0 < high:
        axes.set_ylim(0, 1.08 * min(1.5 * high, max(mark.top for mark in marks)))


def _scale_x(axes: Any, plan: Arrangement, places: dict[str, float]) -> None:
    """Chooses the scale and the ticks for the labels at these places."""
    low, high = min(places.values()), max(places.values())
    if plan.is_numeric and plan.x not in SCALED and 0 < 8 * low <= high and len(places) <= 40:
        axes.set_xscale("log")
        axes.minorticks_off()
    elif plan.is_numeric and low < high:
        axes.set_xlim(low - (high - low) / 20, high + (high - low) / 20)
    if not plan.is_numeric:
        label_categories(axes, [*places])
        axes.set_xlim(-0.5, high + 0.5)
    elif len(places) <= 8 and (axes.get_xscale() == "log" or high - low <= 24 * _smallest_gap(places)):
        axes.set_xticks(list(places.values()), list(places))
    elif axes.get_xscale() == "log":
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    elif plan.x in SCALED:
        axes.xaxis.get_major_locator().set_params(integer=True)


def _smallest_gap(places: dict[str, float]) -> float:
    return min((b - a for a, b in itertools.pairwise(sorted(places.values()))), default=1.0)


def _legend(chart: Chart, plan: Arrangement) -> list[Line2D]:
    handles = []
    for place, axis in enumerate((plan.colour, plan.style)):
        for number, label in enumerate(plan.values[axis] if axis else ()):
            look = _look(0, number) | {"color": "0.3"} if place else _look(number, 0)
            look |= {} if plan.is_numeric else {"linestyle": "none"}
            handles.append(Line2D([], [], label=wrapped(f" {axis}={label or '–'}", 26), markersize=4, **look))
    if chart.bound_label:
        handles.append(Line2D([], [], color="0.35", linestyle=":", label=f" {chart.bound_label}"))
    return handles
