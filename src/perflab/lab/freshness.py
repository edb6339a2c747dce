"""Whether a study has work to do, judged by what its results hold and never by Snakemake's own records."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from perflab.errors import LabError
from perflab.files import read_if_there, read_json, write_json
from perflab.lab.measured import Measured
from perflab.plan.plan import Plan
from perflab.prepare.builds import find_builds
from perflab.prepare.dependencies import Inspector
from perflab.prepare.prepare import Prepared
from perflab.prepare.receipts import read_receipts
from perflab.profiling import rings
from perflab.store.layout import Results
from perflab.store.reading import listing
from perflab.study.config import Definition

if TYPE_CHECKING:
    from perflab.analysis.tables import StudyTable


def look(plan: Plan, results: Results, outputs: Sequence[str]) -> tuple[Prepared, Inspector]:
    """Returns the plan with the builds that it has now, without building, and what looks at its files.

    A study that runs on a cluster or under conda is looked at from outside: only its files can be seen from here.
    """
    distant = (
        read_if_there(results.receipt(plan.study)).get("distant", {}) if plan.machine.get("request") else None
    )
    inspector = Inspector(plan.folder, results, outputs, distant)
    builds = (
        find_builds(plan, results.builds(plan.study).absolute(), inspector, None) if plan.method.build else {}
    )
    return Prepared.of(plan, results, builds), inspector


def reasons_to_run(
    definition: Definition,
    results: Results,
    machines: list[dict[str, Any]],
    manifests: Sequence[Path],
    cores: int,
) -> Iterator[str]:
    """Yields a sentence for each thing that has changed since the study was last reduced."""
    study, receipt = definition.name, read_if_there(results.receipt(definition.name))
    if not receipt or not all(path.exists() for path in (results.plan(study), *manifests)):
        yield "its last run did not finish" if results.plan(study).exists() else "it has not been run yet"
        return
    plan = Plan.read(results.plan(study))
    if not definition.fingerprint == plan.fingerprint == receipt["plan"]:
        yield f"its definition in {definition.file.name} has changed, or that file has moved"
        return
    if ([*plan.parts.values()] or [plan.machine]) != machines:
        yield "the machine, its settings or the lab's software have changed"
        return
    jobs = [Measured.read(path) for path in manifests]
    if listing(results.store(study)) != receipt["store"]:
        yield "its store has changed"
    if bad := max(job.bad for job in jobs):
        yield f"{bad} of its points were bad, and are tried again"
    if any(job.unprofiled and (not job.denial or job.denial != rings.obstacle()) for job in jobs):
        yield "some of its points lack undisturbed profiles"
    if receipt.get("objections"):  # Snakemake can fail a run only if that has something to do
        yield "its results did not satisfy `require` or `primary`, and are judged again"
    if any(job.needs_cores and job.needs_cores <= cores for job in jobs):
        yield "there are now enough cores for a point that was skipped"
    for part in plan.parts or [""]:
        prepared, inspector = look(plan.of(part), results, [name for job in jobs for name in job.outputs])
        with closing(inspector):
            yield from _changes(prepared, inspector, jobs)


def _changes(prepared: Prepared, inspector: Inspector, jobs: Sequence[Measured]) -> Iterator[str]:
    for name, point in prepared.points.items():
        if point.build.pending:
            yield f"it has to be built again: {point.build.pending}"
            continue
        for job in jobs:
            for context in job.points.get(name, ()):
                yield from point.reasons_against(job.contexts[context], inspector)


def write_receipt(plan: Plan, jobs: Sequence[Measured], results: Results, table: "StudyTable") -> None:
    """Records what the summary was made from, and what in it fails the run.

    A compute node has system files of its own. Where those differ from this node's, the receipt holds this node's,
    so that a later change to them is noticed as well.
    """
    used = [context.dependencies for job in jobs for context in job.contexts.values() if context.dependencies]
    used += [
        receipt.dependencies for receipt in read_receipts(results.builds(plan.study))[: len(plan.points)]
    ]
    groups = {name: group for dependencies in used for name, group in dependencies.groups.items()}
    with closing(Inspector(plan.folder, results)) as inspector:
        distant = inspector.outside_view(groups.values()) if plan.machine.get("request") else {}
    content = {"plan": plan.fingerprint, "store": listing(results.store(plan.study)), "distant": distant}
    outcome = {"unpermitted": table.unpermitted, "objections": table.objections}
    write_json(results.receipt(plan.study), content | outcome)


def require_passed(results: Results, studies: Sequence[str]) -> None:
    """Fails if one of these studies has an unmet requirement, or bad points that it does not allow."""
    receipts = {study: read_json(results.receipt(study)) for study in studies}
    bad = [f"{found['unpermitted']} in {study}" for study, found in receipts.items() if found["unpermitted"]]
    problems = [f"{study}: {text}" for study, found in receipts.items() for text in found["objections"]]
    if problems := problems + [f"there are bad points: {', '.join(bad)}"] * bool(bad):
        raise LabError(" ".join(problems))


def require_finished(results: Results) -> None:
    """A run that was stopped leaves the summary of the run before it. Summaries that were copied alone pass."""
    for study in sorted(path.parent.name for path in results.root.glob("*/plan.json")):
        plan, store = read_if_there(results.plan(study)), listing(results.store(study))
        manifests = [read_if_there(path) for path in results.manifests(study)]
        if results.summary(study).exists() and not (manifests or store or results.prepared(study).exists()):
            continue
        has_receipts = "id" in plan["points"][0]  # which perflab 0.2 did not write
        receipts = [read_if_there(results.receipt(study))] if has_receipts else manifests
        is_finished = (
            manifests
            and results.summary(study).exists()
            and all(results.prepared(study, part).exists() for part in plan.get("parts") or [""])
            and any(
                r and r.get("plan", plan["fingerprint"]) == plan["fingerprint"] and store in ({}, r["store"])
                for r in receipts
            )
        )
        if not is_finished:
            raise LabError(f"the run of {study} in {results.root} is unfinished; run it again to its end")
