"""What a block with one ghost layer sends and receives before each step."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from perflab.kernels.stencil.block import directions, shifted
from perflab.kernels.stencil.exchange import Message, Piece, as_runs
from perflab.kernels.stencil.layout import Layout
from perflab.kernels.stencil.links import Part, border, crossing, received
from perflab.kernels.stencil.setup import Setup


def messages(
    setup: Setup, layout: Layout, ghosted: Sequence[bool], parity: int, whole_slices: bool
) -> tuple[list[Message], list[Message]]:
    """Before an odd step, the block's outer cells go to the neighbours' ghosts. Before an even step, what the odd one
    wrote into ghosts goes to the cells that they stand for, and of a whole slice only that may be unpacked.
    """

    def message(peer: int, tag: int, parts: list[Part], wanted: list[Part]) -> Message:
        places, needed = (np.concatenate([layout.places(*part) for part in some]) for some in (parts, wanted))
        positions = np.arange(len(places)) if wanted is parts else np.flatnonzero(np.isin(places, needed))
        starts = itertools.accumulate((math.prod(map(len, box)) for box, _ in parts), initial=0)
        frames = {slot: (box, start) for (box, slot), start in zip(parts, starts, strict=False)}
        pieces = [Piece(box, slot, *frames[slot]) for box, slot in wanted]
        return Message(peer, tag, len(places), as_runs(places[positions], positions), pieces)

    sends, receives = [], []
    for tag, direction in enumerate(directions(ghosted)):
        if not (exact := list(crossing(setup, direction, parity, ghosted))):
            continue
        layer = shifted(border(setup, direction, 1), [side * (1 - parity) for side in direction])
        parts = [(layer, slot) for slot in range(setup.model.size)] if whole_slices else exact
        if (peer := setup.block.neighbour(direction)) is not None:
            sends.append(message(peer, tag, parts, parts))
        if (peer := setup.block.neighbour([-side for side in direction])) is not None:
            parts, exact = (
                [(received(setup, direction, box), slot) for box, slot in some] for some in (parts, exact)
            )
            receives.append(message(peer, tag, parts, exact if whole_slices and not parity else parts))
    return sends, receives
