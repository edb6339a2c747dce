"""The root's inverted index: for each bin, the rows that fall in it.

Scattering a row costs a store per value, and a core does about one of those a cycle. Gathering a bin's rows
costs only loads. Rows come in tiles whose gradients fit L1. Features come in groups of at most GROUP slots,
whose bins are sorted by their number of rows, so that those gathered together need little padding.
"""

from typing import NamedTuple

import numpy as np
from numba import prange

from perflab.hardware.machine import Machine
from perflab.kernels.histogram.pairs import CHAINS, PAIR_BYTES, gather
from perflab.kernels.histogram.survey import Table
from perflab.kernels.jit import borrowing, jit, parallel
from perflab.kernels.memory import Array, zeros
from perflab.kernels.threads import run_on

GROUP = 1040  # slots: four dense features
_SEGMENT = 8  # groups, whose sums stay in L2 while every tile passes


class InvertedIndex(NamedTuple):
    bounds: Array
    pace: Array
    group_slots: Array  # the first slot of each group
    starts: Array  # [segment, tile, group in segment], flattened: where its stream and its depths begin
    stream: Array  # see `gather`; padding points to a zero pair after the tile
    depths: Array


def tile_rows(machine: Machine) -> int:
    """As many pairs as L1 holds, and as 16-bit offsets can reach."""
    return min(machine.cache(1).size // PAIR_BYTES, 2**16 // PAIR_BYTES - 1)


def invert(table: Table, tile: int, threads: int) -> InvertedIndex:
    groups = [0]
    while groups[-1] < len(table.offsets) - 1:
        groups.append(int(np.searchsorted(table.offsets, table.offsets[groups[-1]] + GROUP, "right")) - 1)
    segments = -(-(len(groups) - 1) // _SEGMENT)
    features = np.array(groups + groups[-1:] * (segments * _SEGMENT + 1 - len(groups)))
    starts = np.zeros((segments * -(-len(table.bins) // tile) * _SEGMENT + 1, 2), np.int64)
    nothing = np.empty(0, np.uint16)
    run_on(threads, _invert, table, features, tile, starts, nothing, nothing)
    starts = np.cumsum(starts, axis=0)
    stream, depths = (zeros((int(size),), np.uint16) for size in starts[-1])
    if len(stream):
        run_on(threads, _invert, table, features, tile, starts, stream, depths)
    slots = table.offsets[features]
    # Segments differ in their share of the values, so equal shares of the work are unequal shares of the items.
    done = starts[::_SEGMENT, 0]
    pace = np.r_[np.searchsorted(done, np.linspace(0, done[-1], len(done))[:-1]), len(done) - 1]
    return InvertedIndex(slots[::_SEGMENT].copy(), pace, slots, starts, stream, depths)


@parallel
def _invert(table: Table, features: Array, tile: int, starts: Array, stream: Array, depths: Array) -> None:
    """Without a stream, only writes the size of each piece after its start."""
    tiles = -(-len(table.bins) // tile)
    for t in prange(tiles):
        for group in range(len(features) - 1):
            piece = (group // _SEGMENT * tiles + t) * _SEGMENT + group % _SEGMENT
            low, high = features[group], features[group + 1]
            bins, offsets = table.bins[t * tile : (t + 1) * tile], table.offsets[low : high + 1]
            _invert_piece(bins, low, offsets, table.missing, tile, starts[piece:], stream, depths)


@jit
def _invert_piece(
    bins: Array,
    low: int,
    offsets: Array,
    missing: int,
    tile: int,
    starts: Array,
    stream: Array,
    depths: Array,
) -> None:
    firsts = (offsets[:-1] - offsets[0]).astype(np.uint16)
    counts = np.zeros(GROUP + 1, np.int32)
    for row in range(len(bins)):
        for feature, value in enumerate(bins[row, low : low + len(firsts)]):
            if value != missing:
                counts[firsts[feature] + value] += 1
    order = _by_falling_count(counts)
    at, line = (starts[0, 0], starts[0, 1]) if len(stream) else (0, 0)
    cursors = np.empty(GROUP, np.uint64)
    for first in range(0, len(order), CHAINS):
        depth = counts[order[first]]
        if len(stream):
            depths[line] = depth
            stream[at + CHAINS : at + CHAINS * (depth + 1)] = PAIR_BYTES * tile
            stream[at : at + CHAINS] = PAIR_BYTES * order[first]  # idle chains add zero to a bin of our own
            for chain, slot in enumerate(order[first : first + CHAINS]):
                stream[at + chain], cursors[slot] = PAIR_BYTES * slot, at + CHAINS + chain
        at, line = at + CHAINS * (depth + 1), line + 1
    if not len(stream):
        starts[1, 0], starts[1, 1] = at, line
        return
    for row in range(len(bins)):
        for feature, value in enumerate(bins[row, low : low + len(firsts)]):
            if value != missing:
                slot = firsts[feature] + value
                stream[cursors[slot]] = PAIR_BYTES * row
                cursors[slot] += CHAINS


@jit
def _by_falling_count(counts: Array) -> Array:
    """The slots that are not empty, by a counting sort."""
    places = np.zeros(counts.max() + 1, np.int32)
    for count in counts:
        places[count] += 1
    total = 0
    for count in range(len(places) - 1, 0, -1):
        places[count], total = total, total + places[count]
    order = np.empty(total, np.uint16)
    for slot, count in enumerate(counts):
        if count:
            order[places[count]] = slot
            places[count] += 1
    return order


@borrowing
def accumulate_index(
    layout: InvertedIndex,
    segment: int,
    gradients: Array,
    rows: Array,
    first: int,
    last: int,
    sums: Array,
    tile: Array,
) -> None:
    size = len(tile) // 2 - 1
    tiles = -(-len(rows) // size)
    for t in range(first // size, -(-last // size)):
        source = gradients[t * size : (t + 1) * size].flat
        for i in range(2 * min(size, len(rows) - t * size)):
            tile[i] = source[i]
        for group in range(_SEGMENT):
            piece = (segment * tiles + t) * _SEGMENT + group
            at, base = layout.starts[piece, 0], layout.group_slots[segment * _SEGMENT + group]
            for depth in layout.depths[layout.starts[piece, 1] : layout.starts[piece + 1, 1]]:
                gather(sums, base, layout.stream, at, tile, depth)
                at += CHAINS * (np.int64(depth) + 1)
