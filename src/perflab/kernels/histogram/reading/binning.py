"""From numbers to bins, by quantile."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from perflab.kernels.histogram.table import MISSING
from perflab.kernels.memory import Array

_SPARSE = 0.1  # share of values present below which a sparse matrix stays one


def to_bins(values: Any) -> Any:
    """uint8 bins of a `[rows, features]` array or SciPy sparse matrix. NaN and what is not stored are missing."""
    if not hasattr(values, "tocsc"):
        values = np.asarray(values)
    if values.ndim != 2 or values.dtype.kind not in "biuf":
        raise ValueError(f"expected numbers [rows, features], not {values.dtype} of the shape {values.shape}")
    if not all(values.shape):
        raise ValueError("the table has no values")
    return _sparse_bins(values) if hasattr(values, "tocsc") else column_bins(np.ascontiguousarray(values.T))


def column_bins(columns: Sequence[Array] | Array) -> Array:
    if not len(columns) or not len(columns[0]):
        raise ValueError("the table has no values")
    return np.ascontiguousarray(np.array([quantile_bins(column) for column in columns]).T)


def quantile_bins(column: Array) -> Array:
    """A bin for each distinct value where there are few, and else bins that hold equally many."""
    present = ~np.isnan(column)
    ordered = np.sort(column[present], kind="stable" if column.itemsize <= 2 else None)
    edges = np.unique(ordered)  # the highest value of each bin
    if len(edges) > MISSING:
        edges = np.unique(ordered[-(-np.arange(1, MISSING + 1) * len(ordered) // MISSING) - 1])
    return np.where(present, np.searchsorted(edges, column), MISSING).astype(np.uint8)


def _sparse_bins(values: Any) -> Any:
    columns = values.tocsc(copy=True)
    columns.sum_duplicates()
    bins = np.empty(columns.nnz, np.uint8)
    for feature in np.flatnonzero(np.diff(columns.indptr)):
        own = slice(*columns.indptr[feature : feature + 2])
        bins[own] = quantile_bins(columns.data[own])
    columns.data = bins
    return (
        dense_bins(columns) if columns.nnz >= _SPARSE * values.shape[0] * values.shape[1] else columns.tocsr()
    )


def dense_bins(matrix: Any) -> Array:
    shifted = matrix.astype(np.uint8)
    shifted.data += 1
    return np.asarray(shifted.toarray(order="C") - np.uint8(1))  # what was not stored wraps round to MISSING
