"""Teams of threads, and OpenMP's loop schedules, which Numba lacks."""

import os
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, ParamSpec, TypeVar

import numba
import numpy as np
from numba import prange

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


@parallel
def _touch(flags: Array) -> None:
    for member in prange(len(flags)):
        flags[member] = 1


def start_numba_team(team: int) -> None:
    run_on(team, _touch, np.zeros(team, np.int8))
    if (pool := numba.get_num_threads()) > numba.config.NUMBA_NUM_THREADS:  # on which `run_on` relies
        raise RuntimeError(
            f"Numba started {pool} threads, where NUMBA_NUM_THREADS is {numba.config.NUMBA_NUM_THREADS}"
        )


def placement() -> list[int]:
    """The CPUs that the lab has given this process, if it has."""
    return [int(cpu) for cpu in os.environ.get("PERFLAB_CPUS", "").split(",") if cpu]


def pin_team(start_team: Callable[[], object]) -> None:
    """Gives this thread, and each that `start_team` leaves behind, one CPU of the launch's placement.

    Works from outside, so on any OpenMP runtime. OMP_PROC_BIND cannot do it: every runtime that a Python
    process loads would pin the main thread, and the teams of the others would inherit that one CPU.
    """
    before = set(os.listdir("/proc/self/task"))
    start_team()
    team = [0, *sorted(map(int, set(os.listdir("/proc/self/task")) - before))]
    if len(team) == len(cpus := placement()):
        for thread, cpu in zip(team, cpus, strict=True):
            os.sched_setaffinity(thread, {cpu})
