"""A study's results in plain sentences."""

from collections import Counter
from collections.abc import Iterator

from perflab.analysis import laws, wording
from perflab.analysis.tables import Row, StudyTable
from perflab.study.names import describe

_MAX_LISTED = 3
_WORTHWHILE = 0.25  # share of the ideal gain that added workers must bring for scaling to count as going on


def findings(table: StudyTable) -> list[str]:
    if not table.valid("wall_time"):
        return ["No point has a valid measurement.", *_problems(table)]
    metric = wording.headline_metric(table) or "wall_time"
    best = (min if table.lower_is_better[metric] else max)(table.valid(metric), key=lambda row: row["median"])
    return [*_best(table, best), *_scaling(table, best), *_shares(table, best), *_problems(table)]


def _value(row: Row) -> str:
    return wording.cells(row)["median [95%]"]


def _best(table: StudyTable, best: Row) -> Iterator[str]:
    metric, point, times = best["metric"], table.point(best), table.by_point("wall_time")
    lower, others = table.lower_is_better[metric], [row for row in table.valid(metric) if row is not best]
    call = "" if metric == "wall_time" else f"; a call takes {_value(times[point])}"
    subject = (
        f"The best {wording.metric_name(metric)} is" if others else f"The {wording.metric_name(metric)} is"
    )
    yield f"{subject} {_value(best)}{f', at {point}' if table.axes else ''}{call}."
    if best["ci_low"] is not None:
        near = [
            row
            for row in others
            if row["ci_low"] is not None
            and row["ci_low"] <= best["ci_high"]
            and row["ci_high"] >= best["ci_low"]
        ]
        if near:
            yield f"Its interval overlaps with {_listed([*map(table.point, near)])}."
    compared = [row for row in table.valid(metric) if row["ratio"] is not None and not table.is_baseline(row)]
    if compared:
        row = (
            best
            if any(best is row for row in compared)
            else (min if lower else max)(compared, key=lambda row: row["ratio"])
        )
        base = table.baseline_of(row)
        gain = [
            ratio and (1 / ratio if lower else ratio)
            for ratio in (row["ratio"], row["ratio_low"], row["ratio_high"])
        ]
        gain[1:] = sorted(gain[1:]) if gain[1] else [None, None]
        against = (
            f"{table.point(base)}, which takes {_value(times[table.point(base)])}"
            if base
            else describe(table.baseline)
        )
        who = "That" if row is best else f"The best against its baseline, {table.point(row)},"
        verdicts = Counter(row["verdict"] for row in compared)
        yield f"{who} is {wording.estimate(*gain)} times as fast as {against}."
        counts = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common())
        yield f"Verdicts against {describe(table.baseline)}: {counts}."


def _scaling(table: StudyTable, best: Row) -> Iterator[str]:
    """Of the best point's group, its baseline's, and the one that scales worst."""
    groups = laws.scaling_groups(table)
    if not groups:
        return
    owners = {table.point(row): title for title, rows in groups.items() for row in rows}
    notable = [owners.get(table.point(row)) for row in (best, table.baseline_of(best)) if row]
    notable.append(min(groups, key=lambda title: groups[title][-1]["efficiency"]))
    for title in dict.fromkeys(title for title in notable if title is not None):
        rows, where = groups[title], f"At {title}, " if title else ""
        first, last, unit = (
            rows[0],
            rows[-1],
            "ranks" if "threads" not in table.axes else "cores" if "ranks" in table.axes else "threads",
        )
        kind = "a scaled speed-up" if table.scaling == "weak" else "a speed-up"
        text = (
            f"{where}{laws.workers(last)} {unit} give {kind} of {wording.cells(last)['speed-up']} "
            f"over {laws.workers(first)}, where a call takes {_value(first)}: "
            f"an efficiency of {last['efficiency']:.0%}."
        )
        if stop := _stop(rows):
            text += f" Scaling stops at {laws.workers(stop)}."
        if phase := _losing_phase(table, first, last):
            text += phase
        if table.scaling == "strong" and (usl := laws.fit_rows(rows)[1]):
            verdict = laws.verdict(usl, laws.workers(last))
            text += f" By the Universal Scalability Law, it is {verdict}."
        yield text


def _stop(rows: list[Row]) -> Row | None:
    """The first point after which no larger count brings a worthwhile share of the ideal gain."""
    for place, row in enumerate(rows):
        later = [other for other in rows[place:] if laws.workers(other) > laws.workers(row)]
        if later and all(
            other["speedup"] / row["speedup"] - 1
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
    if not excess or last["efficiency"] > 0.9 or lost <= 0:
        return ""
    name = max(excess, key=excess.__getitem__)
    if excess[name] < lost / 4:
        return " Most of the loss lies outside its regions."
    return f" The phase that loses most is {name}, with {min(1.0, excess[name] / lost):.0%} of the loss."


def _shares(table: StudyTable, best: Row) -> Iterator[str]:
    if share := table.by_point("roofline_share").get(table.point(best)):
        beyond = ", which only reuse in the caches allows" * (share["median"] > 1.05)
        yield f"The best point reaches {share['median']:.0%} of the memory roofline{beyond}."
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
