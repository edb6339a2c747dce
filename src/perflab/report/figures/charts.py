"""The figures that draw one estimate of each point, with its 95% interval."""

from collections.abc import Callable
from dataclasses import replace

from perflab.analysis.tables import Row, StudyTable
from perflab.report import wording
from perflab.report.figures.arrangement import Options
from perflab.report.figures.plotting import Chart, Estimate
from perflab.study.names import SCALED, describe


def _scaled(row: Row, centre: str, ends: str, factor: float) -> Estimate:
    low, high = (None if (end := row[f"{ends}_{side}"]) is None else end * factor for side in ("low", "high"))
    return row[centre] * factor, low, high


def _inverse(estimate: Estimate, of: float = 1.0) -> Estimate:
    value, low, high = estimate
    return of / value, high and of / high, low and of / low


def _values(table: StudyTable, metric: str) -> Chart:
    rows = table.valid(metric)
    divisor, label = wording.axis_label(metric, rows)
    return Chart(
        label, rows, lambda row: _scaled(row, "median", "ci", 1 / divisor), absence=table.absence(metric)
    )


def _time(table: StudyTable, options: Options) -> Chart:
    return _values(table, options.metric or "wall_time")


def _metric(table: StudyTable, options: Options) -> Chart:
    return _values(table, options.metric or wording.headline_metric(table) or "wall_time")


def _ideal(row: Row) -> float:
    return float(row["speedup"] / row["efficiency"])


def _scaling(table: StudyTable, options: Options) -> Chart:
    rows = [row for row in table.of(options.metric or "wall_time") if row["speedup"] is not None]
    scales = any(axis in table.axes for axis in SCALED)
    absence = "No point has a valid baseline." if scales else "This study has no threads or ranks axis."
    label = "scaled speed-up" if table.scaling == "weak" else "speed-up"
    bases = [row for row in rows if row["speedup_low"] == 1 == row["speedup_high"]]
    note = f"against each line's first point, {wording.spread(bases)}" if bases else ""
    return Chart(
        label, rows, lambda row: _scaled(row, "speedup", "speedup", 1), _ideal, absence=absence, note=note
    )


def _speedup(table: StudyTable, options: Options) -> Chart:
    chart, metric = _scaling(table, options), options.metric or "wall_time"
    compared = [row for row in table.of(metric) if row["ratio"] is not None]
    if chart.rows or not compared or table.better[metric] not in ("lower", "higher"):
        return chart

    def gain(row: Row) -> Estimate:
        ratio = _scaled(row, "ratio", "ratio", 1)
        return _inverse(ratio) if table.better[metric] == "lower" else ratio

    note = (
        f"the baseline is {wording.spread([row for row in compared if table.is_baseline(row)] or compared)}"
    )
    return Chart(
        f"speed-up over {describe(table.baseline)}", compared, gain, lambda _: 1.0, "baseline", note=note
    )


def _efficiency(table: StudyTable, options: Options) -> Chart:
    def percent(row: Row) -> Estimate:
        return _scaled(row, "speedup", "speedup", 100 / _ideal(row))

    return replace(
        _scaling(table, options), label="parallel efficiency (%)", estimate=percent, bound=lambda _: 100.0
    )


def _inverse_efficiency(table: StudyTable, options: Options) -> Chart:
    """Shows the cost of bad scaling, which efficiency squeezes towards zero."""
    chart = _efficiency(table, options)
    label = "inverse efficiency"
    return replace(
        chart, label=label, estimate=lambda row: _inverse(chart.estimate(row), 100), bound=lambda _: 1.0
    )


def _weak_scaling(table: StudyTable, options: Options) -> Chart:
    chart = _values(
        table, options.metric or ("mlups_per_rank" if table.of("mlups_per_rank") else "wall_time")
    )
    return replace(chart, prefer_x=("ranks", "nodes"), note="a level line is ideal")


def _roofline(table: StudyTable, options: Options) -> Chart:
    """The bound is the rate at which the point's share would be 1."""
    metric = options.metric or wording.headline_metric(table) or "wall_time"
    chart, shares = _values(table, metric), table.by_point("roofline_share")
    return replace(
        chart,
        rows=[row for row in chart.rows if table.point(row) in shares],
        bound=lambda row: chart.estimate(row)[0] / shares[table.point(row)]["median"],
        bound_label="roofline",
        absence="No point has the metric roofline_share.",
        note="the roofline is for one read and one write of each value; blocking in time can beat it",
    )


def _overlap(table: StudyTable, options: Options) -> Chart:
    return Chart(
        "communication hidden (%)",
        table.valid("hidden_share"),
        lambda row: _scaled(row, "median", "ci", 100),
        lambda _: 100.0,
        "all of it",
        absence="No point exchanges anything under a strategy.",
        prefer_x=("inner_outer_split",),
    )


CHARTS: dict[str, Callable[[StudyTable, Options], Chart]] = {
    "time": _time,
    "metric": _metric,
    "speedup": _speedup,
    "efficiency": _efficiency,
    "inverse_efficiency": _inverse_efficiency,
    "weak_scaling": _weak_scaling,
    "roofline": _roofline,
    "overlap": _overlap,
}
