"""A study's points, each with its placement and the points that it is compared with."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from perflab.binding.planner import place
from perflab.files import read_json, write_json
from perflab.hardware.machine import Machine
from perflab.study import template
from perflab.study.config import Definition
from perflab.study.grid import MEANINGFUL, GridPoint, expand
from perflab.study.rules import templates
from perflab.study.schema import Method, Study
from perflab.study.values import Text


@dataclass(frozen=True)
class Point:
    labels: dict[str, str]
    values: dict[str, Text]  # as typed
    arguments: dict[str, Any]  # with their types, for a function
    threads: int | None  # None: the program decides, and may use every CPU
    ranks: int | None
    cpus: list[list[int]]  # of each rank; empty if the machine has too few
    pinned: bool
    work: dict[str, float]
    expected: str | None
    expect_wrong: bool
    scaling_base: int | None = None  # the index of the same point at its fewest threads and ranks
    baseline: int | None = None

    @property
    def workers(self) -> int:
        return (self.threads or 1) * (self.ranks or 1)

    @property
    def all_cpus(self) -> list[int]:
        return sorted({cpu for cpus in self.cpus for cpu in cpus})


@dataclass(frozen=True)
class Plan:
    study: str
    config: str
    fingerprint: str
    machine: dict[str, Any]
    method: Method
    axes: list[str]
    baseline: dict[str, str]
    points: list[Point]

    @property
    def folder(self) -> Path:
        return Path(self.config).parent

    def write(self, path: Path) -> None:
        method = self.method.model_dump(include={*Method.model_fields}, exclude_none=True)
        write_json(path, vars(self) | {"method": method, "points": [vars(point) for point in self.points]})

    @staticmethod
    def read(path: Path) -> "Plan":
        record = read_json(path)
        points = [Point(**point) for point in record["points"]]
        return Plan(**record | {"method": Method.model_validate(record["method"]), "points": points})


def make_plan(definition: Definition, record: dict[str, Any]) -> Plan:
    """`record` is the content of machine.json."""
    study, machine = definition.study, Machine.from_json(record["hardware"])
    definition.check_files()
    with definition.errors_named():
        grid = expand(study, machine)
    # A value that only `where` or a check reads cannot change a result, so it stays out of the point's key.
    used = {*MEANINGFUL, *(name for _, text in templates(study) for name in template.placeholders(text))}
    unused = set() if study.target else set(study.derive) - used
    placements: dict[tuple[int, int, str], list[list[int]]] = {}
    points = [_placed(point, study, unused, machine, placements) for point in grid]
    return Plan(
        study=definition.name,
        config=str(definition.file.absolute()),
        fingerprint=definition.fingerprint,
        machine=record,
        method=study,
        axes=study.axes,
        baseline=study.baseline,
        points=_linked(points, study.baseline),
    )


def _placed(
    point: GridPoint,
    study: Study,
    unused: set[str],
    machine: Machine,
    placements: dict[tuple[int, int, str], list[list[int]]],
) -> Point:
    texts = {name: value.text for name, value in point.values.items()}
    threads, ranks = (int(str(texts[name])) if name in texts else None for name in ("threads", "ranks"))
    if threads is None and (ranks or study.kernel):
        threads = 1
    request = ranks or 1, threads or 1, str(texts.get("binding", "compact")) if threads else "none"
    if request not in placements:
        placements[request] = place(machine, *request)
    expected = study.check and study.check.expected
    return Point(
        labels=point.labels,
        values={name: text for name, text in texts.items() if name not in unused},
        arguments={name: value.typed for name, value in point.values.items()} if study.target else {},
        threads=threads,
        ranks=ranks,
        cpus=placements[request],
        pinned=request[2] != "none",
        work=point.work,
        expected=template.fill(expected, texts) if isinstance(expected, str) else None,
        expect_wrong=point.expect_wrong,
    )


def other_labels(point: Point, axes: list[str] | tuple[str, ...]) -> tuple[str, ...]:
    """Equal for the points that differ only in these axes."""
    return tuple(label for axis, label in point.labels.items() if axis not in axes)


def _linked(points: list[Point], baseline: dict[str, str]) -> list[Point]:
    scaled = "threads", "ranks"
    by_labels = {tuple(point.labels.values()): index for index, point in enumerate(points)}
    fewest: dict[tuple[str, ...], int] = {}
    for index in sorted(
        range(len(points)), key=lambda index: (points[index].workers, points[index].ranks or 0)
    ):
        if points[index].threads and any(axis in points[index].labels for axis in scaled):
            fewest.setdefault(other_labels(points[index], scaled), index)

    def baseline_of(point: Point) -> int | None:
        """In a union, the baseline's grid may lack some of the point's axes."""
        wanted = point.labels | baseline
        candidates = (tuple("" if axis in blank else wanted[axis] for axis in wanted) for blank in blanks)
        return next((by_labels[labels] for labels in candidates if labels in by_labels), None)

    lacking = {frozenset(axis for axis, label in point.labels.items() if not label) for point in points}
    blanks = sorted(
        {frozenset(), *(axes - {*baseline} for axes in lacking)}, key=lambda a: (len(a), sorted(a))
    )
    return [
        replace(
            point,
            scaling_base=fewest.get(other_labels(point, scaled)) if point.threads else None,
            baseline=baseline_of(point) if baseline else None,
        )
        for point in points
    ]
