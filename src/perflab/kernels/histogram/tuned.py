"""Shares a node among threads, whatever the layout of its table.

A layout cuts the histogram into segments at its `bounds`, and a work item is one segment of one block of
rows, taken segment by segment. The thread that gets a segment's first item writes to the result itself; only
those that join it need a private copy. So the more segments there are, the less is zeroed and reduced, and a
static schedule adds in the same order every time.
"""

from typing import Any, NamedTuple

import numba
from numba import prange
from numba.extending import overload

from perflab.kernels.histogram.compressed import CompressedRows, accumulate_rows
from perflab.kernels.histogram.frozen import thaw
from perflab.kernels.histogram.index import InvertedIndex, accumulate_index
from perflab.kernels.histogram.inputs import FIT, misfit
from perflab.kernels.histogram.pairs import add, clear
from perflab.kernels.histogram.panels import Panels, accumulate_panel
from perflab.kernels.histogram.phases import ACCUMULATE, REDUCE, WHOLE, ZERO, charge, now
from perflab.kernels.histogram.slots import finish
from perflab.kernels.jit import borrowing, parallel_borrowing
from perflab.kernels.memory import Array
from perflab.kernels.threads import Schedule, next_chunk

Layout = Panels | CompressedRows | InvertedIndex
ACCUMULATORS = {Panels: accumulate_panel, CompressedRows: accumulate_rows, InvertedIndex: accumulate_index}
_UNTOUCHED, _OWNER, _HELPER, _FINISHER = range(4)  # a member's role in a segment


class Workspace(NamedTuple):
    """What stays the same from node to node."""

    steps: Array  # for `finish`
    pace: Array  # if items differ in their work, the item at which each equal share of it begins
    private: Array  # [thread, slot, 2]
    tiles: Array  # [thread, ...]: gradients in float64, for the root's index
    gathered: Array  # [thread, row, 2]: the gradients of a node's rows, side by side
    ledger: Array  # The first line counts the items taken. Then comes a line for each member, with its roles.
    tally: Array


class Job(NamedTuple):
    """How one kind of node is built."""

    layout: Layout
    space: Workspace
    trusted: bool  # whether the rows are known to be in range
    block: int  # rows in a work item
    schedule: Schedule
    team: int
    grain: int  # additions that repay a parallel region


def accumulate(layout: Layout, *arguments: Any) -> None:
    """Adds `rows[first:last]` to a segment's `part` of the sums.

    The arguments are segment, gradients, gathered, rows, first, last, part and tile. If the gradients are
    `gathered`, they are in the order of `rows` and not of the table.
    """
    ACCUMULATORS[type(layout)](layout, *arguments)  # type: ignore[operator]


@overload(accumulate, jit_options={"_nrt": False}, strict=False)  # type: ignore[untyped-decorator]
def _accumulate_compiled(layout: Any, *arguments: Any) -> Any:
    chosen: Any = ACCUMULATORS[layout.instance_class]
    return lambda layout, *arguments: chosen(layout, *arguments)


@borrowing
def sum_piece(
    layout: Layout,
    space: Workspace,
    member: int,
    segment: int,
    gradients: Array,
    gathered: bool,
    rows: Array,
    first: int,
    last: int,
    sums: Array,
    fresh: bool,
    clock: int,
) -> int:
    """One member's work on some rows of one segment, from the time `clock` to the time that it returns."""
    part = sums[layout.bounds[segment] : layout.bounds[segment + 1]]
    if fresh:
        clear(part)
        clock = charge(space.tally[member], ZERO, clock)
    accumulate(layout, segment, gradients, gathered, rows, first, last, part, space.tiles[member])
    return charge(space.tally[member], ACCUMULATE, clock)


@borrowing
def _gather(gradients: Array, rows: Array, into: Array) -> None:
    for i in range(len(rows)):
        into[i, 0], into[i, 1] = gradients[rows[i], 0], gradients[rows[i], 1]


