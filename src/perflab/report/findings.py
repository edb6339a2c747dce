"""A study's results in plain sentences."""

import math
from collections import Counter
from collections.abc import Iterator

from perflab.analysis import laws
from perflab.analysis.tables import Row, StudyTable
from perflab.report import wording
from perflab.study.names import SCALED, describe

_MAX_LISTED = 3
_WORTHWHILE = 0.25  # share of the ideal gain that added workers must bring for scaling to count as going on


def findings(table: StudyTable) -> list[str]:
    if not table.valid("wall_time"):
        return ["No point has a valid measurement.", *_problems(table)]
    metric = wording.headline_metric(table) or "wall_time"
    metric = metric if table.better[metric] in ("lower", "higher") else "wall_time"
    best = (min if table.better[metric] == "lower" else max)(
        table.valid(metric), key=lambda row: row["median"]
    )
    about_best = (
        sentence for part in (_best, _comparison, _scaling, _shares) for sentence in part(table, best)
    )
    return [*about_best, *_problems(table)]


def _value(row: Row) -> str:
    return wording.cells(row)["median [95%]"]


def _best(table: StudyTable, best: Row) -> Iterator[str]:
    """A point is named the best only if it is known to beat every other."""
    metric, point = best["metric"], table.point(best)
    name, others = wording.metric_name(metric), [row for row in table.valid(metric) if row is not best]
    if near := [table.point(row) for row in others if not _beats(table, best, row)]:
        yield (
            f"No single point is known to be ahead. The {name} is {_value(best)} at {point}, "
            f"which cannot be told from {_listed(near)}."
        )
        return
    where = f", at {point}" if table.axes else ""
    call = "" if metric == "wall_time" else f"; a call takes {_value(table.by_point('wall_time')[point])}"
    yield f"The {'best ' * bool(others)}{name} is {_value(best)}{where}{call}."


def _beats(table: StudyTable, best: Row, other: Row) -> bool:
    """By a verdict where one point is the other's baseline, and otherwise by intervals that do not overlap."""
    if table.baseline_of(best) is other:
        return bool(best["verdict"] == "better")
    if table.baseline_of(other) is best:
        return bool(other["verdict"] == "worse")
    ends = best["ci_low"], other["ci_low"], best["ci_high"], other["ci_high"]
    return None not in ends and bool(max(ends[:2]) > min(ends[2:]))


def _comparison(table: StudyTable, best: Row) -> Iterator[str]:
    """Of the best point with its baseline, or if it is one, of the point that gains most."""
    metric, lower = best["metric"], table.better[best["metric"]] == "lower"
    compared = [row for row in table.valid(metric) if row["ratio"] is not None and not table.is_baseline(row)]
    if not compared:
        return
    row = best if best in compared else (min if lower else max)(compared, key=lambda row: row["ratio"])
    names = ("ratio", "ratio_high", "ratio_low") if lower else ("ratio", "ratio_low", "ratio_high")
    gain = wording.estimate(*(row[name] and (1 / row[name] if lower else row[name]) for name in names))
    against = describe(table.baseline)
    if base := table.baseline_of(row):
        own = "" if metric == "wall_time" else f"has {_value(base)} and "
        against = (
            f"{table.point(base)}, which {own}takes {_value(table.by_point('wall_time')[table.point(base)])}"
        )
    who = "That" if row is best else f"The point {table.point(row)}"
    is_speed = row["unit"] in ("s", "MLUPS") or row["unit"].endswith("/s")
    if row["verdict"] in ("better", "worse"):
        yield f"{who} is {gain} times as {'fast' if is_speed else 'good'} as {against}."
    else:
        yield f"{who} {'is level with' if row['verdict'] == 'same' else 'cannot be told from'} {against}."
    verdicts = Counter(row["verdict"] for row in compared).most_common()
    yield f"Verdicts against {describe(table.baseline)}: {', '.join(f'{n} {verdict}' for verdict, n in verdicts)}."


def _scaling(table: StudyTable, best: Row) -> Iterator[str]:
    """Of the best point's group, its baseline's, and the one that scales worst."""
    groups = laws.scaling_groups(table)
    if not groups:
        return
    owners = {table.point(row): title for title, rows in groups.items() for row in rows}
    scaled = [axis for axis in SCALED if axis in table.axes]
    unit = scaled[0] if len(scaled) == 1 else "cores"
    notable = [owners.get(table.point(row)) for row in (best, table.baseline_of(best)) if row]
    notable.append(min(groups, key=lambda title: groups[title][-1]["efficiency"]))
    for title in dict.fromkeys(title for title in notable if title is not None):
        rows, where = groups[title], f"At {title}, " if title else ""
        first, last = rows[0], rows[-1]
        kind = "a scaled speed-up" if table.scaling == "weak" else "a speed-up"
        text = (
            f"{where}{laws.workers(last)} {unit} give {kind} of {wording.cells(last)['speed-up']} "
            f"over {laws.workers(first)}, where a call takes {_value(first)}: "
            f"an efficiency of {wording.efficiency(last)}."
        )
        if stop := _stop(rows):
            text += f" Scaling stops at {laws.workers(stop)}."
        if phase := _losing_phase(table, first, last):
            text += phase
        if table.scaling == "strong" and laws.is_precise(rows) and (usl := laws.fit_rows(rows)[1]):
            verdict = laws.verdict(usl, laws.workers(last))
            text += f" By the Universal Scalability Law, it is {verdict}."
        yield text


def _stop(rows: list[Row]) -> Row | None:
    """Returns the first point after which even the most that the intervals allow is no worthwhile gain."""
    if not all(row["speedup_low"] for row in rows):
        return None
    for place, row in enumerate(rows):
        later = [other for other in rows[place:] if laws.workers(other) > laws.workers(row)]
        if later and all(
            other["speedup_high"] / row["speedup_low"] - 1
            < _WORTHWHILE * (laws.workers(other) / laws.workers(row) - 1)
            for other in later
        ):
            return row
    return None


def _losing_phase(table: StudyTable, first: Row, last: Row) -> str:
    """Which region takes the most time beyond what perfect scaling would leave it."""
    before, after = (table.phases(table.point(row)) for row in (first, last))
    shrink = 1 if table.scaling == "weak" else laws.workers(first) / laws.workers(last)
    lost = last["median"] - first["median"] * shrink
    excess = {name: seconds - before.get(name, 0.0) * shrink for name, seconds in after.items()}
    most = last["efficiency"] * (last["speedup_high"] or math.inf) / last["speedup"]
    if not excess or most > 0.9 or lost <= 0:
        return ""
    name = max(excess, key=excess.__getitem__)
    if excess[name] < lost / 4:
        return " Most of the loss lies outside its regions."
    return f" The phase that loses most is {name}, with {min(1.0, excess[name] / lost):.0%} of the loss."


def _shares(table: StudyTable, best: Row) -> Iterator[str]:
    if share := table.by_point("roofline_share").get(table.point(best)):
        beyond = ", which only reuse in the caches allows" * (share["median"] > 1.05)
        yield f"The point {table.point(best)} reaches {share['median']:.0%} of the memory roofline{beyond}."
    if hidden := [row for row in table.valid("hidden_share") if row["max"] > 0]:
        row = max(hidden, key=lambda row: row["median"])
        yield f"At most {row['median']:.0%} of the communication is hidden, at {table.point(row)}."
    if errors := table.valid("error"):
        row = max(errors, key=lambda row: row["median"])
        yield f"The largest error is {wording.digits(row['median'])}, at {table.point(row)}."


def _problems(table: StudyTable) -> Iterator[str]:
    points = table.of("wall_time")
    for status, verb in {
        "wrong": "gave a wrong answer",
        "failed": "failed",
        "timeout": "ran out of time",
        "misplaced": "ran on other CPUs than planned",
        "skipped": "had to be skipped",
    }.items():
        if rows := [row for row in points if row["status"] == status]:
            reasons = [f"{table.point(row)} ({row['reason']})" for row in rows]
            yield f"{_points(len(rows))} {verb}: {_listed(reasons)}."
    if disturbed := [row for row in points if row["disturbed_launches"]]:
        used = sum("had to be used" in (row["reason"] or "") for row in disturbed)
        fate = (
            f"; {_points(used)} had too few others, so the figures include them"
            if used
            else ", which the figures leave out"
        )
        count = sum(row["disturbed_launches"] for row in disturbed)
        yield f"Other work on the machine disturbed {count} of the launches{fate}."
    if loose := sum(row["status"] == "unconverged" for row in points):
        yield f"{_points(loose)} did not reach the precision of ±{100 * table.precision:g}%."
    if odd := [table.point(row) for row in points if "superlinear" in (row["reason"] or "")]:
        yield f"The speed-up is superlinear at {_listed(odd)}; suspect the caches, or load on its baseline."


def _points(count: int) -> str:
    return f"{count} point{'s' * (count != 1)}"


def _listed(items: list[str]) -> str:
    more = len(items) - _MAX_LISTED
    return "; ".join(items[:_MAX_LISTED]) + f"; and {more} more" * (more > 0)
