"""Runs a study's `setup` and `cleanup`, once for each distinct command."""

import logging
import os
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass, replace

from perflab.errors import LabError
from perflab.files import digest, read_if_there, write_json
from perflab.launch.child.uses import FILE
from perflab.launch.invocation import Invocation
from perflab.launch.runner import STAY, Runner
from perflab.launch.trace import Trace
from perflab.prepare.dependencies import Inspector
from perflab.prepare.prepare import PreparedPoint
from perflab.study.names import describe

log = logging.getLogger("perflab")


@dataclass(frozen=True)
class Setup:
    """One run of `setup`. What it used counts for all points that share it."""

    problem: str
    trace: Trace
    products: dict[str, str]  # the digest of each file that it wrote, if other setups might overwrite that


class _Makers:
    """Which setup wrote each file. That is kept on disk, since in a later run all setups may find their work done."""

    def __init__(self, inspector: Inspector, commands: list[str]) -> None:
        self._places, self._commands = inspector.places, {*map(digest, commands)}
        self._path = inspector.places.cache / "setups.json"

    def taken_over(self, command: str, written: list[str], trace: Trace) -> str:
        """Notes what a setup wrote. If it has no files of its own, returns one of another's that it only found."""
        makers, own = read_if_there(self._path), digest(command)
        write_json(self._path, makers := makers | dict.fromkeys(written, own))
        found = {path for _, path in trace.inputs} - trace.seen_in_passing
        if own in makers.values():
            return ""
        names = sorted(
            self._places.name(path) or ""
            for path in found
            if (FILE, path) not in trace.inputs and os.path.isfile(path)
        )
        return next((name for name in names if makers.get(name) in self._commands), "")


def run_setups(points: Iterable[PreparedPoint], runner: Runner, inspector: Inspector) -> dict[str, Setup]:
    """Returns each point's setup by its id. Servers that they start live until the runner is closed."""
    sharing = _sharing(points, "setup")
    setups: dict[str, Setup] = {}
    makers = _Makers(inspector, [*sharing])
    for line, (first, *others) in sharing.items():
        invocation, study = _with_shared_variables(first, others), first.invocation.plan.study
        log.info(f"{study}: setting up for {describe(invocation.point.labels)}")
        done, trace = runner.run(invocation, invocation.hook("setup"), STAY)
        if problem := f"`setup` failed: {done.reason}" * (done.status != "ok"):
            log.warning(f"{study}: {problem}\n{textwrap.indent(done.output, '  | ')}".strip())
        written = inspector.written(trace, first.setting)
        inspector.outputs.update(written)
        if not problem and (taken := makers.taken_over(line, written, trace)):
            raise LabError(
                f"{invocation.plan.config}: studies.{study}.setup: for {describe(invocation.point.labels)} it made "
                f"nothing, and kept the {taken} of another setup; put the axis into its name"
            )
        paths = {name: inspector.places.path(name) for name in written if len(sharing) > 1}
        setup = Setup(
            problem,
            trace,
            {name: inspector.content(path) for name, path in paths.items() if os.path.isfile(path)},
        )
        setups |= {point.invocation.point.id: setup for point in (first, *others)}
    inspector.forget()
    return setups


def run_cleanups(points: Iterable[PreparedPoint], runner: Runner) -> None:
    """A cleanup that fails is reported, but takes nothing from what has been measured."""
    runner.spawners.close()  # which ends a launch that was interrupted
    for first, *others in _sharing(points, "cleanup").values():
        invocation = _with_shared_variables(first, others)
        env = runner.variables(invocation.plan.folder, invocation.study_variables)
        if (done := runner.untimed(invocation, invocation.hook("cleanup"), env, False)[0]).status != "ok":
            ending = textwrap.indent(done.output, "  | ")
            log.warning(f"{invocation.plan.study}: `cleanup` failed: {done.reason}\n{ending}".strip())


def _sharing(points: Iterable[PreparedPoint], key: str) -> dict[str, list[PreparedPoint]]:
    """Groups the points that have a hook by its command."""
    sharing: dict[str, list[PreparedPoint]] = {}
    for point in points:
        if words := point.invocation.hook(key):
            sharing.setdefault(repr(words), []).append(point)
    return sharing


def _with_shared_variables(first: PreparedPoint, others: list[PreparedPoint]) -> Invocation:
    """A setup gets only those of the study's variables on which all its points agree."""
    invocation, plan = first.invocation, first.invocation.plan
    shared = set(invocation.study_variables.items()).intersection(
        *(p.invocation.study_variables.items() for p in others)
    )
    env = {name: plan.method.env[name] for name, _ in shared}
    return replace(invocation, plan=replace(plan, method=plan.method.model_copy(update={"env": env})))
