"""Numbers and rows in words, for the terminal and the report alike."""

import math
from collections import Counter

from perflab.analysis.tables import Row, StudyTable
from perflab.study.columns import BUILT_IN_METRICS
from perflab.timers.model import REGION, THREAD

_PREFIXES = {-3: "n", -2: "µ", -1: "m", 0: "", 1: "k", 2: "M", 3: "G", 4: "T"}


def scale(value: float, unit: str) -> tuple[float, str]:
    """A divisor and a unit that leave few digits. Only units that are known to take prefixes get one."""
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


def estimate(value: float | None, low: float | None = None, high: float | None = None, unit: str = "") -> str:
    """`12.3 ms [12.1, 12.6]`."""
    if value is None:
        return ""
    divisor, unit = scale(value, unit)
    interval = "" if low is None or high is None else f" [{digits(low / divisor)}, {digits(high / divisor)}]"
    return f"{digits(value / divisor)} {unit}".strip() + interval


def metric_name(metric: str) -> str:
    names = {"wall_time": "wall time per call", "mlups": "rate", "mlups_per_rank": "rate per rank"}
    return "rate" if metric.endswith("_per_second") else names.get(metric, metric)


def axis_label(metric: str, rows: list[Row]) -> tuple[float, str]:
    """What to divide the rows' values by, and what to call them then."""
    divisor, unit = scale(
        max((abs(row["median"]) for row in rows), default=1.0), rows[0]["unit"] if rows else ""
    )
    return divisor, metric_name(metric) + f" ({unit})" * bool(unit)


def spread(rows: list[Row]) -> str:
    """The range of their medians."""
    return " to ".join(
        dict.fromkeys(
            estimate(pick(row["median"] for row in rows), unit=rows[0]["unit"]) for pick in (min, max)
        )
    )


def headline_metric(table: StudyTable) -> str | None:
    """The study's own first metric, if it has one."""
    names = (row["metric"] for row in table.rows)
    return next(
        (name for name in names if name not in BUILT_IN_METRICS and not name.startswith((REGION, THREAD))),
        None,
    )


def cells(row: Row) -> dict[str, str]:
    """A summary row's columns for reading."""
    is_base = row["ratio_low"] == row["ratio_high"] == 1
    return {
        "median [95%]": estimate(row["median"], row["ci_low"], row["ci_high"], row["unit"]),
        "speed-up": "1" if row["speedup_low"] == 1 == row["speedup_high"] else _with_interval(row, "speedup"),
        "efficiency": "" if row["efficiency"] is None else f"{row['efficiency']:.0%}",
        "ratio": "1" if is_base else _with_interval(row, "ratio"),
        "verdict": "" if is_base else row["verdict"] or "",
        "launches": str(row["launches"]),
        "status": row["status"],
        "reason": row["reason"] or "",
    }


def _with_interval(row: Row, name: str) -> str:
    return estimate(row[name], row[f"{name}_low"], row[f"{name}_high"])


def efficiency(row: Row) -> str:
    """Returns a text such as `57% [55, 59]`."""
    if row["speedup_low"] is None:
        return f"{row['efficiency']:.0%}, from a single launch"
    low, high = (
        100 * row["efficiency"] * row[end] / row["speedup"] for end in ("speedup_low", "speedup_high")
    )
    return f"{row['efficiency']:.0%} [{low:.0f}, {high:.0f}]"


def tally(table: StudyTable) -> str:
    counts = Counter(row["status"] for row in table.of("wall_time"))
    return ", ".join(f"{count} {status}" for status, count in counts.most_common())
