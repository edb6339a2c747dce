"""Hardware counters of the calling thread, in user space, through perf_event_open(2)."""

import ctypes
import math
import os
import struct
from collections.abc import Callable

from perflab.hardware.processor import cpu_info

_SYSCALL = {"x86_64": 298, "aarch64": 241, "riscv64": 241, "ppc64le": 319}
_HARDWARE, _SOFTWARE, _RAW = 0, 1, 4
_EVENTS = {
    "cycles": (_HARDWARE, 0),
    "instructions": (_HARDWARE, 1),
    "cache_misses": (_HARDWARE, 3),
    "branch_misses": (_HARDWARE, 5),
    "task_clock": (_SOFTWARE, 1),
}
NAMES = *_EVENTS, "vector_instructions"
RAW = r"r[0-9a-f]{2,16}"  # as `perf stat -e` takes them
_WITH_TIMES = 1 | 2  # PERF_FORMAT_TOTAL_TIME_ENABLED and _RUNNING
_PINNED, _EXCLUDE_KERNEL, _EXCLUDE_HYPERVISOR = 1 << 2, 1 << 5, 1 << 6
_CLOSE_ON_EXEC = 8


def _vector_event() -> int | None:
    """Retired vector floating-point operations. There is no generic event for them."""
    info = cpu_info()
    flags = info.get("flags", "").split()
    if (
        info.get("vendor_id") == "GenuineIntel"
        and {"hybrid_cpu", "avx512er"}.isdisjoint(flags)
        and {"adx", "avx2"} <= {*flags}
    ):
        # Broadwell and later, but not Atom: FP_ARITH_INST_RETIRED, all packed widths.
        return None if "avx_vnni" in flags and "avx512f" not in flags else 0xFCC7
    if info.get("vendor_id") == "AuthenticAMD" and "avx512f" in flags:
        return 0x3808  # Zen 4 and later: fp_ops_retired_by_width, packed 128, 256 and 512 bits
    return None


def probe(name: str) -> Callable[[], float]:
    """Gives NaN if the event cannot be opened, or has not been on a counter for all of the time."""
    kind, config = _EVENTS.get(name) or (
        _RAW,
        _vector_event() if name == "vector_instructions" else int(name[1:], 16),
    )
    call = _SYSCALL.get(os.uname().machine)
    if config is None or call is None:
        return lambda: math.nan
    flags = _PINNED | _EXCLUDE_KERNEL | _EXCLUDE_HYPERVISOR
    attributes = struct.pack(
        "IIQQQQQ16x", kind, 64, config, 0, 0, _WITH_TIMES, flags
    )  # perf_event_attr, version 0
    this_thread, any_cpu, no_group = 0, -1, -1
    arguments = map(ctypes.c_long, (this_thread, any_cpu, no_group, _CLOSE_ON_EXEC))
    descriptor = ctypes.CDLL(None).syscall(ctypes.c_long(call), attributes, *arguments)
    if descriptor < 0:
        return lambda: math.nan
    return _Event(descriptor).read


class _Event:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def read(self) -> float:
        data = os.read(self._descriptor, 24)  # empty if a pinned event found no counter
        value, enabled, running = struct.unpack("QQQ", data) if data else (0, 1, 0)
        return float(value) if running >= enabled else math.nan

    def __del__(self) -> None:
        os.close(self._descriptor)
