"""One time step of a piece of a row of cells, in explicit SIMD.

The field is `f[x, y, q, i, lane]`, so no cache line holds two populations. A row runs along z and is cut into one
stretch per lane, so that a cell's z-neighbour is in the same lane of the next vector. If the lanes do not divide the
row, the later stretches are a cell short, and their last slot holds a spare cell that never meets a real one.

Streaming is in place, by the AA pattern (Bailey et al., ICPP 2009). An even step reads a cell's own slots;
an odd step reads the slots of its neighbours that point at it. Both write each result where the opposite
population came from, so every slot belongs to exactly one cell in a step.

Populations that differ only in their velocity along z form a column, and come from one row. So nine bases and three
offsets give every address of either stencil, at either parity and for a row of any length.
"""

import functools
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from perflab.kernels.intrinsics import I8, I32, I64, Vector, emit_prefetch, real
from perflab.kernels.jit import native
from perflab.kernels.memory import CACHE_LINE
from perflab.kernels.stencil.coefficients import coefficient_names, coefficient_reader
from perflab.kernels.stencil.physics import Model

SIDES = -1, 0, 1
COLUMNS = tuple(itertools.product(SIDES, SIDES))  # velocities along x and y


class Shared(NamedTuple):
    """What all rows of a lattice have in common."""

    coefficients: Any  # their address
    length: Any  # vectors in a row
    short_lanes: Any  # the address of a mask of the lanes that have a spare cell, or 0 if none has
    # These are the offsets at which an odd step's populations cross to another stretch, on their way down and up z.
    down_seam: Any
    down_spare: Any
    up_seam: Any
    up_spare: Any


class Job(NamedTuple):
    """A piece of a row at one step. The first three are addresses within the tables of `Rows`."""

    plane: Any
    line: Any
    vector: Any  # the first one
    count: Any  # of vectors
    crosses: Any  # whether the step is odd and the piece holds an end of the row


@functools.cache
def row_kernel(model: Model, precision: str, lanes: int) -> Any:
    """Does one job, and prefetches the slots of another. It takes the addresses of a `Shared` and of the two jobs."""
    return native(
        f"row_{model}_{precision}_{lanes}",
        lambda builder, values: _RowEmitter(builder, values, model, precision, lanes).emit(),
    )


