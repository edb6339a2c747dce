"""Adding (gradient, hessian) pairs of float64 with one 128-bit operation each."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from perflab.kernels.intrinsics import I64, Vector, data, emit_prefetch, intrinsic
from perflab.kernels.jit import borrowing
from perflab.kernels.memory import Array

PAIR = ir.VectorType(ir.DoubleType(), 2)
PAIR_BYTES = 16
PAIR_STEP = (
    2  # `gather` counts its offsets in doubles, because an x86 address can be scaled by 8 but not by 16.
)
FARTHEST_PAIR = 2**16 // PAIR_STEP - 1
CHAINS = 12  # sums that `gather` keeps in registers: three 64-bit words of offsets, and fewer than AVX2's 16


def _accumulate(builder: Any, slot: Any, pair: Any) -> None:
    builder.store(builder.fadd(builder.load(slot, align=8), pair), slot, align=8)


def _load_words(builder: Any, first: Any, count: int) -> Callable[[int], Any]:
    """Reads `count` narrow integers 64 bits at a time, as loads limit these loops; gives the k-th on demand."""
    bits = first.type.pointee.width
    address = builder.bitcast(first, I64.as_pointer())
    words = [builder.load(builder.gep(address, [I64(k)]), align=1) for k in range(count * bits // 64)]
    return lambda k: builder.and_(builder.lshr(words[k * bits // 64], I64(k * bits % 64)), I64(2**bits - 1))


def scatterer(most: int, stride: int = 0) -> Callable[..., Any]:
    @intrinsic
    def scatter(
        _: Any, sums: Any, base: Any, bins: Any, start: Any, count: Any, gradient: Any, hessian: Any
    ) -> Any:
        """Adds the pair to `sums[base + k * stride + bins.flat[start + k]]` for each k below `count` ≤ `most`.

        One jump into the right place of an unrolled sequence, as in Duff's device. It always reads the `most` bins
        that end with the last.
        """

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
            skipped = builder.sub(I64(most), values[4])
            slots = builder.bitcast(data(context, builder, sums, values[0]), PAIR.as_pointer())
            slots = builder.gep(slots, [builder.add(values[1], builder.mul(skipped, I64(-stride)))])
            entry = _load_words(
                builder,
                builder.gep(data(context, builder, bins, values[2]), [builder.sub(values[3], skipped)]),
                most,
            )
            pair = Vector.of(builder, values[5:]).value
            remaining = [builder.append_basic_block() for _ in range(most + 1)]
            jump = builder.switch(values[4], remaining[most])
            for k in reversed(range(most)):
                jump.add_case(I64(k), remaining[k])
                builder.position_at_end(remaining[k + 1])
                _accumulate(
                    builder,
                    builder.gep(slots, [builder.add(entry(most - 1 - k), I64((most - 1 - k) * stride))]),
                    pair,
                )
                builder.branch(remaining[k])
            builder.position_at_end(remaining[0])

        whole, real = types.int64, types.float64
        return types.void(sums, whole, bins, whole, whole, real, real), emit

    return scatter


@intrinsic
def gather(_: Any, sums: Any, stream: Any, start: Any, pairs: Any, depth: Any, ahead: Any) -> Any:
    """Adds up `depth` pairs for each of CHAINS bins, and stores each bin once.

    From `start`, the stream holds 16-bit offsets: one line of them into `sums`, and then `depth` lines into
    `pairs`. The stream is prefetched `ahead` entries in advance.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def pointed_at(array: Any, line: Any) -> list[Any]:
            offset = _load_words(builder, line, CHAINS)
            return [
                builder.bitcast(builder.gep(array, [offset(k)]), PAIR.as_pointer()) for k in range(CHAINS)
            ]

        slots = data(context, builder, sums, values[0])
        header = builder.gep(data(context, builder, stream, values[1]), [values[2]])
        source, body = data(context, builder, pairs, values[3]), builder.gep(header, [I64(CHAINS)])
        totals = [cgutils.alloca_once_value(builder, builder.load(p)) for p in pointed_at(source, body)]
        emit_prefetch(builder, builder.gep(header, [values[5]]))
        with cgutils.for_range(builder, values[4], start=I64(1)) as loop:
            line = builder.gep(body, [builder.mul(loop.index, I64(CHAINS))])
            emit_prefetch(builder, builder.gep(line, [values[5]]))
            for total, pair in zip(totals, pointed_at(source, line), strict=True):
                builder.store(builder.fadd(builder.load(total), builder.load(pair)), total)
        for total, slot in zip(totals, pointed_at(slots, header), strict=True):
            _accumulate(builder, slot, builder.load(total))

    return types.void(sums, stream, types.int64, pairs, types.int64, types.int64), emit


@borrowing
def clear(sums: Array) -> None:
    values = sums.flat
    for i in range(sums.size):
        values[i] = 0.0


@borrowing
def add(sums: Array, more: Array) -> None:
    into, source = sums.flat, more.flat
    for i in range(sums.size):
        into[i] += source[i]
