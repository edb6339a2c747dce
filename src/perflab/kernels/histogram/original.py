"""The algorithm that XGBoost had in 2018, and four attempts on its reduction.

baseline: every thread sums into a private buffer. All are zeroed, and then reduced slot by slot, for every node.
interchanged: the reduction goes buffer by buffer.
partial_reduce: each thread reduces its slots from its own buffer only. Wrong on two threads.
shared: no private buffers. A race on two threads.
atomic: the same, with atomic additions.
"""

from typing import NamedTuple

import numba
import numpy as np
from numba import prange

from perflab.kernels.histogram.compressed import CompressedRows
from perflab.kernels.histogram.inputs import FIT, misfit
from perflab.kernels.histogram.pairs import clear
from perflab.kernels.histogram.phases import ACCUMULATE, REDUCE, WHOLE, ZERO, charge, now
from perflab.kernels.intrinsics import fetch_add
from perflab.kernels.jit import borrowing, jit, parallel
from perflab.kernels.memory import Array
from perflab.kernels.threads import Schedule, next_chunk

_UNROLL = 8  # rows that are looked up together, and that make a work item


class Variant(NamedTuple):
    private: bool = True
    atomic: bool = False
    interchanged: bool = False
    own_buffer_only: bool = False


VARIANTS = {
    "baseline": Variant(),
    "interchanged": Variant(interchanged=True),
    "partial_reduce": Variant(own_buffer_only=True),
    "shared": Variant(private=False),
    "atomic": Variant(private=False, atomic=True),
}


@borrowing
def add_row(slots: Array, gradient: float, hessian: float, sums: Array) -> None:
    for slot in slots:
        sums[slot, 0] += gradient
        sums[slot, 1] += hessian


@borrowing
def add_row_atomically(slots: Array, gradient: float, hessian: float, sums: Array) -> None:
    for slot in slots:
        fetch_add(sums, 2 * np.int64(slot), gradient)
        fetch_add(sums, 2 * np.int64(slot) + 1, hessian)


@jit
def accumulate(
    table: CompressedRows,
    gradients: Array,
    rows: Array,
    atomic: bool,
    schedule: Schedule,
    member: int,
    team: int,
    counter: Array,
    sums: Array,
) -> None:
    ranges, pairs = np.empty((_UNROLL, 2), np.int64), np.empty((_UNROLL, 2), np.float32)
    blocks, starts = -(-len(rows) // _UNROLL), table.starts[0]
    for turn in range(blocks):
        first, last = next_chunk(schedule, blocks, member, team, turn, counter)
        if first == last:
            break
        for block in range(first, last):
            some = rows[block * _UNROLL : (block + 1) * _UNROLL]
            for k, row in enumerate(some):
                ranges[k, 0], ranges[k, 1] = starts[row], starts[row + 1]
                pairs[k, 0], pairs[k, 1] = gradients[row, 0], gradients[row, 1]
            for k in range(len(some)):
                slots = table.slots[ranges[k, 0] : ranges[k, 1]]
                if atomic:
                    add_row_atomically(slots, pairs[k, 0], pairs[k, 1], sums)
                else:
                    add_row(slots, pairs[k, 0], pairs[k, 1], sums)


@borrowing
def reduce_by_slot(buffers: Array, low: int, high: int, sums: Array) -> None:
    for slot in range(np.uint64(low), np.uint64(high)):
        for member in range(len(buffers)):
            sums[slot, 0] += buffers[member, slot, 0]
            sums[slot, 1] += buffers[member, slot, 1]


@borrowing
def reduce_by_buffer(buffers: Array, low: int, high: int, sums: Array) -> None:
    for member in range(len(buffers)):
        reduce_by_slot(buffers[member : member + 1], low, high, sums)


@parallel
def build(
    variant: Variant,
    table: CompressedRows,
    schedule: Schedule,
    private: Array,
    tally: Array,
    gradients: Array,
    rows: Array,
    sums: Array,
) -> int:
    problem = misfit(gradients, rows, sums)
    if problem != FIT:
        return problem
    team, counter, start = len(private), np.zeros(1, np.int64), now()
    clear(sums)
    if variant.private:
        clear(private)
    charge(tally[0], ZERO, start)
    for k in prange(team):
        began, target = now(), private[k] if variant.private else sums
        accumulate(table, gradients, rows, variant.atomic, schedule, numba.int64(k), team, counter, target)
        charge(tally[k], ACCUMULATE, began)
    if variant.private:
        for k in prange(team):
            began, member = now(), numba.int64(k)
            low, high = len(sums) * member // team, len(sums) * (member + 1) // team
            buffers = private[member : member + 1] if variant.own_buffer_only else private
            if variant.interchanged:
                reduce_by_buffer(buffers, low, high, sums)
            else:
                reduce_by_slot(buffers, low, high, sums)
            charge(tally[k], REDUCE, began)
    charge(tally[0], WHOLE, start)
    return FIT
