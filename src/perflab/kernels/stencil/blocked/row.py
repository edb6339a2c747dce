"""One time step of one row of cells, in explicit SIMD.

The field is `f[x, y, i, q, lane]`. A row runs along z and is cut into one stretch per lane, so that a
cell's z-neighbour is in the same lane of the next vector. If the lanes do not divide the row, the later
stretches are a cell short, and their last slot holds a spare cell that never meets a real one.

Streaming is in place, by the AA pattern (Bailey et al., ICPP 2009). An even step reads a cell's own slots;
an odd step reads the slots of its neighbours that point at it. Both write each result where the opposite
population came from, so every slot belongs to exactly one cell in a step.
"""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from perflab.kernels.intrinsics import I64, Vector, emit_prefetch, real
from perflab.kernels.jit import native
from perflab.kernels.stencil.physics import Constants, Model

_AHEAD = 270  # slots that are being prefetched: measured best for both stencils


def prefetch_distance(model: Model) -> int:
    """In vectors. A row that is shorter prefetches all of the row `ahead`."""
    return _AHEAD // model.size


@functools.cache
def row_kernel(model: Model, precision: str, lanes: int, odd: bool) -> Any:
    """Updates the row `here`, and prefetches into the row `ahead`.

    Its arguments: the addresses of the field and of the Constants, the vectors in a row, the lanes that have no
    spare cell, `here` and `ahead`. A row is six offsets in vectors: of its three planes, then of its three rows
    within a plane.
    """
    name = f"{'odd' if odd else 'even'}_row_{model}_{precision}_{lanes}"
    return native(
        name, lambda builder, values: _RowEmitter(builder, values, model, precision, lanes, odd).emit()
    )


class _RowEmitter:
    def __init__(
        self, builder: Any, values: Iterator[Any], model: Model, precision: str, lanes: int, odd: bool
    ) -> None:
        self.b, self.model, self.odd = builder, model, odd
        vector, self.alignment = ir.VectorType(real(precision), lanes), lanes * np.dtype(precision).itemsize
        self.origin = builder.inttoptr(next(values), vector.as_pointer())
        constants = builder.inttoptr(next(values), vector.element.as_pointer())
        self.constants = Constants(*Vector.broadcast(builder, constants, len(Constants._fields), lanes))
        self.length, long_lanes = next(values), next(values)
        self.last = builder.sub(self.length, I64(1))
        self.long = Vector.of(
            builder, [builder.icmp_signed("<", I64(lane), long_lanes) for lane in range(lanes)]
        )
        self.here, self.ahead = ([next(values) for _ in range(6)] for _ in range(2))
        self.carried = [cgutils.alloca_once(builder, vector) for _ in range(5)]

    def slot(self, row: Any, i: Any, q: int, shifted: bool = True) -> Any:
        """Slot q of vector i, in the neighbouring row that q points to."""
        dx, dy, _ = self.model.velocities[q] if shifted else (0, 0, 0)
        start = self.b.gep(self.origin, [self.b.add(row[1 + dx], row[4 + dy])])
        return self.b.gep(self.b.gep(start, [self.b.mul(i, I64(self.model.size))]), [I64(q)])

    def load(self, slot: Any) -> Vector:
        return Vector(self.b, self.b.load(slot, align=self.alignment))

    def store(self, slot: Any, vector: Vector) -> None:
        self.b.store(vector.value, slot, align=self.alignment)

    def sources(self, i: Any) -> list[Any]:
        """Where each population of vector i comes from."""
        b = self.b
        if not self.odd:
            return [self.slot(self.here, i, q, shifted=False) for q in range(self.model.size)]
        before = b.select(b.icmp_signed("==", i, I64(0)), self.last, b.sub(i, I64(1)))
        after = b.select(b.icmp_signed("==", i, self.last), I64(0), b.add(i, I64(1)))
        return [
            self.slot(self.here, (before, i, after)[1 + self.model.velocities[q][2]], q)
            for q in reversed(range(self.model.size))
        ]

    def join_stretches(self, undo: bool) -> None:
        """Permutes the ends of the row so that wrapping round within a lane reaches the next stretch."""
        b = self.b
        before_last = b.select(b.icmp_signed(">", self.last, I64(0)), b.sub(self.last, I64(1)), I64(0))
        for q, (_, _, dz) in enumerate(self.model.velocities):
            if not dz:
                continue
            ends = (I64(0), self.last) if dz > 0 else (self.last, before_last)
            seam, spare = (self.slot(self.here, i, q) for i in ends)
            at_seam, at_spare = self.load(seam), self.load(spare)
            rotate_first = (dz > 0) != undo
            if rotate_first:
                at_seam = at_seam.rotated(1)
            at_seam, at_spare = self.long.choose(at_seam, at_spare), self.long.choose(at_spare, at_seam)
            self.store(spare, at_spare)
            self.store(seam, at_seam if rotate_first else at_seam.rotated(-1))  # last: it may be `spare` too

    def carry_moments(self, i: Any) -> None:
        moments = self.model.moments([self.load(source) for source in self.sources(i)], self.constants)
        for place, moment in zip(self.carried, moments, strict=True):
            self.b.store(moment.value, place)

    def update(self, i: Any, prefetch: tuple[Any, Any], is_last: bool = False) -> None:
        """Relaxes vector i while the moments of the next, a long chain with a division, are under way."""
        macroscopic = [Vector(self.b, self.b.load(place)) for place in self.carried]
        if not is_last:
            self.carry_moments(self.b.add(i, I64(1)))
        for q in range(self.model.size):
            emit_prefetch(self.b, self.slot(*prefetch, q))
        sources = self.sources(i)
        relaxed = self.model.collide([self.load(source) for source in sources], macroscopic, self.constants)
        for source, opposite in zip(sources, reversed(relaxed), strict=True):
            self.store(source, opposite)

    def emit(self) -> None:
        b = self.b
        farthest = I64(prefetch_distance(self.model))
        distance = b.select(b.icmp_signed("<", self.length, farthest), self.length, farthest)
        turn = b.sub(self.length, distance)  # from here on, prefetches fall in the row ahead
        if self.odd:
            self.join_stretches(undo=False)
        self.carry_moments(I64(0))
        with cgutils.for_range(b, turn) as loop:
            self.update(loop.index, (self.here, b.add(loop.index, distance)))
        with cgutils.for_range(b, self.last, start=turn) as loop:
            self.update(loop.index, (self.ahead, b.sub(loop.index, turn)))
        self.update(self.last, (self.ahead, b.sub(self.last, turn)), is_last=True)
        if self.odd:
            self.join_stretches(undo=True)
