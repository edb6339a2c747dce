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
import threading
from collections.abc import Sequence
from time import perf_counter_ns
from typing import Any

import numba
import numpy as np

from perflab.hardware.processor import cpu_info
from perflab.timers import nodes, recorder, workers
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


def _both_clocks(use_counter: bool) -> tuple[int, int]:
    """The ticks and the nanoseconds now. It takes the closest of a few tries, as an interrupt may fall between."""
    tries = [(perf_counter_ns(), _compiled_now(use_counter), perf_counter_ns()) for _ in range(5)]
    before, ticks, after = min(tries, key=lambda reading: reading[2] - reading[0])
    return ticks, (before + after) // 2


def _row_length(regions: int, capacity: int) -> int:
    return _HEADER + regions * (_STAMPS + 2 * capacity) + 8  # 8 more keep two rows off one cache line


class CompiledRegions:
    """Names for the regions that compiled code opens by index. Their calls join every report by themselves.

    Each region keeps `capacity` calls per thread between two reports, and bins the rest. In a tree they stand
    below the Python regions that `inside` names.
    """

    def __init__(self, *names: str, inside: tuple[str, ...] = (), capacity: int = 100_000) -> None:
        if not names or capacity < 0:
            raise ValueError("CompiledRegions needs at least one name, and a capacity from 0")
        numba.get_num_threads()  # starts the threading layer, in which cached code looks up its thread
        # Only x86 lets a process read the counter, and only these flags promise that it keeps time.
        use_counter = {"constant_tsc", "nonstop_tsc"} <= {*cpu_info().get("flags", "").split()}
        self._description: list[Any] = [names, inside, capacity, use_counter, _both_clocks(use_counter)]
        self._length = 8 * numba.config.NUMBA_NUM_THREADS * _row_length(len(names), capacity)
        self._logs: dict[threading.Thread, Log] = {}
        self._lock = threading.Lock()
        self._own_log()
        nodes.drains.append(self._drain)
        workers.after_worker_fork.append(self._after_fork)

    @property
    def log(self) -> Any:
        """What `enter` and `leave` take on this Python thread. Reading it applies `configure(enabled=...)`."""
        rows = self._own_log().rows
        rows[:, _ON] = nodes.Settings.enabled
        return rows

    def _own_log(self) -> "Log":
        thread = threading.current_thread()
        if thread not in self._logs:
            with self._lock:
                if ended := next((other for other in self._logs if not other.is_alive()), None):
                    self._logs[thread] = self._logs.pop(ended)
                else:
                    memory = mmap.mmap(
                        -1, self._length, flags=mmap.MAP_PRIVATE
                    )  # takes only the pages it touches
                    log = self._logs[thread] = Log(memory, "", None, *self._description)
                    workers.share_compiled_log(log.rows.ctypes.data, self._length, self._description)
                    log.begin()
        return self._logs[thread]

    def _after_fork(self) -> None:
        """Each log keeps its address, as the program may hold the array, and starts empty."""
        self._lock = threading.Lock()
        for log in self._logs.values():
            workers.share_compiled_log(
                log.rows.ctypes.data, self._length, self._description, just_forked=True
            )
            log.begin()

    def _drain(self) -> None:
        for log in list(self._logs.values()):
            log.drain()


class Log:
    """The memory that one Python thread's compiled code records into, with a row for each of Numba's threads."""

    def __init__(
        self,
        memory: Any,
        prefix: str,
        owner: nodes.Owner | None,
        names: Sequence[str],
        inside: Sequence[str],
        capacity: int,
        use_counter: bool,
        origin: Sequence[int],
    ) -> None:
        self._regions, self._inside = [*map(recorder.region, names)], [*map(recorder.region, inside)]
        self._prefix, self._owner, self._use_counter, self._origin = prefix, owner, use_counter, origin
        self._capacity, self._block = capacity, _STAMPS + 2 * capacity
        self.rows = np.frombuffer(memory, np.int64).reshape(-1, _row_length(len(names), capacity))
        self._threads: dict[int, nodes.Thread] = {}

    def begin(self) -> None:
        header = nodes.Settings.enabled, self._use_counter, len(self._regions), self._capacity, _NONE
        self.rows[:, : _INNERMOST + 1], self._threads = header, {}

    def drain(self) -> None:
        for row in self.rows[self.rows[:, _FAULT] != 0, :_HEADER]:
            self.rows[:, _FAULT] = 0
            raise nodes.NestingError(self._explain(*row[_FAULT : _BESIDE + 1].tolist()))
        counts = self.rows[:, _HEADER + _COUNT :: self._block][:, : len(self._regions)]
        ticks, nanoseconds = _both_clocks(self._use_counter)
        scale = (nanoseconds - self._origin[1]) / (ticks - self._origin[0]) if self._use_counter else 1.0
        for thread, region in np.argwhere(counts).tolist():
            block = self.rows[thread, _HEADER + region * self._block :][: self._block]
            node, stamps = self._node(thread, region), block[_STAMPS:][: 2 * block[_COUNT]]
            seconds = ((stamps - ticks) * scale + nanoseconds) / 1e9
            node.store(seconds.tobytes())
            if (
                workers.is_worker()
            ):  # its own report has taken these calls out of the log that its parent reads
                for start, end in seconds.reshape(-1, 2).tolist():
                    node.attend(start, end)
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
            self._threads[thread] = nodes.Thread(f"{self._prefix}numba-{thread}", self._owner)
        chain = [region]
        while (outer := int(self.rows[thread, _HEADER + chain[0] * self._block + _OUTER])) not in (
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
