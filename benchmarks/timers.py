"""What a region costs, beside codetiming's timer, and how long a large report takes."""

import asyncio
import multiprocessing
import statistics
import time
import timeit

import codetiming
import numba

import perflab
from perflab import region, timers
from perflab.timers.compiled import CompiledRegions, enter, leave

CALLS = 100_000
kept, kept_peer = region("kept"), codetiming.Timer("kept", logger=None)
STATEMENTS = {
    "region, named each time": "with region('a'): pass",
    "perflab.region, named each time": "with perflab.region('b'): pass",
    "region, kept": "with kept: pass",
    "region, in a function of its own": "holding()",
    "region, as a decorator": "decorated()",
    "section": "with perflab.section('c'): pass",
    "codetiming, named each time": "with codetiming.Timer('a', logger=None): pass",
    "codetiming, kept": "with kept_peer: pass",
}


def holding():
    with region("holding"):
        pass


@region("decorated")
def decorated():
    pass


async def in_a_coroutine():
    start = time.perf_counter()
    for _ in range(CALLS):
        with kept:
            pass
    return (time.perf_counter() - start) / CALLS


def in_a_worker(_):
    return timeit.timeit("with kept: pass", number=CALLS, globals=globals()) / CALLS


@numba.njit
def compiled(log, calls):
    for _ in range(calls):
        enter(log, 0)
        leave(log, 0)


if __name__ == "__main__":
    regions = CompiledRegions("compiled")
    costs = {name: [] for name in (*STATEMENTS, "in Numba")}
    for _ in range(31):  # well past the memory limit, so with the cost of binning
        for name, statement in STATEMENTS.items():
            costs[name].append(timeit.timeit(statement, number=CALLS, globals=globals()) / CALLS)
        costs["in Numba"].append(timeit.timeit(lambda: compiled(regions.log, CALLS), number=1) / CALLS)
    costs["region, in a coroutine"] = [asyncio.run(in_a_coroutine()) for _ in range(7)]
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        costs["region, in a worker process"] = pool.map(in_a_worker, range(7))
    for name, seconds in costs.items():
        print(f"{name}: {statistics.median(seconds) * 1e9:.0f} ns")

    timers.reset()
    for number in range(1000 * 1000):
        with perflab.region(f"timer {number % 1000}"):
            pass
    for form in ("table", "tree", "yaml", "csv"):
        start = time.perf_counter()
        timers.report(form, ["mean", "q1", "median", "q3"])
        print(f"1,000 timers of 1,000 calls, {form}: {time.perf_counter() - start:.2f} s")
