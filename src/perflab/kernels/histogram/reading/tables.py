"""A user's table, by the ending of its name."""

import csv
import lzma
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np

from perflab.kernels.histogram.reading.binning import to_bins
from perflab.kernels.histogram.reading.opening import ending, uncompressed
from perflab.kernels.histogram.reading.options import LIBSVM_OPTIONS, ReadOptions
from perflab.kernels.memory import Array

MAX_FEATURES = 2**25  # of a sparse file, in which one stray index could ask for any number
_DELIMITED = ".csv", ".tsv"


class Data(NamedTuple):
    bins: Any  # uint8 [rows, features], dense or sparse
    labels: Array | None = None
    weights: Array | None = None


def read_bins(path: str | Path, **options: Any) -> Any:
    """Returns a file's bins as uint8 `[rows, features]`, or as a sparse matrix if most values are not stored.

    The options say what a text file leaves open: `delimiter`, `header`, `skip_lines`, `decimal`, `thousands`,
    `empty_rows` and `ignore_columns` for CSV and TSV, and `weights` and `zero_based` for LIBSVM.
    """
    return read_data(Path(path), ReadOptions(**options)).bins


def read_data(path: Path, options: ReadOptions) -> Data:
    try:
        if load := _LOADERS.get(kind := ending(path)):
            options.require_only((), f"a {kind} file")
            return Data(_limited_bins(load(uncompressed(path))))
        return (_delimited if kind in _DELIMITED or options.delimiter else _libsvm)(path, options)
    except (ValueError, EOFError, OSError, BadZipFile, csv.Error, lzma.LZMAError, zlib.error) as error:
        if isinstance(error, OSError) and error.errno:  # Without an errno, a decompressor found damage.
            raise
        raise ValueError(f"{path}: {' '.join(str(error).splitlines())}") from None


def _limited_bins(table: Any) -> Any:
    if hasattr(table, "tocsc") and table.shape[-1] > MAX_FEATURES:
        raise ValueError(f"it has {table.shape[-1]:,} features; the limit is {MAX_FEATURES:,}")
    return to_bins(table)


def _delimited(path: Path, options: ReadOptions) -> Data:
    from perflab.kernels.histogram.reading.delimited import read_delimited

    options.require_only({*options.given} - {*LIBSVM_OPTIONS}, "a delimited table")
    return Data(read_delimited(path, options))


def _libsvm(path: Path, options: ReadOptions) -> Data:
    """LIBSVM files go by any name, such as `a9a` or `agaricus.txt.train`."""
    from perflab.kernels.histogram.reading.libsvm import read_libsvm

    try:
        options.require_only(LIBSVM_OPTIONS, "LIBSVM")
        values, labels, weights = read_libsvm(path, options)
        return Data(_limited_bins(values), labels, weights)
    except ValueError as error:
        endings = ", ".join([*_DELIMITED, *_LOADERS])
        raise ValueError(
            f"{error} (read as LIBSVM, since the name ends in none of {endings} and no delimiter is set)"
        ) from None


def _npy(source: Any) -> Any:
    return np.load(source, mmap_mode="r" if isinstance(source, Path) else None)


def _parquet(source: Any) -> Any:
    from pyarrow import parquet

    table = parquet.read_table(source)
    index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    return table.drop_columns([name for name in index if name in table.column_names])


def _npz(source: Any) -> Any:
    from scipy.sparse import load_npz

    return load_npz(source)


def _matrix_market(source: Any) -> Any:
    from scipy.io import mmread

    return mmread(source, spmatrix=False)


_LOADERS: dict[str, Callable[[Any], Any]] = {
    ".parquet": _parquet,
    ".npy": _npy,
    ".npz": _npz,
    ".mtx": _matrix_market,
}
