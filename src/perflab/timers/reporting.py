"""Reports of this process's timers."""

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

from perflab.errors import suggest
from perflab.hardware.machine import format_list
from perflab.timers import recorder, writers
from perflab.timers.counters import is_counter
from perflab.timers.model import STATISTICS
from perflab.timers.reduction import gather_report


def live_report(
    format: str, columns: Sequence[str] | None, comm: Any, metadata: Mapping[str, Any] | bool
) -> str:
    if format not in (formats := [*writers.FORMATS, "trace"]):
        raise ValueError(f"unknown format {format!r}; {suggest(format, formats)}")
    counted = recorder.Settings.counters.names if recorder.Settings.counters else []
    for column in columns or ():
        if column not in (*STATISTICS, *counted):
            way_out = (
                f"it is only counted after configure(counters=[{column!r}])" if is_counter(column) else ""
            )
            raise ValueError(f"no column {column!r}; {way_out or suggest(column, STATISTICS)}")
    rank = comm.rank if comm is not None else 0
    if format == "trace":
        events = _from_all(comm, _trace_events(rank))
        return "" if rank else json.dumps({"traceEvents": [e for own in events for e in own]}) + "\n"
    report = gather_report(comm)
    if metadata is not False:
        report.metadata = _metadata(comm, {} if metadata is True else dict(metadata))
    if columns is None and counted:
        columns = [*writers.default_columns(report, format), *counted]
    return "" if rank else writers.write(report, format, columns)


def _from_all(comm: Any, value: Any) -> list[Any]:
    return [value] if comm is None else comm.gather(value) or []


def _metadata(comm: Any, parameters: dict[str, Any]) -> dict[str, Any]:
    from perflab.hardware.processor import this_machine

    cpus, threads = os.sched_getaffinity(0), os.environ.get("OMP_NUM_THREADS", "")
    return {
        "machine": this_machine().facts(),
        "threads": int(threads) if threads.isdecimal() else len(cpus),
        "binding": _from_all(comm, {"host": os.uname().nodename, "cpus": format_list(cpus)}),
        "parameters": json.loads(
            json.dumps(parameters, default=lambda v: v.tolist() if hasattr(v, "tolist") else str(v))
        ),
    }


def _trace_events(rank: int) -> list[dict[str, Any]]:
    """In Chrome's trace format. A track must nest, so each section has its own. Binned calls have no times."""
    events: list[dict[str, Any]] = [
        {"ph": "M", "name": "process_name", "pid": rank, "args": {"name": f"rank {rank}"}}
    ]
    tracks: dict[object, int] = {}
    for thread, path, node in recorder.walk():
        is_section = isinstance(node.timer, recorder.Section)
        if (key := (thread, is_section and path)) not in tracks:
            tracks[key], title = len(tracks) + 1, thread.name + f": {path[-1]}" * is_section
            events.append(
                {"ph": "M", "name": "thread_name", "pid": rank, "tid": tracks[key], "args": {"name": title}}
            )
        stamps = node.kept()
        call = {"ph": "X", "name": path[-1], "pid": rank, "tid": tracks[key]}
        events += [
            call | {"ts": round(a * 1e6, 3), "dur": round((b - a) * 1e6, 3)}
            for a, b in zip(stamps[::2], stamps[1::2], strict=True)
        ]
    return events
