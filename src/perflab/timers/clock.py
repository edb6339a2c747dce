"""The time, inside Numba's nopython code."""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

_I32, _I64 = ir.IntType(32), ir.IntType(64)


def _read_clock(_: Any, use_counter: Any) -> Any:
    """The time-stamp counter takes 10 ns, and the monotonic clock, which counts nanoseconds, 25."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result, clock = cgutils.alloca_once(builder, _I64), cgutils.alloca_once(builder, _I64, 2)
        with builder.if_else(values[0]) as (counter, monotonic):
            with counter:
                read = cgutils.get_or_insert_function(
                    builder.module, ir.FunctionType(_I64, []), "llvm.readcyclecounter"
                )
                builder.store(builder.call(read, []), result)
            with monotonic:
                kind = ir.FunctionType(_I32, [_I32, clock.type])
                builder.call(
                    cgutils.get_or_insert_function(builder.module, kind, "clock_gettime"), [_I32(1), clock]
                )
                seconds, nanoseconds = (builder.load(cgutils.gep(builder, clock, k)) for k in (0, 1))
                builder.store(builder.add(builder.mul(seconds, _I64(10**9)), nanoseconds), result)
        return builder.load(result)

    return types.int64(types.boolean), emit


ticks: Any = extending.intrinsic(_read_clock)
