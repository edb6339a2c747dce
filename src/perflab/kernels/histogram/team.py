"""Work on whole arrays that a team shares: preparing a table, placing it in memory, and subtracting sums."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
from numba import prange

from perflab.kernels.jit import Function, jit, parallel_borrowing
from perflab.kernels.memory import Array, zeros
from perflab.kernels.threads import run_on

Item = TypeVar("Item")
Result = TypeVar("Result")


def unlocked(function: Function) -> Function:
    """Compiles like `jit`, and lets other Python threads run during a call."""
    compiled: Any = jit(function)
    compiled.targetoptions["nogil"] = True
    return compiled  # type: ignore[no-any-return]


def each(function: Callable[[Item], Result], items: Iterable[Item], threads: int) -> list[Result]:
    """Returns the results in the order of the items. The threads only help if the function releases the GIL."""
    if threads == 1:
        return [function(item) for item in items]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, items))


@parallel_borrowing
def _copy_shares(source: Array, target: Array, team: int) -> None:
    for k in prange(team):
        low, high = len(source) * np.int64(k) // team, len(source) * (np.int64(k) + 1) // team
        own, into = source[low:high], target[low:high]
        for i in range(len(own)):
            into[i] = own[i]


def spread(array: Array, threads: int) -> Array:
    """Returns a copy in fresh huge pages, of which each thread of the team has written an equal, contiguous share.

    Linux puts a page on the NUMA node of the thread that first writes to it. The layouts are stored in the order of
    their work items, so a static schedule gives each thread the share that it wrote.
    """
    copy = zeros(array.shape, array.dtype)
    if threads == 1:
        copy[...] = array
    else:
        source = np.require(array, requirements=["C", "W"]).reshape(-1).view(np.uint8)
        run_on(threads, _copy_shares, source, copy.reshape(-1).view(np.uint8), threads)
    return copy


@parallel_borrowing
def subtract(parent: Array, child: Array, difference: Array, team: int) -> None:
    """Each thread takes about the slots that it has just built. `difference` may be `parent` itself."""
    for k in prange(team):
        low, high = len(parent) * np.int64(k) // team, len(parent) * (np.int64(k) + 1) // team
        whole, part, rest = parent[low:high].flat, child[low:high].flat, difference[low:high].flat
        if parent.ctypes.data == difference.ctypes.data:  # LLVM would find an overlap, and not use vectors.
            for i in range(2 * (high - low)):
                rest[i] -= part[i]
        else:
            for i in range(2 * (high - low)):
                rest[i] = whole[i] - part[i]