@borrowing
def _work(job: Job, gradients: Array, rows: Array, sums: Array, member: int) -> None:
    layout, space, _, block, schedule, team, _ = job
    roles, clock, gathered = space.ledger[1 + member], now(), member < 0
    segments, blocks, turn = len(layout.bounds) - 1, max(1, -(-len(rows) // block)), 0
    for segment in range(segments):
        roles[segment] = _UNTOUCHED
    while True:
        item, end = next_chunk(schedule, segments * blocks, member, team, turn, space.ledger[0])
        if item == end:
            return
        turn += 1
        if len(space.pace):
            item, end = space.pace[item], space.pace[end]
        elif not gathered and end - item >= 2 * blocks and len(rows) <= space.gathered.shape[1]:
            _gather(gradients, rows, space.gathered[member])  # once, and not again for each segment
            gathered = True
        while item < end:
            segment, first = divmod(item, blocks)
            last = min(blocks, first + end - item)
            fresh = roles[segment] == _UNTOUCHED
            if fresh:
                roles[segment] = _HELPER if first else _OWNER
            target = sums if roles[segment] == _OWNER else space.private[member]
            source = space.gathered[member] if gathered else gradients
            low, high = first * block, min(last * block, len(rows))
            clock = sum_piece(
                layout, space, member, segment, source, gathered, rows, low, high, target, fresh, clock
            )
            if last - first == blocks and not len(space.pace):  # The index's segments cut through features.
                finish(space.steps, sums, layout.bounds[segment], layout.bounds[segment + 1])
                roles[segment], clock = _FINISHER, charge(space.tally[member], REDUCE, clock)
            item += last - first


@borrowing
def _with_role(ledger: Array, segment: int, role: int, team: int) -> int:
    count = 0
    for member in range(team):
        count += ledger[1 + member, segment] == role
    return count


@borrowing
def _reduce(job: Job, sums: Array, member: int, reducers: int) -> None:
    bounds, space, team, clock = job.layout.bounds, job.space, job.team, now()
    for segment in range(len(bounds) - 1):
        size = bounds[segment + 1] - bounds[segment]
        low, high = (
            bounds[segment] + size * member // reducers,
            bounds[segment] + size * (member + 1) // reducers,
        )
        for helper in range(team):
            if space.ledger[1 + helper, segment] == _HELPER:
                add(sums[low:high], space.private[helper, low:high])
    charge(space.tally[member], REDUCE, clock)


@borrowing
def _finish_shared(job: Job, sums: Array, start: int) -> None:
    """Finishes the segments that no one member did alone, and notes the time since the call's `start`."""
    bounds, space, team, clock = job.layout.bounds, job.space, job.team, now()
    low = bounds[0]
    for segment in range(
        len(bounds)
    ):  # Neighbours are finished together, as the index's depend on each other.
        if segment == len(bounds) - 1 or _with_role(space.ledger, segment, numba.int64(_FINISHER), team):
            if low < bounds[segment]:
                finish(space.steps, sums, low, bounds[segment])
            low = bounds[min(segment + 1, len(bounds) - 1)]
    charge(space.tally[0], REDUCE, clock)
    charge(space.tally[0], WHOLE, start)


@borrowing
def build_alone(kind: Any, address: int, gradients: Array, rows: Array, sums: Array) -> int:
    """The first two arguments are those of a frozen Job. The result is that of `misfit`."""
    job = thaw(kind, address)
    problem = misfit(gradients, rows[:0] if job.trusted else rows, sums)
    if problem == FIT:
        start = now()
        _work(job, gradients, rows, sums, numba.int64(0))
        _finish_shared(job, sums, start)
    return problem


@parallel_borrowing
def build_together(kind: Any, address: int, gradients: Array, rows: Array, sums: Array) -> int:
    """Each member thaws the job itself, so that Numba has few arguments to hand to the threads."""
    job = thaw(kind, address)
    problem = misfit(gradients, rows[:0] if job.trusted else rows, sums)
    if problem != FIT:
        return problem
    start, team, bounds, copies = now(), job.team, job.layout.bounds, 0
    job.space.ledger[0, 0] = 0
    for k in prange(team):
        _work(thaw(kind, address), gradients, rows, sums, numba.int64(k))
    for segment in range(len(bounds) - 1):
        helpers = _with_role(job.space.ledger, segment, numba.int64(_HELPER), team)
        copies += helpers * (bounds[segment + 1] - bounds[segment])
    if copies > job.grain:
        for k in prange(team):
            _reduce(thaw(kind, address), sums, numba.int64(k), team)
    elif copies:
        _reduce(job, sums, numba.int64(0), numba.int64(1))
    _finish_shared(job, sums, start)
    return FIT
