"""Sparse tables: compressed rows (CSR) that list the slots of the values present, in segments of features."""

from typing import NamedTuple

import numpy as np

from perflab.kernels.histogram.pairs import scatterer
from perflab.kernels.histogram.slots import SlotRows
from perflab.kernels.intrinsics import prefetch
from perflab.kernels.jit import borrowing
from perflab.kernels.memory import CACHE_LINE, Array, zeros

_AHEAD = 8  # rows: covers a trip to memory
_UNROLL = 16
_ROW_PIECE = 32  # updates that a row's part of a segment should have, to repay finding it
_NARROW = 2**16  # slots that 16 bits can tell apart; their sums are 1 MB, about an L2 cache
_scatter = scatterer(_UNROLL)


class CompressedRows(NamedTuple):
    bounds: Array
    pace: Array
    starts: Array  # [segment, row]: of each row in `slots`, and of the end
    slots: Array  # counted from the segment's first


def cuts(offsets: Array, updates: Array, rows: int, threads: int) -> Array:
    """The first feature of each segment, and the end: a segment per thread, and more to keep each narrow."""
    most, done = max(1, int(updates.sum()) // max(1, rows * _ROW_PIECE)), np.cumsum(np.r_[0, updates])
    shares = np.linspace(0, done[-1], min(threads, most) + 1)[1:-1]
    even = np.unique(np.r_[0, np.searchsorted(done, shares), len(updates)])
    narrow = narrowed(offsets, even, _NARROW)
    return narrow if len(narrow) - 1 <= most else even


def narrowed(offsets: Array, cuts: Array, slots: int) -> Array:
    """With further cuts, so that no segment has more than so many slots."""
    narrow = [0]
    for end in cuts[1:]:
        while narrow[-1] < end:
            narrow.append(min(end, np.searchsorted(offsets, offsets[narrow[-1]] + slots, "right") - 1))
    return np.array(narrow)


def allocate(offsets: Array, updates: Array, rows: int, features: Array, narrow: bool) -> CompressedRows:
    """Room for `append`. With `narrow`, slot numbers take 16 bits where they fit."""
    bounds, done = offsets[features], np.cumsum(np.r_[_UNROLL, updates])
    dtype = np.uint16 if narrow and np.diff(bounds).max(initial=0) <= _NARROW else np.uint32
    starts = zeros((len(features) - 1, rows + 1), np.int64)
    starts[:, 0] = done[features[:-1]]
    return CompressedRows(bounds, np.empty(0, np.int64), starts, zeros((int(done[-1]),), dtype))


@borrowing
def append(layout: CompressedRows, first: int, tile: SlotRows) -> None:
    """Writes the rows from `first` on. A row's slots ascend."""
    for row in range(len(tile.starts) - 1):
        at = tile.starts[row]
        for segment in range(len(layout.starts)):
            end, low, high = (
                layout.starts[segment, first + row],
                layout.bounds[segment],
                layout.bounds[segment + 1],
            )
            while at < tile.starts[row + 1] and tile.slots[np.uint64(at)] < high:
                layout.slots[np.uint64(end)] = tile.slots[np.uint64(at)] - low
                at, end = at + 1, end + 1
            layout.starts[segment, first + row + 1] = end


@borrowing
def accumulate_rows(
    layout: CompressedRows,
    segment: int,
    gradients: Array,
    rows: Array,
    first: int,
    last: int,
    part: Array,
    tile: Array,
) -> None:
    starts, slots, final = layout.starts[segment], layout.slots, len(rows) - 1
    line = CACHE_LINE // slots.itemsize
    for row in rows[first : first + 2 * _AHEAD]:
        prefetch(starts, row)
        prefetch(gradients, 2 * np.int64(row))
    for row in rows[first : first + _AHEAD]:
        prefetch(slots, starts[row])
    for i in range(first, last):
        # Two stages: where a row starts has to arrive before the row can be asked for.
        later, next_up = rows[np.uint64(min(i + 2 * _AHEAD, final))], rows[np.uint64(min(i + _AHEAD, final))]
        prefetch(starts, later)
        prefetch(gradients, 2 * np.int64(later))
        wanted, wanted_end = starts[next_up] & -line, starts[next_up + np.uint64(1)]
        row = rows[np.uint64(i)]
        at, end = starts[row], starts[row + np.uint64(1)]
        gradient, hessian = gradients[row, 0], gradients[row, 1]
        while at + _UNROLL < end:
            prefetch(slots, min(wanted, wanted_end))  # spread out, as a burst of them stalls the core
            _scatter(part, slots, at, _UNROLL, gradient, hessian)
            at, wanted = at + _UNROLL, wanted + line
        _scatter(part, slots, at, end - at, gradient, hessian)
        while wanted < wanted_end:
            prefetch(slots, wanted)
            wanted += line
