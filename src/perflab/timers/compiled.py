"""Regions inside Numba's nopython code, per thread.

regions = CompiledRegions("zero", "sum")

@njit(parallel=True)
def kernel(data, log):
    for k in prange(len(data)):
        enter(log, 0)
        ...
        leave(log, 0)

kernel(data, regions.log)
"""

import mmap
from time import perf_counter_ns
from typing import Any

import numba
import numpy as np

from perflab.hardware.processor import cpu_info
from perflab.timers import nodes, recorder
from perflab.timers.calls import BIN_SHIFT, bin_centres
from perflab.timers.clock import ticks as _ticks

# A thread's row of the log starts with these,
_ON, _USE_COUNTER, _REGIONS, _CAPACITY, _INNERMOST, _FAULT, _FAULTY, _BESIDE, _HEADER = range(9)
# and then has, for each region, these, its bins and its timestamps. The totals are of the binned calls.
_START, _OUTER, _COUNT, _TOTAL, _LOW, _HIGH, _BINS = range(7)
_BIN_COUNT, _FIRST_BIN = 48 * 128, 1023 << 52 - BIN_SHIFT  # 48 octaves, from one tick up
_STAMPS = _BINS + _BIN_COUNT
_NONE = -1
_UNKNOWN, _REENTERED, _OUT_OF_ORDER = 1, 2, 3
_inner: Any = numba.njit(_nrt=False, nogil=True, error_model="numpy")


def _fault(row: Any, kind: int, region: int) -> None:
    """An exception in a parallel loop would be lost, so the first fault is kept for the report."""
    if not row[_FAULT]:
        row[_FAULT], row[_FAULTY], row[_BESIDE] = kind, region, row[_INNERMOST]


def _enter(log: Any, region: int) -> None:
    """Opens the region with this index, on the calling thread."""
    row = log[numba.get_thread_id()]
    if not row[_ON]:
        return
    at = _HEADER + region * (_STAMPS + 2 * row[_CAPACITY])
    if not 0 <= region < row[_REGIONS]:
        _note_fault(row, _UNKNOWN, region)
    elif row[at + _START]:
        _note_fault(row, _REENTERED, region)
    else:
        row[at + _OUTER], row[_INNERMOST] = row[_INNERMOST], region
        row[at + _START] = _ticks(row[_USE_COUNTER] != 0)


def _leave(log: Any, region: int) -> None:
    """Closes it."""
    row = log[numba.get_thread_id()]
    if not row[_ON]:
        return
    end = _ticks(row[_USE_COUNTER] != 0)
    if region != row[_INNERMOST] or region < 0:
        _note_fault(row, _OUT_OF_ORDER, region)
        return
    at = _HEADER + region * (_STAMPS + 2 * row[_CAPACITY])
    start, count = row[at + _START], row[at + _COUNT]
    row[at + _START], row[at + _COUNT], row[_INNERMOST] = 0, count + 1, row[at + _OUTER]
    if count < row[_CAPACITY]:
        row[at + _STAMPS + 2 * count], row[at + _STAMPS + 2 * count + 1] = start, end
        return
    ticks = max(end - start, 1)
    row[at + _TOTAL], row[at + _HIGH] = row[at + _TOTAL] + ticks, max(row[at + _HIGH], ticks)
    row[at + _LOW] = min(row[at + _LOW] or ticks, ticks)
    row[at + _BINS + min((np.float64(ticks).view(np.int64) >> BIN_SHIFT) - _FIRST_BIN, _BIN_COUNT - 1)] += 1


def _now(use_counter: bool) -> int:
    return int(_ticks(use_counter))


_note_fault, enter, leave, _compiled_now = map(_inner, (_fault, _enter, _leave, _now))


