"""A user's table, by the ending of its name."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np

from perflab.kernels.histogram.reading.binning import column_bins, to_bins
from perflab.kernels.memory import Array

MAX_FEATURES = 2**25  # of a sparse file, in which one stray index could ask for any number


class Data(NamedTuple):
    bins: Any  # uint8 [rows, features], dense or sparse
    labels: Array | None = None


def read_bins(path: str | Path) -> Any:
    """uint8 `[rows, features]`, for a HistogramBuilder. A table that is mostly missing comes as a sparse matrix."""
    return read_data(Path(path)).bins


def read_data(path: Path) -> Data:
    try:
        return _READERS.get(path.suffix.lower(), _libsvm)(path)
    except (ValueError, EOFError, BadZipFile) as error:
        raise ValueError(f"{path}: {' '.join(str(error).split())}") from None


def _npy(path: Path) -> Data:
    return Data(to_bins(np.load(path, mmap_mode="r")))


def _parquet(path: Path) -> Data:
    import pandas as pd

    columns = []
    for name, column in pd.read_parquet(path).items():
        if column.dtype.kind not in "biuf":
            raise ValueError(f"column {name!r} holds {column.dtype}, not numbers")
        columns.append(column.to_numpy(np.float64, na_value=np.nan))
    return Data(column_bins(columns))


def _delimited(path: Path) -> Data:
    from perflab.kernels.histogram.reading.delimited import read_delimited

    return Data(column_bins(read_delimited(path)))


def _sparse(matrix: Any, labels: Array | None = None) -> Data:
    if matrix.shape[-1] > MAX_FEATURES:
        raise ValueError(f"it has {matrix.shape[-1]:,} features; the limit is {MAX_FEATURES:,}")
    return Data(to_bins(matrix), labels)


def _npz(path: Path) -> Data:
    from scipy.sparse import load_npz

    return _sparse(load_npz(path))


def _matrix_market(path: Path) -> Data:
    from scipy.io import mmread

    return _sparse(mmread(path, spmatrix=False))


def _libsvm(path: Path) -> Data:
    """Its files go by any name, such as `a9a` or `agaricus.txt.train`."""
    from perflab.kernels.histogram.reading.libsvm import read_libsvm

    try:
        return _sparse(*read_libsvm(path))
    except ValueError as error:
        raise ValueError(
            f"{error} (read as LIBSVM, since the name ends in none of {', '.join(_READERS)})"
        ) from None


_READERS: dict[str, Callable[[Path], Data]] = {
    ".csv": _delimited,
    ".tsv": _delimited,
    ".parquet": _parquet,
    ".npy": _npy,
    ".npz": _npz,
    ".mtx": _matrix_market,
}
