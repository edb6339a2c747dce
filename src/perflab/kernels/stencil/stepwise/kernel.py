"""One step of any box of a field `f[q, z, y, x]`, and the reflection at walls."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numba
from llvmlite import ir
from numba import prange
from numba.core import cgutils

from perflab.kernels.intrinsics import I64, Vector, call_native, real
from perflab.kernels.jit import borrowing, concurrent, native
from perflab.kernels.memory import Array
from perflab.kernels.stencil.coefficients import coefficient_reader
from perflab.kernels.stencil.physics import Model


@functools.cache
def stretch_kernel(model: Model, precision: str, lanes: int) -> Any:
    """Updates cells that follow each other in x.

    Its arguments: the address of the coefficients; that of a table of addresses, where the field's first cell reads
    each population and then where it writes each; the first cell's offset; and the number of cells.
    """

    def emit(builder: Any, values: Iterator[Any]) -> None:
        element = real(precision)
        coefficients, table = next(values), builder.inttoptr(next(values), I64.as_pointer())
        streams = [
            builder.inttoptr(builder.load(builder.gep(table, [I64(k)])), element.as_pointer())
            for k in range(2 * model.size)
        ]
        first, count = next(values), next(values)
        split, end = builder.add(first, builder.and_(count, I64(-lanes))), builder.add(first, count)
        for width, start, stop in [(lanes, first, split), (1, split, end)][: 1 + (lanes > 1)]:
            coefficient = coefficient_reader(builder, coefficients, model, precision, width)
            with cgutils.for_range_slice(builder, start, stop, I64(width)) as (cell, _):
                slots = [
                    builder.bitcast(builder.gep(s, [cell]), ir.VectorType(element, width).as_pointer())
                    for s in streams
                ]
                populations = [Vector(builder, builder.load(slot, align=1)) for slot in slots[: model.size]]
                moments = model.moments(populations.__getitem__, coefficient)
                for q, population in model.collide(populations.__getitem__, moments, coefficient):
                    builder.store(population.value, slots[model.size + q], align=1)

    return native(f"stretch_{model}_{precision}_{lanes}", emit)


class Step(NamedTuple):
    """Addresses, for `stretch_kernel`."""

    kernel: int
    coefficients: int
    streams: int


@borrowing
def _update_share(step: Step, planes: Array, lines: Array, cells: int, member: int, team: int) -> None:
    rows = len(planes) * len(lines)
    for row in range(rows * member // team, rows * (member + 1) // team):
        call_native(
            step.kernel,
            (step.coefficients, step.streams, planes[row // len(lines)] + lines[row % len(lines)], cells),
        )


@concurrent
def update(step: Step, planes: Array, lines: Array, cells: int, team: int) -> None:
    """The rows start at every sum of one of `planes` and one of `lines`."""
    if team == 1:
        _update_share(step, planes, lines, cells, team - 1, team)
    else:
        for member in prange(team):
            _update_share(step, planes, lines, cells, numba.int64(member), team)


@borrowing
def _reflect_share(
    field: Array, sources: Array, targets: Array, pushes: Array, member: int, team: int
) -> None:
    for link in range(len(pushes) * member // team, len(pushes) * (member + 1) // team):
        field[targets[link]] = field[sources[link]] + pushes[link]


@concurrent
def reflect(field: Array, sources: Array, targets: Array, pushes: Array, team: int) -> None:
    if team == 1:
        _reflect_share(field, sources, targets, pushes, team - 1, team)
    else:
        for member in prange(team):
            _reflect_share(field, sources, targets, pushes, numba.int64(member), team)
