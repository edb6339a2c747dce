"""Runs the parallel loops of rewritten code, and notes each access in the loops that are under way."""

import math
from collections.abc import Callable, Iterator, Mapping, MutableSequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np

from perflab.races import memory, parfors
from perflab.races.findings import ATOMIC, READ, REDUCE, WRITE, Findings, Site, Unfollowable
from perflab.races.loop import Iteration, Loop
from perflab.races.queues import Queue
from perflab.races.sweeps import Frame, Operand, Sweep, conflicts

MAX_ACCESSES = 2_000_000
_MAX_OPEN = 8  # iterations that are begun and not finished
_MAX_SPINS = 10_000
_MAX_ROUNDS = 100
_OPTIONS = {
    parfors.PRANGE: "numpy",
    parfors.EXPRESSION: "numpy",
    parfors.ASSIGNMENT: "setitem",
    parfors.IN_PLACE: "inplace_binop",
    parfors.STENCIL: "stencil",
}


@dataclass
class _Running:
    loop: Loop
    open: list[Iteration]
    body: Callable[[Any], Any]
    waiting: Iterator[tuple[int, Any]]
    team: int  # the number of threads that `get_thread_id` tells apart, if any
    queue: Queue


class Tracer:
    """Iterations that are given the same thread number may share memory, which could hide a race by chance.

    A function that asks for the number is therefore run in several rounds, so that any two iterations get
    different numbers in at least one of them.
    """

    def __init__(self) -> None:
        self.findings, self._accesses = Findings(), 0
        self.sites: list[Site] = []
        self.frames: list[Frame] = []
        self._rounds, self._round = 1, 0
        self._splits: dict[Site, list[int]] = {}  # for each loop, where the rounds have split its queue
        self._wanted: dict[Site, int] = {}  # and where the next has to
        self._serial = Frame(None, {}, (), {}, 0, {})
        self._running: list[_Running] = []

    @property
    def in_loop(self) -> bool:
        return bool(self._running)

    @property
    def frame(self) -> Frame:
        """The call under way. A compiled generator that plain Python iterates over runs outside any call."""
        return self.frames[-1] if self.frames else self._serial

    @property
    def depth(self) -> int:
        return len(self._running)

    @property
    def in_own_loop(self) -> bool:
        """Whether a parallel loop of the current function is under way. Numba runs those inside it serially."""
        return self.depth > self.frame.depth

    def next_round(self) -> bool:
        """Prepares to run the function again, and says whether that is needed."""
        self._round, self._accesses = self._round + 1, 0
        wanted, self._wanted = self._wanted, {}
        for site, split in wanted.items():
            self._splits[site].append(split)
        if wanted and self._round >= _MAX_ROUNDS:
            self.findings.add_unchecked(
                next(iter(wanted)), "its queue has too many items; call it on a smaller input"
            )
            return False
        return bool(wanted) or self._round < self._rounds

    def parallel(self, site: int, values: Any, body: Any) -> None:
        """Runs a loop over `prange` or `pndindex`."""
        values = values if isinstance(values, range) else [*values]
        loop = Loop(self.sites[site], len(values), _variables(body))
        self.findings.add_loop(loop.site, loop.length)
        try:
            self.run(loop, values, body)
        finally:
            self.report(loop)
        if loop.length:
            shape = (loop.length,) if isinstance(values, range) else tuple(last + 1 for last in values[-1])
            self.frame.add(site, Sweep(parfors.PRANGE, loop.site, shape, loop), self.findings)

    def is_parallel(self, site: int) -> bool:
        return bool(self.frame.groups(parfors.PRANGE, self.sites[site]))

    def comprehension(self, site: int, values: range, element: Any) -> list[Any]:
        if self.in_own_loop or not self.frame.parallel.enabled or len(values) < 2:
            return [*map(element, values)]
        items: dict[int, Any] = {}
        loop = Loop(self.sites[site].statement, len(values), _variables(element))
        self.run(loop, values, lambda value: items.setdefault(value, element(value)))
        if not loop.races() or self.is_parallel(site):
            self.findings.add_loop(loop.site, loop.length)
            self.report(loop)
        self.frame.add(site, Sweep(parfors.PRANGE, loop.site, (loop.length,), loop), self.findings)
        return [items[value] for value in values]

    def run(self, loop: Loop, values: Any, body: Callable[[Any], Any]) -> None:
        queue = Queue(self._splits.setdefault(loop.site, [0]))
        running = _Running(loop, [], body, enumerate(values), numba.get_num_threads(), queue)
        self._running.append(running)
        try:
            while self._run_next(running):
                pass
        finally:
            self._running.pop()
        if split := queue.next_split():
            self._wanted.setdefault(loop.site, split)

    def report(self, loop: Loop) -> None:
        for race in loop.races():
            self.findings.add_race(race)
        self.findings.false_sharing = loop.false_sharing() | self.findings.false_sharing

    @contextmanager
    def within(self, loop: Loop, iteration: Iteration) -> Iterator[None]:
        """Counts the accesses of a block as those of an iteration."""
        self._running.append(_Running(loop, [iteration], body=id, waiting=iter(()), team=0, queue=Queue([0])))
        try:
            yield
        finally:
            self._running.pop()
            loop.close(iteration)

    def _run_next(self, running: _Running) -> bool:
        for position, value in running.waiting:
            # Each round adds another digit of the position, written in the base of the team's size.
            thread = (position + position // running.team ** (self._round + 1)) % running.team
            running.open.append(Iteration(position, value, thread))
            try:
                running.body(value)
            finally:
                running.loop.close(running.open.pop())
            return True
        return False

    def thread_id(self) -> int:
        if not self._running or not (running := self._running[-1]).team:
            return 0
        if running.team == 1:
            self.findings.add_unchecked(running.loop.site, "the code has limited this loop to one thread")
        while running.team > 1 and running.team**self._rounds < running.loop.length:
            self._rounds += 1
        running.open[-1].knows_thread = True
        return running.open[-1].thread

    def before_atomic(self) -> None:
        if not self._running:
            return
        running = self._running[-1]
        iteration = running.open[-1]
        iteration.atomics += 1
        if iteration.atomics > _MAX_SPINS and len(running.open) > 1:
            raise Unfollowable("an iteration waits for another, as on a lock")
        if running.queue.hands_over(iteration.position) and len(running.open) < _MAX_OPEN:
            self._run_next(running)
        running.queue.take(iteration.position)

    def sweep(self, kind: str, site: int, shape: tuple[int, ...], operands: list[Operand]) -> None:
        """Checks a whole-array operation, if the current function makes a loop of it."""
        frame = self.frame
        if not getattr(frame.parallel, _OPTIONS[kind]) or not shape or 0 in shape:
            return
        sweep = Sweep(kind, self.sites[site], shape, operands)
        if not self.in_own_loop:
            if math.prod(shape) > 1:
                self.findings.add_loop(sweep.site, math.prod(shape))
            frame.add(site, sweep, self.findings)
        elif any(conflicts(sweep, sweep, np.less)) and frame.groups(kind, sweep.site):
            self.overwrites_input(site)

    def overwrites_input(self, site: int) -> None:
        why = "the result overlaps an operand, and Numba overwrites elements before it reads them"
        self.findings.add_unchecked(self.sites[site], why)

    def count(self, accesses: int) -> None:
        self._accesses += accesses
        if self._accesses > MAX_ACCESSES:
            raise Unfollowable(f"it makes more than {MAX_ACCESSES:,} accesses; call it on a smaller input")

    def note(self, site: int, verb: str, holder: Any, places: list[Any]) -> None:
        self.count(len(places))
        for running in self._running:
            iteration = running.open[-1]
            # A reduction's result is written to the array when its own loop ends.
            seen = WRITE if verb == REDUCE and running is not self._running[-1] else verb
            running.loop.note(iteration, self.sites[site], seen, holder, places)
            if verb != ATOMIC:
                iteration.atomics = 0
                running.queue.note(iteration.position, verb, places)

    def note_whole(self, site: int, verb: str, value: Any, deep: bool = True) -> None:
        """Notes an access to all of a value. If `deep`, what a tuple or a list holds is read as well."""
        if not self._running:
            return
        value = memory.elements(value)
        if isinstance(value, np.ndarray):
            if value.size > MAX_ACCESSES:
                self.count(value.size)
            self.note(site, verb, value, memory.addresses(value).ravel().tolist())
        elif isinstance(value, memory.CONTAINERS):
            keys: Any = value if isinstance(value, Mapping) else ()
            keys = range(len(value)) if isinstance(value, MutableSequence) else keys
            self.note(site, verb, value, [memory.item(value, key) for key in (None, *keys)])
        elif isinstance(value, memory.STATEFUL):
            self.note(site, WRITE, value, [memory.item(value)])
        if deep and isinstance(value, tuple | MutableSequence):
            for part in value:
                self.note_whole(site, READ, part)

    def unchecked(self, site: int, why: str) -> None:
        """For what matters only inside a parallel loop."""
        if self._running:
            self.fault(site, why)

    def fault(self, site: int, why: str) -> None:
        self.findings.add_unchecked(self.sites[site], why)


def _variables(body: Any) -> dict[str, Any]:
    """The variables that a loop's body takes from around it."""
    cells = zip(body.__code__.co_freevars, body.__closure__ or (), strict=True)
    variables = {}
    for name, cell in cells:
        with suppress(ValueError):  # it has no value yet
            variables[name] = cell.cell_contents
    return variables
