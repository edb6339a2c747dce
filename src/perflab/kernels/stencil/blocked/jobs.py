"""The queue in which pieces of rows wait for their update, so that each can be prefetched during an earlier one."""

import numba
import numpy as np

from perflab.kernels.intrinsics import call_native
from perflab.kernels.jit import inlined
from perflab.kernels.memory import Array, zeros
from perflab.kernels.stencil.blocked.addresses import Rows
from perflab.kernels.stencil.blocked.row import Job
from perflab.kernels.stencil.blocked.tiling import MAX_AHEAD
from perflab.kernels.stencil.blocked.walls import Walls, collect, deposit, prefetch_row

CAPACITY = MAX_AHEAD + 1  # jobs in a queue, which is a ring
# A job has the fields that the row kernel reads, and then those that the walls need.
_PLANE, _LINE, _VECTOR, _COUNT, _CROSSES = range(len(Job._fields))
_X, _Y, _PARITY, _FIRST, _FIELDS = range(len(Job._fields), len(Job._fields) + 5)


def new_queues(count: int) -> Array:
    """Each has unused room after it, which keeps one core's prefetcher from taking the next core's queue."""
    return zeros((count, 4 * CAPACITY, _FIELDS), np.int64)


@inlined
def _address(table: Array, first: int, second: int) -> int:
    start: int = numba.int64(table.ctypes.data)
    return start + first * table.strides[0] + second * table.strides[1]


@inlined
def _wrapped(position: int, length: int) -> int:
    return position if position < length else position % length


@inlined
def describe(rows: Rows, job: Array, x: int, y: int, parity: int, first: int, end: int) -> None:
    """Makes it the job of updating the vectors from `first` up to `end`. All coordinates may wrap round."""
    x, y = _wrapped(x, rows.nx), _wrapped(y, rows.ny)
    job[_PLANE], job[_LINE] = _address(rows.planes, x, parity), _address(rows.lines, y, parity)
    job[_VECTOR], job[_COUNT] = _address(rows.vectors, parity, first), end - first
    job[_CROSSES] = parity & ((first == 0) | (end >= rows.length))
    job[_X], job[_Y], job[_PARITY], job[_FIRST] = x, y, parity, first


@inlined
def perform(field: Array, rows: Rows, walls: Walls, job: Array, ahead: Array) -> None:
    """Does one job, and meanwhile prefetches what the job `ahead` will need."""
    if len(walls.values):
        prefetch_row(walls, ahead[_X], ahead[_Y])
        deposit(field, walls, job[_X], job[_Y], job[_PARITY], job[_FIRST], job[_COUNT])
    call_native(
        rows.kernel,
        (numba.int64(rows.shared.ctypes.data), numba.int64(job.ctypes.data), numba.int64(ahead.ctypes.data)),
    )
    if len(walls.values):
        collect(field, walls, job[_X], job[_Y], job[_PARITY], job[_FIRST], job[_COUNT], True)
