"""Opt-in columns. Whatever this machine cannot count is NaN, which reports spell `unavailable`."""

import glob
import math
import mmap
import os
import re
import resource
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from perflab.errors import suggest
from perflab.hardware.attributes import fields, read
from perflab.timers import perf_events

Probe = Callable[[], float]
_RAPL = "/sys/class/powercap/intel-rapl:*"  # AMD's processors use this name too


def _usage(*names: str) -> Callable[[], Probe]:
    def probe() -> float:
        usage = resource.getrusage(resource.RUSAGE_THREAD)
        return float(sum(getattr(usage, name) for name in names))

    return lambda: probe


def _resident() -> float:
    return int(read("/proc/self/statm").split()[1]) * mmap.PAGESIZE


def _numa_misses() -> Probe:
    files = glob.glob("/sys/devices/system/node/node*/numastat")
    return lambda: sum(int(fields(read(file), " ")["numa_miss"]) for file in files) if files else math.nan


def _energy() -> Probe:
    """Joules of all packages. Each counter wraps round, and may do so once between two readings."""
    zones = [zone for zone in glob.glob(_RAPL) if read(f"{zone}/name").startswith("package")]
    if not zones or not all(
        read(f"{zone}/energy_uj") for zone in zones
    ):  # since Linux 5.10 only root may read them
        return lambda: math.nan
    last = {zone: int(read(f"{zone}/energy_uj")) for zone in zones}
    ranges = {zone: int(read(f"{zone}/max_energy_range_uj")) for zone in zones}
    spent = 0

    def probe() -> float:
        nonlocal spent
        for zone in zones:
            reading = int(read(f"{zone}/energy_uj"))
            spent, last[zone] = spent + (reading - last[zone]) % ranges[zone], reading
        return spent / 1e6

    return probe


_PROBES: dict[str, Callable[[], Probe]] = {
    "cpu_time": lambda: time.thread_time,
    "memory": lambda: _resident,
    "page_faults": _usage("ru_minflt", "ru_majflt"),
    "context_switches": _usage("ru_nvcsw", "ru_nivcsw"),
    "numa_misses": _numa_misses,
    "energy": _energy,
}
NAMES = *_PROBES, *perf_events.NAMES


def is_counter(name: str) -> bool:
    return name in NAMES or bool(re.fullmatch(perf_events.RAW, name))


@dataclass(slots=True)
class Reading:
    thread: int | None  # None once other tasks have run on the thread
    values: list[float]
    watch: Any = None


class Counters:
    def __init__(self, names: Sequence[str]) -> None:
        self.names = [names] if isinstance(names, str) else list(dict.fromkeys(names))
        for name in self.names:
            if not is_counter(name):
                raise ValueError(f"unknown counter {name!r}; {suggest(name, NAMES)}")
        self._local = threading.local()

    def read(self, task: Any = None) -> Reading:
        if (
            not hasattr(self._local, "probes") or self._local.pid != os.getpid()
        ):  # a fork needs events of its own
            self._local.probes = [_PROBES[n]() if n in _PROBES else perf_events.probe(n) for n in self.names]
            self._local.pid = os.getpid()
        reading = Reading(threading.get_native_id(), [])
        if task:  # the loop runs this only once the task has let others run
            reading.watch = task.get_loop().call_soon(setattr, reading, "thread", None)
        reading.values = [probe() for probe in self._local.probes]
        return reading

    def add_since(self, before: Reading, totals: dict[str, float]) -> None:
        """The counters say nothing about a call that another thread began, or that shared its thread."""
        after = self.read()
        if before.watch:
            before.watch.cancel()
        for name, old, new in zip(self.names, before.values, after.values, strict=True):
            totals[name] = totals.get(name, 0.0) + (new - old if after.thread == before.thread else math.nan)
