"""A study's points on a machine."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from perflab.binding.planner import POLICIES
from perflab.errors import suggest
from perflab.hardware.machine import Machine
from perflab.study.expressions import CONSTANTS, Expression, label_name
from perflab.study.names import SCALED, describe
from perflab.study.ranges import MAX_POINTS
from perflab.study.schema import Study
from perflab.study.values import Value

MEANINGFUL = *SCALED, "schedule", "binding", "device", "node_type"
_SCHEDULE = re.compile(r"((non)?monotonic:)?(static|dynamic|guided|auto)( ?, ?0*[1-9]\d*)?", re.IGNORECASE)


class KeyedError(Exception):
    """A problem at a key of a study."""

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(problem)
        self.key = key


@contextmanager
def at_key(key: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise KeyedError(key, str(error)) from None


@dataclass(frozen=True, slots=True)
class GridPoint:
    labels: dict[str, str]  # for every axis of the study; empty where this point's grid lacks it
    values: dict[str, Value]  # parameters, axes and derived values
    work: dict[str, float]
    expect_wrong: bool


def require_few_enough(points: int) -> None:
    if points > MAX_POINTS:
        count = f"{points:,}" if points < 10**18 else "far too many"
        raise KeyedError("grid", f"{count} points; a study may have {MAX_POINTS:,} at most")


def thread_counts(word: str, machine: Machine) -> list[int]:
    top = machine.usable_cores
    if word == "all":
        return list(range(1, top + 1))
    sockets = itertools.accumulate(sum(core.socket == s for core in machine.cores) for s in machine.sockets)
    return sorted(
        count for count in {*(2**k for k in range(top.bit_length())), *sockets, top} if count <= top
    )


def expand(study: Study, machine: Machine, gpu_memory: int = 0) -> list[GridPoint]:
    grids = [{name: _values(name, axis, machine) for name, axis in grid.items()} for grid in study.grid]
    require_few_enough(sum(math.prod(map(len, grid.values())) for grid in grids))
    labelled: dict[str, set[str]] = {}
    for grid in grids:
        for name, values in grid.items():
            labelled.setdefault(name, set()).update(v.label for v in values if v.label != v.text)
    evaluate = _Evaluator(study, labelled)
    constants, axes = {**CONSTANTS, "machine": machine.facts() | {"gpu_memory": gpu_memory}}, study.axes
    points: dict[tuple[str, ...], GridPoint] = {}
    for grid in grids:
        for combination in itertools.product(*grid.values()):
            point = evaluate(study.params | dict(zip(grid, combination, strict=True)), constants, axes)
            if point and points.setdefault(tuple(point.labels.values()), point).values != point.values:
                raise KeyedError(
                    "grid", f"two grids give different values to the point {describe(point.labels)}"
                )
    if not points:
        raise KeyedError("where", f"{study.where} is false at every point")
    for axis, label in study.baseline.items():
        if label not in (labels := {point.labels[axis] for point in points.values()}):
            raise KeyedError(f"baseline.{axis}", f"no point has the value {label}; {suggest(label, labels)}")
    return list(points.values())


def _values(name: str, axis: list[Value] | str, machine: Machine) -> list[Value]:
    if isinstance(axis, list):
        return axis
    counts = name in ("threads", "ranks")
    return [Value.computed(value) for value in (thread_counts(axis, machine) if counts else [axis])]


class _Evaluator:
    def __init__(self, study: Study, labelled: Mapping[str, set[str]]) -> None:
        texts = {f"derive.{name}": text for name, text in study.derive.items()}
        texts |= {"where": study.where or "", "expect_wrong": study.expect_wrong or ""}
        texts |= {f"metrics.{name}.work": metric.work or "" for name, metric in study.metrics.items()}
        self._expressions = {key: Expression(text, labelled) for key, text in texts.items() if text}
        self._study = study

    def __call__(
        self, values: dict[str, Value], constants: dict[str, Any], axes: list[str]
    ) -> GridPoint | None:
        """None if `where` drops the point."""
        labels = {axis: values[axis].label if axis in values else "" for axis in axes}
        names = constants | {name: value.typed for name, value in values.items()}
        names |= {label_name(axis): label for axis, label in labels.items()}

        def result(key: str, default: object = None) -> Any:
            try:
                return self._expressions[key](names) if key in self._expressions else default
            except ValueError as error:
                raise KeyedError(key, f"{error}, at {describe(labels)}") from None

        # `where` is asked as soon as it can be, so that it can guard later entries against dividing by zero.
        where = self._expressions.get("where")
        for name in (*self._study.derive, None):
            if where and where.names <= names.keys():
                if not result("where"):
                    return None
                where = None
            if name:
                values[name] = Value.computed(result(f"derive.{name}"))
                names[name] = values[name].typed
        work = {name: result(f"metrics.{name}.work") for name, m in self._study.metrics.items() if m.work}
        for name, amount in work.items():
            if not isinstance(amount, int | float) or not math.isfinite(amount):
                raise KeyedError(f"metrics.{name}.work", f"{amount!r} is not a number")
        for name in MEANINGFUL:
            if name in values and (problem := _misuse(name, values[name])):
                key = "derive" if name in self._study.derive else "grid" if labels.get(name) else "params"
                raise KeyedError(f"{key}.{name}", problem)
        if "nodes" in values and ("ranks" not in values or values["ranks"].typed % values["nodes"].typed):
            raise KeyedError(
                "grid",
                f"ranks, which counts those of all nodes, must be a multiple of nodes at {describe(labels)}",
            )
        return GridPoint(labels, values, work, bool(result("expect_wrong", False)))


def _misuse(name: str, value: Value) -> str | None:
    number = value.typed
    if name in SCALED and not (str(value.text).isdecimal() and int(number) > 0):
        return (
            f"{value.text} is not a count; give whole numbers from 1, or `auto` or `all` for the whole axis"
        )
    if name == "binding" and value.text not in POLICIES:
        return f"unknown binding {value.text}; {suggest(str(value.text), POLICIES)}"
    if name == "schedule" and not _SCHEDULE.fullmatch(str(value.text)):
        return (
            f'{value.text} is not static, dynamic, guided or auto; quote one with a chunk size: "dynamic,16"'
        )
    return None
