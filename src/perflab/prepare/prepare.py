"""Builds programs, and gives every point its key."""

import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from perflab.errors import LabError
from perflab.files import digest, read_json, write_json
from perflab.launch import mpi
from perflab.launch.invocation import Invocation
from perflab.launch.launcher import Launcher
from perflab.plan.plan import Plan
from perflab.prepare.builds import Build, build_all
from perflab.prepare.identity import keys
from perflab.prepare.identity.dependencies import Finder, Found
from perflab.store.layout import Results
from perflab.store.store import Context


@dataclass(frozen=True)
class Setup:
    """What several points share."""

    context: Context
    build: Build
    code: dict[str, str]  # the paths behind the context's files
    data: dict[str, str]


@dataclass(frozen=True)
class Prepared:
    setups: dict[str, Setup]
    points: list[str]  # the name of each point's setup
    watched: dict[str, list[int] | None]  # while these paths keep their stamps, the keys hold
    surroundings: str = ""

    def write(self, path: Path) -> None:
        write_json(
            path, vars(self) | {"setups": {name: asdict(setup) for name, setup in self.setups.items()}}
        )

    @staticmethod
    def read(path: Path) -> "Prepared":
        record: dict[str, Any] = read_json(path)
        setups = {name: Setup(**s | {"build": Build(**s["build"])}) for name, s in record["setups"].items()}
        return Prepared(setups, record["points"], record["watched"], record["surroundings"])


def exe_path(results: Results, plan: Plan, build: Build) -> str:
    return str(results.builds(plan.study).absolute() / build.exe) if build.exe else ""


def prepare(plan: Plan, results: Results, launcher: Launcher | None) -> Prepared:
    """Without a launcher, nothing is built."""
    finder = Finder(plan.folder, results)
    builds = build_all([Invocation(plan, point) for point in plan.points], results, finder, launcher)
    before_builds = dict(finder.watched)
    finder.forget()
    shared, sources = keys.shared_parts(plan), finder.sources(plan.method.sources)
    setups: dict[str, Setup] = {}
    known: dict[object, str] = {}
    names = []
    for point, build in zip(plan.points, builds, strict=True):
        invocation = Invocation(plan, point, exe_path(results, plan, build))
        found = keys.workload_files(finder, invocation, sources)
        if (
            build.inputs and "{exe}" not in found.code
        ):  # what it made is not known, so what went in stands for it
            found.libraries["build"] = build.inputs
        signature = build, *found.code.values(), *found.data.values(), *found.libraries.items()
        if signature not in known:
            _require_one_mpi(invocation, found)
            context = keys.context(shared, finder, found)
            code, data = (
                {name: str(path) for name, path in files.items()} for files in (found.code, found.data)
            )
            known[signature] = digest([context, vars(build)])
            setups[known[signature]] = Setup(context, build, code, data)
        names.append(known[signature])
    for path, state in before_builds.items():
        if state and os.path.isfile(path) and Path(path).suffix:  # a source that is edited during its build
            finder.watched.setdefault(path, state)
        finder.watch(path)
    secrets = Invocation(
        plan, plan.points[0]
    ).secrets.values()  # every word is tried as a path, and so are they
    watched = {
        path: state for path, state in finder.watched.items() if state or not any(s in path for s in secrets)
    }
    return Prepared(setups, names, watched)


def _require_one_mpi(invocation: Invocation, found: Found) -> None:
    plan, linked = invocation.plan, mpi.family_of_program(found.code)
    if linked and invocation.launcher() and not plan.method.launcher:
        mpiexec = invocation.program("mpiexec")
        if mpi.family_of_launcher(mpiexec) not in (linked, None):
            problem = f"the program uses {linked}, but {mpiexec} is of another MPI; name the right launcher"
            raise LabError(f"{plan.config}: studies.{plan.study}.launcher: {problem}")
