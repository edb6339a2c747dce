"""Sparse tables: compressed rows (CSR) that list the slots of the values present."""

from typing import NamedTuple

import numpy as np

from perflab.kernels.histogram.pairs import scatterer
from perflab.kernels.histogram.survey import Table
from perflab.kernels.intrinsics import prefetch
from perflab.kernels.jit import borrowing
from perflab.kernels.memory import CACHE_LINE, Array, zeros

_AHEAD = 8  # rows: covers a trip to memory
_UNROLL = 16
_scatter = scatterer(_UNROLL)


class CompressedRows(NamedTuple):
    bounds: Array
    pace: Array
    starts: Array  # of each row in `slots`, and of the end
    slots: Array


def compress(table: Table, narrow: bool = True) -> CompressedRows:
    """With `narrow`, slot numbers take 16 bits where they fit."""
    dtype = np.uint16 if narrow and table.offsets[-1] <= 2**16 else np.uint32
    starts, slots = zeros((len(table.bins) + 1,), np.int64), zeros((_UNROLL + table.entries + 1,), dtype)
    _fill(table, starts, slots)
    return CompressedRows(table.offsets[[0, -1]], np.empty(0, np.int64), starts, slots)


@borrowing
def _fill(table: Table, starts: Array, slots: Array) -> None:
    starts[0] = end = _UNROLL
    for row in range(len(table.bins)):
        for feature, value in enumerate(table.bins[row]):
            slots[np.uint64(end)] = table.offsets[feature] + value  # overwritten if missing: saves a branch
            end += value != table.missing
        starts[row + 1] = end


@borrowing
def accumulate_rows(
    layout: CompressedRows,
    segment: int,
    gradients: Array,
    rows: Array,
    first: int,
    last: int,
    sums: Array,
    tile: Array,
) -> None:
    starts, slots, final, line = (
        layout.starts,
        layout.slots,
        len(rows) - 1,
        CACHE_LINE // layout.slots.itemsize,
    )
    for i in range(first, last):
        # Two stages: where a row starts has to arrive before the row can be asked for.
        later, next_up = rows[np.uint64(min(i + 2 * _AHEAD, final))], rows[np.uint64(min(i + _AHEAD, final))]
        prefetch(starts, later)
        prefetch(gradients, 2 * np.int64(later))
        wanted, wanted_end = starts[next_up] & -line, starts[next_up + np.uint64(1)]
        row = rows[np.uint64(i)]
        at, end, gradient, hessian = (
            starts[row],
            starts[row + np.uint64(1)],
            gradients[row, 0],
            gradients[row, 1],
        )
        while at + _UNROLL < end:
            prefetch(slots, min(wanted, wanted_end))  # spread out, as a burst of them stalls the core
            _scatter(sums, slots, at, _UNROLL, gradient, hessian)
            at, wanted = at + _UNROLL, wanted + line
        _scatter(sums, slots, at, end - at, gradient, hessian)
        while wanted < wanted_end:
            prefetch(slots, wanted)
            wanted += line
