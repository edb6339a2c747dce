"""What else ran on a launch's CPUs: the time that they were not idle, less the time that was ours."""

import math
import os
import time
from collections import Counter, deque
from collections.abc import Collection
from typing import NamedTuple

# The kernel reports in ticks of 10 ms, so a launch of fewer seconds than this is judged with those before it.
WINDOW = 0.2
TOLERATED = 0.2  # CPUs' worth
_BACKGROUND = 0.005  # more for each CPU: the kernel's own work
_READING_INTERVAL = 0.02  # seconds; on a large machine a reading takes a millisecond
_TICK = 1 / os.sysconf("SC_CLK_TCK")


class _Reading(NamedTuple):
    time: float
    idle: dict[int, float]
    launched: dict[int, float]  # our launches' CPU time, each spread evenly over its placement
    overhead: float  # the CPU time of the lab and its helpers, wherever they ran


def _idle_seconds() -> dict[int, float]:
    """Time that a hypervisor took is not idle, and so counts as foreign."""
    idle = {}
    with open("/proc/stat", "rb") as lines:
        next(lines)
        for line in lines:
            if not line.startswith(b"cpu"):
                break
            name, _, _, _, waiting, waiting_for_io, *_ = line.split()
            idle[int(name[3:])] = (int(waiting) + int(waiting_for_io)) * _TICK
    return idle


class LoadMonitor:
    def __init__(self, is_patient: bool = True) -> None:
        self._launched: dict[int, float] = Counter()  # type: ignore[assignment]
        self._helpers = 0.0
        self._readings: deque[_Reading] = deque()
        self._read()
        self._whole_from = time.perf_counter() + WINDOW * is_patient

    def add_overhead(self, seconds: float) -> None:
        self._helpers += seconds

    def add_launch(self, cpus: Collection[int], seconds: float) -> None:
        for cpu in cpus:
            self._launched[cpu] += seconds / len(cpus)

    def begin(self, is_timed: bool) -> None:
        """Call this right before a launch. The first timed one waits until there is a whole window to judge by."""
        if is_timed:
            time.sleep(max(0.0, self._whole_from - time.perf_counter()))
        self._read()
        self._began = self._readings[-1].time

    def judge(self, cpus: Collection[int], pinned: bool) -> tuple[float | None, bool]:
        """Returns the foreign load in CPUs during the launch that was just added, and whether it disturbed that."""
        self._read()
        last = self._readings[-1]
        while len(self._readings) > 2 and self._readings[1].time <= min(self._began, last.time - WINDOW):
            self._readings.popleft()
        first = self._readings[0]
        if last is first:  # an untimed launch at the very start
            return None, False
        if not first.idle.keys() & last.idle.keys() >= {*cpus}:  # a container that numbers them differently
            return None, False
        span = last.time - first.time

        def busy(cpu: int) -> float:
            return span - (last.idle[cpu] - first.idle[cpu])

        def foreign(among: Collection[int]) -> float:
            ours = sum(last.launched.get(cpu, 0) - first.launched.get(cpu, 0) for cpu in among)
            return sum(map(busy, among)) - ours - (last.overhead - first.overhead)

        # Spreading evenly can misplace our own time, but not out of the CPUs that we used.
        used = {cpu for cpu, seconds in last.launched.items() if seconds != first.launched.get(cpu, 0)}
        load = max(0.0, min(foreign(cpus), foreign(used | {*cpus}))) / span
        limit = TOLERATED + _BACKGROUND * len(cpus) + 2 * _TICK * math.sqrt(len(cpus)) / span
        could_move = not pinned and sum(span - busy(cpu) for cpu in cpus) > span / 2
        is_disturbed = load > limit and not could_move
        # Less than a window can show that a launch was disturbed, but not that it was not.
        return (round(load, 3) if is_disturbed or span >= WINDOW else None), is_disturbed

    def _read(self) -> None:
        now = time.perf_counter()
        if not self._readings or now - self._readings[-1].time >= _READING_INTERVAL:
            overhead = time.process_time() + self._helpers
            self._readings.append(_Reading(now, _idle_seconds(), dict(self._launched), overhead))
