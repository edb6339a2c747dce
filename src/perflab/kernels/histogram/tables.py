"""A user's table, read and binned by quantile."""

from pathlib import Path

import numpy as np

from perflab.kernels.memory import Array

MISSING = 255  # and so there are 255 bins for values


def read_bins(path: Path) -> Array:
    """uint8 `[rows, features]` from a CSV, Parquet or NPY file, in which every column is a feature."""
    readers = {".csv": _read_csv, ".tsv": _read_csv, ".parquet": _read_parquet, ".npy": _read_npy}
    if path.suffix.lower() not in readers:
        raise ValueError(f"{path}: a table must be a {', '.join(readers)} file")
    try:
        columns = readers[path.suffix.lower()](path)
    except (ValueError, EOFError) as error:
        raise ValueError(f"{path}: {' '.join(str(error).split())}") from None
    if not columns or not len(columns[0]):
        raise ValueError(f"{path}: the table has no values")
    return np.ascontiguousarray(np.array([quantile_bins(column) for column in columns]).T)


def quantile_bins(column: Array) -> Array:
    """A bin for each distinct value where there are few, and else bins that hold equally many."""
    present = ~np.isnan(column)
    ordered = np.sort(column[present], kind="stable" if column.itemsize <= 2 else None)
    edges = np.unique(ordered)  # the highest value of each bin
    if len(edges) > MISSING:
        edges = np.unique(ordered[-(-np.arange(1, MISSING + 1) * len(ordered) // MISSING) - 1])
    return np.where(present, np.searchsorted(edges, column), MISSING).astype(np.uint8)


def _read_npy(path: Path) -> list[Array]:
    table = np.load(path, mmap_mode="r")
    if table.ndim != 2 or table.dtype.kind not in "biuf":
        raise ValueError(f"expected numbers [rows, features], not {table.dtype} of the shape {table.shape}")
    return list(np.ascontiguousarray(table.T))


def _read_parquet(path: Path) -> list[Array]:
    import pandas as pd

    columns = []
    for name, column in pd.read_parquet(path).items():
        if column.dtype.kind not in "biuf":
            raise ValueError(f"column {name!r} holds {column.dtype}, not numbers")
        columns.append(column.to_numpy(np.float64, na_value=np.nan))
    return columns


def _read_csv(path: Path) -> list[Array]:
    from perflab.kernels.histogram.delimited import read_delimited

    return read_delimited(path)
