"""What exactly was run at each point, by what, and when."""

import shlex
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from perflab.launch.workloads import Folders
from perflab.plan.plan import Plan
from perflab.prepare.prepare import PreparedPoint
from perflab.sampling.evidence import Evidence
from perflab.sampling.records import Record
from perflab.study import template
from perflab.study.secrets import conceal

_LABS_OWN = "NUMBA_CACHE_DIR", "PERFLAB_CPUS"


class AsRun(NamedTuple):
    """What only the measuring job knows of a point. Secrets stand as their markers."""

    command: str
    build: str
    compilers: str
    variables: str


def as_run(point: PreparedPoint, record: Record) -> AsRun:
    invocation, workload = point.invocation, point.workload
    method, values = workload.method, conceal(dict(invocation.values), invocation.secrets)
    command = method.command_at(record.point.labels)
    line = template.shown(command, values, method.shell) if command else str(method.target)
    inherited = {
        n: v for c in record.contexts.values() if c.dependencies for n, v in c.dependencies.variables.items()
    }
    own = workload.variables(Folders(Path(), Path(), Path())) if record.point.cpus else {}
    variables = inherited | conceal(own, invocation.secrets)
    return AsRun(
        " ".join([*map(shlex.quote, workload.launcher), line]),
        template.shown(method.build, values, method.shell) if method.build else "",
        "; ".join(point.receipt.compilers) if point.receipt else "",
        " ".join(
            f"{name}={shlex.quote(value)}" for name, value in variables.items() if name not in _LABS_OWN
        ),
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
