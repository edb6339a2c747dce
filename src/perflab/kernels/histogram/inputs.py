"""The checks of a node that have to read its arrays."""

import numpy as np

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


def refuse(problem: int, gradients: Array, rows: Array) -> None:
    if problem == _OUT_OF_RANGE:
        raise IndexError(f"row id {rows.max()} is out of range: the table has {len(gradients)} rows")
    if problem == _OVERLAP:
        raise ValueError("out must not share memory with gradients or rows")
