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
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from perflab.timers.calls import bin_of
from perflab.timers.nodes import Node

SLOT = 1 << 30  # bytes, of which only the pages in use take memory
_DESCRIPTION = 1 << 20  # bytes at the start of a slot
# The cells. Only the parent writes _TAKEN, and the worker's counts only grow, so neither needs a lock.
_WRITTEN, _TAKEN, _BINNED, _TOTAL, _LOW, _HIGH, _COUNTERS = range(7)
_RING = 64  # where the ring starts, which leaves room for the counters before it
_FIRST_BIN, _BIN_COUNT = bin_of(1), 56 * 128  # from a nanosecond to two years
MAX_CAPACITY = SLOT // 32


@contextmanager
def locked(file: int) -> Iterator[None]:
    fcntl.lockf(file, fcntl.LOCK_EX)
    try:
        yield
    finally:
        fcntl.lockf(file, fcntl.LOCK_UN)


def new_slot(file: int, description: dict[str, Any]) -> int:
    """Appends a slot and returns its offset."""
    with locked(file):
        offset = os.fstat(file).st_size
        os.ftruncate(file, offset + SLOT)
        text = json.dumps(description).encode()
        os.pwrite(file, len(text).to_bytes(4) + text, offset)
    return offset


def descriptions(file: int, first: int) -> dict[int, dict[str, Any]]:
    """Reads the slots from this offset on. That of a worker killed while it made the slot is empty."""
    with locked(file):
        offsets = range(first, os.fstat(file).st_size, SLOT)
        lengths = {offset: int.from_bytes(os.pread(file, 4, offset)) for offset in offsets}
        return {at: json.loads(os.pread(file, length, at + 4) or "{}") for at, length in lengths.items()}


class Memory:
    """The part of a slot after its description. Python's `mmap` would use up a descriptor for each slot."""

    def __init__(self, file: int, offset: int, length: int) -> None:
        self._libc = ctypes.CDLL(None, use_errno=True)
        self._libc.mmap.restype = ctypes.c_long
        access, size = mmap.PROT_READ | mmap.PROT_WRITE, ctypes.c_size_t(_DESCRIPTION + length)
        address = self._libc.mmap(None, size, access, mmap.MAP_SHARED, file, ctypes.c_long(offset))
        if address == -1:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        self._mapping = ctypes.c_void_p(address), size
        self.bytes = memoryview((ctypes.c_ubyte * length).from_address(address + _DESCRIPTION)).cast("B")

    def release(self) -> None:
        """Gives the slot's pages back. Nothing may use `bytes` afterwards."""
        self._libc.madvise(*self._mapping, mmap.MADV_REMOVE)
        self._libc.munmap(*self._mapping)


class Ring:
    """The cells of a slot, as either side sees them."""

    def __init__(self, file: int, offset: int, capacity: int, counters: list[str]) -> None:
        self._capacity, self._bins = capacity, _RING + 2 * capacity
        self.memory = Memory(file, offset, 8 * (self._bins + _BIN_COUNT))
        self._cells = self.memory.bytes.cast("d")
        self.counters = counters
        self._seen: Any = 0  # the totals and the histogram as the parent last read them

    def put(self, start: float, end: float, counted: dict[str, float]) -> None:
        """Adds a call. `counted` is what the counters have gained since the last one."""
        cells = self._cells
        written = int(cells[_WRITTEN])
        if counted:
            for cell, name in enumerate(self.counters, _COUNTERS):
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
        before, histogram = self._seen or ([0.0] * _RING, [0.0] * _BIN_COUNT)
        if (written, totals[_BINNED]) == (taken, before[_BINNED]):
            return
        first, count = 2 * (taken % max(1, self._capacity)), 2 * (written - taken)
        stamps = ring[first : first + count].tobytes()
        node.store(stamps + ring[: count - len(stamps) // 8].tobytes())
        cells[_TAKEN] = written
        for cell, name in enumerate(self.counters, _COUNTERS):
            node.counted[name] = node.counted.get(name, 0.0) + totals[cell] - before[cell]
        if totals[_BINNED] > before[_BINNED]:
            old, histogram = histogram, cells[self._bins :].tolist()
            bins = {_FIRST_BIN + k: int(n - old[k]) for k, n in enumerate(histogram) if n > old[k]}
            total = int(totals[_TOTAL] - before[_TOTAL])
            node.calls.add_bins(bins, total, int(totals[_LOW]), int(totals[_HIGH]))
            cells[_LOW] = cells[_HIGH] = 0
        self._seen = totals, histogram
