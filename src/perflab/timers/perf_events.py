"""Hardware counters of the calling thread, in user space, through perf_event_open(2)."""

import math
import os
import struct
from collections.abc import Callable

from perflab.hardware import perf_events
from perflab.hardware.processor import cpu_info

NAMES = *perf_events.EVENTS, "vector_instructions"
RAW = r"r[0-9a-f]{2,16}"  # as `perf stat -e` takes them
_WITH_TIMES = 1 | 2  # PERF_FORMAT_TOTAL_TIME_ENABLED and _RUNNING
_PINNED = 1 << 2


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
    kind, config = perf_events.EVENTS.get(name) or (
        perf_events.RAW,
        _vector_event() if name == "vector_instructions" else int(name[1:], 16),
    )
    if config is None:
        return lambda: math.nan
    try:
        return _Event(perf_events.open_event((kind, config), _PINNED, read_format=_WITH_TIMES)).read
    except OSError:
        return lambda: math.nan


class _Event:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def read(self) -> float:
        data = os.read(self._descriptor, 24)  # empty if a pinned event found no counter
        value, enabled, running = struct.unpack("QQQ", data) if data else (0, 1, 0)
        return float(value) if running >= enabled else math.nan

    def __del__(self) -> None:
        os.close(self._descriptor)
