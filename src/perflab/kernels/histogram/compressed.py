"""Sparse and skewed tables: compressed rows (CSR) that list the slots to add to, in segments of features."""

from typing import NamedTuple

import numba
import numpy as np

from perflab.kernels.histogram.pairs import scatterer
from perflab.kernels.histogram.sizes import Caches, lie_apart
from perflab.kernels.histogram.slots import SINKS, SlotRows
from perflab.kernels.histogram.team import unlocked
from perflab.kernels.intrinsics import prefetch
from perflab.kernels.jit import borrowing, jit
from perflab.kernels.memory import CACHE_LINE, Array, zeros

_UNROLL = 16
_NARROW = 2**16  # slots that 16 bits can tell apart
# Finding a row's part of a segment costs a fetch and a mispredicted branch, so the part should fill a cache line.
ROW_PIECE = CACHE_LINE // 2
_scatter = scatterer(_UNROLL)


class CompressedRows(NamedTuple):
    bounds: Array
    ahead: int  # rows between a prefetch and its use
    starts: Array  # [segment, row]: of each row in `slots`, and of the end
    slots: Array  # counted from the segment's first


class CompressedTile(NamedTuple):
    lengths: Array  # [segment, row]
    slots: Array  # segment by segment


def cuts(offsets: Array, updates: Array, rows: int, caches: Caches) -> Array:
    """Returns the first feature of each segment, and the end.

    The segments have equally many updates. There are enough for each one's sums to stay in L2, unless that would
    cut the rows too short. An even number lets two threads, or two sockets, work without private sums.
    """
    most, done = max(1, int(updates.sum()) // max(1, rows * ROW_PIECE)), np.cumsum(np.r_[0, updates])
    needed = -(-int(offsets[-1]) // caches.segment_slots)
    count = min(needed + needed % 2, most - most % 2) if min(needed, most) > 1 else 1
    shares = np.linspace(0, done[-1], count + 1)[1:-1]
    even = np.unique(np.r_[0, np.searchsorted(done, shares), len(updates)])
    narrow = narrowed(offsets, even, _NARROW)
    return narrow if len(narrow) - 1 <= most else even


def narrowed(offsets: Array, cuts: Array, slots: int) -> Array:
    """Adds further cuts, so that no segment of several features has more than so many slots."""
    narrow = [0]
    for end in cuts[1:]:
        while narrow[-1] < end:
            fitting = np.searchsorted(offsets, offsets[narrow[-1]] + slots, "right") - 1
            narrow.append(min(end, max(fitting, narrow[-1] + 1)))
    return np.array(narrow)


def compress(tile: SlotRows, bounds: Array, narrow: bool) -> CompressedTile:
    """Sorts the slots of some rows by segment. With `narrow`, slot numbers take 16 bits where they fit."""
    lengths, slots = _by_segment(tile, bounds)
    fits = narrow and np.diff(bounds).max(initial=0) <= _NARROW
    return CompressedTile(lengths, slots.astype(np.uint16) if fits else slots)


@unlocked
def _by_segment(tile: SlotRows, bounds: Array) -> tuple[Array, Array]:
    """Relies on each row's slots being in ascending order."""
    lengths = np.empty((len(bounds) - 1, len(tile.starts) - 1), np.uint32)
    slots, cursors, end = np.empty(len(tile.slots), np.uint32), tile.starts.copy(), np.uint64(0)
    for segment in range(len(lengths)):
        low, high = bounds[segment], bounds[segment + 1]
        for row in range(lengths.shape[1]):
            at, stop = np.uint64(cursors[row]), np.uint64(tile.starts[row + 1])
            while at < stop and tile.slots[at] < high:
                slots[end] = tile.slots[at] - low
                at, end = at + np.uint64(1), end + np.uint64(1)
            lengths[segment, row], cursors[row] = np.int64(at) - cursors[row], at
    return lengths, slots


def _padded_length(lengths: Array) -> int:
    """Returns the length to which shorter rows are best padded.

    A row of any other length than the usual one costs a mispredicted branch, and padding costs an update a slot.
    """
    counts = np.bincount(lengths[:: 1 + len(lengths) // 2**16], minlength=1)
    at_most = np.cumsum(counts)
    padding = np.cumsum(at_most) - at_most
    return int(np.argmin(padding + ROW_PIECE * (at_most[-1] - at_most)))


@jit
def _place(tile: CompressedTile, starts: Array, sinks: Array, slots: Array) -> None:
    taken = 0
    for segment, lengths in enumerate(tile.lengths):
        for row, length in enumerate(lengths):
            own, source = slots[starts[segment, row] : starts[segment, row + 1]], tile.slots[taken:]
            for i in range(length):
                own[i] = source[i]
            for i in range(length, len(own)):
                own[i] = sinks[segment] + i % SINKS
            taken += numba.int64(length)


def join(tiles: list[CompressedTile], bounds: Array, caches: Caches, padded: bool) -> CompressedRows:
    """Empties `tiles` as it goes, to save memory. For `padded` rows, each segment must end with sinks."""
    lengths = np.concatenate([tile.lengths for tile in tiles], axis=1)
    for own in lengths if padded else ():
        np.maximum(own, _padded_length(own), out=own)
    (segments, rows), total = lengths.shape, int(lengths.sum())
    starts, slots = zeros((segments, rows + 1), np.int64), zeros((_UNROLL + total,), tiles[0].slots.dtype)
    starts[:, 1:] = lengths
    starts[:1, 0] = _UNROLL  # The scatter of a short row reads what comes before it.
    np.cumsum(starts, out=starts.reshape(-1))
    while tiles:
        tile = tiles.pop()
        first = rows - tile.lengths.shape[1]
        _place(tile, starts[:, first : rows + 1].copy(), np.diff(bounds) - SINKS, slots)
        rows = first
    # A row needs a line for its start and one for its gradient, and its slots rarely begin where a line does.
    lines = 3 + total * slots.itemsize / CACHE_LINE / max(1, lengths.size)
    return CompressedRows(bounds, caches.rows_ahead(lines), starts, slots)


@borrowing
def _fetch_starts(
    starts: Array, gradients: Array, gathered: bool, rows: Array, first: int, last: int
) -> None:
    for i in range(first, min(last, len(rows))):
        prefetch(starts, rows[i])
        prefetch(gradients, 2 * (i if gathered else np.int64(rows[i])))


@borrowing
def _fetch_slots(starts: Array, slots: Array, rows: Array) -> None:
    """Asks for the first line of each row, which is enough to have its page looked up."""
    for row in rows:
        prefetch(slots, starts[row])


@borrowing
def accumulate_rows(
    layout: CompressedRows,
    segment: int,
    gradients: Array,
    gathered: bool,
    rows: Array,
    first: int,
    last: int,
    part: Array,
    tile: Array,
) -> None:
    starts, slots, ahead, final = layout.starts[segment], layout.slots, layout.ahead, len(rows) - 1
    line = CACHE_LINE // slots.itemsize
    _fetch_starts(starts, gradients, gathered, rows, first, first + 2 * ahead)
    _fetch_slots(starts, slots, rows[first : first + ahead])
    burst = first if lie_apart(len(rows), slots.nbytes // len(layout.starts)) else last
    for i in range(first, last):
        if i == burst:
            _fetch_starts(starts, gradients, gathered, rows, i + 2 * ahead, i + 3 * ahead)
            _fetch_slots(starts, slots, rows[i + ahead : i + 2 * ahead])
            burst += ahead
        # Two stages: where a row starts has to arrive before the row can be asked for.
        later, next_up = rows[np.uint64(min(i + 2 * ahead, final))], rows[np.uint64(min(i + ahead, final))]
        prefetch(starts, later)
        prefetch(gradients, 2 * (i if gathered else np.int64(later)))
        wanted, wanted_end = starts[next_up] & -line, starts[next_up + np.uint64(1)]
        row = rows[np.uint64(i)]
        at, end, pair = starts[row], starts[row + np.uint64(1)], np.uint64(i if gathered else np.int64(row))
        gradient, hessian = gradients[pair, 0], gradients[pair, 1]
        while at + _UNROLL < end:
            prefetch(slots, min(wanted, wanted_end))  # spread out, as a burst of them stalls the core
            _scatter(part, 0, slots, at, _UNROLL, gradient, hessian)
            at, wanted = at + _UNROLL, wanted + line
        _scatter(part, 0, slots, at, end - at, gradient, hessian)
        while wanted < wanted_end:
            prefetch(slots, wanted)
            wanted += line
