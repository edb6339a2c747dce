"""Says in plain sentences what a study's results show."""

import math
from collections import Counter
from collections.abc import Iterator

from perflab.analysis.laws import scaling_groups
from perflab.analysis.tables import DIRECTED, StudyTable
from perflab.report import wording
from perflab.study.columns import ERROR, ROOFLINE_SHARE, Row
from perflab.study.names import SCALED, describe, listed
from perflab.study.units import is_speed

_WORTHWHILE = (
    0.25  # the share of the ideal gain that added workers must bring for scaling to count as going on
)
_WHAT_HAPPENED = {
    "wrong": "gave a wrong answer",
    "failed": "failed",
    "timeout": "ran out of time",
    "misplaced": "ran on other CPUs than planned",
    "skipped": "had to be skipped",
}


def findings(table: StudyTable) -> list[str]:
    """Returns the sentences that open a study's part of the report."""
    if not table.valid():
        return ["No point has a valid measurement.", *table.objections, *_problems(table)]
    metric, opening = table.primary, [*table.objections]
    if table.quantities[metric].better not in DIRECTED:
        spread = wording.spread(table.valid(metric))
        opening.append(f"The {metric} is {spread}. It has no direction, so points are ranked by wall time.")
        metric = "wall_time"
    pick = min if table.quantities[metric].better == "lower" else max
    best = pick(table.valid(metric), key=lambda row: row.median)
    parts = _best_point, _against_baseline, _scaling, _other_metrics
    return [*opening, *(sentence for part in parts for sentence in part(table, best)), *_problems(table)]


def _best_point(table: StudyTable, best: Row) -> Iterator[str]:
    """Names a point as the best only if it is known to beat every other."""
    name, value = wording.metric_title(table, best.metric), wording.median(best)
    others = [row for row in table.valid(best.metric) if row is not best]
    if near := [row.title for row in others if not _beats(table, best, row)]:
        yield (
            f"No single point is known to be ahead. The {name} is {value} at {best.title}, "
            f"which cannot be told from {listed(near)}."
        )
        return
    where = f", at {best.title}" if table.axes else ""
    call = f"; a call takes {wording.median(table.wall_time(best.point_id))}" * (best.metric != "wall_time")
    yield f"The {'best ' * bool(others)}{name} is {value}{where}{call}."


def _beats(table: StudyTable, best: Row, other: Row) -> bool:
    """Goes by the verdict if one point is the other's baseline, and otherwise by intervals that do not overlap."""
    if table.baseline_of(best) is other:
        return best.verdict == "better"
    if table.baseline_of(other) is best:
        return other.verdict == "worse"
    return best.ci_low > other.ci_high or other.ci_low > best.ci_high


def _against_baseline(table: StudyTable, best: Row) -> Iterator[str]:
    """Compares the best point with its baseline. If it is a baseline, the point that gains most stands in."""
    quantity = table.quantities[best.metric]
    is_lower = quantity.better == "lower"
    if not (compared := [row for row in table.valid(best.metric) if row.has_ratio and not row.is_baseline]):
        return
    pick = min if is_lower else max
    row = best if best.has_ratio and not best.is_baseline else pick(compared, key=lambda row: row.ratio)
    inverse = 1 / row.ratio, 1 / row.ratio_high, 1 / row.ratio_low
    gain = wording.estimate(*inverse) if is_lower else wording.ratio(row)
    against = describe(table.baseline)
    if base := table.baseline_of(row):
        value = "" if row.metric == "wall_time" else f"has {wording.median(base)} and "
        against = f"{base.title}, which {value}takes {wording.median(table.wall_time(base.point_id))}"
    who = f"In {wording.metric_name(row.metric)}, " + ("that" if row is best else f"the point {row.title}")
    if row.verdict in ("better", "worse"):
        yield f"{who} is {gain} times as {'fast' if is_speed(row.unit) else 'good'} as {against}."
    else:
        yield f"{who} {'is level with' if row.verdict == 'same' else 'cannot be told from'} {against}."
    verdicts = Counter(row.verdict for row in compared).most_common()
    yield f"Verdicts against {describe(table.baseline)}: {', '.join(f'{n} {verdict}' for verdict, n in verdicts)}."


