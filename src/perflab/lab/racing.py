"""Checks the studies of a config for races, with their own builds and commands, in a private copy of the project."""

import itertools
import logging
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from perflab.environment import Scrubber
from perflab.errors import LabError
from perflab.lab import engine
from perflab.launch.folders import LaunchFolder
from perflab.launch.invocation import Invocation, inherited_environment, search_path
from perflab.launch.outcome import BadLaunch
from perflab.launch.turns import turn
from perflab.launch.workloads import Folders, workload_of
from perflab.plan.plan import Plan, Point
from perflab.races.findings import Findings
from perflab.races.native.checker import Checker, lacks_inline_functions, private_folder
from perflab.races.native.mirror import Mirror
from perflab.races.native.processes import Process, run
from perflab.races.native.toolchain import language_of
from perflab.races.native.trials import Options, Trial
from perflab.store.layout import read_configs
from perflab.study import template
from perflab.study.names import describe
from perflab.study.schema import HOOKS

_PATH_OF_A_PROGRAM = re.compile(r"(?<![\w./}])(?:/[\w.+-]+)+/([\w.+-]+)")
log = logging.getLogger("perflab")


def check_config(path: Path, options: Options) -> Findings:
    """Runs every point of every study, with the checker's thread counts in place of the study's."""
    results, definitions = read_configs([path])
    if not any(definition.study.command for definition in definitions.values()):
        raise LabError(
            f"{path}: no study has a `command`; check Numba code with `perflab races FILE.py:NAME`"
        )
    with turn(alone=False), private_folder() as folder:
        root = folder / "copy"
        checker = Checker(folder, options, lambda text: text.replace(str(root), ""))
        for name, definition in definitions.items():
            if not definition.study.command:
                checker.evidence.add_problem(
                    f"{name} measures Python; check it with `perflab races FILE.py:NAME`"
                )
                continue
            for invocations in _by_build(engine.plan(definition)):
                left_out = [results.root, definition.folder / results.root]
                _Variant(checker, Mirror(root, left_out), invocations).check()
                shutil.rmtree(root)
        return checker.evidence.conclude()


def _by_build(plan: Plan) -> list[list[Invocation]]:
    """Groups the points that share a build. Of those that differ only in `threads`, one stands for all."""
    chosen: dict[tuple[str, ...], Point] = {}
    for point in sorted(plan.points, key=lambda point: (point.threads == 1, point.threads or 0)):
        chosen.setdefault(point.other_labels(["threads"]), point)
    groups: dict[str, list[Invocation]] = {}
    for point in chosen.values():
        invocation = Invocation(plan, point)
        build = plan.method.build and (invocation.words(plan.method.build), _build_variables(invocation))
        groups.setdefault(repr(build), []).append(invocation)
    return [*groups.values()]


def _build_variables(invocation: Invocation) -> dict[str, str]:
    """Returns the study's variables without OpenMP's own, which only a run reads."""
    return {name: value for name, value in invocation.study_variables.items() if not name.startswith("OMP_")}


