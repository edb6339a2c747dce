"""The perf events that sample a launch on one CPU, and the ring buffers into which the kernel writes them."""

import errno
import fcntl
import mmap
import os
import struct
from contextlib import suppress

from perflab.hardware.perf_events import EVENTS, SOFTWARE, open_event

STACK = 512  # bytes of the stack in each sample: enough to find who called the C library
# The frame pointer, the stack pointer and, on Arm, the link register, by their numbers in asm/perf_regs.h.
REGISTERS = {"x86_64": (6, 7), "aarch64": (29, 30, 31)}.get(os.uname().machine, ())
# A counter takes a sample after so many events, which is a few hundred times a second on a busy core.
COUNTERS = {
    name: (EVENTS[name], period)
    for name, period in {"cycles": 20_000_003, "instructions": 20_000_003, "cache_misses": 200_003}.items()
}
_CPU_CLOCK, _DUMMY = (SOFTWARE, 0), (SOFTWARE, 9)
_IP, _TID, _TIME, _ID, _REGS_USER, _STACK_USER = 1, 2, 4, 1 << 6, 1 << 12, 1 << 13
_DISABLED, _INHERIT, _MMAP, _ENABLE_ON_EXEC, _TASK, _WATERMARK = (1 << bit for bit in (0, 1, 8, 12, 13, 14))
_SAMPLE_ID_ALL, _USE_CLOCKID, _CONTEXT_SWITCH = 1 << 18, 1 << 25, 1 << 26
# The events stay off in the thread that opens them, and come on in the program that it starts.
_OF_THE_CHILD = _DISABLED | _INHERIT | _ENABLE_ON_EXEC | _WATERMARK | _SAMPLE_ID_ALL | _USE_CLOCKID
_SET_OUTPUT, _GET_ID, _PAUSE_OUTPUT = 0x2405, 0x80082407, 0x40042409
_HEAD, _TAIL = 1024 // 8, 1032 // 8  # the places of the ring's two positions in its first page
# Together they stay within the 516 KiB for each CPU that any user may lock.
_SAMPLE_BYTES, _MAP_BYTES = 256 << 10, 128 << 10
_LARGEST_RECORD = 8192


class Ring:
    """One event's ring buffer, which is emptied into a file."""

    def __init__(self, descriptor: int, size: int, path: str) -> None:
        self.descriptor, self._size, self._path = descriptor, size, path
        self.has_overflowed = False
        try:
            self._memory = mmap.mmap(descriptor, mmap.PAGESIZE + size)
        except OSError as error:
            os.close(descriptor)
            raise OSError(errno.ENOMEM, error.strerror) from None
        self._words = memoryview(self._memory).cast("Q")

    @property
    def written(self) -> int:
        return self._words[_HEAD]

    def drain(self) -> None:
        head, tail = self._words[_HEAD], self._words[_TAIL]
        self.has_overflowed |= head - tail > self._size - _LARGEST_RECORD
        start, count = mmap.PAGESIZE + tail % self._size, head - tail
        with open(self._path, "ab") as stream:
            count -= stream.write(self._memory[start : start + count])
            stream.write(self._memory[mmap.PAGESIZE : mmap.PAGESIZE + count])
        self._words[_TAIL] = head

    def pause(self, is_paused: bool) -> None:
        fcntl.ioctl(self.descriptor, _PAUSE_OUTPUT, int(is_paused))

    def close(self) -> None:
        self._words.release()
        self._memory.close()
        os.close(self.descriptor)


def _sampling(event: tuple[int, int], cpu: int, period: int, flags: int = 0) -> int:
    return open_event(
        event,
        _OF_THE_CHILD | flags,
        cpu=cpu,
        period=period,
        fields=_IP | _TID | _TIME | _ID | _REGS_USER | _STACK_USER,
        wake_after=_SAMPLE_BYTES // 4,
        registers=sum(1 << number for number in REGISTERS),
        stack=STACK,
    )


def open_samples(cpu: int, period: int, path: str) -> Ring:
    """Returns a ring that gets a sample after each `period` nanoseconds, and a record of every context switch."""
    return Ring(_sampling(_CPU_CLOCK, cpu, period, _CONTEXT_SWITCH), _SAMPLE_BYTES, path)


def open_maps(cpu: int, path: str) -> Ring:
    """Returns a ring that gets a record of all code that is mapped, and of each thread's start and end."""
    flags = _OF_THE_CHILD | _MMAP | _TASK
    descriptor = open_event(_DUMMY, flags, cpu=cpu, fields=_TID | _TIME | _ID, wake_after=_MAP_BYTES // 4)
    return Ring(descriptor, _MAP_BYTES, path)


def add_counters(cpu: int, ring: Ring) -> dict[int, tuple[int, str, int]]:
    """Lets the machine's hardware counters sample into a ring. Returns their ids, names and periods by descriptor."""
    opened = {}
    for name, (event, period) in COUNTERS.items():
        with suppress(OSError):
            descriptor = _sampling(event, cpu, period)
            (number,) = struct.unpack("Q", fcntl.ioctl(descriptor, _GET_ID, bytes(8)))
            opened[descriptor] = number, name, period
            fcntl.ioctl(descriptor, _SET_OUTPUT, ring.descriptor)
    return opened


def why_denied(error: OSError) -> str:
    """Names the setting that keeps perf events from being opened."""
    if error.errno == errno.ENOMEM:
        return (
            "there is too little locked memory for samples; raise kernel.perf_event_mlock_kb or `ulimit -l`"
        )
    if error.errno == errno.EMFILE:
        return "there are too few file descriptors for samples; raise `ulimit -n`"
    try:
        with open("/proc/sys/kernel/perf_event_paranoid") as setting:
            level = int(setting.read())
    except OSError:
        return "this kernel has no perf events, and so no kernel.perf_event_paranoid"
    if level > 2:
        return f"perf events are denied, as kernel.perf_event_paranoid is {level}; it must be 2 or less"
    return (
        f"perf events are denied ({error.strerror}) although kernel.perf_event_paranoid is {level}; "
        "a container's seccomp profile must allow perf_event_open"
    )


def obstacle() -> str:
    """Returns why this machine does not let a launch be sampled, or empty text if it does."""
    if not REGISTERS:
        return "launches can be sampled only on x86-64 and aarch64"
    try:
        open_samples(min(os.sched_getaffinity(0)), 1_000_000, os.devnull).close()
    except OSError as error:
        return why_denied(error)
    return ""
