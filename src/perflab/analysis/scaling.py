"""Time, speed-up and efficiency: estimates with their 95% intervals."""

import math
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from perflab.analysis import wording
from perflab.analysis.arrangement import Arrangement, arrange
from perflab.analysis.canvas import COLOURS, notice, wrapped
from perflab.analysis.tables import Row, StudyTable
from perflab.study.grid import describe

_MARKERS = "osD^v<>"
_DASHES = "-", "--", "-.", ":"
_SCALED = "threads", "ranks"
Estimate = tuple[float, float | None, float | None]


@dataclass(frozen=True)
class Chart:
    label: str
    rows: list[Row]
    estimate: Callable[[Row], Estimate]
    bound: Callable[[Row], float] | None = None  # what perfect scaling would give
    bound_label: str = "ideal"
    absence: str = "No point has a valid measurement."


def _time(table: StudyTable) -> Chart:
    rows = [row for row in table.of("wall_time") if row["median"] is not None]
    divisor, unit = wording.scale(max((row["median"] for row in rows), default=1.0), "s")
    return Chart(f"wall time per call ({unit})", rows, lambda row: _scaled(row, "median", "ci", 1 / divisor))


def _scaled(row: Row, centre: str, ends: str, factor: float) -> Estimate:
    low, high = (None if (end := row[f"{ends}_{side}"]) is None else end * factor for side in ("low", "high"))
    return row[centre] * factor, low, high


def _ideal(row: Row) -> float:
    return float(row["speedup"] / row["efficiency"])


def _scaling_rows(table: StudyTable) -> tuple[list[Row], str]:
    rows = [row for row in table.of("wall_time") if row["speedup"] is not None]
    scales = any(axis in table.axes for axis in _SCALED)
    return rows, "No point has a valid baseline." if scales else "This study has no threads or ranks axis."


def _speedup(table: StudyTable) -> Chart:
    rows, absence = _scaling_rows(table)
    if not rows and (compared := [row for row in table.of("wall_time") if row["ratio"] is not None]):

        def inverse(row: Row) -> Estimate:
            low, high = (row[end] and 1 / row[end] for end in ("ratio_high", "ratio_low"))
            return 1 / row["ratio"], low, high

        return Chart(
            f"speed-up over {describe(table.baseline)}", compared, inverse, lambda _: 1.0, "baseline"
        )
    label = "scaled speed-up" if table.scaling == "weak" else "speed-up"
    return Chart(label, rows, lambda row: _scaled(row, "speedup", "speedup", 1), _ideal, absence=absence)


def _efficiency(table: StudyTable) -> Chart:
    rows, absence = _scaling_rows(table)

    def percent(row: Row) -> Estimate:
        return _scaled(row, "speedup", "speedup", 100 / _ideal(row))

    return Chart("parallel efficiency (%)", rows, percent, lambda _: 100.0, absence=absence)


CHARTS = {"time": _time, "speedup": _speedup, "efficiency": _efficiency}


def chart_figure(table: StudyTable, name: str) -> Figure:
    chart = CHARTS[name](table)
    return _plot(table, chart) if chart.rows else notice(f"{table.name}: {chart.absence}")


def _plot(table: StudyTable, chart: Chart) -> Figure:
    plan = arrange(table, chart.rows, _SCALED)
    count, across = len(plan.panels), plan.across
    down = math.ceil(count / across)
    width = max(3.0, 0.25 * len(plan.values[plan.x]) if plan.x and not plan.numeric else 0)
    figure = Figure(figsize=(2.4 + min(across * width, 18), 1.0 + 2.6 * down), layout="constrained")
    first = None
    for place, (title, rows) in enumerate(plan.panels.items()):
        axes = figure.add_subplot(down, across, place + 1, sharey=first if chart.bound else None)
        first = first or axes
        axes.set_title(wrapped(title, 40), fontsize=9)
        _panel(axes, chart, plan, rows)
        if place % across == 0:
            axes.set_ylabel(wrapped(chart.label, 40))
        if place + across >= count:
            axes.set_xlabel(plan.x or "")
    if chart.bound and first:  # a wide interval of a few launches must not flatten everything else
        tops = [
            (max(chart.estimate(row)[0], chart.bound(row)), chart.estimate(row)[2] or 0) for row in chart.rows
        ]
        highest, reach = map(max, zip(*tops, strict=True))
        first.set_ylim(0, 1.06 * max(highest, min(reach, 1.5 * highest)))
    if handles := _legend(chart, plan):
        figure.legend(handles=handles, loc="outside right center")
    notes = ["bars are 95% intervals", table.machine["model"]]
    missing = len(table.of("wall_time")) - len(chart.rows)
    notes += [f"{missing} points have no value"] * bool(missing) + [f"{plan.left_out} not shown"] * bool(
        plan.left_out
    )
    figure.suptitle(table.name, fontweight="bold")
    figure.supxlabel(
        textwrap.fill("; ".join(notes), int(15 * figure.get_figwidth())), fontsize=7, color="0.35"
    )
    return figure


def _look(colour: int, style: int) -> dict[str, Any]:
    face = "white" if style % 2 else COLOURS[colour]
    return {
        "color": COLOURS[colour],
        "marker": _MARKERS[colour],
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
        bounds = sorted({(x, round(chart.bound(row), 6)) for points in series.values() for x, row in points})
        if len({y for _, y in bounds}) == 1:
            axes.axhline(bounds[0][1], color="0.5", linestyle=":", linewidth=1, zorder=0)
        else:
            axes.plot(*zip(*bounds, strict=True), color="0.5", linestyle=":", linewidth=1, zorder=0)
    else:
        _scale_y(axes, [chart.estimate(row) for row in rows])
    _scale_x(axes, plan, places)


def _scale_y(axes: Any, estimates: list[Estimate]) -> None:
    low, high = min(y for y, _, _ in estimates), max(y for y, _, _ in estimates)
    if 0 < 20 * low < high:
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 3) if high < 1e3 * low else (1,)))
        axes.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axes.yaxis.set_minor_formatter(NullFormatter())
        axes.set_ylim(low / 1.6, high * 1.6)
    elif high > 0:
        axes.set_ylim(0, 1.08 * min(1.5 * high, max(top or y for y, _, top in estimates)))


def _scale_x(axes: Any, plan: Arrangement, places: dict[str, float]) -> None:
    low, high = min(places.values()), max(places.values())
    if plan.numeric and plan.x not in _SCALED and 0 < 8 * low <= high and len(places) <= 40:
        axes.set_xscale("log")
        axes.minorticks_off()
    if not plan.numeric:
        slanted = {"rotation": 40, "ha": "right"} if sum(map(len, places)) > 32 else {}
        axes.set_xticks(list(places.values()), [wrapped(label, 24) for label in places], **slanted)
        axes.set_xlim(-0.5, high + 0.5)
    elif len(places) <= 8:
        axes.set_xticks(list(places.values()), list(places))
    elif plan.x in _SCALED:
        axes.xaxis.get_major_locator().set_params(integer=True)


def _legend(chart: Chart, plan: Arrangement) -> list[Line2D]:
    handles = []
    for place, axis in enumerate((plan.colour, plan.style)):
        for number, label in enumerate(plan.values[axis] if axis else ()):
            look = _look(0, number) | {"color": "0.3"} if place else _look(number, 0)
            handles.append(Line2D([], [], label=wrapped(f"{axis}={label}", 26), markersize=4, **look))
    return handles + [Line2D([], [], color="0.5", linestyle=":", label=chart.bound_label)] * bool(chart.bound)
