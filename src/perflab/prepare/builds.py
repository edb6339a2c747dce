"""Runs each distinct build once, and keeps what it made under the digest of all that went into it."""

import logging
import re
import shutil
import textwrap
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

from perflab.errors import LabError
from perflab.files import digest, read_json, stamp, write_json
from perflab.launch.invocation import Invocation
from perflab.launch.launcher import Launcher
from perflab.prepare.identity.dependencies import COMPILED, Finder, Found
from perflab.prepare.identity.git import revisions
from perflab.prepare.identity.keys import inherited
from perflab.store.layout import Results
from perflab.study import template
from perflab.study.names import describe

_EXE = "program"
_UNPLACED = "\0"  # stands for {exe} while its folder is not known
log = logging.getLogger("perflab")


@dataclass(frozen=True)
class Build:
    exe: str  # relative to the study's builds; empty if the build writes elsewhere
    inputs: str = ""  # the digest of all that went into it
    problem: str = ""
    pending: bool = False


def build_all(
    invocations: list[Invocation], results: Results, finder: Finder, launcher: Launcher | None
) -> list[Build]:
    """Each point's build. Without a launcher nothing is run, and what is missing is pending."""
    plan = invocations[0].plan
    if not plan.method.build:
        return [Build("")] * len(invocations)
    variables = _variables(Invocation(plan, invocations[0].point, _UNPLACED), finder)
    plan = replace(plan, method=plan.method.model_copy(update={"env": variables}))
    groups: dict[str, list[int]] = {}
    for index, invocation in enumerate(invocations):
        unplaced = Invocation(plan, invocation.point, _UNPLACED)
        groups.setdefault(
            repr((unplaced.words(plan.method.build or ""), unplaced.study_variables)), []
        ).append(index)
    builds = [Build("")] * len(invocations)
    made_in_place: dict[str, list[int] | None] = {}
    for members in groups.values():
        unplaced = Invocation(plan, invocations[members[0]].point, _UNPLACED)
        build = _build(unplaced, [invocations[index] for index in members], results, finder, launcher)
        for index in members:
            builds[index] = build
        if launcher and (
            clobbered := [path for path, state in made_in_place.items() if stamp(path) != state]
        ):
            name = finder.name(Path(clobbered[0]))
            raise LabError(
                f"{plan.config}: studies.{plan.study}.build: every build overwrites {name}; write to {{exe}}"
            )
        if not build.exe:
            made_in_place |= _products([invocations[index] for index in members])
    return builds


def _variables(unplaced: Invocation, finder: Finder) -> dict[str, str]:
    """Of the study's `env`, what a build gets. One that varies by point would multiply builds, so it must be read."""
    plan = unplaced.plan
    recipes = (path for path in _found(unplaced, finder).code.values() if path.is_relative_to(plan.folder))
    text = b"\n".join(path.read_bytes() for path in recipes if path.suffix.lower() not in COMPILED)
    read = {*re.findall(r"\w+", f"{plan.method.build} {text.decode(errors='replace')} CC CXX FC")}
    in_command = {*template.placeholders(plan.method.build or "")}

    def varies(value: str) -> bool:
        names = sorted({*template.placeholders(value)} - in_command)
        return len({repr([point.values.get(name) for name in names]) for point in plan.points}) > 1

    return {n: v for n, v in plan.method.env.items() if n in read or n.endswith("FLAGS") or not varies(v)}


def _products(invocations: list[Invocation]) -> dict[str, list[int] | None]:
    """The state of the files that these points run, which a build without {exe} may have written."""
    folder, command = invocations[0].plan.folder, invocations[0].plan.method.command
    words = {word for invocation in invocations for word in invocation.mentioned(command)}
    paths = [folder / word for word in words if len(word) < 200] if command else list(folder.glob("*.so"))
    return {str(path): stamp(path) for path in paths if path.is_file()}


def _found(unplaced: Invocation, finder: Finder) -> Found:
    method = unplaced.plan.method
    found = finder.command(unplaced, unplaced.mentioned(method.build))
    if not any(path.suffix.lower() in COMPILED for path in found.code.values()):
        found.add(finder.all_sources())
    found.add(finder.sources(method.sources))
    return found


def _inputs(unplaced: Invocation, finder: Finder) -> str:
    method, found = unplaced.plan.method, _found(unplaced, finder)
    words = unplaced.mentioned(method.build)
    targets = {finder.file(word) for option, word in pairwise(words) if option == "-o"}
    files = {
        name: finder.digest(path) for name, path in (found.data | found.code).items() if path not in targets
    }
    environment = inherited([method.build], building=True), unplaced.study_variables
    commits = revisions(found.code["git"], unplaced, words, finder) if "git" in found.code else {}
    # For -march=native; and node types build at the same time, so they must not share a folder.
    machine = unplaced.plan.machine["model"] + unplaced.point.part
    return digest([words, files, commits, environment, machine, method.epoch])


def _build(
    unplaced: Invocation, users: list[Invocation], results: Results, finder: Finder, launcher: Launcher | None
) -> Build:
    plan, command = unplaced.plan, unplaced.plan.method.build or ""
    name = _inputs(unplaced, finder)
    folder = results.builds(plan.study).absolute() / name
    exe = f"{name}/{_EXE}" if "exe" in template.placeholders(command) else ""
    receipt = folder / "built.json"
    if receipt.exists() and (any(folder.glob(f"{_EXE}*")) if exe else read_json(receipt) == _products(users)):
        return Build(exe, name)
    if launcher is None:
        return Build(exe, name, pending=True)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    placed = replace(unplaced, exe=str(folder / _EXE))
    log.info(f"{plan.study}: building for {describe(unplaced.point.labels)}")
    outcome = launcher.run(placed, placed.words(command))
    (folder / "output.log").write_text(outcome.output)
    if outcome.status == "ok" and exe and not any(folder.glob(f"{_EXE}*")):
        outcome.status, outcome.reason = "failed", "it did not write {exe}"
    if outcome.status != "ok":
        log.info(
            f"{plan.study}: the build failed: {outcome.reason}\n{textwrap.indent(outcome.output, '  | ')}".strip()
        )
        first_error = next((line for line in outcome.output.splitlines() if "error" in line.lower()), "")
        return Build(
            exe,
            name,
            problem=f"the build failed: {outcome.reason}{': ' * bool(first_error)}{first_error:.200}",
        )
    write_json(receipt, {} if exe else _products(users))
    return Build(exe, name)
