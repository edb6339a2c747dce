"""Between populations in a field `f[x, y, i, q, lane]` and density and velocity on a plain grid."""

import numpy as np
from numba import prange

from perflab.kernels.jit import parallel
from perflab.kernels.memory import Array
from perflab.kernels.stencil.physics import VELOCITIES, WEIGHTS, Q

Axes = tuple[int, int, int]  # the caller's axis behind each of the field's
C, W = np.array(VELOCITIES), np.array(WEIGHTS)


def cell_numbers(nz: int, lanes: int) -> Array:
    """The z of each `[i, lane]` of a row, or -1 for a spare cell."""
    cells = np.full((-(-nz // lanes), lanes), -1)
    for lane, stretch in enumerate(np.array_split(np.arange(nz), lanes)):
        cells[: len(stretch), lane] = stretch
    return cells


@parallel
def write_equilibrium(field: Array, cells: Array, axes: Axes, density: Array, velocity: Array) -> None:
    length, lanes = cells.shape
    for x in prange(field.shape[0]):  # the first touch puts a plane near the thread that will sweep it
        state = np.empty((4, lanes))
        rho, ux, uy, uz = state[0], state[1], state[2], state[3]
        for y in range(field.shape[1]):
            for i in range(length):
                for lane in range(lanes):
                    z = cells[i, lane]
                    rho[lane] = density[x, y, z]  # a spare cell copies the last real one
                    for axis in range(3):
                        state[1 + axis, lane] = velocity[x, y, z, axes[axis]]
                for q in range(Q):
                    for lane in range(lanes):
                        along = C[q, 0] * ux[lane] + C[q, 1] * uy[lane] + C[q, 2] * uz[lane]
                        square = ux[lane] * ux[lane] + uy[lane] * uy[lane] + uz[lane] * uz[lane]
                        shape = 1 + 3 * along + 4.5 * along * along - 1.5 * square
                        field[x, y, i, q, lane] = W[q] * rho[lane] * shape


@parallel
def read_moments(field: Array, cells: Array, axes: Axes, odd: int, result: Array) -> None:
    """The density, or the velocity if `result` has three components.

    Before an odd step, populations still lie with the cells that send them.
    """
    nx, ny, (length, lanes) = field.shape[0], field.shape[1], cells.shape
    nz = cells.max() + 1
    for x in prange(nx):
        line = np.empty(nz + 2)  # one population of a row, with a wrapped cell at each end
        sums = np.empty((4, nz))
        for y in range(ny):
            sums[:] = 0
            for q in range(Q):
                sender = field[(x - odd * C[q, 0]) % nx, (y - odd * C[q, 1]) % ny]
                slot, start = Q - 1 - q if odd else q, 1 - odd * C[q, 2]
                for i in range(length):
                    for lane in range(lanes):
                        line[cells[i, lane] + 1] = sender[i, slot, lane]
                line[0], line[nz + 1] = line[nz], line[1]
                arriving = line[start : start + nz]
                for z in range(nz):
                    sums[0, z] += arriving[z]
                    for axis in range(3):
                        sums[1 + axis, z] += C[q, axis] * arriving[z]
            for z in range(nz):
                if result.shape[3] == 1:
                    result[x, y, z, 0] = sums[0, z]
                else:
                    for axis in range(3):
                        result[x, y, z, axes[axis]] = sums[1 + axis, z] / sums[0, z]
