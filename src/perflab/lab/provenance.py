"""What exactly was run at each point, by what, and when."""

import os
import shlex
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from perflab.launch.child.uses import FILE
from perflab.launch.workloads import Folders
from perflab.plan.plan import Plan
from perflab.prepare.prepare import PreparedPoint
from perflab.sampling.evidence import Evidence
from perflab.sampling.records import Record
from perflab.store.context import Dependencies
from perflab.study import template
from perflab.study.secrets import conceal

_LABS_OWN = "NUMBA_CACHE_DIR", "PERFLAB_CPUS"


class AsRun(NamedTuple):
    """What only the measuring job knows of a point. Secrets stand as their markers."""

    command: str
    build: str
    compilers: str
    variables: str
    repositories: str


def revision(folder: Path) -> tuple[str | None, bool | None]:
    """Returns the commit of the git repository that the folder lies in, and whether it has changes."""
    with suppress(OSError):
        words = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "--untracked-files=no"]
        lines = subprocess.run(
            words, cwd=folder, capture_output=True, text=True, errors="replace"
        ).stdout.splitlines()
        if lines and lines[0].startswith("# branch.oid ") and "(" not in lines[0]:
            return lines[0].split()[-1], any(line[0] != "#" for line in lines)
    return None, None


class Repositories:
    """Names the git repositories, other than the config's own, from which a study uses files."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._groups: dict[str, set[str]] = {}
        self._folders: dict[str, str] = {}

    def of(self, used: Iterable[Dependencies]) -> str:
        groups = {name: group for dependencies in used for name, group in dependencies.groups.items()}
        for name in groups.keys() - self._groups.keys():
            files = (entry.removeprefix(f"{FILE} ") for entry in groups[name] if entry.startswith(f"{FILE} "))
            self._groups[name] = {self._around(os.path.dirname(file)) for file in files}
        return "; ".join(sorted({found for name in groups for found in self._groups[name] if found}))

    def _around(self, name: str) -> str:
        if os.path.basename(name) in ("", ".."):  # the root, the config's folder, or one above it
            return ""
        if name not in self._folders:
            commit, dirty = (
                revision(self._folder / name) if (self._folder / name / ".git").exists() else (None, None)
            )
            self._folders[name] = (
                f"{name} {commit}{' dirty' * bool(dirty)}" if commit else self._around(os.path.dirname(name))
            )
        return self._folders[name]


def as_run(point: PreparedPoint, record: Record, repositories: Repositories) -> AsRun:
    invocation, workload = point.invocation, point.workload
    method, values = workload.method, conceal(dict(invocation.values), invocation.secrets)
    command = method.command_at(record.point.labels)
    line = template.shown(command, values, method.shell) if command else method.target_at(record.point.labels)
    used = [context.dependencies for context in record.contexts.values() if context.dependencies]
    inherited = {name: value for dependencies in used for name, value in dependencies.variables.items()}
    own = workload.variables(Folders(Path(), Path(), Path())) if record.point.cpus else {}
    variables = inherited | conceal(own, invocation.secrets)
    return AsRun(
        " ".join([*map(shlex.quote, workload.launcher), line]),
        template.shown(method.build, values, method.shell) if method.build else "",
        "; ".join(point.receipt.compilers) if point.receipt else "",
        " ".join(
            f"{name}={shlex.quote(value)}" for name, value in variables.items() if name not in _LABS_OWN
        ),
        repositories.of([*used, point.receipt.dependencies] if point.receipt else used),
    )


def provenance_table(
    plan: Plan, runs: Mapping[str, Sequence[str]], evidence: Mapping[str, Evidence]
) -> list[list[object]]:
    """Returns the columns' names and a row for each point. Commits and dates are of the launches behind its figures."""
    rows: list[list[object]] = []
    for point in plan.points:
        used = evidence[point.id].used
        origins = [launch.origin for launch in used if launch.origin and launch.origin.commit]
        commits = " ".join(dict.fromkeys(str(origin.commit) for origin in origins))
        dirty = any(origin.dirty for origin in origins) if origins else None
        times = [launch.started for launch in used]
        dates = [
            datetime.fromtimestamp(pick(times), UTC).isoformat(timespec="seconds") if times else ""
            for pick in (min, max)
        ]
        rows.append([*point.labels.values(), point.id, *runs[point.id], commits, dirty, *dates])
    own = ["point_id", *AsRun._fields, "commit", "dirty", "first_launch", "last_launch"]
    return [[*(f"axis {axis}" if axis in own else axis for axis in plan.axes), *own], *rows]
