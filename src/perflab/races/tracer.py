"""Runs rewritten code, and notes its accesses in the parallel loops that are under way."""

import types
from collections.abc import Callable, Hashable, Iterator, MutableSequence
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np

from perflab.races import memory
from perflab.races.findings import Findings, Site, Unfollowable
from perflab.races.loop import ATOMIC, READ, WRITE, Iteration, Loop

MAX_ACCESSES = 2_000_000
_MAX_OPEN = 8  # iterations that are begun and not finished
_MAX_SPINS = 10_000


@dataclass
class _Running:
    loop: Loop
    body: Callable[[int], None]
    waiting: Iterator[tuple[int, int]]
    open: list[Iteration]


def widened(value: Any) -> Any:
    """Numba calculates with 64-bit integers, where NumPy would overflow."""
    return np.int64(value) if isinstance(value, np.integer) and value.itemsize < 8 else value


class Tracer:
    def __init__(self) -> None:
        self.findings, self._accesses = Findings(), 0
        self.sites: list[Site] = []
        self._running: list[_Running] = []

    @property
    def in_loop(self) -> bool:
        return bool(self._running)

    def parallel(self, site: int, values: range, body: Callable[[int], None]) -> None:
        running = _Running(Loop(self.sites[site], len(values)), body, enumerate(values), [])
        self._running.append(running)
        try:
            while self._run_next(running):
                pass
        finally:
            self._running.pop()
            running.loop.judge(self.findings)
        if running.loop.mixes_sizes:
            self.findings.unchecked[running.loop.site] = "the loop views one array with elements of two sizes"

    def _run_next(self, running: _Running) -> bool:
        for position, value in running.waiting:
            team = numba.get_num_threads()
            running.open.append(Iteration(position, value, (position + position // team) % team))
            try:
                running.body(value)
            finally:
                running.loop.close(running.open.pop())
            return True
        return False

    def thread_id(self) -> int:
        if not self._running:
            return 0
        iteration = self._running[-1].open[-1]
        iteration.knows_thread = True
        return iteration.thread

    def before_atomic(self) -> None:
        """An iteration that comes back for more work lets the next one begin, or it would take all of a queue."""
        if not self._running:
            return
        running = self._running[-1]
        iteration = running.open[-1]
        iteration.atomics += 1
        if iteration.atomics > _MAX_SPINS and len(running.open) > 1:
            raise Unfollowable("an iteration waits for another, as on a lock")
        if iteration.worked and len(running.open) < _MAX_OPEN:
            self._run_next(running)
        iteration.worked, iteration.had_atomic = False, True

    def count(self, accesses: int) -> None:
        self._accesses += accesses
        if self._accesses > MAX_ACCESSES:
            raise Unfollowable(f"it makes more than {MAX_ACCESSES:,} accesses; call it on a smaller input")

    def note(self, site: int, verb: str, holder: Any, places: list[Any]) -> None:
        self.count(len(places))
        for running in self._running:
            iteration = running.open[-1]
            running.loop.note(iteration, self.sites[site], verb, holder, places)
            if verb != ATOMIC:
                iteration.atomics = 0
                iteration.worked |= verb == WRITE and iteration.had_atomic

    def note_whole(self, site: int, verb: str, value: Any) -> None:
        if not self._running:
            return
        value = value.base if isinstance(value, np.flatiter) else value
        if isinstance(value, np.ndarray):
            if value.size > MAX_ACCESSES:
                self.count(value.size)
            self.note(site, verb, value, memory.addresses(value).ravel().tolist())
        elif isinstance(value, memory.CONTAINERS):
            indices = range(len(value)) if isinstance(value, MutableSequence) else ()
            self.note(site, verb, value, [memory.item(value, index) for index in (None, *indices)])
        if isinstance(value, tuple | list):
            for part in value:
                self.note_whole(site, READ, part)

    def unchecked(self, site: int, why: str) -> None:
        if self._running:
            self.findings.unchecked.setdefault(self.sites[site], why)

    # What rewritten code calls.

    def read(self, site: int, value: Any) -> Any:
        if not isinstance(value, int | float | tuple):
            self.note_whole(site, READ, value)
        return widened(value)

    def updated(self, site: int, value: Any) -> Any:
        self.note_whole(site, WRITE, value)
        return widened(value)

    def hidden(self, site: int, value: Any) -> Any:
        self.unchecked(
            site, f"what is done through this attribute of {self.sites[site].name} cannot be followed"
        )
        return value

    def iterated(self, site: int, value: Any) -> Any:
        if isinstance(value, np.ndarray | np.flatiter):
            indexed = self.indexed(site, value)
            return (indexed[index] for index in range(len(value)))
        if isinstance(value, memory.CONTAINERS):
            self.note(site, READ, value, [memory.item(value)])
        return value

    def indexed(self, site: int, value: Any) -> Any:
        if not self._running:
            self.count(1)
        elif isinstance(value, np.ndarray | np.void) and value.dtype.names:
            self.unchecked(site, "arrays of records are not followed")
        elif isinstance(value, (np.ndarray, np.flatiter, *memory.CONTAINERS)):
            return _Indexed(self, site, value)
        elif not isinstance(value, tuple | str | bytes | range | types.GenericAlias | numba.types.Type):
            self.unchecked(site, f"items of a {type(value).__name__} are not followed")
        return value


class _Indexed:
    def __init__(self, tracer: Tracer, site: int, value: Any) -> None:
        self._tracer, self._site, self._value = tracer, site, value

    def __getitem__(self, index: Any) -> Any:
        result = self._value[index]
        if not (isinstance(self._value, np.ndarray) and memory.is_view(result, self._value)):
            self._note(READ, index)
        return result

    def __setitem__(self, index: Any, item: Any) -> None:
        self._value[index] = item
        self._note(WRITE, index)

    def _note(self, verb: str, index: Any) -> None:
        tracer, site, value = self._tracer, self._site, self._value
        places: list[Any] | list[Hashable]
        if isinstance(value, np.ndarray | np.flatiter):
            places = memory.picked(value, index)
            value = value.base if isinstance(value, np.flatiter) else value
            for part in index if isinstance(index, tuple) else (index,):
                if isinstance(part, np.ndarray):
                    tracer.note_whole(site, READ, part)
        elif isinstance(value, MutableSequence) and isinstance(index, int | np.integer):
            tracer.note(site, READ, value, [memory.item(value)])
            places = [memory.item(value, int(index) % len(value))]
        else:
            places = [memory.item(value)]
        tracer.note(site, verb, value, places)
