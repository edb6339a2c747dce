"""A study's points, each with its placement and the points that it is compared with."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from perflab.files import read_json, write_json
from perflab.plan.placing import Placer
from perflab.store.layout import suffix
from perflab.study import template
from perflab.study.config import Definition
from perflab.study.figures import figures_of
from perflab.study.grid import MEANINGFUL, GridPoint, expand
from perflab.study.names import ALWAYS, SCALED, point_id
from perflab.study.rules import templates
from perflab.study.schema import Method, Study
from perflab.study.secrets import conceal, secrets_of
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
    scaling_base: Any = None  # the index of the same point at its fewest threads and ranks
    baseline: Any = None
    nodes: int = 1
    part: str = ""  # see Results
    gpus: list[str] = field(default_factory=list)  # of each rank, as CUDA_VISIBLE_DEVICES names them
    obstacle: str = ""  # why it has no CPUs

    @property
    def id(self) -> str:
        return point_id(self.labels)

    @property
    def ranks_per_node(self) -> int:
        return (self.ranks or 1) // self.nodes

    @property
    def workers_per_node(self) -> int:
        return self.workers // self.nodes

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
    parts: dict[str, dict[str, Any]] = field(
        default_factory=dict
    )  # each one's machine, if it is split by node type
    figures: dict[str, dict[str, Any]] = field(default_factory=lambda: {name: {} for name in ALWAYS})
    shards: int = 1
    secrets: list[str] = field(default_factory=list)  # the markers that stand in its values and its `env`

    def of(self, part: str) -> "Plan":
        """What one node type measures."""
        if not self.parts:
            return self
        own = [point for point in self.points if point.part == part]
        return replace(self, machine=self.parts[part], parts={}, points=_linked(own, self.baseline))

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


def make_plan(definition: Definition, records: dict[str, dict[str, Any]]) -> Plan:
    """`records` are machine records by node type. One under the empty name alone serves all points."""
    study, split = definition.study, [*records] != [""]
    definition.check_files()
    # A value that only `where` or a check reads cannot change a result, so it stays out of the point's key.
    used = {*MEANINGFUL, *(name for _, text in templates(study) for name in template.placeholders(text))}
    unused = set() if study.target else set(study.derive) - used
    points, secrets = [], secrets_of(study)
    for node_type, record in records.items():
        placer = Placer(record, study)
        with definition.errors_named():
            grid = expand(
                study,
                placer.machine,
                min((gpu["memory"] for gpu in record.get("gpu_details", ())), default=0),
            )
        placed = (_placed(point, study, unused, placer, suffix(node_type), secrets) for point in grid)
        points += [point for point in placed if not split or point.values.get("node_type", "") == node_type]
    return Plan(
        study=definition.name,
        config=str(definition.file.absolute()),
        fingerprint=definition.fingerprint,
        machine=next(iter(records.values())),
        method=study.model_copy(update={"env": conceal(study.env, secrets)}),
        secrets=[*secrets],
        axes=study.axes,
        baseline=study.baseline,
        points=_linked(points, study.baseline),
        parts={suffix(node_type): record for node_type, record in records.items() if split},
        figures=figures_of(study),
        shards=study.shards,
    )


def _placed(
    point: GridPoint, study: Study, unused: set[str], placer: Placer, part: str, secrets: dict[str, str]
) -> Point:
    texts = {name: value.text for name, value in point.values.items()}
    threads, ranks, nodes = (int(str(texts[name])) if name in texts else None for name in SCALED)
    if threads is None and (ranks or study.kernel):
        threads = 1
    policy = str(texts.get("binding", "compact")) if threads else "none"
    seats = placer.seats(
        ranks or 1, threads or 1, nodes or 1, policy, texts.get("device") == "cuda", "node_type" in texts
    )
    expected = study.check and study.check.expected
    return Point(
        labels=point.labels,
        values=conceal({name: text for name, text in texts.items() if name not in unused}, secrets),
        arguments=conceal({name: value.typed for name, value in point.values.items()}, secrets)
        if study.target
        else {},
        threads=threads,
        ranks=ranks,
        pinned=policy != "none",
        work=point.work,
        expected=template.fill(expected, texts) if isinstance(expected, str) else None,
        expect_wrong=point.expect_wrong,
        nodes=nodes or 1,
        part=part,
        **seats._asdict(),
    )


def other_labels(point: Point, axes: list[str] | tuple[str, ...]) -> tuple[str, ...]:
    """Equal for the points that differ only in these axes."""
    return tuple(label for axis, label in point.labels.items() if axis not in axes)


def _linked(points: list[Point], baseline: dict[str, str]) -> list[Point]:
    by_labels = {tuple(point.labels.values()): index for index, point in enumerate(points)}
    fewest: dict[tuple[str, ...], int] = {}
    for index in sorted(
        range(len(points)), key=lambda index: (points[index].workers, points[index].ranks or 0)
    ):
        if points[index].threads and any(axis in points[index].labels for axis in SCALED):
            fewest.setdefault(other_labels(points[index], SCALED), index)

    def baseline_of(point: Point) -> int | None:
        """In a union, the baseline's grid may lack some of the point's axes."""
        wanted = point.labels | baseline
        candidates = (tuple("" if axis in blank else wanted[axis] for axis in wanted) for blank in blanks)
        return next((by_labels[labels] for labels in candidates if labels in by_labels), None)

    def scaling_base_of(point: Point) -> int | None:
        """The same holds for the point with the fewest threads and ranks."""
        others = {axis: label for axis, label in point.labels.items() if axis not in SCALED}
        keys = [tuple("" if axis in blank else label for axis, label in others.items()) for blank in blanks]
        own, *more = (fewest.get(key) for key in keys)
        found = [
            index
            for index in more
            if index is not None and own is not None and points[index].workers < points[own].workers
        ]
        return next(iter(found), own)

    lacking = {frozenset(axis for axis, label in point.labels.items() if not label) for point in points}
    blanks = sorted(
        {frozenset(), *(axes - {*baseline} for axes in lacking)}, key=lambda a: (len(a), sorted(a))
    )
    return [
        replace(
            point,
            scaling_base=scaling_base_of(point) if point.threads else None,
            baseline=baseline_of(point) if baseline else None,
        )
        for point in points
    ]
