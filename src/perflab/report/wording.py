"""Puts numbers and rows into words, for the terminal and the report alike."""

import math
from collections import Counter

from perflab.analysis.laws import Law
from perflab.analysis.tables import DIRECTED, StudyTable
from perflab.study.columns import Row

_PREFIXES = {-3: "n", -2: "µ", -1: "m", 0: "", 1: "k", 2: "M", 3: "G", 4: "T"}


def scale(value: float, unit: str) -> tuple[float, str]:
    """Returns a divisor and a unit that leave few digits. Only units that are known to take prefixes get one."""
    power = math.floor(math.log10(abs(value)) / 3) if value else 0
    if unit == "s":
        power = max(-3, min(power, 0))
    elif unit in ("B", "B/s") or (unit.endswith("/s") and unit.islower() and len(unit) > 5):
        power = max(0, min(power, 4))
    else:
        power = 0
    return 1000.0**power, _PREFIXES[power] + " " * (power > 0 and len(unit) > 5) + unit


def digits(value: float) -> str:
    return f"{value:.0f}" if 100 <= abs(value) < 1e7 or not value else f"{value:#.3g}".rstrip(".")


def estimate(value: float, low: float = math.nan, high: float = math.nan, unit: str = "") -> str:
    """Returns a text such as `12.3 ms [12.1, 12.6]`, without the parts that are NaN."""
    if math.isnan(value):
        return ""
    divisor, unit = scale(value, unit)
    interval = "" if math.isnan(low) else f" [{digits(low / divisor)}, {digits(high / divisor)}]"
    return f"{digits(value / divisor)} {unit}".strip() + interval


def median(row: Row) -> str:
    return estimate(row.median, row.ci_low, row.ci_high, row.unit)


def speedup(row: Row) -> str:
    return "1" if row.is_scaling_base else estimate(row.speedup, row.speedup_low, row.speedup_high)


def ratio(row: Row) -> str:
    return "1" if row.is_baseline else estimate(row.ratio, row.ratio_low, row.ratio_high)


def verdict(row: Row) -> str:
    return "" if row.is_baseline else row.verdict or ""


def efficiency(row: Row) -> str:
    """Returns a text such as `57% [55, 59]`."""
    if math.isnan(row.speedup_low):
        return f"{row.efficiency:.0%}, from a single launch"
    low, high = (100 * row.efficiency * end / row.speedup for end in (row.speedup_low, row.speedup_high))
    return f"{row.efficiency:.0%} [{low:.0f}, {high:.0f}]"


def best_count(law: Law, most_measured: int) -> str:
    """Says at how many workers a fitted law has its peak."""
    if law.best is None or law.best > 2 * most_measured:  # so far out, the fit says nothing
        return f"best well beyond {most_measured}"
    return f"best at {law.best}" + ", extrapolated" * (law.best > most_measured)


def metric_title(table: StudyTable, metric: str) -> str:
    usual = "rate" if metric.endswith("_per_second") else {"wall_time": "wall time per call"}.get(metric)
    return table.quantities[metric].title or usual or metric


def axis_label(table: StudyTable, rows: list[Row]) -> tuple[float, str]:
    """Returns what to divide the values of one metric's rows by, and what to call them then."""
    divisor, unit = scale(max(abs(row.median) for row in rows), rows[0].unit)
    return divisor, metric_title(table, rows[0].metric) + f" ({unit})" * bool(unit)


def spread(rows: list[Row]) -> str:
    """Returns the range of the rows' medians."""
    ends = (estimate(pick(row.median for row in rows), unit=rows[0].unit) for pick in (min, max))
    return " to ".join(dict.fromkeys(ends))


def metric_name(metric: str) -> str:
    """Returns what a speed-up or a ratio calls its metric."""
    return "wall time" if metric == "wall_time" else metric


def fallback(table: StudyTable) -> str:
    """Says that the speed-ups are not those of the primary metric, if that is so."""
    if table.speedup_metric == table.primary or not (table.scales() or table.baseline):
        return ""
    quantity = table.quantities[table.primary]
    needs_ideal = table.scaling == "weak" and quantity.better in DIRECTED and not quantity.ideal
    why = " without `ideal`" * (needs_ideal and table.primary in table.own_metrics)
    return f"{table.primary} has no speed-up{why}, so scaling is shown in wall time"


def tally(table: StudyTable) -> str:
    """Says how many points have each status."""
    counts = Counter(row.status for row in table.rows())
    return ", ".join(f"{count} {status}" for status, count in counts.most_common())
