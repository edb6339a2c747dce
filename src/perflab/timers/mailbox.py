"""The shared memory through which a worker process hands the calls of one timer to its parent.

The parent holds a file that has no name and lives in memory, so nothing is left behind however it ends. The
file is sparse, and consists of slots. A worker writes each call to a slot as soon as it ends, so that the call
survives if the worker is killed. A slot starts with a description in JSON, which is followed by float64 cells:
a few totals, a ring of timestamps, and a histogram for the calls that find the ring full.
"""

import ctypes
import fcntl
import json
import math
import mmap
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from perflab.timers.calls import bin_of
from perflab.timers.nodes import Node

SLOT = 1 << 36  # bytes, of which only the pages in use take memory
_DESCRIPTION = 1 << 20  # bytes at the start of a slot
_MAP_FIXED, _PUNCH_HOLE = 0x10, 3  # the second is FALLOC_FL_PUNCH_HOLE with FALLOC_FL_KEEP_SIZE
# The cells. Only the parent writes _TAKEN, and the worker's counts only grow, so neither needs a lock.
_WRITTEN, _TAKEN, _BINNED, _TOTAL, _LOW, _HIGH, _COUNTERS = range(7)
_RING = 64  # where the ring starts, which leaves room for the counters before it
_FIRST_BIN, _BIN_COUNT = bin_of(1), 56 * 128  # from a nanosecond to two years
_NO_CALLS = (0.0,) * _BIN_COUNT
MAX_CAPACITY = SLOT // 32


@contextmanager
def _locked(file: int) -> Iterator[None]:
    """Locks through a descriptor of its own, so that other threads are kept out too."""
    own = os.open(f"/proc/self/fd/{file}", os.O_RDONLY)
    try:
        fcntl.flock(own, fcntl.LOCK_EX)
        yield
    finally:
        fcntl.flock(own, fcntl.LOCK_UN)  # a fork may hold a copy of the descriptor
        os.close(own)


def new_slot(file: int, description: dict[str, Any]) -> int:
    """Appends a slot and returns its offset."""
    with _locked(file):
        offset = os.fstat(file).st_size
        os.ftruncate(file, offset + SLOT)
        text = json.dumps(description).encode()
        os.pwrite(file, len(text).to_bytes(4) + text, offset)
    return offset


def descriptions(file: int, first: int) -> dict[int, dict[str, Any]]:
    """Reads the slots from this offset on. That of a worker killed while it made the slot is empty."""
    if os.fstat(file).st_size == first:
        return {}
    with _locked(file):
        offsets = range(first, os.fstat(file).st_size, SLOT)
        lengths = {offset: int.from_bytes(os.pread(file, 4, offset)) for offset in offsets}
        return {at: json.loads(os.pread(file, length, at + 4) or "{}") for at, length in lengths.items()}


class Memory:
    """The part of a slot after its description. Python's `mmap` would use up a descriptor for each slot."""

    def __init__(self, file: int, offset: int, length: int, replacing: int | None = None) -> None:
        """`replacing` is the address of private memory whose place the slot takes."""
        self._libc = ctypes.CDLL(None, use_errno=True)
        self._libc.mmap.restype = ctypes.c_long
        access, flags = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_SHARED | _MAP_FIXED * bool(replacing)
        size, start = ctypes.c_size_t(length), ctypes.c_long(offset + _DESCRIPTION)
        address = self._libc.mmap(ctypes.c_void_p(replacing), size, access, flags, file, start)
        if address == -1:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        self._mapping, self._slot = (ctypes.c_void_p(address), size), (file, ctypes.c_long(offset))
        self.bytes = memoryview((ctypes.c_ubyte * length).from_address(address)).cast("B")

    def release(self) -> None:
        """Gives the slot's pages back. Nothing may use `bytes` afterwards."""
        self._libc.fallocate(self._slot[0], _PUNCH_HOLE, self._slot[1], ctypes.c_long(SLOT))
        self._libc.munmap(*self._mapping)


def ring_length(capacity: int) -> int:
    """The bytes of a slot whose ring holds this many calls."""
    return 8 * (_RING + 2 * capacity + _BIN_COUNT)


class Ring:
    """The cells of a slot, as either side sees them."""

    def __init__(self, memory: Memory, capacity: int, counters: list[str]) -> None:
        self._capacity, self._bins = capacity, _RING + 2 * capacity
        self._cells = memory.bytes.cast("d")
        self._counters = counters
        # The first cells and the histogram, as the parent last read them.
        self._totals: Sequence[float] = [0.0] * _RING
        self._histogram: Sequence[float] = _NO_CALLS

    def put(self, start: float, end: float, counted: dict[str, float]) -> None:
        """Adds a call. `counted` is what the counters have gained since the last one."""
        cells = self._cells
        written = int(cells[_WRITTEN])
        if counted:
            for cell, name in enumerate(self._counters, _COUNTERS):
                cells[cell] += counted.get(name, math.nan)
        if written - cells[_TAKEN] < self._capacity:
            at = _RING + 2 * (written % self._capacity)
            cells[at], cells[at + 1], cells[_WRITTEN] = start, end, written + 1
            return
        length = max(1, round(1e9 * (end - start)))
        cells[_LOW], cells[_HIGH] = min(cells[_LOW] or length, length), max(cells[_HIGH], length)
        cells[_TOTAL] += length
        cells[self._bins + bin_of(length) - _FIRST_BIN] += 1
        cells[_BINNED] += 1

    def take(self, node: Node) -> None:
        """Moves the calls that are new into the parent's node."""
        cells, ring = self._cells, self._cells[_RING : self._bins]
        taken, written, totals = int(cells[_TAKEN]), int(cells[_WRITTEN]), cells[:_RING].tolist()
        before, histogram = self._totals, self._histogram
        if (written, totals[_BINNED]) == (taken, before[_BINNED]):
            return
        first, count = 2 * (taken % max(1, self._capacity)), 2 * (written - taken)
        stamps = ring[first : first + count].tobytes()
        node.store(stamps + ring[: count - len(stamps) // 8].tobytes())
        cells[_TAKEN] = written
        for cell, name in enumerate(self._counters, _COUNTERS):
            node.counted[name] = node.counted.get(name, 0.0) + totals[cell] - before[cell]
        if totals[_BINNED] > before[_BINNED]:
            old, histogram = histogram, cells[self._bins :].tolist()
            bins = {_FIRST_BIN + k: int(n - old[k]) for k, n in enumerate(histogram) if n > old[k]}
            total = int(totals[_TOTAL] - before[_TOTAL])
            node.calls.add_bins(bins, total, int(totals[_LOW]), int(totals[_HIGH]))
            cells[_LOW] = cells[_HIGH] = 0
        self._totals, self._histogram = totals, histogram
