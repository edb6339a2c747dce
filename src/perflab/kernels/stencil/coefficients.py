"""The model's coefficients as a table in memory, from which compiled code takes them as it needs them.

Each fills a cache line with copies of itself, so that it is an operand for vectors of any width and needs no register.
"""

from typing import Any

import numpy as np
from llvmlite import ir

from perflab.kernels.intrinsics import I64, Vector, real
from perflab.kernels.memory import CACHE_LINE, Array, zeros
from perflab.kernels.stencil.physics import Coefficient, Constants, Model, Name


def coefficient_table(model: Model, constants: Constants, precision: str) -> Array:
    values = list(model.coefficients(constants).values())
    table = zeros((len(values), CACHE_LINE // np.dtype(precision).itemsize), precision)
    table.T[:] = values
    return table


def coefficient_names(model: Model) -> list[Name]:
    """Returns them in the order of the table."""
    return list(model.coefficients(model.constants(1.0, (0.0, 0.0, 0.0))))


def coefficient_reader(builder: Any, table: Any, model: Model, precision: str, lanes: int) -> Coefficient:
    """Returns a function that emits the load of a coefficient from the table at this address."""
    names = coefficient_names(model)
    pointer = ir.VectorType(real(precision), lanes).as_pointer()

    def read(term: str, index: int) -> Vector:
        address = builder.add(table, I64(CACHE_LINE * names.index((term, index))))
        return Vector(builder, builder.load(builder.inttoptr(address, pointer), align=CACHE_LINE))

    return read
