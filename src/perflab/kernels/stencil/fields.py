"""Between the populations of a field, and density and velocity on a plain grid."""

from typing import NamedTuple

import numba
import numpy as np
from numba import prange

from perflab.kernels.jit import borrowing, parallel_borrowing
from perflab.kernels.memory import Array
from perflab.kernels.stencil.block import Box
from perflab.kernels.stencil.layout import Layout
from perflab.kernels.stencil.setup import Setup

HALF_SCALE = (
    2.0**15
)  # float16 holds a population's distance from its weight, times this, as in FluidX3D's FP16S


class Cells(NamedTuple):
    planes: Array  # these three: see Layout.arriving
    lines: Array
    rows: Array
    model: Array  # [population]: its velocity, its weight, and what is taken off before it is stored
    extras: Array  # half the force, and the factor by which stored values are scaled


def cells_of(setup: Setup, layout: Layout, box: Box, parity: int) -> Cells:
    model, half = setup.model, setup.precision == "float16"
    table = np.column_stack([model.velocities, model.weights, np.multiply(model.weights, half)])
    extras = np.array([*np.multiply(setup.constants[2:], 0.5), HALF_SCALE if half else 1.0])
    planes, lines, rows = layout.arriving(model, box, parity)
    return Cells(planes, lines, rows, table, extras)


def write_cell(field: Array, cells: Cells, x: int, y: int, z: int, density: Array, velocity: Array) -> None:
    rho, extras, model = density[x, y, z], cells.extras, cells.model
    ux = velocity[x, y, z, 0] - extras[0] / rho
    uy = velocity[x, y, z, 1] - extras[1] / rho
    uz = velocity[x, y, z, 2] - extras[2] / rho
    isotropic = 1 - 1.5 * (ux * ux + uy * uy + uz * uz)
    for q in range(len(model)):
        along = model[q, 0] * ux + model[q, 1] * uy + model[q, 2] * uz
        population = model[q, 3] * rho * (isotropic + along * (3 + 4.5 * along))
        field[cells.planes[x, q] + cells.lines[y, q] + cells.rows[z, q]] = (
            population - model[q, 4]
        ) * extras[3]


def read_cell(field: Array, cells: Cells, x: int, y: int, z: int, result: Array) -> None:
    extras, model = cells.extras, cells.model
    rho, jx, jy, jz, unscale = 0.0, extras[0], extras[1], extras[2], 1 / extras[3]
    for q in range(len(model)):
        population = (
            np.float64(field[cells.planes[x, q] + cells.lines[y, q] + cells.rows[z, q]]) * unscale
            + model[q, 4]
        )
        rho += population
        jx, jy, jz = (
            jx + model[q, 0] * population,
            jy + model[q, 1] * population,
            jz + model[q, 2] * population,
        )
    result[x, y, z, 0], result[x, y, z, 1], result[x, y, z, 2], result[x, y, z, 3] = (
        rho,
        jx / rho,
        jy / rho,
        jz / rho,
    )


_write_cell, _read_cell = borrowing(write_cell), borrowing(read_cell)


@parallel_borrowing
def write_equilibrium(field: Array, cells: Cells, density: Array, velocity: Array) -> None:
    for x in prange(len(cells.planes)):  # the first touch puts a plane near the thread that will sweep it
        for y in range(len(cells.lines)):
            for z in range(len(cells.rows)):
                _write_cell(field, cells, numba.int64(x), y, z, density, velocity)


@parallel_borrowing
def read_moments(field: Array, cells: Cells, result: Array) -> None:
    for line in prange(len(cells.planes) * len(cells.lines)):
        x, y = divmod(numba.int64(line), len(cells.lines))
        for z in range(len(cells.rows)):
            _read_cell(field, cells, x, y, z, result)
