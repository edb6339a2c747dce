"""Holds a study's results against its `require`, and says in sentences why they fail the run."""

import ast
import math
from collections.abc import Iterator, Mapping, Set
from functools import cache
from typing import Any

from perflab.analysis.tables import StudyTable
from perflab.errors import suggest
from perflab.plan.plan import Plan, Point
from perflab.study.columns import SUMMARY, Row
from perflab.study.expressions import Expression, label_name
from perflab.study.names import listed
from perflab.study.requirements import RATIO_COLUMNS, SPEEDUP_COLUMNS, names_in, parse

_MAX_POINTS = 10  # that one sentence names


class _MissingValue(Exception):
    """An expression has read a name that has no value at the point. The message is that name."""


class _Values(dict[str, Any]):
    """The values of one point. Reading one that it lacks raises, as NaN would satisfy `!=` and `not`."""

    def __missing__(self, name: str) -> Any:
        raise _MissingValue(name)


def objections(plan: Plan, table: StudyTable) -> list[str]:
    """Returns a sentence for each metric that the study names in vain, or else for each unmet requirement."""
    return [*_unknown_names(plan, table)] or [*_unmet(plan, table)]


def _unknown_names(plan: Plan, table: StudyTable) -> Iterator[str]:
    if not table.valid():  # then nothing shows which metrics the workload has
        return
    if (primary := plan.method.primary) and primary not in table.metrics:
        yield f"No point has the metric {primary}, which `primary` names; {suggest(primary, table.metrics)}"
    known = {*table.metrics, *SUMMARY, *(name for point in plan.points for name in point.operands)}
    for name in sorted(names_in(tuple(plan.method.require)) - known):
        yield f"No point has the metric {name}, which `require` names; {suggest(name, known)}"


def _unmet(plan: Plan, table: StudyTable) -> Iterator[str]:
    labelled = {
        axis: {p.labels[axis] for p in plan.points if p.labels[axis] != p.values.get(axis, "")}
        for axis in plan.axes
    }

    @cache
    def expression(text: str, ignored: frozenset[str]) -> Expression:
        return Expression(ast.unparse(_taken_as_met(parse(text), ignored)) if ignored else text, labelled)

    for text in plan.method.require:
        names, failures = expression(text, frozenset()).names, []
        never_compared = names & (RATIO_COLUMNS | SPEEDUP_COLUMNS)
        for point, row in zip(plan.points, table.primary_rows(), strict=True):
            ignored = _self_comparisons(row)
            never_compared &= ignored
            asked = expression(text, ignored)
            if why := _why_unmet(asked, _values(table, point, row, asked.names), row):
                failures.append(f"{row.title} ({why})")
        subject = f"The requirement `{text}`" + f" on {table.primary}" * bool(names & {*SUMMARY} - {"status"})
        if failures:
            yield f"{subject} is not met at {listed(failures, _MAX_POINTS)}."
        elif never_compared:
            yield f"{subject} is not met, as no point has another to be compared with."


def _self_comparisons(row: Row) -> frozenset[str]:
    """Returns the columns in which a measured point is compared only with itself."""
    bases = {RATIO_COLUMNS: row.baseline_id, SPEEDUP_COLUMNS: row.scaling_base_id}
    return frozenset(
        name for names, base in bases.items() if row.launches and base == row.point_id for name in names
    )


def _taken_as_met(node: ast.expr, names: Set[str], truth: bool = True) -> ast.expr:
    """Replaces the conditions that use these names by what satisfies the whole, so that only the others count."""

    def uses_names(part: ast.expr) -> bool:
        return bool(Expression(ast.unparse(part)).names & names)

    match node:
        case ast.BoolOp(operator, values):
            return ast.BoolOp(operator, [_taken_as_met(value, names, truth) for value in values])
        case ast.UnaryOp(ast.Not(), operand):
            return ast.UnaryOp(ast.Not(), _taken_as_met(operand, names, not truth))
        case ast.IfExp(test, body, otherwise) if not uses_names(test):
            return ast.IfExp(test, _taken_as_met(body, names, truth), _taken_as_met(otherwise, names, truth))
    return ast.Constant(truth) if uses_names(node) else node


def _values(table: StudyTable, point: Point, row: Row, names: Set[str]) -> _Values:
    """Returns what these names stand for at a point, and its labels. Of an unmeasured row only the status counts."""
    medians = {name: found.median for name in names if (found := table.find(point.id, name))}
    columns = {name: getattr(row, name) for name in (SUMMARY if row.launches else ("status", "reason"))}
    columns["verdict"] = row.verdict or None
    labels = {label_name(axis): label for axis, label in point.labels.items()}
    return _Values(
        (name, value)
        for name, value in (medians | columns | point.operands | labels).items()
        if value is not None and not (isinstance(value, float) and math.isnan(value))
    )


def _why_unmet(requirement: Expression, values: Mapping[str, Any], row: Row) -> str:
    """Returns the values that make a requirement false, or what keeps it from an answer. It is empty if it holds."""
    try:
        result = requirement(values)
    except _MissingValue as name:
        is_measured = row.status in ("ok", "unconverged")
        return f"it has no {name}" + f", as its status is {row.status}" * (not is_measured)
    except ValueError as error:
        return str(error)
    if not isinstance(result, bool):
        return f"it gives {result!r}, not true or false"
    shown = sorted(requirement.names & values.keys() - row.labels.keys())
    facts = (f"{n} is {values[n]:{'.6g' if isinstance(values[n], float) else ''}}" for n in shown)
    return "" if result else ", ".join(facts) or "it is false"
