"""Shares a node among threads, whatever the layout of its table.

A layout cuts the histogram into segments at its `bounds`, and a work item is one segment of one block of
rows, taken segment by segment. The first thread to reach a segment writes to the result itself; only
those that join it need a private copy. So the more segments there are, the less is zeroed and reduced.
If items differ in their work, the layout's `pace` gives the item at which each equal share of it begins.
"""

from typing import Any

import numba
from numba import prange
from numba.extending import overload

from perflab.kernels.histogram.compressed import CompressedRows, accumulate_rows
from perflab.kernels.histogram.index import InvertedIndex, accumulate_index
from perflab.kernels.histogram.panels import Panels, accumulate_panel
from perflab.kernels.intrinsics import fetch_add
from perflab.kernels.jit import borrowing, parallel_borrowing
from perflab.kernels.memory import Array
from perflab.kernels.threads import Schedule, next_chunk

Layout = Panels | CompressedRows | InvertedIndex
_ACCUMULATORS = {Panels: accumulate_panel, CompressedRows: accumulate_rows, InvertedIndex: accumulate_index}
_UNTOUCHED, _OWNER, _HELPER = range(3)


def accumulate(layout: Layout, *arguments: Any) -> None:
    """Adds `rows[first:last]` to one segment of `sums`: segment, gradients, rows, first, last, sums, tile."""
    _ACCUMULATORS[type(layout)](layout, *arguments)  # type: ignore[operator]


@overload(accumulate, jit_options={"_nrt": False}, strict=False)  # type: ignore[untyped-decorator]
def _accumulate_compiled(layout: Any, *arguments: Any) -> Any:
    chosen: Any = _ACCUMULATORS[layout.instance_class]
    return lambda layout, *arguments: chosen(layout, *arguments)


@borrowing
def _clear(sums: Array, low: int, high: int) -> None:
    part = sums[low:high].flat
    for i in range(2 * (high - low)):
        part[i] = 0.0


@borrowing
def _add(sums: Array, more: Array) -> None:
    into, source = sums.flat, more.flat
    for i in range(sums.size):
        into[i] += source[i]


@borrowing
def build_alone(layout: Layout, gradients: Array, rows: Array, sums: Array, tiles: Array) -> None:
    for segment in range(len(layout.bounds) - 1):
        _clear(sums, layout.bounds[segment], layout.bounds[segment + 1])
        accumulate(layout, segment, gradients, rows, 0, len(rows), sums, tiles[0])


@borrowing
def _work(
    layout: Layout,
    gradients: Array,
    rows: Array,
    block: int,
    schedule: Schedule,
    member: int,
    counters: Array,
    roles: Array,
    team: int,
    sums: Array,
    private: Array,
    tile: Array,
) -> None:
    segments, blocks, turn = len(layout.bounds) - 1, -(-len(rows) // block), 0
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
            target = sums if roles[segment] == _OWNER else private
            if fresh:
                _clear(target, layout.bounds[segment], layout.bounds[segment + 1])
            accumulate(
                layout, segment, gradients, rows, first * block, min(last * block, len(rows)), target, tile
            )
            item += last - first


@borrowing
def _reduce(bounds: Array, roles: Array, member: int, sums: Array, private: Array) -> None:
    team = len(roles)
    for segment in range(len(bounds) - 1):
        size = bounds[segment + 1] - bounds[segment]
        low, high = bounds[segment] + size * member // team, bounds[segment] + size * (member + 1) // team
        for helper in range(team):
            if roles[helper, segment] == _HELPER:
                _add(sums[low:high], private[helper, low:high])


@parallel_borrowing
def build_together(
    layout: Layout,
    gradients: Array,
    rows: Array,
    block: int,
    schedule: Schedule,
    team: int,
    sums: Array,
    private: Array,
    tiles: Array,
    ledger: Array,
) -> None:
    """The ledger's first line counts the items taken and each segment's visitors; then come members' roles."""
    segments = len(layout.bounds) - 1
    counters, roles = ledger[0], ledger[1 : 1 + team]
    for line in range(1 + team):
        for column in range(1 + segments):
            ledger[line, column] = 0
    for k in prange(team):
        member = numba.int64(k)
        _work(
            layout,
            gradients,
            rows,
            block,
            schedule,
            member,
            counters,
            roles[k],
            team,
            sums,
            private[k],
            tiles[k],
        )
    visits = 0
    for segment in range(segments):
        visits += counters[1 + segment]
    if visits > segments:
        for k in prange(team):
            _reduce(layout.bounds, roles, numba.int64(k), sums, private)
