"""Reports of this process's timers."""

import heapq
import itertools
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from perflab.errors import suggest
from perflab.hardware.machine import format_list
from perflab.timers import nodes, writers
from perflab.timers.counters import is_counter
from perflab.timers.model import STATISTICS, Path
from perflab.timers.reduction import gather_report


def live_report(
    format: str, columns: Sequence[str] | None, comm: Any, metadata: Mapping[str, Any] | bool
) -> str:
    if format not in (formats := [*writers.FORMATS, "trace"]):
        raise ValueError(f"unknown format {format!r}; {suggest(format, formats)}")
    counted = nodes.Settings.counters.names if nodes.Settings.counters else []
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
    """Every kept call in Chrome's trace format. Binned calls have no times."""
    events: list[dict[str, Any]] = [
        {"ph": "M", "name": "process_name", "pid": rank, "args": {"name": f"rank {rank}"}}
    ]
    by_thread: dict[nodes.Thread, list[tuple[float, float, Path]]] = {}
    for thread, path, node in nodes.walk():
        stamps = node.kept()
        by_thread.setdefault(thread, []).extend(zip(stamps[::2], stamps[1::2], itertools.repeat(path)))
    tracks: dict[tuple[nodes.Thread, int], int] = {}
    for thread, calls in by_thread.items():
        for lane, start, end, path in _lanes(calls):
            if (thread, lane) not in tracks:
                tid, title = tracks.setdefault((thread, lane), len(tracks) + 1), thread.name
                name = {"name": f"{title} ({lane + 1})" if lane else title}
                events.append({"ph": "M", "name": "thread_name", "pid": rank, "tid": tid, "args": name})
            times = {"ts": round(start * 1e6, 3), "dur": round((end - start) * 1e6, 3)}
            place = {"pid": rank, "tid": tracks[thread, lane], "args": {"inside": path[:-1]}}
            events.append({"ph": "X", "name": path[-1], **times, **place})
    return events


def _lanes(calls: list[tuple[float, float, Path]]) -> Iterator[tuple[int, float, float, Path]]:
    """A track must nest, so a call goes to its parent's lane if it fits there, and otherwise to a free one."""
    stacks: dict[int, list[tuple[float, Path]]] = {}  # the end and the path of each lane's open calls
    free_at: list[tuple[float, int]] = []  # a heap of the lanes, by when their outermost calls end
    last_lanes: dict[Path, int] = {}
    for start, end, path in sorted(calls, key=lambda call: (call[0], len(call[2]), call[1])):
        lane = last_lanes.get(path[:-1], -1)
        stack = stacks.get(lane, [])
        while stack and stack[-1][0] <= start:
            stack.pop()
        if not (stack and stack[-1][1] == path[:-1] and end <= stack[-1][0]):
            lane = heapq.heappop(free_at)[1] if free_at and free_at[0][0] <= start else len(stacks)
            stack = stacks[lane] = []
            heapq.heappush(free_at, (end, lane))
        stack.append((end, path))
        last_lanes[path] = lane
        yield lane, start, end, path
