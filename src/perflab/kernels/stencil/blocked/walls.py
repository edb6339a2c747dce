"""Halfway bounce-back for rows that stream as if the box were periodic.

What a cell sends into a wall, it gets back a step later. The slot through which that passes is another in an even
and an odd step, but in both it is the row's own. So the value is collected from it after the row's update, and
deposited before the next. No row touches another's values, and temporal blocking stays legal.
"""

import itertools
from typing import NamedTuple

import numpy as np

from perflab.kernels.intrinsics import prefetch
from perflab.kernels.jit import borrowing
from perflab.kernels.memory import Array
from perflab.kernels.stencil.block import Box
from perflab.kernels.stencil.layout import Layout
from perflab.kernels.stencil.links import wall_links
from perflab.kernels.stencil.setup import Setup


class Walls(NamedTuple):
    """Rows of one kind have the same links, at the same distance from their start."""

    planes: Array  # [x]: its kind, where it starts in the field, and where its values start
    lines: Array  # [kind of plane, y]: the same within the plane, after the first and the end of its links
    places: Array  # [parity, link]
    pushes: Array  # [link]: what a moving wall adds
    values: Array


def find_walls(setup: Setup, layout: Layout, cells: Box) -> Walls:
    """`cells` are those that are ever updated."""
    outer = layout.order[:2]
    planes, lines = (_kinds(setup, layout, axis, cells[axis]) for axis in outer)
    places, pushes, spans = (
        [np.empty((2, 0), np.int64)],
        [np.empty(0)],
        np.zeros((len(planes[0]), len(lines[0]), 2), np.int64),
    )
    for (plane, x), (line, y) in itertools.product(enumerate(planes[0]), enumerate(lines[0])):
        if x not in cells[outer[0]] or y not in cells[outer[1]]:
            continue
        row = tuple(
            {outer[0]: range(x, x + 1), outer[1]: range(y, y + 1)}.get(axis, cells[axis]) for axis in range(3)
        )
        links, first = wall_links(setup, layout, row), sum(map(len, pushes))
        places.append(
            links.places - layout.along(outer[0], row[outer[0]]) - layout.along(outer[1], row[outer[1]])
        )
        pushes.append(links.pushes)
        spans[plane, line] = first, first + len(links.pushes)
    spans = spans[:, lines[1]]
    counts = spans[..., 1] - spans[..., 0]
    starts = [layout.offsets[axis][1:-1] for axis in outer]
    sizes = counts.sum(axis=1)[planes[1]]
    return Walls(
        planes=np.stack([planes[1], starts[0], np.cumsum(sizes) - sizes], axis=-1),
        lines=np.dstack(
            [spans, np.broadcast_to(starts[1], counts.shape), np.cumsum(counts, axis=1) - counts]
        ).copy(),
        places=np.concatenate(places, axis=1),
        pushes=np.concatenate(pushes).astype(setup.precision),
        values=np.zeros(sizes.sum(), setup.precision),
    )


def _kinds(setup: Setup, layout: Layout, axis: int, cells: range) -> tuple[list[int], Array]:
    """One coordinate of each kind along an axis, and the kind of every stored one."""
    offsets, pad, last = layout.offsets[axis], layout.pads[axis], setup.block.shape[axis] - 1
    stored = np.arange(len(offsets) - 2) - pad
    traits = [
        np.diff(offsets)[:-1],
        np.diff(offsets)[1:],
        stored == 0,
        stored == last,
        np.isin(stored, cells),
    ]
    _, firsts, kinds = np.unique(np.transpose(traits), axis=0, return_index=True, return_inverse=True)
    return stored[firsts].tolist(), kinds


@borrowing
def _links(walls: Walls, x: int, y: int) -> tuple[int, int, int, int]:
    """The row's first link and their number, its start in the field, and the start of its values."""
    kind, lines = walls.planes[x, 0], walls.lines
    first = lines[kind, y, 0]
    return (
        first,
        lines[kind, y, 1] - first,
        walls.planes[x, 1] + lines[kind, y, 2],
        walls.planes[x, 2] + lines[kind, y, 3],
    )


@borrowing
def prefetch_row(walls: Walls, x: int, y: int) -> None:
    _, count, _, own = _links(walls, x, y)
    prefetch(walls.values, own)
    prefetch(walls.values, own + count - 1)


@borrowing
def deposit_row(field: Array, walls: Walls, x: int, y: int, parity: int, pushed: bool) -> None:
    first, count, start, own = _links(walls, x, y)
    for k in range(count):
        link, value = np.uint64(first + k), walls.values[np.uint64(own + k)]
        field[np.uint64(start + walls.places[parity, link])] = value + walls.pushes[link] if pushed else value


@borrowing
def collect_row(field: Array, walls: Walls, x: int, y: int, parity: int, pushed: bool) -> None:
    first, count, start, own = _links(walls, x, y)
    for k in range(count):
        link = np.uint64(first + k)
        value = field[np.uint64(start + walls.places[parity, link])]
        walls.values[np.uint64(own + k)] = value - walls.pushes[link] if pushed else value


@borrowing
def move(field: Array, walls: Walls, rows: Array, parity: int, pushed: bool, deposit: bool) -> None:
    """For the rows from `rows[0]` up to `rows[1]`, in x and in y."""
    for x in range(rows[0, 0], rows[1, 0]):
        for y in range(rows[0, 1], rows[1, 1]):
            if deposit:
                deposit_row(field, walls, x, y, parity, pushed)
            else:
                collect_row(field, walls, x, y, parity, pushed)
