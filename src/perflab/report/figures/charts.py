"""The figures that draw one estimate for each point, with its 95% interval."""

from collections.abc import Callable
from dataclasses import replace

from perflab.analysis.tables import StudyTable
from perflab.report import wording
from perflab.report.figures.arrangement import Options
from perflab.report.figures.canvas import NothingToShow, rows_to_draw
from perflab.report.figures.plotting import Chart, Mark
from perflab.study.columns import ROOFLINE_SHARE
from perflab.study.names import SCALED, describe


def _medians(table: StudyTable, metric: str) -> Chart:
    rows = rows_to_draw(table, metric)
    divisor, label = wording.axis_label(table, rows)
    return Chart(label, [Mark(row, row.median, row.ci_low, row.ci_high).times(1 / divisor) for row in rows])


def _declared_metric(table: StudyTable, kind: str) -> str | None:
    """Returns the metric that the study's kernel wants this kind of figure to draw."""
    return next((metric for metric in table.metrics if table.quantities[metric].figure == kind), None)


def _time(table: StudyTable, options: Options) -> Chart:
    return _medians(table, options.metric or "wall_time")


def _metric(table: StudyTable, options: Options) -> Chart:
    return _medians(table, options.metric or wording.headline_metric(table))


def _scaling(table: StudyTable, options: Options) -> Chart:
    """Returns the speed-ups over the fewest threads and ranks, with the growth of those as the bound."""
    rows = [row for row in table.rows(options.metric or "wall_time") if row.has_speedup]
    if all(row.is_scaling_base for row in rows):
        scales = any(axis in table.axes for axis in SCALED)
        raise NothingToShow(
            "No point has a valid one with fewer threads or ranks."
            if scales
            else "It has no threads or ranks axis."
        )
    bases = [row for row in rows if row.is_scaling_base]
    return Chart(
        "scaled speed-up" if table.scaling == "weak" else "speed-up",
        [Mark(r, r.speedup, r.speedup_low, r.speedup_high, r.speedup / r.efficiency) for r in rows],
        bound_label="ideal",
        note=f"against each line's first point, {wording.spread(bases)}" if bases else "",
    )


def _speedup(table: StudyTable, options: Options) -> Chart:
    """Returns the speed-ups by threads and ranks, or if there are none, those over the baseline."""
    metric = options.metric or "wall_time"
    rows = [row for row in table.rows(metric) if row.has_ratio]
    scales = any(row.has_speedup and not row.is_scaling_base for row in table.rows(metric))
    better = table.quantities[metric].better if rows else None
    if scales or all(row.is_baseline for row in rows) or better not in ("lower", "higher"):
        return _scaling(table, options)
    ratios = [Mark(row, row.ratio, row.ratio_low, row.ratio_high, 1.0) for row in rows]
    return Chart(
        f"speed-up over {describe(table.baseline)}",
        [mark.inverse() for mark in ratios] if better == "lower" else ratios,
        bound_label="baseline",
        note=f"the baseline is {wording.spread([row for row in rows if row.is_baseline] or rows)}",
    )


def _efficiency(table: StudyTable, options: Options) -> Chart:
    chart = _scaling(table, options)
    marks = [mark.times(100 / mark.bound) for mark in chart.marks]
    return replace(chart, label="parallel efficiency (%)", marks=marks)


def _inverse_efficiency(table: StudyTable, options: Options) -> Chart:
    """Shows the cost of bad scaling, which efficiency squeezes towards zero."""
    chart = _scaling(table, options)
    marks = [mark.inverse().times(mark.bound) for mark in chart.marks]
    return replace(chart, label="inverse efficiency", marks=marks)


def _weak_scaling(table: StudyTable, options: Options) -> Chart:
    chart = _medians(table, options.metric or _declared_metric(table, "weak_scaling") or "wall_time")
    return replace(chart, prefer_x=("ranks", "nodes"), note="a level line is ideal")


def _roofline(table: StudyTable, options: Options) -> Chart:
    """Shows each rate beside the one at which the point's share of the roofline would be 1."""
    shares = {row.point_id: row.median for row in rows_to_draw(table, ROOFLINE_SHARE)}
    chart = _metric(table, options)
    return Chart(
        chart.label,
        [m._replace(bound=m.value / shares[m.row.point_id]) for m in chart.marks if m.row.point_id in shares],
        bound_label="roofline",
        note="the roofline is for one read and one write of each value; blocking in time can beat it",
    )


def _overlap(table: StudyTable, options: Options) -> Chart:
    if not (metric := options.metric or _declared_metric(table, "overlap")):
        raise NothingToShow("No point reports how much of its communication is hidden.")
    marks = [Mark(r, r.median, r.ci_low, r.ci_high, 1.0).times(100) for r in rows_to_draw(table, metric)]
    label = f"{wording.metric_title(table, metric)} (%)"
    return Chart(label, marks, bound_label="all of it", prefer_x=(table.quantities[metric].x,))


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
