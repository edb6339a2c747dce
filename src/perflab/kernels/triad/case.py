"""The STREAM triad, a = b + 3 c: the memory bandwidth that other kernels are held against."""

import numpy as np
from numba import prange

from perflab.case import Case, Rate, Skip
from perflab.hardware.processor import this_machine
from perflab.kernels.arguments import whole
from perflab.kernels.jit import load_compiler, parallel
from perflab.kernels.memory import Array, zeros
from perflab.kernels.threads import pin_team, run_on, start_numba_team

load_compiler()


@parallel
def _fill(a: Array, b: Array, c: Array) -> None:
    for i in prange(len(a)):  # the first touch puts each page near the thread that will use it
        a[i], b[i], c[i] = 0.0, i, 2.0


@parallel
def _triad(a: Array, b: Array, c: Array) -> None:
    for i in prange(len(a)):
        a[i] = b[i] + 3.0 * c[i]


def _beyond_cache() -> int:
    """STREAM's rule: each array is four times all last-level caches together."""
    machine = this_machine()
    last = machine.cache(3)
    return min(3 * 4 * last.size * -(-len(machine.cores) // last.cores), machine.memory // 8)


def case(bytes: float | None = None, threads: int = 1) -> Case:
    """`bytes` is the size of the three arrays together, and what a call counts as moving."""
    length = (_beyond_cache() if bytes is None else whole("bytes", bytes, least=24)) // 24
    if 24 * length > this_machine().memory:
        raise Skip(f"{24 * length} bytes do not fit in memory")
    a, b, c = (
        zeros((length + 512,), np.float64)[64 * k :][:length] for k in range(3)
    )  # on different cache sets
    pin_team(lambda: start_numba_team(threads))
    run_on(threads, _fill, a, b, c)
    return Case(
        run=lambda: run_on(threads, _triad, a, b, c),
        check=lambda: np.array_equal(a[::509], b[::509] + 6) and a[-1] == b[-1] + 6,
        work={"bandwidth": Rate(24 * length, "B/s")},
    )
