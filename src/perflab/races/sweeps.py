"""The parallel loops that Numba makes of whole-array operations, and the races that fusing loops adds.

In a sweep, iteration k touches element k of each operand, so operands conflict only if they overlap out of
step, as in `x[1:] = x[:-1]`. Numba also fuses neighbouring loops of one shape, which removes the barrier between
them. It tells arrays apart by their names when it does so, and two names for one array mislead it.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.core.cpu_options import ParallelOptions

from perflab.races import memory, parfors
from perflab.races.findings import READ, WRITE, Access, Findings, Race, Site
from perflab.races.loop import Loop, Use

_FUSED = "Numba fuses these two loops into one, so there is no barrier between them."


class Touches(NamedTuple):
    """The accesses that one expression makes in a loop, as parallel arrays."""

    places: Any
    positions: Any
    size: int  # the bytes of an element
    access: Callable[[int], tuple[Access, tuple[str, ...]]]  # describes one, and names its array


@dataclass(frozen=True, eq=False)
class Operand:
    """An array of which each iteration touches one element, or one block of the last `inner` dimensions."""

    site: Site
    verb: str
    array: Any
    inner: int = 0
    mask: Any = None  # which iterations touch it, if not all do
    whole: Any = None  # the array that the site names, if `array` is a view of it

    def touches(self, shape: tuple[int, ...]) -> Touches:
        block = self.array.shape[self.array.ndim - self.inner :]
        places = np.broadcast_to(memory.addresses(self.array), shape + block).ravel()
        positions = np.arange(math.prod(shape)).repeat(math.prod(block))
        if self.mask is not None:
            places, positions = places[self.mask.ravel()], positions[self.mask.ravel()]

        def access(k: int) -> tuple[Access, tuple[str, ...]]:
            index = tuple(map(int, np.unravel_index(positions[k], shape)))
            array = self.array if self.whole is None else self.whole
            element = memory.describe(self.site.name, array, places[k])
            names = (self.site.name.partition("[")[0], self.site.name)
            return Access(self.site, self.verb, element, index if index[1:] else index[0]), names

        return Touches(places, positions, self.array.itemsize, access)


@dataclass(frozen=True, eq=False)
class Traced:
    """The accesses that one expression made in a traced loop. It stands in for an `Operand`."""

    site: Site
    verb: str
    loop: Loop
    uses: list[Use]

    def touches(self, shape: tuple[int, ...]) -> Touches:
        def access(k: int) -> tuple[Access, tuple[str, ...]]:
            return self.loop.access(self.uses[k]), self.loop.names(self.uses[k])

        places = np.array([hash(use.place) for use in self.uses])  # an address is its own hash
        size = getattr(self.loop.holder(self.uses[0]), "itemsize", 1)
        return Touches(places, np.array([use.position for use in self.uses]), size, access)


@dataclass(eq=False)
class Sweep:
    kind: str
    site: Site
    shape: tuple[int, ...]
    given: list[Operand] | Loop

    @functools.cached_property
    def operands(self) -> list[Operand] | list[Traced]:
        if not isinstance(self.given, Loop):
            return self.given
        kinds: dict[tuple[Site, str], list[Use]] = {}
        for use in self.given.uses():
            kinds.setdefault((use.site, use.verb), []).append(use)
        return [Traced(site, verb, self.given, uses) for (site, verb), uses in kinds.items()]


def _may_conflict(one: Operand | Traced, other: Operand | Traced) -> bool:
    """Rules out the common cases without a look at each element."""
    if one.verb == other.verb != WRITE:
        return False
    if isinstance(one, Operand) and isinstance(other, Operand):
        if len({(memory.start(a), a.shape, a.strides, a.itemsize) for a in (one.array, other.array)}) == 1:
            return one.inner != other.inner or _overlaps_itself(one.array)
        return bool(np.may_share_memory(one.array, other.array))
    return True


def _overlaps_itself(array: Any) -> bool:
    extent = array.itemsize
    for stride, length in sorted(
        (abs(s), n) for s, n in zip(array.strides, array.shape, strict=True) if n > 1
    ):
        if stride < extent:
            return True
        extent += stride * (length - 1)
    return False


def _clash(one: Touches, other: Touches, clashing: Any) -> tuple[int, int] | None:
    """An access from each that touch the same bytes, at positions for which `clashing` holds."""
    order = np.lexsort((one.positions, one.places))
    first = np.searchsorted(one.places[order], other.places - one.size, "right")
    end = np.searchsorted(one.places[order], other.places + other.size, "left")
    met = np.flatnonzero(first < end)
    for partners in (order[first[met]], order[end[met] - 1]):
        for k in np.flatnonzero(clashing(one.positions[partners], other.positions[met]))[:1]:
            return int(partners[k]), int(met[k])
    return None


def conflicts(earlier: Sweep, later: Sweep, clashing: Any = np.not_equal) -> Iterator[Race]:
    """The races that two sweeps would have if they ran as one loop. A sweep may be paired with itself."""
    try:
        shape = np.broadcast_shapes(earlier.shape, later.shape)
    except ValueError:
        return
    if any(sweep.shape != shape and sweep.kind != parfors.EXPRESSION for sweep in (earlier, later)):
        return
    pairs: Any = itertools.product(earlier.operands, later.operands)
    for one, other in pairs:
        loop = earlier.site
        if one.verb == READ and earlier is later:
            continue
        if one.verb == READ:
            one, other, loop = other, one, later.site
        if not _may_conflict(one, other):
            continue
        writes, others = one.touches(shape), other.touches(shape)
        if pair := _clash(writes, others, clashing):
            access, names = writes.access(pair[0])
            note = "" if earlier is later else _FUSED
            yield Race(access, others.access(pair[1])[0], loop.statement, names, note)


def parallel_options(options: dict[str, Any]) -> Any:
    """Which constructs are made parallel, given the options of `jit`."""
    given = options.get("parallel", False)
    return ParallelOptions(dict(given) if isinstance(given, dict) else given)  # it empties a dict


@dataclass
class Frame:
    """One call of a compiled function, with the functions that are inlined into it."""

    function: Any
    options: dict[str, Any]
    arguments: Any
    keywords: Any
    depth: int  # the number of parallel loops that were under way when it was called
    known: dict[Any, list[parfors.Parfor]]  # Numba's earlier answers, which all frames share
    masked: tuple[Any, ...] = ()  # the result, the operand and the mask of the last `array[mask]`
    _sweeps: dict[tuple[str, int], Sweep] = field(default_factory=dict)

    @functools.cached_property
    def parallel(self) -> Any:
        return parallel_options(self.options)

    @functools.cached_property
    def _key(self) -> Any:
        try:
            return (
                self.function,
                *map(numba.typeof, (*self.arguments, *self.keywords.values())),
                *self.keywords,
            )
        except ValueError:
            return object()

    def groups(self, kind: str, site: Site) -> set[int]:
        """The parallel loops that Numba makes of a statement."""
        if self._key not in self.known:
            options = {"parallel": self.parallel, "nopython": True}
            self.known[self._key] = parfors.find(self.function, options, self.arguments, self.keywords)
        return parfors.groups(self.known[self._key], kind, site)

    def add(self, step: int, sweep: Sweep, findings: Findings) -> None:
        """Reports the races within a sweep, and those with the earlier loops that Numba fuses it with.

        `step` identifies the operation in the source. When one repeats, a serial loop has begun its next round,
        and nothing is fused across rounds.
        """
        if (sweep.kind, step) in self._sweeps:
            self._sweeps.clear()
        for earlier in [*self._sweeps.values(), *[sweep] * isinstance(sweep.given, list)]:
            if self.known and self._key in self.known and not self._together(earlier, sweep):
                continue
            for race in conflicts(earlier, sweep):
                if self._together(earlier, sweep):
                    findings.add_race(race)
        self._sweeps[sweep.kind, step] = sweep

    def _together(self, one: Sweep, other: Sweep) -> bool:
        return bool(self.groups(one.kind, one.site) & self.groups(other.kind, other.site))
