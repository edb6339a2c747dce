"""The stencil as a textbook has it: two fields, one cell at a time, one step at a time."""

from typing import Any

from numba import prange, types
from numba.core import cgutils

from perflab.kernels.intrinsics import I32, Vector, data, intrinsic
from perflab.kernels.jit import parallel
from perflab.kernels.memory import Array
from perflab.kernels.stencil.fields import C
from perflab.kernels.stencil.physics import Q, collide, moments


@intrinsic
def _collide_cell(_: Any, cell: Any, omega: Any) -> Any:
    """The model's collision on the Q contiguous populations of one cell."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = data(context, builder, cell, values[0])
        populations = [Vector.of(builder, [builder.load(cgutils.gep(builder, first, q))]) for q in range(Q)]
        relaxed = collide(populations, moments(populations), Vector.of(builder, [values[1]]))
        return cgutils.pack_array(builder, [builder.extract_element(f.value, I32(0)) for f in relaxed])

    return types.UniTuple(cell.dtype, Q)(cell, cell.dtype), emit


@parallel
def collide_and_stream(source: Array, target: Array, omega: float) -> None:
    """Both fields have one lane."""
    nx, ny, nz = source.shape[:3]
    for x in prange(nx):
        xs = (x - 1 + nx) % nx, x + 0, (x + 1) % nx
        for y in range(ny):
            ys = (y - 1) % ny, y, (y + 1) % ny
            for z in range(nz):
                zs = z - 1 if z else nz - 1, z, z + 1 if z + 1 < nz else 0
                relaxed = _collide_cell(source[x, y, z], omega)
                for q in range(Q):
                    target[xs[1 + C[q, 0]], ys[1 + C[q, 1]], zs[1 + C[q, 2]], q, 0] = relaxed[q]
