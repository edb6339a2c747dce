"""Records the samples of one launch, or of one rank, in a folder. It runs in the process that starts the program."""

import marshal
import os
import resource
import select
import signal
import threading
import time
from contextlib import suppress
from typing import NamedTuple

from perflab.profiling import rings

PERIOD = 1_000_000  # nanoseconds between the samples of a running core, at most
FOLDER_VARIABLE = "PERFLAB_SAMPLES"  # tells a Python in the launch where to leave its notes
_MOST_SAMPLES = 1_500_000  # of one node; beyond that, samples are kept only of some spans of time
SPAN = 17_000_000  # nanoseconds
_GOLDEN = 0.6180339887498949  # its multiples spread evenly, and so fall into step with nothing


class Notes(NamedTuple):
    """What a recorder knows beside its rings. Times are nanoseconds of CLOCK_MONOTONIC."""

    obstacle: str
    periods: dict[int, int]  # by CPU
    counters: dict[int, tuple[str, int]]  # the name and the period of each hardware counter, by its id
    spans: list[tuple[int, int]]  # in which samples were kept
    # The time, process, thread, program counter, stack pointer and stack of each sleeping thread that was looked at.
    sleepers: list[tuple[int, int, int, int, int, bytes]]
    has_overflowed: bool


def kept_share(seconds: float, cores: int) -> float:
    """Returns the share of a launch of this size whose samples are kept, so that their number stays bounded."""
    return min(1.0, _MOST_SAMPLES * PERIOD / 1e9 / max(seconds * cores, 1e-9))


def is_kept(span: int, share: float) -> bool:
    """All ranks of a node choose the same spans, as they go by its clock alone."""
    return span * _GOLDEN % 1 < share


def period_of(cpu: int) -> int:
    """The CPUs' periods differ a little, so that their samples keep passing each other."""
    return round(PERIOD * (1 - 0.04 * (cpu * _GOLDEN % 1)))


class Recorder:
    """Samples the program that is started inside its `with` block, with all its threads and children."""

    def __init__(self, folder: str, cpus: list[int], share: float, spare_cpus: list[int]) -> None:
        """The rings are emptied on the `spare_cpus`, which the launch does not use, if there are any."""
        self._folder, self._cpus, self._share, self._obstacle = folder, cpus, share, ""
        self._samples: dict[int, rings.Ring] = {}
        self._maps: list[rings.Ring] = []
        self._counters: dict[int, tuple[int, str, int]] = {}
        self._spans: list[tuple[int, int]] = []
        self._sleepers: list[tuple[int, int, int, int, int, bytes]] = []
        self._thread = threading.Thread(target=self._watch, args=[spare_cpus], daemon=True)

    def __enter__(self) -> None:
        os.makedirs(self._folder, 0o700, exist_ok=True)
        self._stop, self._limits = os.eventfd(0), resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = min(self._limits[0] + (4 + len(rings.COUNTERS)) * len(self._cpus), self._limits[1])
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, self._limits[1]))
        try:
            for cpu in self._cpus:
                self._samples[cpu] = rings.open_samples(cpu, period_of(cpu), f"{self._folder}/samples-{cpu}")
                self._maps.append(rings.open_maps(cpu, f"{self._folder}/maps-{cpu}"))
                self._counters |= rings.add_counters(cpu, self._samples[cpu])
        except OSError as error:
            self._obstacle = rings.why_denied(error)
        self._began = time.monotonic_ns()
        self._thread.start()

    def _watch(self, spare_cpus: list[int]) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        if spare_cpus:
            os.sched_setaffinity(0, spare_cpus)
        by_descriptor = {ring.descriptor: ring for ring in (*self._samples.values(), *self._maps)}
        poll = select.poll()
        for descriptor in (self._stop, *by_descriptor):
            poll.register(descriptor, select.POLLIN)
        span, written = 0, 0
        while True:
            if (now := time.monotonic_ns()) // SPAN != span:
                span, before = now // SPAN, written
                written = sum(ring.written for ring in self._samples.values())
                self._keep(is_kept(span, self._share))
                if self._began:
                    self._look_at_sleepers(all_threads=written == before)
            for descriptor, _ in poll.poll(((span + 1) * SPAN - now) / 1e6):
                if descriptor == self._stop:
                    return
                by_descriptor[descriptor].drain()

    def _keep(self, is_wanted: bool) -> None:
        if is_wanted == bool(self._began):
            return
        if self._began:
            self._spans.append((self._began, time.monotonic_ns()))
        for ring in self._samples.values():
            ring.pause(not is_wanted)
        self._began = time.monotonic_ns() * is_wanted

    def _look_at_sleepers(self, all_threads: bool) -> None:
        """A thread that sleeps gives no samples, but /proc shows where it stopped."""
        now, pids = time.monotonic_ns(), [os.getpid()]
        for pid in pids:
            with suppress(OSError, ValueError):  # it has just ended
                pids += map(int, _read(f"/proc/{pid}/task/{pid}/children").split())
                if pid == pids[0]:
                    continue
                for thread in map(int, os.listdir(f"/proc/{pid}/task")) if all_threads else [pid]:
                    if len(words := _read(f"/proc/{pid}/task/{thread}/syscall").split()) > 2:
                        top, counter = int(words[-2], 16), int(words[-1], 16)
                        stack = _read(f"/proc/{pid}/mem", rings.STACK, top)
                        self._sleepers.append((now, pid, thread, counter, top, stack))

    def __exit__(self, *_: object) -> None:
        os.eventfd_write(self._stop, 1)
        self._thread.join()
        self._keep(False)
        every = [*self._samples.values(), *self._maps]
        for ring in every:
            ring.drain()
            ring.close()
        for descriptor in (self._stop, *self._counters):
            os.close(descriptor)
        resource.setrlimit(resource.RLIMIT_NOFILE, self._limits)
        notes = Notes(
            self._obstacle,
            {cpu: period_of(cpu) for cpu in self._samples},
            {number: (name, period) for number, name, period in self._counters.values()},
            self._spans,
            self._sleepers,
            any(ring.has_overflowed for ring in every),
        )
        with open(f"{self._folder}/notes", "wb") as stream:
            marshal.dump(tuple(notes), stream)


def _read(path: str, size: int = 4096, offset: int = 0) -> bytes:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.pread(descriptor, size, offset)
    finally:
        os.close(descriptor)
