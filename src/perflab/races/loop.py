"""One run of a parallel loop: what its iterations touched, and which of that conflicts.

Numba promises nothing about which iterations share a thread, so any two may run at once. Only those that asked
for their thread's number, and got the same, are known to take turns.
"""

import itertools
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any

from perflab.races import memory
from perflab.races.findings import Access, Findings, Site

READ, WRITE, ATOMIC = "reads", "writes", "atomically updates"
_CACHE_LINE = 64
_TEAM = 4  # threads that false sharing is judged for
_REPEATS = 4  # writes to one element that count as keeping its line busy


@dataclass
class Iteration:
    position: int
    value: int
    thread: int
    knows_thread: bool = False
    touched: Counter[tuple[Hashable, Site, str]] = field(default_factory=Counter)
    atomics: int = 0  # since its last other access
    worked: bool = False  # whether it has written since its last atomic, if it had one
    had_atomic: bool = False


class Loop:
    def __init__(self, site: Site, length: int) -> None:
        self.site, self._length = site, length
        # Holding each array also keeps its memory from going to another.
        self._holders: dict[tuple[Hashable, Site], Any] = {}
        self._users: dict[Hashable, dict[tuple[Site, str], dict[Hashable, int]]] = {}
        self._writes: dict[
            Site, dict[Any, dict[int, tuple[int, int]]]
        ] = {}  # by address and thread: count, iteration
        self._sizes: dict[int, int] = {}
        self.mixes_sizes = False

    def note(
        self, iteration: Iteration, site: Site, verb: str, holder: Any, places: Iterable[Hashable]
    ) -> None:
        for place in places:
            iteration.touched[place, site, verb] += 1
            self._holders.setdefault((place, site), holder)
        if size := getattr(holder, "itemsize", 0):
            self.mixes_sizes |= self._sizes.setdefault(memory.start(_owner(holder)), size) != size

    def close(self, iteration: Iteration) -> None:
        task = ("thread", iteration.thread) if iteration.knows_thread else iteration.position
        thread = iteration.thread if iteration.knows_thread else iteration.position * _TEAM // self._length
        for (place, site, verb), count in iteration.touched.items():
            tasks = self._users.setdefault(place, {}).setdefault((site, verb), {})
            if len(tasks) < 2:
                tasks.setdefault(task, iteration.value)
            if verb == WRITE and isinstance(place, int):
                writers = self._writes.setdefault(site, {}).setdefault(place, {})
                # What belongs to a thread is written again by each of its iterations, however few this input has.
                weight = _REPEATS if iteration.knows_thread else 1
                writers[thread] = weight * count + writers.get(thread, (0,))[0], iteration.value

    def judge(self, findings: Findings) -> None:
        findings.loops[self.site] = max(self._length, findings.loops.get(self.site, 0))
        for place, uses in self._users.items():
            writes_first = sorted(uses, key=lambda use: use[1] != WRITE)
            for one, other in itertools.combinations_with_replacement(writes_first, 2):
                if (one[1] == other[1] != WRITE) or (
                    sites := frozenset((one[0], other[0]))
                ) in findings.races:
                    continue
                pairs = itertools.product(uses[one].items(), uses[other].items())
                if pair := next(((a, b) for (first, a), (second, b) in pairs if first != second), None):
                    findings.races[sites] = (
                        self._access(place, *one, pair[0]),
                        self._access(place, *other, pair[1]),
                    )
        racing = {site for sites in findings.races for site in sites}
        for site in (
            site for site in self._writes if site not in racing and site not in findings.false_sharing
        ):
            if example := self._false_sharing(site):
                findings.false_sharing[site] = example

    def _access(self, place: Hashable, site: Site, verb: str, iteration: int) -> Access:
        return Access(site, verb, memory.describe(site.name, self._holders[place, site], place), iteration)

    def _false_sharing(self, site: Site) -> tuple[Access, Access] | None:
        """If most of a site's writes go to lines that threads take in turns. Arrays count as starting on a line."""
        lines: dict[tuple[int, int], list[tuple[int, int, int, int]]] = {}
        for place, writers in sorted(self._writes[site].items()):
            first = memory.start(_owner(self._holders[place, site]))
            line = lines.setdefault((first, (place - first) // _CACHE_LINE), [])
            line += [(thread, count, place, value) for thread, (count, value) in writers.items()]
        contended = []
        for line in lines.values():
            stretches = [thread for thread, _ in itertools.groupby(write[0] for write in line)]
            busy = {thread for thread, count, _, _ in line if count >= _REPEATS}
            if len(busy) > 1 or len(stretches) > len({*stretches}):
                contended.append(line)
        shared, total = (
            sum(write[1] for line in some for write in line) for some in (contended, lines.values())
        )
        if 2 * shared < total or not contended:
            return None
        one, *rest = min(contended, key=lambda line: line[0][3])
        other = next(write for write in rest if write[0] != one[0])
        return self._access(one[2], site, WRITE, one[3]), self._access(other[2], site, WRITE, other[3])


def _owner(array: Any) -> Any:
    while hasattr(array.base, "__array_interface__") and hasattr(array.base, "base"):
        array = array.base
    return array
