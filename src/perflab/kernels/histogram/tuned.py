"""Shares a node among threads, whatever the layout of its table.

A layout cuts the histogram into segments at its `bounds`, and a work item is one segment of one block of
rows, taken segment by segment. The first thread to reach a segment writes to the result itself; only
those that join it need a private copy. So the more segments there are, the less is zeroed and reduced.
If items differ in their work, the layout's `pace` gives the item at which each equal share of it begins.
"""

from typing import Any, NamedTuple

import numba
from numba import prange
from numba.extending import overload

from perflab.kernels.histogram.compressed import CompressedRows, accumulate_rows
from perflab.kernels.histogram.index import InvertedIndex, accumulate_index
from perflab.kernels.histogram.inputs import FIT, misfit
from perflab.kernels.histogram.pairs import add, clear
from perflab.kernels.histogram.panels import Panels, accumulate_panel
from perflab.kernels.histogram.phases import ACCUMULATE, REDUCE, WHOLE, ZERO, charge, now
from perflab.kernels.histogram.slots import finish
from perflab.kernels.intrinsics import fetch_add
from perflab.kernels.jit import borrowing, parallel_borrowing
from perflab.kernels.memory import Array
from perflab.kernels.threads import Schedule, next_chunk

Layout = Panels | CompressedRows | InvertedIndex
ACCUMULATORS = {Panels: accumulate_panel, CompressedRows: accumulate_rows, InvertedIndex: accumulate_index}
_UNTOUCHED, _OWNER, _HELPER = range(3)
_FEW_SLOTS = 10_000  # that one thread reduces in the time that another parallel region would take
_FINISHED = -1  # in place of the number of visitors, if one did it all


class Workspace(NamedTuple):
    """What stays the same from node to node."""

    folds: Array
    unused: Array
    private: Array  # [thread, slot, 2]
    tiles: Array  # [thread, ...]
    ledger: (
        Array  # the first line counts the items taken and each segment's visitors; then come members' roles
    )
    tally: Array


def accumulate(layout: Layout, *arguments: Any) -> None:
    """Adds `rows[first:last]` to a segment's `part` of the sums: segment, gradients, rows, first, last, part, tile."""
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
    accumulate(layout, segment, gradients, rows, first, last, part, space.tiles[member])
    return charge(space.tally[member], ACCUMULATE, clock)


@borrowing
def build_alone(
    layout: Layout, space: Workspace, trusted: bool, gradients: Array, rows: Array, sums: Array
) -> int:
    problem = misfit(gradients, rows[:0] if trusted else rows, sums)
    if problem != FIT:
        return problem
    start = clock = now()
    for segment in range(len(layout.bounds) - 1):
        clock = sum_piece(
            layout,
            space,
            numba.int64(0),
            segment,
            gradients,
            rows,
            numba.int64(0),
            len(rows),
            sums,
            segment >= 0,
            clock,
        )
    finish(space.folds, space.unused, sums, layout.bounds[0], layout.bounds[-1])
    charge(space.tally[0], REDUCE, clock)
    charge(space.tally[0], WHOLE, start)
    return FIT


@borrowing
def _work(
    layout: Layout,
    space: Workspace,
    gradients: Array,
    rows: Array,
    sums: Array,
    block: int,
    schedule: Schedule,
    member: int,
    team: int,
) -> None:
    counters, roles, clock = space.ledger[0], space.ledger[1 + member], now()
    segments, blocks, turn = len(layout.bounds) - 1, max(1, -(-len(rows) // block)), 0
    for segment in range(segments):
        roles[segment] = _UNTOUCHED
    while True:
        item, end = next_chunk(schedule, segments * blocks, member, team, turn, counters)
        if item == end:
            return
        turn += 1
        if len(layout.pace):
            item, end = layout.pace[item], layout.pace[end]
        while item < end:
            segment, first = divmod(item, blocks)
            last = min(blocks, first + end - item)
            fresh = roles[segment] == _UNTOUCHED
            if fresh:
                roles[segment] = _HELPER if fetch_add(counters, 1 + segment, 1) else _OWNER
            target = sums if roles[segment] == _OWNER else space.private[member]
            low, high = first * block, min(last * block, len(rows))
            clock = sum_piece(
                layout, space, member, segment, gradients, rows, low, high, target, fresh, clock
            )
            if last - first == blocks and not len(layout.pace):  # the index cuts through bundles
                finish(space.folds, space.unused, sums, layout.bounds[segment], layout.bounds[segment + 1])
                counters[1 + segment], clock = _FINISHED, charge(space.tally[member], REDUCE, clock)
            item += last - first


@borrowing
def _reduce(bounds: Array, space: Workspace, sums: Array, member: int, reducers: int, team: int) -> None:
    clock = now()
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
def _private_slots(bounds: Array, counters: Array) -> int:
    slots = 0
    for segment in range(len(bounds) - 1):
        slots += max(0, counters[1 + segment] - 1) * (bounds[segment + 1] - bounds[segment])
    return slots


@parallel_borrowing
def build_together(
    layout: Layout,
    space: Workspace,
    trusted: bool,
    block: int,
    schedule: Schedule,
    team: int,
    gradients: Array,
    rows: Array,
    sums: Array,
) -> int:
    """`trusted` rows are known to be in range."""
    problem = misfit(gradients, rows[:0] if trusted else rows, sums)
    if problem != FIT:
        return problem
    start, segments, counters = now(), len(layout.bounds) - 1, space.ledger[0]
    for column in range(1 + segments):
        counters[column] = 0
    for k in prange(team):
        _work(layout, space, gradients, rows, sums, block, schedule, numba.int64(k), team)
    copies = _private_slots(layout.bounds, counters)
    if copies > _FEW_SLOTS:
        for k in prange(team):
            _reduce(layout.bounds, space, sums, numba.int64(k), team, team)
    elif copies:
        _reduce(layout.bounds, space, sums, numba.int64(0), numba.int64(1), team)
    clock = now()
    for segment in range(segments):
        if counters[1 + segment] != _FINISHED:
            finish(space.folds, space.unused, sums, layout.bounds[segment], layout.bounds[segment + 1])
    charge(space.tally[0], REDUCE, clock)
    charge(space.tally[0], WHOLE, start)
    return FIT
