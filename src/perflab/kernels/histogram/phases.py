"""Where each thread's time goes: nanoseconds, summed over all nodes so far."""

import numpy as np

from perflab.kernels.jit import borrowing
from perflab.kernels.memory import CACHE_LINE, Array, zeros
from perflab.timers.clock import ticks
from perflab.timers.model import REGION, THREAD

_NAMES = "zero", "accumulate", "reduce"
ZERO, ACCUMULATE, REDUCE, WHOLE = range(4)  # the first thread notes the whole, from a call's start to its end


def new_tally(threads: int) -> Array:
    return zeros((threads, 2 * CACHE_LINE // 8), np.int64)  # lines are fetched in pairs


@borrowing
def now() -> int:
    return int(ticks(False))


@borrowing
def charge(spent: Array, phase: int, since: int) -> int:
    """Adds the time since `since` to one thread's phase, and returns the time now."""
    end = now()
    spent[phase] += end - since
    return end


def seconds(tally: Array) -> dict[str, float]:
    """The phases and the waiting are means over the threads, so that they add up to the whole."""
    phases, whole = tally[:, :WHOLE] / 1e9, tally[0, WHOLE] / 1e9
    busy = phases.sum(axis=1)
    parts = dict(zip(_NAMES, phases.mean(axis=0), strict=True)) | {"wait": whole - busy.mean()}
    totals = {REGION + name: value for name, value in parts.items()}
    for thread, value in enumerate(busy):
        totals |= {f"{THREAD}{thread}:busy": value, f"{THREAD}{thread}:wait": whole - value}
    return {name: float(value) for name, value in totals.items()}