class CompiledRegions:
    """Names for the regions that compiled code opens by index. Their calls join every report by themselves.

    Each region keeps `capacity` calls per thread between two reports, and bins the rest. One Python thread at a
    time may use the log. In a tree they stand below the Python regions that `inside` names.
    """

    def __init__(self, *names: str, inside: tuple[str, ...] = (), capacity: int = 100_000) -> None:
        self._regions, self._inside = [*map(recorder.region, names)], [*map(recorder.region, inside)]
        if not names or capacity < 0:
            raise ValueError("CompiledRegions needs at least one name, and a capacity from 0")
        numba.get_num_threads()  # starts the threading layer, in which cached code looks up its thread
        # Only x86 lets a process read the counter, and only these flags promise that it keeps time.
        self._use_counter = {"constant_tsc", "nonstop_tsc"} <= {*cpu_info().get("flags", "").split()}
        self._block = _STAMPS + 2 * capacity
        shape = (
            numba.config.NUMBA_NUM_THREADS,
            _HEADER + len(names) * self._block + 8,
        )  # 8 keep rows off one line
        memory = mmap.mmap(
            -1, 8 * shape[0] * shape[1], flags=mmap.MAP_PRIVATE
        )  # takes only the pages it touches
        self._log = np.frombuffer(memory, np.int64).reshape(shape)
        self._log[:, _USE_COUNTER : _INNERMOST + 1] = self._use_counter, len(names), capacity, _NONE
        self._threads: dict[int, nodes.Thread] = {}
        self._origin = self._both_clocks()
        nodes.drains.append(self._drain)

    @property
    def log(self) -> Any:
        """What `enter` and `leave` take. It follows `configure(enabled=...)` each time that it is read."""
        self._log[:, _ON] = nodes.Settings.enabled
        return self._log

    def _both_clocks(self) -> tuple[int, int]:
        """The closest of a few tries, as an interrupt may fall between the two."""
        tries = [(perf_counter_ns(), _compiled_now(self._use_counter), perf_counter_ns()) for _ in range(5)]
        before, ticks, after = min(tries, key=lambda reading: reading[2] - reading[0])
        return ticks, (before + after) // 2

    def _drain(self) -> None:
        for row in self._log[self._log[:, _FAULT] != 0, :_HEADER]:
            self._log[:, _FAULT] = 0
            raise nodes.NestingError(self._explain(*row[_FAULT : _BESIDE + 1].tolist()))
        counts = self._log[:, _HEADER + _COUNT :: self._block][:, : len(self._regions)]
        ticks, nanoseconds = self._both_clocks()
        scale = (nanoseconds - self._origin[1]) / (ticks - self._origin[0]) if self._use_counter else 1.0
        for thread, region in np.argwhere(counts).tolist():
            block = self._log[thread, _HEADER + region * self._block :][: self._block]
            node, stamps = self._node(thread, region), block[_STAMPS:][: 2 * block[_COUNT]]
            node.store((((stamps - ticks) * scale + nanoseconds) / 1e9).tobytes())
            if block[_TOTAL]:
                (filled,) = block[_BINS:_STAMPS].nonzero()
                totals = (round(scale * value) for value in block[_TOTAL:_BINS].tolist())
                node.calls.add_binned(
                    bin_centres(filled + _FIRST_BIN) * scale, block[_BINS + filled], *totals
                )
            block[_COUNT : _STAMPS if block[_TOTAL] else _TOTAL] = 0

    def _node(self, thread: int, region: int) -> nodes.Node:
        """A region that has had several parents stands below the last."""
        if thread not in self._threads:
            self._threads[thread] = nodes.Thread(f"numba-{thread}", None)
        chain = [region]
        while (outer := int(self._log[thread, _HEADER + chain[0] * self._block + _OUTER])) not in (
            _NONE,
            *chain,
        ):
            chain.insert(0, outer)
        node = self._threads[thread].root
        for timer in (*self._inside, *(self._regions[index] for index in chain)):
            node = node.child(timer)
        return node

    def _explain(self, kind: int, faulty: int, innermost: int) -> str:
        names = {index: repr(region.name) for index, region in enumerate(self._regions)}
        if faulty not in names:
            return f"compiled code used region {faulty}, but only {len(names)} have names"
        if kind == _REENTERED:
            return f"compiled code entered region {names[faulty]} while it was open"
        state = f"region {names[innermost]} was the innermost" if innermost in names else "no region was open"
        return f"compiled code left region {names[faulty]} while {state}"