class _Variant:
    """One build of a study, and the points that run its program."""

    def __init__(self, checker: Checker, mirror: Mirror, invocations: Sequence[Invocation]) -> None:
        self._checker, self._mirror, self._numbers = checker, mirror, itertools.count()
        plan = invocations[0].plan
        folder = Path(os.path.realpath(plan.folder))
        mirror.add_project(folder, (text for invocation in invocations for text in _texts(invocation)))
        private = replace(plan, config=mirror.private(folder / Path(plan.config).name))
        self._folder = mirror.root / "perflab-launches"
        self._folder.mkdir()
        self._invocations = [Invocation(private, i.point, str(self._folder / "exe")) for i in invocations]
        self._method, self._study = plan.method, plan.study
        self._keeper = ExitStack()  # of the servers that `setup` starts
        self._setups: list[list[str]] = []

    def check(self) -> None:
        with self._keeper:
            if self._method.build:
                self._build(self._invocations[0], self._method.build)
            self._mirror.restore_compiled()
            for invocation in self._invocations:
                name, launch = self._name(invocation), partial(self._launch, invocation)
                is_fixed = "threads" in template.placeholders(self._method.build or "")
                point = invocation.point
                self._checker.check(name, launch, bool(point.ranks), point.threads if is_fixed else None)

    def _name(self, invocation: Invocation) -> str:
        labels = {axis: label for axis, label in invocation.point.labels.items() if axis != "threads"}
        return f"{self._study} at {describe(labels)}" if any(labels.values()) else self._study

    def _build(self, invocation: Invocation, command: template.Template) -> None:
        checker, mirror = self._checker, self._mirror
        log.info(f"{self._name(invocation)}: building with ThreadSanitizer, in a private copy")
        process = self._step(invocation, command, invocation.plan.folder)
        ending = checker.build(process)
        if (
            ending.problem
        ):  # it may rely on a folder that the user configured, or on a library that it cannot make
            configurations = [
                checker.build(replace(process, words=words), is_continued=True)
                for words in mirror.cmake_commands()
            ]
            if mirror.restore_compiled() or configurations:
                ending = checker.build(process, is_continued=True)
        if lacks_inline_functions(ending):
            mirror.outdate_compiled()
            ending = checker.build(process, is_optimized=True, is_continued=True)
        if ending.problem:
            raise checker.failure(f"{self._name(invocation)}: the build", ending)

    @contextmanager
    def _launch(self, invocation: Invocation, trial: Trial) -> Iterator[Process]:
        point = invocation.point
        values = point.values | ({"threads": str(trial.threads)} if "threads" in point.values else {})
        point = replace(
            point, threads=trial.threads, values=values, pinned=False, oversubscribed=True, nodes=1
        )
        invocation = replace(invocation, point=point)
        folder = LaunchFolder(invocation, self._folder / str(next(self._numbers)))
        workload = workload_of(invocation)
        try:
            self._set_up(invocation)
            folder.fill()
            self._hook(invocation, "before", folder.path)
            words = self._redirected(workload.command_line())
            words = [invocation.require_program(words, str(folder.path)), *words[1:]]
            if launcher := workload.launcher:
                words = [invocation.require_program(launcher, str(folder.path)), *launcher[1:], *words]
            variables = self._variables(invocation, workload.variables(Folders(*[self._folder] * 3)))
            timeout = min(self._checker.options.timeout, self._method.sampling.timeout)
            yield Process(words, folder.path, variables, timeout, folder.stdin(), self._method.exit_codes)
            self._hook(invocation, "after", folder.path, must_succeed=False)
        except BadLaunch as bad:
            raise LabError(f"{self._name(invocation)}: {self._checker.readable(bad.reason)}") from None
        finally:
            folder.remove()

    def _set_up(self, invocation: Invocation) -> None:
        if (words := invocation.hook("setup")) and words not in self._setups:
            self._setups.append(words)
            self._hook(invocation, "setup", invocation.plan.folder)

    def _hook(self, invocation: Invocation, key: str, folder: Path, must_succeed: bool = True) -> None:
        if command := self._method.command_at(invocation.point.labels, key):
            process = self._step(invocation, command, folder)
            variables = self._checker.toolchain.variables(
                process.variables, self._checker.options.is_optimized
            )
            ending = run(
                replace(process, variables=variables), keeper=self._keeper if key == "setup" else None
            )
            if ending.problem and must_succeed:
                raise self._checker.failure(f"{self._name(invocation)}: `{key}`", ending)

    def _step(self, invocation: Invocation, command: template.Template, folder: Path) -> Process:
        words = self._redirected(invocation.words(command))
        if "/" in words[0]:
            words[0] = invocation.program(words[0], str(folder)) or words[0]
        variables = self._variables(invocation, invocation.study_variables)
        return Process(words, folder, variables, self._method.sampling.timeout)

    def _variables(self, invocation: Invocation, own: dict[str, str]) -> dict[str, str]:
        variables = inherited_environment() | dict(zip(own, self._redirected([*own.values()]), strict=True))
        secrets = {f"SECRET_{number}": text for number, text in enumerate(invocation.secrets.values())}
        self._checker.scrub = Scrubber(variables | secrets)
        return variables | {"PATH": ":".join(search_path(invocation.plan.folder, variables.get("PATH")))}

    def _redirected(self, words: Sequence[str]) -> list[str]:
        """Makes absolute paths lead into the copy, and a compiler such as /usr/bin/gcc lead to its shim."""

        def shim(match: re.Match[str]) -> str:
            language = language_of(match[1])
            return (
                self._checker.toolchain.shim(language) if language and os.path.isfile(match[0]) else match[0]
            )

        return [_PATH_OF_A_PROGRAM.sub(shim, self._mirror.redirected(word)) for word in words]


def _texts(invocation: Invocation) -> Iterator[str]:
    """Yields all in which a point may name a file outside the config's folder."""
    method = invocation.plan.method
    commands = [method.command_at(invocation.point.labels, key) for key in ("build", "command", *HOOKS)]
    commands += [method.stdin, *method.env.values(), *method.sources]
    commands += [file.source for file in (method.files or {}).values()]
    for command in filter(None, commands):
        text = command if isinstance(command, str) else " ".join(command)
        yield template.fill(text, {**invocation.values, "here": ".", "python": "python"})
