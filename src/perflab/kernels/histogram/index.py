"""The root's inverted index: for each slot, the rows that fall in it.

Scattering a row costs a load and a store per value. Gathering a slot's rows costs only the load. Rows come in tiles
whose gradients stay in a cache, and slots in groups. A slot's rows form one chain, or several if they are many, and
a group's chains are sorted by length, so those gathered together need little padding.
"""

from typing import NamedTuple

import numba
import numpy as np

from perflab.kernels.histogram.pairs import CHAINS, FARTHEST_PAIR, PAIR_BYTES, PAIR_STEP, gather
from perflab.kernels.histogram.sizes import Caches
from perflab.kernels.histogram.slots import SlotRows
from perflab.kernels.histogram.team import unlocked
from perflab.kernels.jit import borrowing, jit
from perflab.kernels.memory import Array, zeros

_LONGEST = 64  # rows in a chain: the most frequent bin of a skewed feature would leave the other chains idle
_CHAIN_COST = 3  # A chain's slot is looked up, loaded and stored, where each of its rows is only loaded.


class InvertedIndex(NamedTuple):
    bounds: Array
    ahead: int  # entries of the stream between a prefetch and its use
    starts: Array  # [segment, tile], flattened: where its stream begins
    stream: Array  # per bunch of chains: its depth, and what `gather` reads


class InvertedTile(NamedTuple):
    starts: Array  # of each segment, and of the end
    stream: Array


class Shape(NamedTuple):
    tile: int  # rows
    group: int  # slots whose chains are sorted together
    segment: int  # slots whose sums stay in L2 while every tile passes


def shape_for(rows_per_slot: float, caches: Caches) -> Shape:
    """`rows_per_slot` is the share of all rows that an average slot has.

    A tile fills L1, unless most of its chains would be single rows. Then it takes half of L2.
    """
    in_l1, in_l2 = (min(pairs, FARTHEST_PAIR) for pairs in (caches.l1 // PAIR_BYTES, caches.segment_slots))
    tile = in_l1 if in_l1 * rows_per_slot >= 2 else in_l2
    return Shape(tile, group=in_l1, segment=max(1, in_l2 // in_l1) * in_l1)


def accesses(entries: int, slots: int, rows: int, shape: Shape) -> int:
    """Estimates the loads and stores of pairs that a root takes through the index."""
    chains = min(entries, slots * -(-rows // shape.tile))
    return entries + _CHAIN_COST * chains + rows * -(-slots // shape.segment)


def join(tiles: list[InvertedTile], slots: int, shape: Shape, caches: Caches) -> InvertedIndex:
    """Empties `tiles` as it goes, to save memory."""
    sizes = np.diff([tile.starts for tile in tiles]).T
    starts, count = np.cumsum(np.r_[0, sizes.ravel()]), len(tiles)
    stream = zeros((int(starts[-1]),), np.uint16)
    while tiles:
        tile = tiles.pop()
        places = starts[len(tiles) : -1 : count]
        for place, low, high in zip(places, tile.starts[:-1], tile.starts[1:], strict=True):
            stream[place : place + high - low] = tile.stream[low:high]
    return InvertedIndex(np.r_[0 : slots : shape.segment, slots], caches.entries_ahead, starts, stream)


def pace(index: InvertedIndex) -> Array:
    """Returns the work item at which each equal share of the stream begins. Segments differ in their entries."""
    starts = index.starts
    return np.append(np.searchsorted(starts, np.linspace(0, starts[-1], len(starts))[:-1]), len(starts) - 1)


@unlocked
def invert(tile: SlotRows, slots: int, shape: Shape) -> InvertedTile:
    """Counts each slot's rows, lays out their chains, and then writes each row straight to its place."""
    cursors = np.zeros(slots, np.uint32)
    for slot in tile.slots:
        cursors[slot] += 1
    most = min(slots, len(tile.slots)) + len(tile.slots) // _LONGEST
    heads, order = np.empty(most, np.int64), np.empty((most, 3), np.int64)
    padding = -(-slots // shape.group) * (1 + CHAINS * (_LONGEST + 1))
    stream = np.empty(len(tile.slots) + 2 * most + padding, np.uint16)
    starts, at, chains = np.zeros(-(-slots // shape.segment) + 1, np.int64), 0, 0
    for base in range(0, slots, shape.group):
        count = _longest_first(cursors[base : base + shape.group], chains, order)
        for first in range(0, count, CHAINS):
            stream[at] = depth = order[first, 2]
            lines = stream[at + 1 : at + 1 + CHAINS * (depth + 1)]
            for i in range(len(lines)):  # Padding points to a zero pair after the rows of a tile.
                lines[i] = PAIR_STEP * shape.tile
            for lane in range(CHAINS):  # Idle lanes add that zero to the slot of the last chain.
                lines[lane] = PAIR_STEP * (base % shape.segment + order[min(first + lane, count - 1), 0])
                if first + lane < count:
                    heads[order[first + lane, 1]] = at + 1 + CHAINS + lane
            at += 1 + len(lines)
        starts[base // shape.segment + 1], chains = at, chains + count
    for row in range(len(tile.starts) - 1):
        for slot in tile.slots[tile.starts[row] : tile.starts[row + 1]]:
            cursor = np.int64(cursors[slot])
            cursors[slot] = cursor + 1
            place = heads[np.uint64(cursor // _LONGEST)] + CHAINS * (cursor % _LONGEST)
            stream[np.uint64(place)] = PAIR_STEP * row
    return InvertedTile(starts, stream[:at])


@jit
def _longest_first(counts: Array, number: int, order: Array) -> int:
    """Numbers the chains of some slots from `number` on, and returns how many there are.

    `order` gets each chain's slot, number and length. Each count is replaced by the number of its slot's first
    chain times the longest length, so that counting on from there gives each row's chain and its place in it.
    """
    places = np.zeros(_LONGEST + 2, np.int64)
    for count in counts:
        places[1] += count // _LONGEST
        places[_LONGEST + 1 - count % _LONGEST] += 1
    for shortfall in range(_LONGEST):
        places[shortfall + 1] += places[shortfall]
    for slot in range(len(counts)):
        left = numba.int64(counts[slot])
        counts[slot] = number * _LONGEST
        while left > 0:
            length = min(left, _LONGEST)
            at = places[_LONGEST - length]
            order[at, 0], order[at, 1], order[at, 2] = slot, number, length
            places[_LONGEST - length], number, left = at + 1, number + 1, left - length
    return int(places[_LONGEST])


@borrowing
def accumulate_index(
    layout: InvertedIndex,
    segment: int,
    gradients: Array,
    gathered: bool,
    rows: Array,
    first: int,
    last: int,
    part: Array,
    tile: Array,
) -> None:
    size, stream = len(tile) // 2 - 1, layout.stream
    tiles = -(-len(rows) // size)
    for t in range(first // size, -(-last // size)):
        source = gradients[t * size : (t + 1) * size].flat
        for i in range(2 * min(size, len(rows) - t * size)):
            tile[i] = source[i]
        at, end = layout.starts[segment * tiles + t], layout.starts[segment * tiles + t + 1]
        while at < end:
            depth = np.int64(stream[np.uint64(at)])
            gather(part, stream, at + 1, tile, depth, layout.ahead)
            at += 1 + CHAINS * (depth + 1)
