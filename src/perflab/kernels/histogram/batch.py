"""Many nodes in one parallel region.

The pieces, one for each node and segment, are laid end to end, and each thread takes an equal length. A piece
that begins in an earlier thread's share goes to a private buffer, so each thread has at most one to be reduced.
"""

import numba
from numba import prange

from perflab.kernels.histogram.pairs import add
from perflab.kernels.histogram.phases import REDUCE, WHOLE, charge, now
from perflab.kernels.histogram.slots import finish
from perflab.kernels.histogram.tuned import Layout, Workspace, sum_piece
from perflab.kernels.jit import borrowing, parallel_borrowing
from perflab.kernels.memory import Array

_NONE = -1


@borrowing
def _work(
    layout: Layout,
    space: Workspace,
    gradients: Array,
    rows: Array,
    ends: Array,
    sums: Array,
    zeroing: int,
    member: int,
    team: int,
) -> None:
    """A piece is as long as its rows, after a length of `zeroing` for clearing it."""
    segments, clock, joined = len(layout.bounds) - 1, now(), space.ledger[1 + member]
    total = segments * (len(rows) + zeroing * len(sums))
    low, high = total * member // team, total * (member + 1) // team
    start, joined[0] = 0, _NONE
    for node in range(len(sums)):
        own = rows[ends[node] : ends[node + 1]]
        for segment in range(segments):
            end = start + zeroing + len(own)
            if start < high and low < end and low < high:
                if start < low:
                    joined[0], joined[1] = node, segment
                target = space.private[member] if start < low else sums[node]
                first, last = max(0, low - start - zeroing), max(0, min(high, end) - start - zeroing)
                clock = sum_piece(
                    layout,
                    space,
                    member,
                    segment,
                    gradients,
                    node < 0,
                    own,
                    first,
                    last,
                    target,
                    node >= 0,
                    clock,
                )
            start = end


@borrowing
def _complete(bounds: Array, space: Workspace, sums: Array, member: int, team: int) -> None:
    clock = now()
    for node in range(member, len(sums), team):
        for helper in range(team):
            if space.ledger[1 + helper, 0] == node:
                segment = space.ledger[1 + helper, 1]
                low, high = bounds[segment], bounds[segment + 1]
                add(sums[node, low:high], space.private[helper, low:high])
        finish(space.steps, sums[node], bounds[0], bounds[-1])
    charge(space.tally[member], REDUCE, clock)


@parallel_borrowing
def build_batch(
    layout: Layout,
    space: Workspace,
    gradients: Array,
    rows: Array,
    ends: Array,
    sums: Array,
    zeroing: int,
    team: int,
) -> None:
    """Node k has `rows[ends[k] : ends[k + 1]]`."""
    start = now()
    for k in prange(team):
        _work(layout, space, gradients, rows, ends, sums, zeroing, numba.int64(k), team)
    for k in prange(team):
        _complete(layout.bounds, space, sums, numba.int64(k), team)
    charge(space.tally[0], WHOLE, start)