class _RowEmitter:
    def __init__(self, builder: Any, values: Iterator[Any], model: Model, precision: str, lanes: int) -> None:
        self.b, self.model, self.lanes = builder, model, lanes
        self.vector, self.width = ir.VectorType(real(precision), lanes), lanes * np.dtype(precision).itemsize
        self.shared = Shared(*self.integers(next(values), len(Shared._fields)))
        self.job, self.ahead = (Job(*self.integers(next(values), len(Job._fields))) for _ in range(2))
        self.bases, self.bases_ahead = self.columns(self.job), self.columns(self.ahead)
        self.read = coefficient_reader(builder, self.shared.coefficients, model, precision, lanes)
        # Vectors of 512 bits come with 32 registers, which leaves room for all coefficients but the force's.
        held = coefficient_names(model) if self.width == CACHE_LINE else []
        self.held = {name: self.read(*name) for name in held if "force" not in name[0]}
        self.carried = [cgutils.alloca_once(builder, self.vector) for _ in range(5)]

    def coefficient(self, term: str, index: int) -> Any:
        return self.held.get((term, index)) or self.read(term, index)

    def integers(self, address: Any, count: int) -> list[Any]:
        first = self.b.inttoptr(address, I64.as_pointer())
        return [self.b.load(self.b.gep(first, [I64(k)])) for k in range(count)]

    def columns(self, job: Job) -> dict[tuple[int, ...], Any]:
        planes, lines = self.integers(job.plane, len(SIDES)), self.integers(job.line, len(COLUMNS))
        return {
            column: self.b.inttoptr(self.b.add(planes[1 + column[0]], line), I8.as_pointer())
            for column, line in zip(COLUMNS, lines, strict=True)
        }

    def slot(self, base: Any, offset: Any) -> Any:
        return self.b.bitcast(self.b.gep(base, [offset]), self.vector.as_pointer())

    def sources(self, job: Job, bases: dict[tuple[int, ...], Any], i: Any) -> list[Any]:
        """Returns where each population of the job's vector i comes from."""
        offsets = self.integers(self.b.add(job.vector, self.b.mul(i, I64(8 * len(SIDES)))), len(SIDES))
        return [self.slot(bases[c[:2]], offsets[1 + c[2]]) for c in self.model.velocities]

    def load(self, slot: Any) -> Vector:
        return Vector(self.b, self.b.load(slot, align=self.width))

    def store(self, slot: Any, vector: Vector) -> None:
        self.b.store(vector.value, slot, align=self.width)

    def join_stretches(self, undo: bool) -> None:
        """Permutes the ends of the row so that wrapping round within a lane reaches the next stretch."""
        b, shared = self.b, self.shared
        ends = {-1: (shared.down_seam, shared.down_spare), 1: (shared.up_seam, shared.up_spare)}
        crossing = [
            (self.bases[c[:2]], *ends[c[2]], (c[2] < 0) != undo) for c in self.model.velocities if c[2]
        ]
        is_full = b.icmp_signed("==", shared.short_lanes, I64(0))
        with b.if_then(b.icmp_signed("!=", self.job.crosses, I64(0))), b.if_else(is_full) as (full, ragged):
            with full:
                for base, offset, _, forwards in crossing:
                    seam = self.slot(base, offset)
                    self.store(seam, self.load(seam).rotated(1 if forwards else -1))
            with ragged:
                short = self.load(b.inttoptr(shared.short_lanes, self.vector.as_pointer()))
                for base, *offsets, forwards in crossing:
                    seam, spare = (self.slot(base, offset) for offset in offsets)
                    at_seam, at_spare = self.load(seam), self.load(spare)
                    if forwards:
                        at_seam = at_seam.rotated(1)
                    at_seam, at_spare = self.exchanged(at_seam, at_spare, short)
                    self.store(spare, at_spare)
                    # This store comes last, because in a row of one vector the seam is the spare too.
                    self.store(seam, at_seam if forwards else at_seam.rotated(-1))

    def exchanged(self, first: Vector, second: Vector, mask: Vector) -> list[Vector]:
        """Exchanges the bits that are set in the mask. A select would become a masked store, slow on AMD's AVX2."""
        b, words = self.b, ir.VectorType(I32, self.width // 4)
        one, other, chosen = (b.bitcast(vector.value, words) for vector in (first, second, mask))
        difference = b.and_(b.xor(one, other), chosen)
        return [Vector(b, b.bitcast(b.xor(bits, difference), self.vector)) for bits in (one, other)]

    def carry_moments(self, i: Any) -> None:
        sources = self.sources(self.job, self.bases, i)
        moments = self.model.moments(lambda q: self.load(sources[q]), self.coefficient)
        for place, moment in zip(self.carried, moments, strict=True):
            self.b.store(moment.value, place)

    def prefetch(self, i: Any, has_next: Any) -> None:
        """Asks for each cache line of the job ahead once. A piece that starts within a line ends in one more."""
        b = self.b
        starts_line = b.icmp_signed("==", b.and_(i, I64(CACHE_LINE // self.width - 1)), I64(0))
        is_piece = b.icmp_signed("<", self.job.count, self.shared.length)
        with b.if_then(b.or_(starts_line, b.and_(is_piece, b.not_(has_next)))):
            for slot in self.sources(self.ahead, self.bases_ahead, i):
                emit_prefetch(self.b, slot)

    def relax(self, i: Any, moments: list[Vector]) -> None:
        sources = self.sources(self.job, self.bases, i)
        for q, relaxed in self.model.collide(lambda q: self.load(sources[q]), moments, self.coefficient):
            self.store(sources[-1 - q], relaxed)

    def emit(self) -> None:
        """Relaxes each vector while the moments of the next, a long chain with a division, are under way."""
        b = self.b
        self.join_stretches(undo=False)
        self.carry_moments(I64(0))
        # A job is never empty. If the loop began with a test, LLVM would sink half of those sums past it, and spill.
        entry, loop, done = b.block, b.append_basic_block("vector"), b.append_basic_block("done")
        b.branch(loop)
        b.position_at_end(loop)
        i = b.phi(I64)
        following = b.add(i, I64(1))
        has_next = b.icmp_signed("<", following, self.job.count)
        moments = [Vector(b, b.load(place)) for place in self.carried]
        with b.if_then(has_next):
            self.carry_moments(following)
        self.prefetch(i, has_next)
        self.relax(i, moments)
        i.add_incoming(I64(0), entry)
        i.add_incoming(following, b.block)
        b.cbranch(has_next, loop, done)
        b.position_at_end(done)
        self.join_stretches(undo=True)
