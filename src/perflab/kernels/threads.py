"""Teams of threads, and OpenMP's loop schedules, which Numba lacks."""

import os
import threading
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, ParamSpec, TypeVar

import numba
import numpy as np
from numba import prange, types

from perflab.kernels.arguments import one_of
from perflab.kernels.intrinsics import fetch_add
from perflab.kernels.jit import borrowing, parallel
from perflab.kernels.memory import Array

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
_KINDS = "static", "dynamic", "guided"
_STATIC, _DYNAMIC, _GUIDED = range(3)


class Schedule(NamedTuple):
    kind: int
    chunk: int  # 0 for a static schedule of one piece per thread


def parse_schedule(text: object) -> Schedule:
    """`kind` or `kind,chunk`, as in OMP_SCHEDULE."""
    name, comma, chunk = (part.strip() for part in str(text).lower().partition(","))
    kind = _KINDS.index(one_of("schedule", name, _KINDS))
    if comma and not (chunk.isdecimal() and 0 < int(chunk) < 2**31):
        raise ValueError(f"the chunk size of schedule {text!r} must be a positive whole number")
    return Schedule(kind, int(chunk) if comma else int(kind != _STATIC))


@borrowing
def next_chunk(
    schedule: Schedule, items: int, member: int, team: int, turn: int, counter: Array
) -> tuple[int, int]:
    """The items for a member's `turn`-th chunk; an empty range ends its work. `counter[0]` starts at zero."""
    size = schedule.chunk
    if schedule.kind != _STATIC:
        if schedule.kind == _GUIDED:  # a stale count only makes one chunk a little large
            size = max(size, (items - fetch_add(counter, 0, 0)) // (2 * team))
        first = fetch_add(counter, 0, size)
    elif size:
        first = (turn * team + member) * size
    else:
        first = items if turn else items * member // team
        size = items * (member + 1) // team - items * member // team
    return min(first, items), min(first + size, items)


def run_on(
    team: int, kernel: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
) -> Result:
    """Calls a parallel kernel on at most `team` threads, and leaves Numba's thread count as it was."""
    if team >= numba.config.NUMBA_NUM_THREADS:
        return kernel(*args, **kwargs)
    before = numba.get_num_threads()
    numba.set_num_threads(team)
    try:
        return kernel(*args, **kwargs)
    finally:
        numba.set_num_threads(before)


def on_team(team: int, kernel: Callable[..., Result]) -> Callable[..., Result]:
    """The kernel as `run_on` would call it."""
    return kernel if team >= numba.config.NUMBA_NUM_THREADS else partial(run_on, team, kernel)


class Team(NamedTuple):
    """The threads that run Numba's parallel loops."""

    threads: list[int]  # as Linux numbers them


# The C library has a function for this system call only from glibc 2.30 on.
_GETTID = {"x86_64": 186, "ppc64le": 207, "s390x": 236}.get(os.uname().machine, 178)
_system_call = types.ExternalFunction("syscall", types.long_(types.long_))
_sleep = types.ExternalFunction("usleep", types.intc(types.uintc))
_PATIENCE = 1000  # naps of a millisecond or less that a member waits for the others


@parallel
def _call_roll(threads: Array, present: Array) -> None:
    """Each member waits for the others, or one thread of TBB's could answer for several."""
    for member in prange(len(threads)):
        threads[member] = _system_call(_GETTID)
        fetch_add(present, 0, 1)
        for nap in range(_PATIENCE):
            if fetch_add(present, 0, 0) == len(threads):
                break
            _sleep(nap)


def start_numba_team(team: int) -> Team:
    threads = np.zeros(min(team, numba.config.NUMBA_NUM_THREADS), np.int64)
    run_on(team, _call_roll, threads, np.zeros(1, np.int64))
    if (pool := numba.get_num_threads()) > numba.config.NUMBA_NUM_THREADS:  # on which `run_on` relies
        raise RuntimeError(
            f"Numba started {pool} threads, where NUMBA_NUM_THREADS is {numba.config.NUMBA_NUM_THREADS}"
        )
    return Team(list(dict.fromkeys(threads.tolist())))


def placement() -> list[int]:
    """The CPUs that the lab has given this process, if it has."""
    return [int(cpu) for cpu in os.environ.get("PERFLAB_CPUS", "").split(",") if cpu]


def pin_team(start_team: Callable[[], object]) -> None:
    """Gives each thread of a team one CPU of the launch's placement, and this thread the first.

    If `start_team` returns a Team, those are its threads, under any of Numba's threading layers. Otherwise they are
    this thread and those that the call leaves behind, as in any OpenMP runtime. OMP_PROC_BIND cannot do it: every
    runtime that a process loads would pin the main thread, and the teams of the others would inherit that one CPU.
    """
    before, caller = set(os.listdir("/proc/self/task")), threading.get_native_id()
    started = start_team()
    if isinstance(started, Team):  # Under the work queue, the caller is no member and sleeps while they work.
        team = sorted(started.threads, key=lambda thread: thread != caller)
    else:
        team = [caller, *sorted(map(int, set(os.listdir("/proc/self/task")) - before))]
    if len(team) == len(cpus := placement()):
        for thread, cpu in [(caller, cpus[0]), *zip(team, cpus, strict=True)]:
            os.sched_setaffinity(thread, {cpu})
