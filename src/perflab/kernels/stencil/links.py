"""The populations that leave a block: into a wall, or to a neighbour."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from perflab.kernels.memory import Array
from perflab.kernels.stencil.block import Box, shifted
from perflab.kernels.stencil.layout import Layout
from perflab.kernels.stencil.setup import LID_AXIS, Setup

Part = tuple[Box, int]  # one slot of some cells


class Links(NamedTuple):
    places: Array  # [parity, link]: the slot in which a step of that parity leaves it, and looks for its reflection
    pushes: Array  # what a moving wall adds, at a density of 1


def wall_links(setup: Setup, layout: Layout, box: Box) -> Links:
    """One that passes through an edge of the lid belongs to the lid, so that no cell gains mass."""
    block, model = setup.block, setup.model
    places, pushes = [np.empty((2, 0), np.int64)], [np.empty(0)]
    for q, (velocity, weight) in enumerate(zip(model.velocities, model.weights, strict=True)):
        rest = list(box)
        for axis in sorted(range(3), key=lambda axis: axis != LID_AXIS):
            side, cells = velocity[axis], rest[axis]
            if (
                not side
                or not block.has_wall(axis, side)
                or (edge := (side > 0) * (block.shape[axis] - 1)) not in cells
            ):
                continue
            face = (*rest[:axis], range(edge, edge + 1), *rest[axis + 1 :])
            rest[axis] = range(cells.start, edge) if side > 0 else range(edge + 1, cells.stop)
            places.append(
                np.array([layout.places(face, model.size - 1 - q), layout.places(face, q, velocity)])
            )
            push = -6 * weight * np.dot(velocity, setup.lid) if axis == LID_AXIS and side > 0 else 0.0
            pushes.append(np.full(places[-1].shape[1], push))
    return Links(np.concatenate(places, axis=1), np.concatenate(pushes))


def crossing(setup: Setup, direction: Sequence[int], parity: int, ghosted: Sequence[bool]) -> Iterator[Part]:
    """Where those for the neighbour in this direction lie before a step of this parity."""
    for q, velocity in enumerate(setup.model.velocities):
        if all(side in (0, c) for side, c in zip(direction, velocity, strict=True)):
            senders = tuple(
                _edge(length, side, 1) if side else range(max(0, -c * ghosts), length - max(0, c * ghosts))
                for length, side, c, ghosts in zip(
                    setup.block.shape, direction, velocity, ghosted, strict=True
                )
            )
            if all(senders):
                yield (
                    (senders, setup.model.size - 1 - q)
                    if parity
                    else (shifted(senders, np.multiply(velocity, ghosted).tolist()), q)
                )


def border(setup: Setup, direction: Sequence[int], depth: int) -> Box:
    """The block's own cells within `depth` of the neighbour in this direction."""
    sides = zip(setup.block.shape, direction, strict=True)
    return tuple(_edge(length, side, depth) if side else range(length) for length, side in sides)


def received(setup: Setup, direction: Sequence[int], box: Box) -> Box:
    """Cells of a block that sends in this direction, as the receiver counts them."""
    return shifted(box, [-side * length for side, length in zip(direction, setup.block.shape, strict=True)])


def _edge(length: int, side: int, depth: int) -> range:
    return range(length - depth, length) if side > 0 else range(depth)
