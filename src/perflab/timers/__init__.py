"""Timers that keep every call. Importing them loads neither NumPy nor Numba."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from perflab.timers.nodes import NestingError, reset
from perflab.timers.recorder import configure, on_first_use, region, section
from perflab.timers.tools import Tool, add_tool, remove_tool, start_tools
from perflab.timers.workers import connect

__all__ = [
    "NestingError",
    "Tool",
    "add_tool",
    "configure",
    "region",
    "remove_tool",
    "report",
    "reset",
    "section",
]


def report(
    format: str = "table",
    columns: Sequence[str] | None = None,
    comm: Any = None,
    metadata: Mapping[str, Any] | bool = False,
) -> str:
    """All finished calls so far, as `table`, `tree`, `yaml`, `compact-yaml`, `csv` or `trace`.

    With an mpi4py `comm` it is collective: rank 0 gets the report of all ranks, and the others an empty string.
    `metadata`, for YAML, is the run's parameters, or True; the machine, threads and binding are added.
    """
    from perflab.timers.reporting import live_report

    return live_report(format, columns, comm, metadata)


def _start() -> None:
    counters = [name.strip() for name in os.environ.get("PERFLAB_COUNTERS", "").split(",") if name.strip()]
    configure(
        enabled=os.environ.get("PERFLAB_TIMERS", "").lower() not in ("0", "off", "false"), counters=counters
    )
    start_tools(os.environ)


# Not on import: a process that only reads reports, as the lab does, must not load a user's profiler.
on_first_use.append(_start)
connect()
