"""Halfway bounce-back for rows that stream as if the box were periodic.

What a cell sends into a wall, it gets back a step later. The slot through which that passes is another in an even
and an odd step, but in both it is the cell's own. So the value is collected from it after the cell's update, and
deposited before the next. No cell touches another's values, and temporal blocking stays legal.
"""

import itertools
from typing import NamedTuple

import numpy as np

from perflab.kernels.intrinsics import prefetch
from perflab.kernels.jit import borrowing, inlined
from perflab.kernels.memory import Array, zeros
from perflab.kernels.stencil.blocked.storage import Storage
from perflab.kernels.stencil.layout import Layout
from perflab.kernels.stencil.links import wall_links
from perflab.kernels.stencil.setup import Setup


class Walls(NamedTuple):
    """Rows of one kind have the same links, at the same distance from their start, in the order of their vectors."""

    planes: Array  # [x]: its kind, where it starts in the field, and where its values start
    lines: Array  # [kind of plane, y]: the same for a row within the plane
    firsts: Array  # [kind of row, vector]: the first link of that vector or a later one
    places: Array  # [parity, link]
    pushes: Array  # [link]: what a moving wall adds
    values: Array  # what comes back from the walls


def find_walls(setup: Setup, storage: Storage) -> Walls:
    layout, cells = storage.layout, storage.updated
    outer = layout.order[:2]
    (xs, plane_kinds), (ys, line_kinds) = (_kinds(setup, layout, axis, cells[axis]) for axis in outer)
    places: list[Array] = [np.empty((2, 0), np.int64)]
    pushes: list[Array] = [np.empty(0)]
    firsts = np.zeros((len(xs) * len(ys), storage.vectors + 1), np.int64)
    for kind, (x, y) in enumerate(itertools.product(xs, ys)):
        if x not in cells[outer[0]] or y not in cells[outer[1]]:
            continue
        row = tuple(
            {outer[0]: range(x, x + 1), outer[1]: range(y, y + 1)}.get(axis, cells[axis]) for axis in range(3)
        )
        links = wall_links(setup, layout, row)
        relative = links.places - sum(int(layout.along(axis, row[axis])[0]) for axis in outer)
        vectors = relative[0] % storage.stride // storage.lanes
        order = np.argsort(vectors, kind="stable")
        firsts[kind] = sum(map(len, pushes)) + np.searchsorted(vectors[order], np.arange(storage.vectors + 1))
        places.append(relative[:, order])
        pushes.append(links.pushes[order])
    row_kinds = np.add.outer(np.arange(len(xs)) * len(ys), line_kinds)
    counts = (firsts[:, -1] - firsts[:, 0])[row_kinds]
    starts = [layout.offsets[axis][1:-1] for axis in outer]
    sizes = counts.sum(axis=1)[plane_kinds]
    return Walls(
        planes=np.stack([plane_kinds, starts[0], np.cumsum(sizes) - sizes], axis=-1),
        lines=np.dstack(
            [row_kinds, np.broadcast_to(starts[1], counts.shape), np.cumsum(counts, axis=1) - counts]
        ).copy(),
        firsts=firsts,
        places=np.ascontiguousarray(np.concatenate(places, axis=1)),
        pushes=np.concatenate(pushes).astype(setup.precision),
        values=zeros((int(sizes.sum()),), setup.precision),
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


@inlined
def _locate(walls: Walls, x: int, y: int) -> tuple[int, int, int]:
    """Returns the row's kind, its start in the field, and what to add to a link's number to find its value."""
    plane, lines = walls.planes[x, 0], walls.lines
    kind = lines[plane, y, 0]
    return (
        kind,
        walls.planes[x, 1] + lines[plane, y, 1],
        walls.planes[x, 2] + lines[plane, y, 2] - walls.firsts[kind, 0],
    )


@inlined
def _links(walls: Walls, kind: int, first: int, count: int) -> tuple[tuple[int, int], tuple[int, int]]:
    """Returns the links of these vectors as two ranges, since the vectors may wrap round the end of the row."""
    firsts, length = walls.firsts[kind], walls.firsts.shape[1] - 1
    return (firsts[first], firsts[min(first + count, length)]), (
        firsts[0],
        firsts[max(first + count - length, 0)],
    )


@inlined
def prefetch_row(walls: Walls, x: int, y: int) -> None:
    kind, _, own = _locate(walls, x, y)
    prefetch(walls.values, own + walls.firsts[kind, 0])
    prefetch(walls.values, own + walls.firsts[kind, -1] - 1)


@inlined
def deposit(field: Array, walls: Walls, x: int, y: int, parity: int, first: int, count: int) -> None:
    """Hands `count` vectors of a row what the walls have sent back."""
    kind, start, own = _locate(walls, x, y)
    for low, high in _links(walls, kind, first, count):
        for link in range(low, high):
            field[np.uint64(start + walls.places[parity, np.uint64(link)])] = walls.values[
                np.uint64(own + link)
            ]


@inlined
def collect(
    field: Array, walls: Walls, x: int, y: int, parity: int, first: int, count: int, push: bool
) -> None:
    """Takes what `count` vectors of a row have sent into the walls. With `push`, a moving wall adds its momentum."""
    kind, start, own = _locate(walls, x, y)
    for low, high in _links(walls, kind, first, count):
        for link in range(low, high):
            value = field[np.uint64(start + walls.places[parity, np.uint64(link)])]
            walls.values[np.uint64(own + link)] = value + walls.pushes[np.uint64(link)] if push else value


@borrowing
def move(field: Array, walls: Walls, rows: Array, parity: int, to_field: bool) -> None:
    """Copies the values of the rows from `rows[0]` up to `rows[1]`, in x and in y, into the field or out of it."""
    vectors = walls.firsts.shape[1] - 1
    for x in range(rows[0, 0], rows[1, 0]):
        for y in range(rows[0, 1], rows[1, 1]):
            if to_field:
                deposit(field, walls, x, y, parity, 0, vectors)
            else:
                collect(field, walls, x, y, parity, 0, vectors, False)
