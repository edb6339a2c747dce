"""The column types of pandas and Arrow.

Bins depend only on the order of a column's values. So a type that float64 cannot hold exactly, such as a large
integer, a decimal or a time, is replaced by the ranks of its values.
"""

from collections.abc import Iterator
from datetime import date, time, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from perflab.kernels.histogram.table import MISSING
from perflab.kernels.memory import Array

_ORDERED = Real, Decimal, np.bool_, date, time, timedelta, np.datetime64, pd.Period, pd.Interval


def ordered_columns(table: Any) -> Iterator[Array]:
    """Yields numbers in the same order as each column's values, with NaN for those that are missing."""
    if isinstance(table, np.ndarray):
        table = pd.DataFrame(np.ma.getdata(table)).mask(np.ma.getmaskarray(table))
    if isinstance(table, pd.DataFrame):
        columns = table.items()
    else:
        table = pa.table(table)
        columns = zip(table.column_names, map(_series, table.columns), strict=True)
    for name, column in columns:
        try:
            yield in_order(column)
        except (TypeError, ValueError, NotImplementedError) as error:
            raise ValueError(f"column {name!r}: {error}") from None


def _series(column: Any) -> Any:
    """Converts an Arrow column. By default, pandas would turn integers with nulls into floats."""
    is_whole = pa.types.is_integer(column.type) or pa.types.is_boolean(column.type)
    return column.to_pandas(types_mapper=pd.ArrowDtype if is_whole else None)


def in_order(column: Any) -> Array:
    """Returns numbers in the same order as the values of a Series, with NaN for those that are missing."""
    if isinstance(column.dtype, pd.ArrowDtype):
        column = _series(pa.array(column))
    if isinstance(column.dtype, pd.CategoricalDtype):
        return _categories_in_order(column.cat.remove_unused_categories().cat)
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return np.asarray(column)
    if column.dtype.kind == "f":
        return np.asarray(column.to_numpy(np.float64, na_value=np.nan))
    present = np.asarray(column.notna())
    if column.dtype.kind not in "biumM":
        for row, value in zip(np.flatnonzero(present), column[present], strict=True):
            if not isinstance(value, _ORDERED):
                raise ValueError(
                    f"{value!r:.40} in row {row + 1} is not a number; "
                    "convert the column to numbers or to a category, or leave it out"
                )
    ranks = np.full(len(column), np.nan)
    ranks[present] = pd.factorize(column[present], sort=True)[0]
    return ranks


def _categories_in_order(column: Any) -> Array:
    """Categories count in their listed order, unless they are unordered and have an order of their own."""
    categories = column.categories
    ranks = np.arange(len(categories), dtype=np.float64)
    if not column.ordered:
        if all(isinstance(category, _ORDERED) for category in categories):
            ranks[categories.argsort()] = ranks.copy()
        elif len(categories) > MISSING:
            raise ValueError(
                f"its {len(categories)} categories have no order and do not fit in {MISSING} bins; "
                "merge some, order them, or leave the column out"
            )
    return np.asarray(np.append(ranks, np.nan)[column.codes])  # A missing value has the code -1.
