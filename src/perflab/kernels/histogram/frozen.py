"""Arguments that are the same in every call, converted once into the form that compiled code uses.

After a large node, the interpreter and its objects are out of the caches. Converting a dozen arrays for each call
would then take as long as summing a small node.
"""

from typing import Any

import numba
import numpy as np
from numba import types
from numba.core.registry import cpu_target

from perflab.kernels.intrinsics import intrinsic
from perflab.kernels.jit import borrowing, load_compiler
from perflab.kernels.memory import Array, zeros


@intrinsic
def _store(_: Any, address: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[1], builder.inttoptr(values[0], values[1].type.as_pointer()))

    return types.void(types.int64, value), emit


@intrinsic
def thaw(_: Any, kind: Any, address: Any) -> Any:
    """Returns the value that was frozen at this address, in compiled code."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(
            builder.inttoptr(values[1], context.get_value_type(kind.instance_type).as_pointer())
        )

    return kind.instance_type(kind, types.int64), emit


@borrowing
def _freeze(memory: Array, value: Any) -> None:
    _store(memory.ctypes.data, value)


class Frozen:
    """Holds a tuple of numbers, arrays and further tuples. Its `address` is valid for as long as this object lives."""

    def __init__(self, value: tuple[Any, ...]) -> None:
        load_compiler()
        self.kind, context = numba.typeof(value), cpu_target.target_context
        memory = zeros((context.get_abi_sizeof(context.get_value_type(self.kind)),), np.uint8)
        _freeze(memory, value)
        self.address, self._alive = memory.ctypes.data, (memory, value)
