"""Opens the kernel's performance events through perf_event_open(2). They count or sample user space only."""

import ctypes
import errno
import os
import struct

_SYSCALL = {"x86_64": 298, "aarch64": 241, "riscv64": 241, "ppc64le": 319}
HARDWARE, SOFTWARE, RAW = 0, 1, 4
EVENTS = {
    "cycles": (HARDWARE, 0),
    "instructions": (HARDWARE, 1),
    "cache_misses": (HARDWARE, 3),
    "branch_misses": (HARDWARE, 5),
    "task_clock": (SOFTWARE, 1),
}
_USER_SPACE_ONLY = 1 << 5 | 1 << 6  # exclude_kernel and exclude_hv
_CLOCK_MONOTONIC, _CLOSE_ON_EXEC = 1, 8
_ATTRIBUTES = struct.Struct("IIQQQQQI28xQIi")  # perf_event_attr, as far as its third version


def open_event(
    event: tuple[int, int],
    flags: int,
    *,
    cpu: int = -1,
    period: int = 0,
    fields: int = 0,
    read_format: int = 0,
    wake_after: int = 0,
    registers: int = 0,
    stack: int = 0,
) -> int:
    """Returns the descriptor of an event of the calling thread, or raises an OSError."""
    if (call := _SYSCALL.get(os.uname().machine)) is None:
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))
    start = event[0], _ATTRIBUTES.size, event[1], period, fields, read_format, flags | _USER_SPACE_ONLY
    attributes = _ATTRIBUTES.pack(*start, wake_after, registers, stack, _CLOCK_MONOTONIC)
    this_thread, no_group = 0, -1
    arguments = map(ctypes.c_long, (this_thread, cpu, no_group, _CLOSE_ON_EXEC))
    descriptor: int = ctypes.CDLL(None, use_errno=True).syscall(ctypes.c_long(call), attributes, *arguments)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor
