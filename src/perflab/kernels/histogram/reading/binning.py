"""From a table of values to a table of bins, with edges that can be kept for new data."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from perflab.kernels.arguments import whole
from perflab.kernels.histogram.reading.quantiles import MOST_BINS, Column, find_edges, look_up
from perflab.kernels.histogram.table import MISSING
from perflab.kernels.histogram.team import each
from perflab.kernels.memory import Array, read_only

_SPARSE = 0.1  # A sparse matrix stays one if less than this share of its values is present.
_PANEL = 16  # This many columns are copied at a time, which reads whole cache lines of a row-major array.
_BLOCK = 4096  # The lines of this many rows fit in any L2.


class _Scale(NamedTuple):
    """What fitting has learned about a column."""

    edges: Array
    kind: str
    labels: Any


_UNSEEN = _Scale(read_only(np.empty(0)), "", None)  # of a column that had no values


class Binner:
    """Finds the quantile bins of a table's columns, and gives new data the same bins.

    A table is a `[rows, features]` array, masked array, DataFrame, Arrow table or SciPy sparse matrix. NaN, nulls,
    masked cells and what a sparse matrix does not store are missing, which is bin 255 whatever `max_bins` is.
    """

    def __init__(self, max_bins: int = MOST_BINS, threads: int = 1) -> None:
        self.max_bins, self.threads = whole("max_bins", max_bins, least=2), whole("threads", threads)
        if self.max_bins > MOST_BINS:
            raise ValueError(
                f"max_bins must be at most {MOST_BINS}, as bin {MISSING} means missing, not {max_bins}"
            )
        self._scales: dict[int, _Scale] = {}
        self._features = 0
        self._names: list[Any] | None = None

    @property
    def edges(self) -> list[Array]:
        """For each feature, the highest fitted value of every bin but the last.

        So the bin of a value is `np.searchsorted(edges[feature], value)`. The edges of categories are their labels.
        """
        self._require_fit()
        scales = (self._scales.get(feature, _UNSEEN) for feature in range(self._features))
        return [read_only(s.edges if s.labels is None else np.asarray(s.labels[s.edges])) for s in scales]

    def fit(self, values: Any) -> Self:
        self._fit(_as_table(values), with_bins=False)
        return self

    def fit_transform(self, values: Any) -> Any:
        """Does `fit` and `transform` in one pass over the table."""
        return self._fit(_as_table(values), with_bins=True)

    def transform(self, values: Any) -> Any:
        """Returns the uint8 bins. A value beyond those that were fitted gets the first or the last bin."""
        self._require_fit()
        table = _as_table(values, least_rows=0)
        if table.shape[1] != self._features:
            raise ValueError(f"the binner was fitted to {self._features} features, not to {table.shape[1]}")
        for fitted, found in zip(self._names or (), _names(table) or (), strict=False):
            if fitted != found:
                raise ValueError(
                    f"the binner was fitted to the column {fitted!r} where this table has {found!r}"
                )
        return _binned(
            table, lambda feature, column: _bins(self._scales.get(feature, _UNSEEN), column), self.threads
        )

    def _require_fit(self) -> None:
        if not self._features:
            raise ValueError("the binner has no edges yet; call fit() first")

    def _fit(self, table: Any, with_bins: bool) -> Any:
        scales = {}

        def fit(feature: int, column: Column) -> Array | None:
            if column.kind == "unordered categories" and len(np.unique(column.values)) > self.max_bins:
                raise ValueError(
                    f"its {len(np.unique(column.values))} categories have no order and do not fit in "
                    f"{self.max_bins} bins; merge some, order them, or leave the column out"
                )
            edges = find_edges(column.values, self.max_bins)
            if len(edges) or (column.values == column.values).any():
                scales[feature] = _Scale(edges, column.kind, column.labels)
            return look_up(edges, column.values) if with_bins else None

        bins = _binned(table, fit, self.threads, with_bins)
        self._scales, self._features, self._names = scales, table.shape[1], _names(table)
        return bins


def to_bins(values: Any) -> Any:
    """Returns the uint8 bins of a table, as a new `Binner` gives them."""
    return Binner().fit_transform(values)


def _bins(scale: _Scale, column: Column) -> Array:
    """Returns the bins of a column of new data. A category that was not listed at fitting is missing."""
    values = column.values if column.labels is None else np.asarray(column.labels[column.values])
    present = values == values
    if scale is _UNSEEN or not present.any():
        return np.where(present, 0, MISSING)
    if scale.labels is not None:
        places = scale.labels.get_indexer(values)
        return look_up(scale.edges, np.where(places < 0, np.nan, places))
    if column.kind != scale.kind:
        raise ValueError(f"it holds {column.kind}, but the binner was fitted to {scale.kind}")
    return look_up(scale.edges, values)


def _as_table(values: Any, least_rows: int = 1) -> Any:
    if not hasattr(values, "shape"):
        values = np.ma.asarray(values, object)  # A common numeric type could round large integers.
    if len(values.shape) != 2:
        raise ValueError(f"expected a table [rows, features], not the shape {values.shape}")
    if values.shape[0] < least_rows or not values.shape[1]:
        raise ValueError("the table has no values")
    if hasattr(values, "tocsc"):
        if values.dtype.kind not in "biuf":
            raise ValueError(f"expected real numbers, not {values.dtype}")
        values = values.tocsc(copy=True)
        values.sum_duplicates()
        return values
    return values if hasattr(values, "columns") else np.asanyarray(values)


def _names(table: Any) -> list[Any] | None:
    names = (
        getattr(table, "column_names", None) if hasattr(table, "schema") else getattr(table, "columns", None)
    )
    return None if names is None else list(names)


def _binned(table: Any, bin_column: Callable[[int, Column], Any], threads: int, keep: bool = True) -> Any:
    """Calls `bin_column(feature, column)` for the table's columns, and with `keep` returns the results as a table."""
    is_sparse, names = hasattr(table, "tocsc"), _names(table)
    features = np.flatnonzero(np.diff(table.indptr)).tolist() if is_sparse else range(table.shape[1])
    bins = np.empty((table.nnz if is_sparse else table.shape) if keep else 0, np.uint8)

    def convert(some: Any) -> None:
        columns, panel = (
            _columns(table, some),
            np.full((0 if is_sparse else len(some), len(bins)), MISSING, np.uint8),
        )
        for number, feature in enumerate(some):
            try:
                found = bin_column(feature, column := next(columns))
            except (TypeError, ValueError, NotImplementedError) as error:
                raise ValueError(f"column {names[feature] if names else feature!r}: {error}") from None
            if keep:
                (bins if is_sparse else panel[number])[column.rows] = found
        if keep and not is_sparse:
            bins[:, some[0] : some[-1] + 1] = panel.T

    each(convert, [features[first : first + _PANEL] for first in range(0, len(features), _PANEL)], threads)
    if not (keep and is_sparse):
        return bins
    table.data = bins
    return dense_bins(table) if table.nnz >= _SPARSE * table.shape[0] * table.shape[1] else table.tocsr()


def _columns(table: Any, features: Any) -> Iterator[Column]:
    """Yields some columns, which for a dense table are adjacent. The `rows` of a sparse one select from its data."""
    if hasattr(table, "tocsc"):
        for feature in features:
            own = slice(*table.indptr[feature : feature + 2])
            yield Column(table.data[own], own)
    elif isinstance(table, np.ndarray) and table.dtype.kind in "biuf":
        panel = table[:, features[0] : features[-1] + 1]
        for values, mask in zip(_transposed(panel), np.ma.getmaskarray(panel).T, strict=True):
            yield Column(values[~mask], ~mask) if np.ma.isMaskedArray(panel) else Column(values)
    else:
        from perflab.kernels.histogram.reading.frames import sortable_column

        yield from (sortable_column(table, feature) for feature in features)


def _transposed(panel: Array) -> Array:
    """Copies a block of rows at a time, so that their cache lines are still there for the next column."""
    columns, rows = np.empty(panel.shape[::-1], panel.dtype), np.asarray(panel)
    for first in range(0, len(rows), _BLOCK):
        columns[:, first : first + _BLOCK] = rows[first : first + _BLOCK].copy().T
    return columns


def dense_bins(matrix: Any) -> Array:
    shifted = matrix.astype(np.uint8)
    shifted.data += 1
    return np.asarray(shifted.toarray(order="C") - np.uint8(1))  # what was not stored wraps round to MISSING
