"""A study's points on a machine: what the engine works on."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from perflab.errors import LabError
from perflab.files import read_json, write_json
from perflab.study.schema import Method
from perflab.study.values import Text


@dataclass(frozen=True)
class Point:
    """One combination of a study's axes, with the CPUs that it runs on."""

    id: str  # a digest of its labels, which no other point of the study has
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
    scaling_base: str | None = None  # the id of the same point at its fewest threads and ranks
    baseline: str | None = None
    nodes: int = 1
    part: str = ""  # see Results
    gpus: list[str] = field(default_factory=list)  # of each rank, as CUDA_VISIBLE_DEVICES names them
    obstacle: str = ""  # why it has no CPUs
    oversubscribed: bool = False  # it shares all CPUs, of which there are too few
    # Those of its values that derived metrics and requirements read, with their types.
    operands: dict[str, Any] = field(default_factory=dict)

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

    @property
    def bases(self) -> list[str]:
        """The ids of the other points that it is compared with."""
        return [base for base in (self.scaling_base, self.baseline) if base not in (None, self.id) and base]

    def other_labels(self, axes: Collection[str]) -> tuple[str, ...]:
        """Returns a value that is equal for the points that differ only in these axes."""
        return tuple(label for axis, label in self.labels.items() if axis not in axes)


@dataclass(frozen=True)
class Plan:
    """The points of a study, and all that says how to launch and judge them."""

    study: str
    config: str
    fingerprint: str  # of the study's definition
    machine: dict[str, Any]
    method: Method
    axes: list[str]
    baseline: dict[str, str]
    points: list[Point]
    figures: dict[str, dict[str, Any]]
    parts: dict[str, dict[str, Any]] = field(
        default_factory=dict
    )  # the machine of each node type, if it has any
    shards: int = 1
    secrets: list[str] = field(default_factory=list)  # the markers that stand in its values and its `env`

    @cached_property
    def by_id(self) -> dict[str, Point]:
        return {point.id: point for point in self.points}

    @cached_property
    def folder(self) -> Path:
        return Path(self.config).parent

    def select(self, ids: Collection[str]) -> "Plan":
        """Returns the plan of these points and of those that they are compared with."""
        if unknown := {*ids} - self.by_id.keys():
            raise LabError(f"{self.study} has no point with the id {min(unknown)}")
        chosen, fresh = {*ids}, {*ids}
        while fresh := {base for name in fresh for base in self.by_id[name].bases} - chosen:
            chosen |= fresh
        return replace(self, points=[point for point in self.points if point.id in chosen])

    def of(self, part: str) -> "Plan":
        """Returns what one node type measures. Only `reduce` compares points of different types."""
        if not self.parts:
            return self
        own = {point.id for point in self.points if point.part == part}
        points = [
            replace(
                p,
                baseline=p.baseline if p.baseline in own else None,
                scaling_base=p.scaling_base if p.scaling_base in own else None,
            )
            for p in self.points
            if p.id in own
        ]
        return replace(self, machine=self.parts[part], parts={}, points=points)

    def write(self, path: Path) -> None:
        record = {name: getattr(self, name) for name in self.__dataclass_fields__}
        method = self.method.model_dump(include={*Method.model_fields}, exclude_none=True)
        write_json(path, record | {"method": method, "points": [vars(point) for point in self.points]})

    @staticmethod
    def read(path: Path) -> "Plan":
        record = read_json(path)
        if "id" not in record["points"][0]:
            raise LabError(f"{path} was written by an earlier perflab; run its study again")
        points = [Point(**point) for point in record["points"]]
        return Plan(**record | {"method": Method.model_validate(record["method"]), "points": points})
