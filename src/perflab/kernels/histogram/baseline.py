"""The histogram as it is usually written: a private buffer per thread, all zeroed and reduced for every node."""

import numba
import numpy as np
from numba import prange

from perflab.kernels.histogram.compressed import CompressedRows
from perflab.kernels.jit import borrowing, parallel
from perflab.kernels.memory import Array
from perflab.kernels.threads import Schedule, next_chunk

BLOCK = 8  # rows in a work item


@borrowing
def _add_rows(table: CompressedRows, gradients: Array, rows: Array, sums: Array) -> None:
    for row in rows:
        gradient, hessian = gradients[row, 0], gradients[row, 1]
        for slot in table.slots[table.starts[row] : table.starts[row + 1]]:
            sums[slot, 0] += gradient
            sums[slot, 1] += hessian


@parallel
def build_plainly(
    table: CompressedRows, gradients: Array, rows: Array, schedule: Schedule, sums: Array, private: Array
) -> None:
    team, blocks, counter = len(private), -(-len(rows) // BLOCK), np.zeros(1, np.int64)
    private[:] = 0
    for member in prange(team):
        for turn in range(blocks):
            first, last = next_chunk(schedule, blocks, numba.int64(member), team, turn, counter)
            if first == last:
                break
            _add_rows(table, gradients, rows[first * BLOCK : last * BLOCK], private[member])
    for slot in prange(len(sums)):
        gradient = hessian = 0.0
        for member in range(team):
            gradient += private[member, slot, 0]
            hessian += private[member, slot, 1]
        sums[slot, 0], sums[slot, 1] = gradient, hessian
