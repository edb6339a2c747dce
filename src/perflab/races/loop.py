"""One run of a parallel loop: what its iterations touched, and which of that conflicts.

Numba promises nothing about which iterations share a thread, so any two may run at once. Only those that asked
for their thread's number, and got the same, are known to take turns.
"""

import functools
import itertools
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from perflab.races import memory
from perflab.races.findings import WRITE, Access, Race, Site

_CACHE_LINE = 64
_TEAM = 4  # threads that false sharing is judged for
_REPEATS = 4  # writes to one element that count as keeping its line busy


@dataclass
class Iteration:
    position: int
    value: Any
    thread: int
    knows_thread: bool = False
    touched: Counter[tuple[Hashable, Site, str]] = field(default_factory=Counter)
    atomics: int = 0  # since its last other access


class Use(NamedTuple):
    """An access by one task, which is an iteration or, if the iteration knows its thread, that thread."""

    place: Hashable
    site: Site
    verb: str
    task: int
    position: int
    value: Any


class Loop:
    def __init__(self, site: Site, length: int, variables: dict[str, Any]) -> None:
        self.site, self.length, self.variables = site, length, variables
        # Holding each array also keeps its memory from going to another.
        self._holders: dict[tuple[Hashable, Site], Any] = {}
        # Two tasks for each kind of access are enough to show any conflict.
        self._uses: dict[Hashable, dict[tuple[Site, str], list[Use]]] = {}
        # For each address and thread, these hold the number of writes and the last iteration.
        self._writes: dict[Site, dict[Any, dict[int, tuple[int, int]]]] = {}
        self._racing: set[Site] = set()

    def note(
        self, iteration: Iteration, site: Site, verb: str, holder: Any, places: Iterable[Hashable]
    ) -> None:
        for place in places:
            iteration.touched[place, site, verb] += 1
            self._holders.setdefault((place, site), holder)

    def close(self, iteration: Iteration) -> None:
        task = -1 - iteration.thread if iteration.knows_thread else iteration.position
        thread = iteration.thread if iteration.knows_thread else iteration.position * _TEAM // self.length
        for (place, site, verb), count in iteration.touched.items():
            uses = self._uses.setdefault(place, {}).setdefault((site, verb), [])
            if not uses or (len(uses) == 1 and uses[0].task != task):
                uses.append(Use(place, site, verb, task, iteration.position, iteration.value))
            if verb == WRITE and isinstance(place, int):
                writers = self._writes.setdefault(site, {}).setdefault(place, {})
                # What belongs to a thread is written again by each of its iterations, however few this input has.
                weight = _REPEATS if iteration.knows_thread else 1
                writers[thread] = weight * count + writers.get(thread, (0,))[0], iteration.value

    def uses(self) -> Iterator[Use]:
        return (use for kinds in self._uses.values() for uses in kinds.values() for use in uses)

    def holder(self, use: Use) -> Any:
        return self._holders[use.place, use.site]

    def access(self, use: Use) -> Access:
        return self._access(use.place, use.site, use.verb, use.value)

    def races(self) -> list[Race]:
        """The first conflict on each array."""
        races: dict[str, Race] = {}
        for uses in self._overlapping():
            if all(use.task == uses[0].task for use in uses):
                continue
            conflicts = [
                (one, other)
                for one, other in itertools.combinations(sorted(uses, key=lambda use: use.verb != WRITE), 2)
                if one.task != other.task and (one.verb == WRITE or one.verb != other.verb)
            ]
            self._racing.update(use.site for pair in conflicts for use in pair)
            for one, other in conflicts[:1]:
                if (names := self.names(one))[0] not in races:
                    races[names[0]] = Race(self.access(one), self.access(other), self.site, names)
        return [*races.values()]

    def _overlapping(self) -> Iterator[list[Use]]:
        """The uses of each place, with those of any larger element that begins before it and covers it."""
        covering: dict[Hashable, list[Use]] = {}
        if len({getattr(holder, "itemsize", 0) for holder in self._holders.values()} - {0}) > 1:
            starts = sorted(place for place in self._uses if isinstance(place, int))
            reaching: list[tuple[int, Use]] = []
            for start in starts:
                if reaching := [(end, use) for end, use in reaching if end > start]:
                    covering[start] = [use for _, use in reaching]
                own = itertools.chain(*self._uses[start].values())
                reaching += [(start + self.holder(use).itemsize, use) for use in own]
        for place, kinds in self._uses.items():
            yield [*itertools.chain(*kinds.values()), *covering.get(place, ())]

    def names(self, use: Use) -> tuple[str, ...]:
        """The variables through which the loop reaches a place, or else its name where it is used."""
        labels, low, high = self._extents
        address = use.place[0] if isinstance(use.place, tuple) else use.place
        found = [labels[k] for k in np.flatnonzero((low <= address) & (address < high))]
        if isinstance(use.place, tuple) and isinstance(self.holder(use), memory.INSTANCES):
            found = [f"{name}.{use.place[1]}" for name in found]
        return tuple(dict.fromkeys(found)) or (use.site.name,)

    @functools.cached_property
    def _extents(self) -> tuple[list[str], Any, Any]:
        """The name, the first address and the end of everything that the loop's variables lead to."""
        found = [pair for name, value in self.variables.items() for pair in memory.reachable(name, value)]
        bounds = [
            np.lib.array_utils.byte_bounds(value)
            if isinstance(value, np.ndarray)
            else (memory.item(value)[0], memory.item(value)[0] + 1)
            for _, value in found
        ]
        low, high = np.array(bounds, np.int64).reshape(-1, 2).T
        return [name for name, _ in found], low, high

    def false_sharing(self) -> dict[Site, tuple[Access, Access]]:
        """An example for each site that suffers from it, apart from those that `races` has found to race."""
        examples = {site: self._false_sharing(site) for site in self._writes if site not in self._racing}
        return {site: example for site, example in examples.items() if example}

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
