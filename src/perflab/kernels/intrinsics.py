"""Machine operations that Numba has no words for, as LLVM instructions."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

I8, I16, I32, I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))


def intrinsic(typer: Callable[..., Any]) -> Callable[..., Any]:
    return cast(Callable[..., Any], extending.intrinsic(typer))


def data(context: Any, builder: Any, kind: Any, array: Any) -> Any:
    """The pointer to an array's first element."""
    return context.make_array(kind)(context, builder, array).data


def emit_prefetch(builder: Any, pointer: Any) -> None:
    signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, I32, I32, I32])
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    read, into_every_cache, as_data = I32(0), I32(3), I32(1)
    builder.call(function, [builder.bitcast(pointer, cgutils.voidptr_t), read, into_every_cache, as_data])


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Starts loading element `index` of the flattened array. It need not exist."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        emit_prefetch(builder, builder.gep(data(context, builder, array, values[0]), [values[1]]))

    return types.void(array, types.int64), emit


@intrinsic
def fetch_add(_: Any, counters: Any, index: Any, amount: Any) -> Any:
    """Atomically adds to element `index` of the flattened array, and returns what was there."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        counter = builder.gep(data(context, builder, counters, values[0]), [values[1]])
        operation = "fadd" if isinstance(counters.dtype, types.Float) else "add"
        return builder.atomic_rmw(operation, counter, values[2], "monotonic")

    return counters.dtype(counters, types.int64, counters.dtype), emit


def native_body(emit: Callable[[Any, Iterator[Any]], None]) -> Callable[..., Any]:
    @intrinsic
    def body(_: Any, arguments: Any) -> Any:
        def write(context: Any, builder: Any, signature: Any, values: Any) -> None:
            emit(builder, (builder.load(builder.gep(values[0], [I64(k)])) for k in itertools.count()))

        return types.void(arguments), write

    return body


@intrinsic
def call_native(_: Any, address: Any, arguments: Any) -> Any:
    """Calls what `jit.native` made, with a tuple of integers."""
    integers = types.UniTuple(types.int64, len(arguments))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        function = builder.inttoptr(
            values[0], ir.FunctionType(ir.VoidType(), [I64.as_pointer()]).as_pointer()
        )
        builder.call(
            function, [builder.bitcast(cgutils.alloca_once_value(builder, values[1]), I64.as_pointer())]
        )

    return types.void(types.int64, integers), emit


def real(precision: str) -> Any:
    return ir.DoubleType() if precision == "float64" else ir.FloatType()


class Vector:
    """A SIMD value whose arithmetic emits instructions. Multiply-adds may fuse; nothing is reordered."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.value = builder, value

    @staticmethod
    def of(builder: Any, scalars: Sequence[Any]) -> "Vector":
        value = ir.Constant(ir.VectorType(scalars[0].type, len(scalars)), None)
        for lane, scalar in enumerate(scalars):
            value = builder.insert_element(value, scalar, I32(lane))
        return Vector(builder, value)

    def rotated(self, by: int) -> "Vector":
        """Lane k gets what lane k + `by` had."""
        lanes = self.value.type.count
        order = ir.Constant(ir.VectorType(I32, lanes), [(lane + by) % lanes for lane in range(lanes)])
        return Vector(self.builder, self.builder.shuffle_vector(self.value, self.value, order))

    def _apply(self, operation: str, *operands: "Vector | float") -> "Vector":
        kind = self.value.type
        values = [x.value if isinstance(x, Vector) else ir.Constant(kind, [x] * kind.count) for x in operands]
        return Vector(self.builder, getattr(self.builder, operation)(*values, flags=("contract",)))

    def __neg__(self) -> "Vector":
        return self._apply("fneg", self)

    def __add__(self, other: "Vector | float") -> "Vector":
        return self._apply("fadd", self, other)

    def __sub__(self, other: "Vector | float") -> "Vector":
        return self._apply("fsub", self, other)

    def __rsub__(self, other: float) -> "Vector":
        return self._apply("fsub", other, self)

    def __mul__(self, other: "Vector | float") -> "Vector":
        return self._apply("fmul", self, other)

    def __rtruediv__(self, other: float) -> "Vector":
        return self._apply("fdiv", other, self)

    __radd__ = __add__
    __rmul__ = __mul__
