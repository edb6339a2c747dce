"""The figures that draw one estimate for each point, with its 95% interval."""

import math
from collections.abc import Callable
from dataclasses import replace

from perflab.analysis.tables import DIRECTED, StudyTable
from perflab.report import wording
from perflab.report.figures.arrangement import Options
from perflab.report.figures.canvas import NothingToShow, rows_to_draw
from perflab.report.figures.plotting import Chart, Mark
from perflab.study.columns import ROOFLINE_SHARE, Row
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
    """Shows the primary metric. If that is the wall time, which has a figure already, the study's first stands in."""
    metric = next((m for m in (table.primary, *table.own_metrics) if m != "wall_time"), "wall_time")
    return _medians(table, options.metric or metric)


def _note(table: StudyTable, options: Options, text: str) -> str:
    """Adds to a caption that the wall time stands in for the primary metric, if it does."""
    return "; ".join(filter(None, [text, "" if options.metric else wording.fallback(table)]))


def _scaling(table: StudyTable, options: Options, label: str) -> Chart:
    """Returns the speed-ups over the fewest threads and ranks, with the growth of those as the bound.

    The metric's name takes the place of `{}` in the label.
    """
    metric = options.metric or table.speedup_metric
    rows = [row for row in table.rows(metric) if row.has_speedup]
    if not table.scales(metric):
        scales = any(axis in table.axes for axis in SCALED)
        raise NothingToShow(
            "No point has a valid one with fewer threads or ranks."
            if scales
            else "It has no threads or ranks axis."
        )
    bases = [row for row in rows if row.is_scaling_base]
    return Chart(
        label.format(wording.metric_name(metric)),
        [Mark(r, r.speedup, r.speedup_low, r.speedup_high, r.speedup / r.efficiency) for r in rows],
        bound_label="ideal",
        note=_note(
            table, options, f"against each line's first point, {wording.spread(bases)}" if bases else ""
        ),
    )


def _speedup(table: StudyTable, options: Options) -> Chart:
    """Returns the speed-ups by threads and ranks, or if there are none, those over the baseline."""
    metric = options.metric or table.speedup_metric
    rows = [row for row in table.rows(metric) if row.has_ratio]
    better = table.quantities[metric].better if rows else None
    if table.scales(metric) or all(row.is_baseline for row in rows) or better not in DIRECTED:
        return _scaling(table, options, "scaled " * (table.scaling == "weak") + "speed-up in {}")
    baselines = [row for row in rows if row.is_baseline] or rows
    ratios = [Mark(row, row.ratio, row.ratio_low, row.ratio_high, 1.0) for row in rows]
    return Chart(
        f"speed-up in {wording.metric_name(metric)} over {describe(table.baseline)}",
        [mark.inverse() for mark in ratios] if better == "lower" else ratios,
        bound_label="baseline",
        note=_note(table, options, f"the baseline is {wording.spread(baselines)}"),
    )


def _efficiency(table: StudyTable, options: Options) -> Chart:
    chart = _scaling(table, options, "parallel efficiency in {} (%)")
    marks = [mark.times(100 / mark.bound) for mark in chart.marks]
    return replace(chart, marks=marks)


def _inverse_efficiency(table: StudyTable, options: Options) -> Chart:
    """Shows the cost of bad scaling, which efficiency squeezes towards zero."""
    chart = _scaling(table, options, "inverse efficiency in {}")
    marks = [mark.inverse().times(mark.bound) for mark in chart.marks]
    return replace(chart, marks=marks)


def _weak_scaling(table: StudyTable, options: Options) -> Chart:
    """Shows a value that perfect scaling leaves level, so a metric that should improve is taken for one core."""
    metric, declared = options.metric or table.speedup_metric, _declared_metric(table, "weak_scaling")
    if declared and not options.metric and table.quantities[declared].unit == table.quantities[metric].unit:
        metric = declared  # it is the kernel's own form of that rate for one rank
    chart = _medians(table, metric)
    if not options.metric and _improves_with_cores(table, metric):
        power, words = (1, "times cores") if table.quantities[metric].better == "lower" else (-1, "per core")
        marks = [mark.times(mark.row.point_workers**power) for mark in chart.marks]
        chart = Chart(f"{chart.label} {words}", marks)
    return replace(chart, prefer_x=("ranks", "nodes"), note=_note(table, options, "a level line is ideal"))


def _improves_with_cores(table: StudyTable, metric: str) -> bool:
    """Tells whether perfect weak scaling improves a metric. It does not improve the rate of a fixed amount of work."""

    def work(row: Row) -> float:
        return row.median * table.wall_time(row.point_id).median

    quantity = table.quantities[metric]
    pairs = ((row, base) for row in table.valid(metric) if (base := table.scaling_base_of(row)))
    is_fixed = quantity.is_rate and all(math.isclose(work(a), work(b), rel_tol=0.1) for a, b in pairs)
    return quantity.ideal == "proportional" and not is_fixed


def _roofline(table: StudyTable, options: Options) -> Chart:
    """Shows each rate beside the one at which the point's share of the roofline would be 1."""
    shares = {row.point_id: row.median for row in rows_to_draw(table, ROOFLINE_SHARE)}
    rates = (metric for metric in table.metrics if table.quantities[metric].is_rate)
    chart = _medians(table, options.metric or next(rates, table.primary))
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
