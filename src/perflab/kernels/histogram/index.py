"""The root's inverted index: for each slot, the rows that fall in it.

Scattering a row costs a store per value, and a core does about one of those a cycle. Gathering a slot's rows
costs only loads. Rows come in tiles whose gradients fit L1, and slots in groups. A slot's rows form one chain, or
several if they are many, and a group's chains are sorted by length, so those gathered together need little padding.
"""

from typing import NamedTuple

import numpy as np

from perflab.hardware.machine import Machine
from perflab.kernels.histogram.pairs import CHAINS, PAIR_BYTES, gather
from perflab.kernels.histogram.slots import SlotRows
from perflab.kernels.jit import borrowing, jit
from perflab.kernels.memory import Array, zeros

_GROUP = 1040  # slots: four dense features
_SEGMENT = 8 * _GROUP  # slots whose sums stay in L2 while every tile passes
_LONGEST = 64  # rows in a chain: the most frequent bin of a skewed feature would leave the other chains idle


class InvertedIndex(NamedTuple):
    bounds: Array
    pace: Array
    starts: Array  # [segment, tile], flattened: where its stream begins
    stream: Array  # per bunch of chains: its group, its depth, and what `gather` reads


class InvertedTile(NamedTuple):
    starts: Array  # of each segment, and of the end
    stream: Array


def tile_rows(machine: Machine) -> int:
    """As many pairs as L1 holds, and as 16-bit offsets can reach."""
    return min(machine.cache(1).size // PAIR_BYTES, 2**16 // PAIR_BYTES - 1)


def join(tiles: list[InvertedTile], slots: int) -> InvertedIndex:
    """Empties `tiles` as it goes, to save memory."""
    sizes = np.diff([tile.starts for tile in tiles]).T
    starts, count = np.cumsum(np.r_[0, sizes.ravel()]), len(tiles)
    stream = zeros((int(starts[-1]),), np.uint16)
    while tiles:
        _place(tiles.pop(), starts[len(tiles) : -1 : count].copy(), stream)
    # Segments differ in their share of the values, so equal shares of the work are unequal shares of the items.
    pace = np.r_[np.searchsorted(starts, np.linspace(0, starts[-1], len(starts))[:-1]), len(starts) - 1]
    return InvertedIndex(np.r_[0:slots:_SEGMENT, slots], pace, starts, stream)


@borrowing
def _place(tile: InvertedTile, places: Array, stream: Array) -> None:
    for segment, place in enumerate(places):
        piece, into = tile.stream[tile.starts[segment] : tile.starts[segment + 1]], stream[place:]
        for i in range(len(piece)):
            into[i] = piece[i]


@jit
def invert(tile: SlotRows, slots: int, size: int) -> InvertedTile:
    """Padding points to a zero pair after the `size` rows of a tile."""
    ends, rows = _rows_by_slot(tile, slots)
    groups = -(-slots // _GROUP)
    stream = np.empty(3 * len(rows) + groups * (2 + CHAINS * (_LONGEST + 1)), np.uint16)
    starts, at = np.zeros(-(-slots // _SEGMENT) + 1, np.int64), 0
    for base in range(0, slots, _GROUP):
        chains = _longest_first(ends[base : base + _GROUP + 1])
        for first in range(0, len(chains), CHAINS):
            depth = chains[first, 2]
            stream[at], stream[at + 1] = base % _SEGMENT, depth
            lines = stream[at + 2 : at + 2 + CHAINS * (depth + 1)]
            for i in range(len(lines)):  # idle chains add zero to a slot of our own
                lines[i] = PAIR_BYTES * (chains[first, 0] if i < CHAINS else size)
            for chain in range(min(CHAINS, len(chains) - first)):
                slot, start, length = chains[first + chain]
                lines[chain] = PAIR_BYTES * slot
                for step in range(length):
                    lines[np.uint64(CHAINS * (step + 1) + chain)] = PAIR_BYTES * rows[np.uint64(start + step)]
            at += 2 + len(lines)
        starts[base // _SEGMENT + 1] = at
    return InvertedTile(starts, stream[:at].copy())


@jit
def _rows_by_slot(tile: SlotRows, slots: int) -> tuple[Array, Array]:
    """Where each slot's rows begin, and the rows: a counting sort."""
    places = np.zeros(slots + 2, np.uint32)
    counts, cursors = places[2:], places[1:]
    for slot in tile.slots:
        counts[slot] += 1
    for slot in range(slots):
        counts[slot] += cursors[slot]
    rows = np.empty(len(tile.slots), np.uint16)
    for row in range(len(tile.starts) - 1):
        for slot in tile.slots[tile.starts[row] : tile.starts[row + 1]]:
            rows[cursors[slot]] = row
            cursors[slot] += 1
    return places[:-1], rows


@jit
def _longest_first(ends: Array) -> Array:
    """Each chain's slot, its start among the sorted rows, and its length."""
    places = np.zeros(_LONGEST + 2, np.int64)
    for slot in range(len(ends) - 1):
        for start in range(np.int64(ends[slot]), np.int64(ends[slot + 1]), _LONGEST):
            places[_LONGEST + 1 - min(_LONGEST, ends[slot + 1] - start)] += 1
    for shortfall in range(_LONGEST + 1):
        places[shortfall + 1] += places[shortfall]
    chains = np.empty((places[-1], 3), np.int64)
    for slot in range(len(ends) - 1):
        for start in range(np.int64(ends[slot]), np.int64(ends[slot + 1]), _LONGEST):
            length = min(_LONGEST, ends[slot + 1] - start)
            at = places[_LONGEST - length]
            chains[at, 0], chains[at, 1], chains[at, 2] = slot, start, length
            places[_LONGEST - length] += 1
    return chains


@borrowing
def accumulate_index(
    layout: InvertedIndex,
    segment: int,
    gradients: Array,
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
            depth = np.int64(stream[np.uint64(at + 1)])
            gather(part, stream[np.uint64(at)], stream, at + 2, tile, depth)
            at += 2 + CHAINS * (depth + 1)
