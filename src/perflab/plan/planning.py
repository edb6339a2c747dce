"""Turns a study's definition into its plan."""

from dataclasses import replace
from typing import Any

from perflab.plan.placing import Placer
from perflab.plan.plan import Plan, Point
from perflab.store.layout import suffix
from perflab.study import template
from perflab.study.config import Definition
from perflab.study.figures import figures_of
from perflab.study.files import check_point
from perflab.study.grid import MEANINGFUL, GridPoint, expand
from perflab.study.names import SCALED, point_id
from perflab.study.requirements import names_in
from perflab.study.rules import templates
from perflab.study.schema import Study
from perflab.study.secrets import conceal, secrets_of


def make_plan(definition: Definition, machines: dict[str, dict[str, Any]]) -> Plan:
    """`machines` are the records of the machines, by node type. One under the empty name alone serves all points."""
    study, split = definition.study, [*machines] != [""]
    definition.check_files()
    # A value that only `where` or a check reads cannot change a result, so it stays out of the point's key.
    used = {*MEANINGFUL, *(name for _, text in templates(study) for name in template.placeholders(text))}
    unused = (
        set()
        if study.target or any(file.template for file in (study.files or {}).values())
        else set(study.derive) - used
    )
    points, secrets = [], secrets_of(study)
    for node_type, machine in machines.items():
        placer = Placer(machine, study)
        with definition.errors_named():
            grid = expand(
                study,
                placer.machine,
                min((gpu["memory"] for gpu in machine.get("gpu_details", ())), default=0),
            )
            checked: set[str] = set()
            for point in grid if study.files or study.stdin else ():
                check_point(
                    study, definition.folder, {n: value.text for n, value in point.values.items()}, checked
                )
        placed = (_placed(point, study, unused, placer, suffix(node_type), secrets) for point in grid)
        points += [point for point in placed if not split or point.values.get("node_type", "") == node_type]
    return Plan(
        study=definition.name,
        config=str(definition.file.absolute()),
        fingerprint=definition.fingerprint,
        machine=next(iter(machines.values())),
        method=study.model_copy(update={"env": conceal(study.env, secrets)}),
        secrets=[*secrets],
        axes=study.axes,
        baseline=study.baseline,
        points=_linked(points, study.baseline),
        parts={suffix(node_type): machine for node_type, machine in machines.items() if split},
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
    placement = placer.place(
        ranks or 1, threads or 1, nodes or 1, policy, texts.get("device") == "cuda", "node_type" in texts
    )
    expected = study.check and study.check.expected
    derivations = (metric.derive for metric in study.metrics.values() if metric.derive)
    operands = names_in((*study.require, *derivations))
    return Point(
        id=point_id(point.labels),
        labels=point.labels,
        values=conceal({name: text for name, text in texts.items() if name not in unused}, secrets),
        arguments=conceal({name: value.typed for name, value in point.values.items()}, secrets)
        if study.target
        else {},
        threads=threads,
        ranks=ranks,
        pinned=policy != "none" and not placement.oversubscribed,
        operands=conceal(
            {name: value.typed for name, value in point.values.items() if name in operands}, secrets
        ),
        work=point.work,
        expected=template.fill(expected, texts) if isinstance(expected, str) else None,
        expect_wrong=point.expect_wrong,
        nodes=nodes or 1,
        part=part,
        **placement._asdict(),
    )


def _linked(points: list[Point], baseline: dict[str, str]) -> list[Point]:
    """Gives each point the ids of its baseline, and of the same point at the fewest threads and ranks."""
    by_labels = {tuple(point.labels.values()): point.id for point in points}
    fewest: dict[tuple[str, ...], Point] = {}
    for point in sorted(points, key=lambda point: (point.workers, point.ranks or 0)):
        if point.threads and any(axis in point.labels for axis in SCALED):
            fewest.setdefault(point.other_labels(SCALED), point)
    # In a union, the grid of the point that is compared with may lack some of the other's axes.
    lacking = {frozenset(axis for axis, label in point.labels.items() if not label) for point in points}
    blanks = sorted(
        {frozenset(), *(axes - {*baseline} for axes in lacking)}, key=lambda a: (len(a), sorted(a))
    )

    def spellings(labels: dict[str, str]) -> list[tuple[str, ...]]:
        return [tuple("" if axis in blank else label for axis, label in labels.items()) for blank in blanks]

    def baseline_of(point: Point) -> str | None:
        return next(filter(None, map(by_labels.get, spellings(point.labels | baseline))), None)

    def scaling_base_of(point: Point) -> str | None:
        others = {axis: label for axis, label in point.labels.items() if axis not in SCALED}
        own, *more = map(fewest.get, spellings(others))
        return (
            next((other.id for other in more if other and other.workers < own.workers), own.id)
            if own
            else None
        )

    return [
        replace(
            point,
            scaling_base=scaling_base_of(point) if point.threads else None,
            baseline=baseline_of(point) if baseline else None,
        )
        for point in points
    ]
