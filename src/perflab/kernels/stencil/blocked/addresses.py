"""The tables from which the row kernel adds up its addresses.

They hold all that differs between even and odd steps, and every wrap round the box, so one loop serves all cases.
"""

from typing import NamedTuple

import numpy as np

from perflab.kernels.memory import Array, zeros
from perflab.kernels.stencil.blocked.row import COLUMNS, SIDES, Shared, row_kernel
from perflab.kernels.stencil.blocked.storage import Storage
from perflab.kernels.stencil.coefficients import coefficient_table
from perflab.kernels.stencil.physics import Constants
from perflab.kernels.stencil.setup import Setup


class Rows(NamedTuple):
    """A population's address is the sum of one entry each of `planes`, `lines` and `vectors`."""

    kernel: int  # the address of `row_kernel`
    nx: int
    ny: int
    length: int  # vectors in a row
    planes: Array  # [x, parity, velocity along x]
    lines: Array  # [y, parity, column]
    vectors: Array  # [parity, vector, velocity along z], twice round the row, as a piece may wrap
    shared: Array  # the fields of `Shared`
    # The kernel finds these two through `shared`. They are here to be kept alive.
    coefficients: Array
    mask: Array


def describe_rows(setup: Setup, storage: Storage, field: Array) -> Rows:
    model, length, itemsize = setup.model, storage.vectors, storage.itemsize
    sides, parities = np.array(SIDES), np.arange(2)[:, None]

    def sources(count: int, velocities: Array) -> Array:
        """Returns the coordinate from which each velocity arrives, as `[coordinate, parity, velocity]`."""
        return np.asarray((np.arange(count)[:, None, None] - parities * velocities) % count)

    # An odd step finds each population in the opposite slot, which mirrors the slots about the resting one.
    mirror, rest = 1 - 2 * parities, model.size // 2
    slots = rest + mirror * np.array([model.velocities.index((*column, 0)) - rest for column in COLUMNS])
    planes = sources(storage.nx, sides) * storage.plane_size
    lines = sources(storage.ny, np.array(COLUMNS)[:, 1]) * storage.row_size + slots * storage.stride
    vectors = sources(length, sides) * storage.lanes + mirror * sides * storage.stride
    vectors = np.ascontiguousarray(np.tile(vectors, (2, 1, 1)).transpose(1, 0, 2) * itemsize)

    even, odd, *force = setup.constants
    constants = Constants(even, odd, *(force[axis] for axis in storage.order))
    coefficients = coefficient_table(model, constants, setup.precision)
    mask = zeros((storage.lanes,), f"i{itemsize}")
    mask[storage.nz % storage.lanes :] = -1
    shared = Shared(
        coefficients=coefficients.ctypes.data,
        length=length,
        short_lanes=mask.ctypes.data if storage.nz % storage.lanes else 0,
        down_seam=vectors[1, -1, 0],
        down_spare=vectors[1, -2, 0],
        up_seam=vectors[1, 0, 2],
        up_spare=vectors[1, -1, 2],
    )
    return Rows(
        kernel=row_kernel(model, setup.precision, storage.lanes).address,
        nx=storage.nx,
        ny=storage.ny,
        length=length,
        planes=field.ctypes.data + planes * itemsize,
        lines=lines * itemsize,
        vectors=vectors,
        shared=np.array(shared, np.int64),
        coefficients=coefficients,
        mask=mask,
    )
