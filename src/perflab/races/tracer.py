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
from perflab.races.sweeps import Frame, Operand, Sweep, conflicts

MAX_ACCESSES = 2_000_000
_MAX_OPEN = 8  # iterations that are begun and not finished
_MAX_SPINS = 10_000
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


class Tracer:
    """Iterations with one thread's number may share memory, and so could hide a race by chance. A function that
    asks for the number is therefore run in several rounds, such that any two iterations differ in one of them.
    """

    def __init__(self) -> None:
        self.findings, self._accesses = Findings(), 0
        self.sites: list[Site] = []
        self.frames: list[Frame] = []
        self.rounds, self._round = 1, 0
        self._running: list[_Running] = []

    @property
    def in_loop(self) -> bool:
        return bool(self._running)

    @property
    def depth(self) -> int:
        return len(self._running)

    @property
    def in_own_loop(self) -> bool:
        """Whether a parallel loop of the current function is under way. Numba runs those inside it serially."""
        return bool(self.frames) and self.depth > self.frames[-1].depth

    def next_round(self) -> bool:
        self._round, self._accesses = self._round + 1, 0
        return self._round < self.rounds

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
            self.frames[-1].add(site, Sweep(parfors.PRANGE, loop.site, shape, loop), self.findings)

    def is_parallel(self, site: int) -> bool:
        return bool(self.frames[-1].groups(parfors.PRANGE, self.sites[site]))

    def comprehension(self, site: int, values: range, element: Any) -> list[Any]:
        if self.in_own_loop or not self.frames[-1].parallel.enabled or len(values) < 2:
            return [*map(element, values)]
        items: dict[int, Any] = {}
        loop = Loop(self.sites[site].statement, len(values), _variables(element))
        self.run(loop, values, lambda value: items.setdefault(value, element(value)))
        if not loop.races() or self.is_parallel(site):
            self.findings.add_loop(loop.site, loop.length)
            self.report(loop)
        self.frames[-1].add(site, Sweep(parfors.PRANGE, loop.site, (loop.length,), loop), self.findings)
        return [items[value] for value in values]

    def run(self, loop: Loop, values: Any, body: Callable[[Any], Any]) -> None:
        running = _Running(loop, [], body, enumerate(values), numba.get_num_threads())
        self._running.append(running)
        try:
            while self._run_next(running):
                pass
        finally:
            self._running.pop()

    def report(self, loop: Loop) -> None:
        for race in loop.races():
            self.findings.add_race(race)
        self.findings.false_sharing = loop.false_sharing() | self.findings.false_sharing

    @contextmanager
    def within(self, loop: Loop, iteration: Iteration) -> Iterator[None]:
        """Counts the accesses of a block as those of an iteration."""
        self._running.append(_Running(loop, [iteration], body=id, waiting=iter(()), team=0))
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
        while running.team > 1 and running.team**self.rounds < running.loop.length:
            self.rounds += 1
        running.open[-1].knows_thread = True
        return running.open[-1].thread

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

    def sweep(self, kind: str, site: int, shape: tuple[int, ...], operands: list[Operand]) -> None:
        """Checks a whole-array operation, if the current function makes a loop of it."""
        frame = self.frames[-1]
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
                iteration.worked |= verb == WRITE and iteration.had_atomic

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
