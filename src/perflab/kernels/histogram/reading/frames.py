"""The column types of pandas and Arrow, turned into arrays that NumPy sorts in the same order without rounding."""

from datetime import date, time, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from perflab.kernels.histogram.reading.quantiles import Column

_NUMBERS = Real, Decimal, np.bool_
_ORDERED = *_NUMBERS, date, time, timedelta, np.datetime64, pd.Period, pd.Interval


def sortable_column(table: Any, feature: int) -> Column:
    if isinstance(table, np.ndarray):
        own = table[:, feature : feature + 1]
        return _sortable(pd.DataFrame(np.ma.getdata(own)).mask(np.ma.getmaskarray(own))[0])
    if isinstance(table, pd.DataFrame):
        return _sortable(table.iloc[:, feature])
    return _sortable(_series(pa.table(table).column(feature)))


def _series(column: Any) -> Any:
    """Converts an Arrow column. By default, pandas would turn integers with nulls into floats."""
    is_whole = pa.types.is_integer(column.type) or pa.types.is_boolean(column.type)
    return column.to_pandas(types_mapper=pd.ArrowDtype if is_whole else None)


def _sortable(column: Any) -> Column:
    if isinstance(column.dtype, pd.ArrowDtype):
        column = _series(pa.array(column))
    if isinstance(column.dtype, pd.CategoricalDtype):
        return _categories(column.cat)
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return Column(np.asarray(column))
    if column.dtype.kind == "f":
        return Column(np.asarray(column.to_numpy(np.float64, na_value=np.nan)))
    present = np.asarray(column.notna())
    values = column[present]
    if column.dtype.kind in "biu":
        return Column(np.asarray(values, getattr(column.dtype, "numpy_dtype", None)), present)
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        return Column(np.asarray(values.dt.tz_convert(None)), present, "times in a zone")
    if column.dtype.kind in "mM":
        return Column(np.asarray(values), present, "times" if column.dtype.kind == "M" else "durations")
    # A Series gives Python's numbers, which compare exactly, but NumPy's may be among its objects.
    objects = np.fromiter((x.item() if isinstance(x, np.number) else x for x in values), object, len(values))
    for row, value in zip(np.flatnonzero(present), objects, strict=True):
        if not isinstance(value, _ORDERED):
            raise ValueError(
                f"{value!r:.40} in row {row + 1} is not a number; "
                "convert the column to numbers or to a category, or leave it out"
            )
    is_numeric = not len(objects) or isinstance(objects[0], _NUMBERS)
    return Column(objects, present, "numbers" if is_numeric else f"{type(objects[0]).__name__} objects")


def _categories(column: Any) -> Column:
    """Categories count in their listed order, unless they are unordered and have an order of their own."""
    codes, labels = np.asarray(column.codes), column.categories
    present = codes >= 0
    if column.ordered:
        return Column(codes[present], present, "ordered categories", labels)
    if all(isinstance(label, _ORDERED) for label in labels[np.unique(codes[present])]):
        return _sortable(pd.Series(labels[codes[present]]))._replace(rows=present)
    return Column(codes[present], present, "unordered categories", labels)