def _scaling(table: StudyTable, best: Row) -> Iterator[str]:
    """Describes how three groups scale: that of the best point, that of its baseline, and the worst."""
    if not (groups := scaling_groups(table, table.speedup_metric)):
        return
    if note := wording.fallback(table):
        yield f"The metric {note}."
    group_of = {row.point_id: group for group in groups for row in group.rows}
    notable = [group_of.get(row.point_id) for row in (best, table.baseline_of(best)) if row]
    notable.append(min(groups, key=lambda group: group.rows[-1].efficiency))
    scaled = [axis for axis in SCALED if axis in table.axes]
    workers = scaled[0] if len(scaled) == 1 else "cores"
    kind = "a scaled speed-up" if table.scaling == "weak" else "a speed-up"
    for group in {id(group): group for group in notable if group}.values():
        first, last, where = group.rows[0], group.rows[-1], f"At {group.title}, " if group.title else ""
        base = "a call takes" if first.metric == "wall_time" else "it is"
        text = (
            f"{where}{last.point_workers} {workers} give {kind} of {wording.speedup(last)} "
            f"in {wording.metric_name(last.metric)} over {first.point_workers}, where {base} {wording.median(first)}: "
            f"an efficiency of {wording.efficiency(last)}."
        )
        if stop := _where_scaling_stops(group.rows):
            text += f" Scaling stops at {stop.point_workers}."
        text += _losing_phase(table, table.wall_time(first.point_id), table.wall_time(last.point_id))
        if table.scaling == "strong" and group.is_precise and (usl := group.laws()[1]):
            text += f" By the Universal Scalability Law, it is {wording.best_count(usl, last.point_workers)}."
        yield text


def _where_scaling_stops(rows: list[Row]) -> Row | None:
    """Returns the first point after which even the most that the intervals allow is no worthwhile gain."""
    if any(math.isnan(row.speedup_low) for row in rows):
        return None
    for place, row in enumerate(rows):
        later = [other for other in rows[place:] if other.point_workers > row.point_workers]
        if later and all(
            other.speedup_high / row.speedup_low - 1
            < _WORTHWHILE * (other.point_workers / row.point_workers - 1)
            for other in later
        ):
            return row
    return None


def _losing_phase(table: StudyTable, first: Row, last: Row) -> str:
    """Names the region that takes the most time beyond what perfect scaling would leave it."""
    before, after = table.phases(first.point_id), table.phases(last.point_id)
    shrink = 1 if table.scaling == "weak" else first.point_workers / last.point_workers
    lost = last.median - first.median * shrink
    excess = {name: seconds - before.get(name, 0.0) * shrink for name, seconds in after.items()}
    is_inefficient = last.efficiency * last.speedup_high / last.speedup <= 0.9  # even at the interval's top
    if not excess or not is_inefficient or lost <= 0:
        return ""
    name = max(excess, key=excess.__getitem__)
    if excess[name] < lost / 4:
        return " Most of the lost wall time lies outside its regions."
    return f" The phase that loses most is {name}, with {min(1.0, excess[name] / lost):.0%} of the lost wall time."


def _other_metrics(table: StudyTable, best: Row) -> Iterator[str]:
    """Gives the share of the roofline, the sentences that a kernel declares, and the largest error."""
    if share := table.find(best.point_id, ROOFLINE_SHARE):
        beyond = ", which only reuse in the caches allows" * (share.median > 1.05)
        yield f"The point {best.title} reaches {share.median:.0%} of the memory roofline{beyond}."
    for metric, quantity in table.quantities.items():
        if quantity.finding and (rows := [row for row in table.valid(metric) if row.max > 0]):
            row = max(rows, key=lambda row: row.median)
            yield quantity.finding.format(value=row.median, point=row.title)
    if errors := table.valid(ERROR):
        row = max(errors, key=lambda row: row.median)
        yield f"The largest error is {wording.digits(row.median)}, at {row.title}."


def _problems(table: StudyTable) -> Iterator[str]:
    points = table.rows()
    for status, verb in _WHAT_HAPPENED.items():
        if reasons := [f"{row.title} ({row.reason})" for row in points if row.status == status]:
            yield f"{_points(len(reasons))} {verb}: {listed(reasons)}."
    if disturbed := sum(row.disturbed_launches for row in points):
        fate = ", which the figures leave out"
        if using := sum(row.uses_disturbed_launches for row in points):
            fate = f"; {_points(using)} had too few others, so the figures include them"
        yield f"Other work on the machine disturbed {disturbed} of the launches{fate}."
    if crowded := [row.title for row in points if row.is_oversubscribed]:
        yield f"Too few cores were oversubscribed at {listed(crowded)}, so those times say nothing about scaling."
    if loose := sum(row.status == "unconverged" for row in points):
        yield f"{_points(loose)} did not reach the precision of ±{100 * table.precision:g}%."
    if odd := [row.title for row in table.rows(table.speedup_metric) if row.is_superlinear]:
        subject = f"The speed-up in {wording.metric_name(table.speedup_metric)}"
        yield f"{subject} is superlinear at {listed(odd)}; suspect the caches, or load on its baseline."


def _points(count: int) -> str:
    return f"{count} point{'s' * (count != 1)}"
