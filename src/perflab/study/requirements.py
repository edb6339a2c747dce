"""The keys `primary` and `require`: the names that they can use, and the mistakes that show before a run."""

import ast
from collections.abc import Collection
from functools import cache

from perflab.errors import suggest
from perflab.study.columns import BUILT_IN_METRICS, ROOFLINE_SHARE, SUMMARY
from perflab.study.expressions import Expression
from perflab.study.grid import KeyedError, at_key
from perflab.study.names import SCALED
from perflab.study.schema import Study
from perflab.timers.model import REGION, THREAD

# These columns compare a point with its baseline, and with the same point at the fewest threads and ranks.
RATIO_COLUMNS = frozenset({"ratio", "ratio_low", "ratio_high", "verdict"})
SPEEDUP_COLUMNS = frozenset({"speedup", "speedup_low", "speedup_high", "efficiency"})
_WORDS = {
    "verdict": ("better", "worse", "same", "changed", "inconclusive"),
    "status": ("ok", "unconverged", "skipped", "wrong", "failed", "timeout", "misplaced"),
}


@cache
def names_in(expressions: tuple[str, ...]) -> frozenset[str]:
    """Returns all the names that these expressions use."""
    return frozenset(name for text in expressions for name in Expression(text).names)


def parse(requirement: str) -> ast.expr:
    """Returns the syntax tree of a requirement that `Expression` has accepted."""
    return ast.parse(" ".join(requirement.splitlines()).strip(), mode="eval").body


def check_requirements(study: Study) -> None:
    """Checks `primary` and `require`. A function's metrics and any workload's regions are known only after a run."""
    kernel = study.declaration
    metrics = {*BUILT_IN_METRICS, *study.metrics, *(kernel.metrics if kernel else ())}
    if kernel and kernel.roofline:
        metrics = {*metrics, ROOFLINE_SHARE} - {kernel.roofline.traffic}
    primary = study.primary or "wall_time"
    may_appear = study.function or (primary.startswith((REGION, THREAD)) and (kernel or study.timers))
    if primary not in metrics and not may_appear:
        raise KeyedError("primary", f"unknown metric {primary}; {suggest(primary, metrics)}")
    for text in study.require:
        with at_key("require"):
            for name in sorted(Expression(text).names):
                _check_name(study, name, metrics)
            _check_words(study, text)


def _check_name(study: Study, name: str, metrics: Collection[str]) -> None:
    kinds: dict[str, Collection[str]] = {
        "a value of the points": {*study.axes, *study.params, *study.derive},
        "a metric": metrics,
        "a column of the summary": SUMMARY,
    }
    meanings = [kind for kind, names in kinds.items() if name in names]
    if len(meanings) > 1:
        raise ValueError(f"{name} is both {meanings[0]} and {meanings[1]}; rename the first")
    if name == "machine":
        raise ValueError("a requirement cannot read `machine`; give the value a name under `derive`")
    if not meanings and not study.function:
        known = {known for names in kinds.values() for known in names}
        raise ValueError(f"unknown name {name}; {suggest(name, known)}")
    if name in RATIO_COLUMNS and not study.baseline:
        raise ValueError(f"no point has a {name}, as the study has no `baseline`")
    if name in SPEEDUP_COLUMNS and not {*SCALED} & {*study.axes}:
        raise ValueError(f"{name} needs a threads or ranks axis; `ratio` compares a point with a baseline")


def _check_words(study: Study, requirement: str) -> None:
    """Refuses a verdict or a status that no point can have, as `verdict != "wrose"` would always hold."""
    primary = study.metrics.get(study.primary or "")
    for comparison in (node for node in ast.walk(parse(requirement)) if isinstance(node, ast.Compare)):
        nodes = list(ast.walk(comparison))
        columns = [node.id for node in nodes if isinstance(node, ast.Name) and node.id in _WORDS]
        possible = [word for column in columns for word in _WORDS[column]]
        for word in (node.value for node in nodes if columns and isinstance(node, ast.Constant)):
            if word not in possible:
                raise ValueError(f"{word!r} is no {columns[0]}; {suggest(str(word), possible)}")
            if word in ("better", "worse") and primary and primary.better not in ("lower", "higher"):
                raise ValueError(f"{study.primary} has no direction, so its verdict is never {word}")
