"""Says what each core of a node was doing at evenly spaced instants, from its samples and context switches."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from perflab.profiling.locating import KERNEL, NOWHERE
from perflab.profiling.names import Role
from perflab.profiling.records import PREEMPTED, SWITCHED_OUT, Integers

Mask = NDArray[np.bool_]
ASLEEP = -1  # the role of a core that runs none of the launch's threads
# A runtime that yields its core is mostly in the kernel, but not for this many periods on end.
_LONGEST_YIELD = 32
_SAMPLE, _SWITCH, _START = range(3)


class Spans(NamedTuple):
    """Stretches of time that are sorted and do not overlap."""

    starts: Integers
    ends: Integers

    @staticmethod
    def covered(lists: list[list[tuple[int, int]]], times: int) -> "Spans":
        """Returns the stretches that at least so many of these lists cover."""
        edges = np.array([span for spans in lists for span in spans], np.int64).ravel()
        order = np.argsort(edges, kind="stable")
        is_covered = np.cumsum(np.where(order % 2, -1, 1)) >= times
        changes = edges[order][np.diff(is_covered, prepend=False)]
        return Spans(changes[::2], changes[1::2])

    def pairs(self) -> list[tuple[int, int]]:
        return [*zip(self.starts.tolist(), self.ends.tolist(), strict=True)]

    def number_of(self, times: Integers) -> Integers:
        """Returns the number of the span that each time lies in, or -1."""
        numbers = np.searchsorted(self.starts, times, "right") - 1
        return np.where(times < np.append(self.ends, 0)[numbers], numbers, -1)

    def instants(self, step: int) -> Integers:
        """Returns a time after each `step` nanoseconds that lie inside the spans."""
        passed = np.cumsum(self.ends - self.starts)
        steps = np.arange(step // 2, passed[-1] if len(passed) else 0, step)
        numbers = np.searchsorted(passed, steps, "right")
        times: Integers = self.ends[numbers] - (passed[numbers] - steps)
        return times


class Core(NamedTuple):
    """What was recorded on one CPU, in the order of time."""

    period: int
    time: Integers  # of each sample
    role: NDArray[np.int8]
    code: NDArray[np.int32]
    switch_time: Integers
    switch_flags: Integers


class Activity(NamedTuple):
    """What one core did at each instant."""

    role: NDArray[np.int8]
    code: NDArray[np.int32]
    is_taken: Mask  # another program had pushed the launch's thread off the core
    changes: Integers  # two rows: the times at which it started and stopped running the launch, and 1 or -1


def activity(core: Core, instants: Integers, recorded: Spans, counted: Spans) -> Activity:
    """Context switches say exactly when the core ran the launch. What it ran is told by the nearest sample.

    Only the `counted` spans matter, which lie within the `recorded` ones.
    """
    times = np.concatenate([core.time, core.switch_time, recorded.starts, [np.iinfo(np.int64).max]])
    kinds = np.repeat(
        [_SAMPLE, _SWITCH, _START], [len(core.time), len(core.switch_time), len(recorded.starts) + 1]
    )
    flags = np.zeros(len(times), np.int64)
    flags[kinds == _SWITCH] = core.switch_flags
    order = np.argsort(times, kind="stable")
    times, kinds, flags = times[order], kinds[order], flags[order]
    runs, is_sample, starts = (
        flags & SWITCHED_OUT == 0,
        kinds == _SAMPLE,
        np.flatnonzero(kinds == _START)[:-1],
    )
    runs[starts] = (is_sample | ~runs)[starts + 1]  # a span starts in the state that its first record implies
    steps = np.diff(runs[:-1].astype(np.int64), prepend=0)
    changes = np.stack([times[:-1], steps])[:, steps != 0]

    before = np.searchsorted(times, instants, "right") - 1
    is_running, is_taken = runs[before], flags[before] & PREEMPTED != 0
    role, code = np.full(len(instants), ASLEEP, np.int8), np.full(len(instants), NOWHERE, np.int32)
    role[is_running], code[is_running] = Role.WORK, KERNEL
    if not len(usable := np.flatnonzero(counted.number_of(core.time) >= 0)):
        return Activity(role, code, is_taken, changes)

    # The sampling clock runs only while the launch is on the core, so distances are measured in that time.
    passed = np.where(kinds[1:] == _START, core.period // 2, np.diff(times) * runs[:-1])
    clock = np.concatenate([[0], np.cumsum(passed)])
    now = np.minimum(clock[before] + instants - times[before], clock[before + 1])[is_running]
    sampled = np.concatenate([[-np.inf], clock[is_sample], [np.inf]])
    earlier = np.searchsorted(sampled, now, "right") - 1
    since, until = now - sampled[earlier], sampled[earlier + 1] - now
    # The kernel is not sampled, so a sample that is missing stands for time in it.
    in_kernel = (since + until > 1.5 * core.period) & (np.minimum(since, until) > core.period / 2)
    waits = np.concatenate([[False], core.role != Role.WORK, [False]])
    in_kernel &= ~(waits[earlier] & waits[earlier + 1] & (since + until < _LONGEST_YIELD * core.period))
    places = sampled[1:-1][usable]
    nearest = usable[np.searchsorted((places[1:] + places[:-1]) / 2, now)]
    role[is_running] = np.where(in_kernel, Role.WORK, core.role[nearest])
    code[is_running] = np.where(in_kernel, KERNEL, core.code[nearest])
    return Activity(role, code, is_taken, changes)
