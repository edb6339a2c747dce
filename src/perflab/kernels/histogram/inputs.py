"""The checks of a node that have to read its arrays."""

import numpy as np

from perflab.kernels.arguments import array
from perflab.kernels.jit import borrowing
from perflab.kernels.memory import Array

FIT, _OUT_OF_RANGE, _OVERLAP = range(3)


@borrowing
def _overlap(one: Array, other: Array) -> bool:
    start, end = one.ctypes.data, one.ctypes.data + one.nbytes
    return bool(max(start, other.ctypes.data) < min(end, other.ctypes.data + other.nbytes))


@borrowing
def misfit(gradients: Array, rows: Array, sums: Array) -> int:
    highest = np.uint32(0)
    for i in range(len(rows)):
        highest = max(highest, rows[i])
    if len(rows) and highest >= len(gradients):
        return _OUT_OF_RANGE
    return _OVERLAP if _overlap(sums, gradients) or _overlap(sums, rows) else FIT


@borrowing
def counts_up(rows: Array) -> bool:
    """Whether the rows are 0, 1, 2 and so on."""
    disorder = np.uint32(0)
    for i in range(len(rows)):
        disorder = np.uint32(disorder | (rows[i] ^ np.uint32(i)))
    return bool(disorder == 0)


def row_ids(rows: object, count: int) -> Array:
    """Returns the ids as uint32. Those of a type that could wrap round are first held against the table's `count`."""
    if not isinstance(rows, np.ndarray) or rows.dtype.kind not in "iu":
        found = rows.dtype if isinstance(rows, np.ndarray) else type(rows).__name__
        raise TypeError(f"rows must be a NumPy array of integers, not {found}")
    ids = array("rows", rows if rows.dtype.isnative else rows.astype(rows.dtype.type), rows.dtype.type, 1)
    if ids.dtype != np.uint32 and len(ids) and not 0 <= ids.min() <= ids.max() < count:
        raise _out_of_range(ids, count)
    return ids.astype(np.uint32, copy=False)


def _out_of_range(rows: Array, count: int) -> IndexError:
    culprit = rows.min() if rows.min() < 0 else rows.max()
    return IndexError(f"row id {culprit} is out of range: the table has {count} rows")


def refuse(problem: int, gradients: Array, rows: Array) -> None:
    if problem == _OUT_OF_RANGE:
        raise _out_of_range(rows, len(gradients))
    if problem == _OVERLAP:
        raise ValueError("out must not share memory with gradients or rows")
