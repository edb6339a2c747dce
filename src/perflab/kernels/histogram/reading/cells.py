"""How the cells of a text table spell numbers and missing values."""

import re
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from perflab.kernels.memory import Array

_MISSING = ["", "?", "-", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "+nan", "null", "none", "\\n"]
_SPACES = " \u00a0\u202f\u2009"
_BLANK = f'{_SPACES}\t"'  # PyArrow keeps the quotes of a cell that begins with a space.
OTHER_MARK = {".": ",", ",": "."}


class NotANumber(Exception):
    def __init__(self, row: int) -> None:
        self.row = row


def _group_marks(decimal: str, thousands: str | None) -> str:
    marks = f"{OTHER_MARK[decimal]} '" if thousands is None else thousands
    return marks.replace(" ", _SPACES).replace("'", "'\u2019")


def _number_pattern(decimal: str, marks: str) -> str:
    """Digits are grouped in threes, or in twos before the last three, as in India."""
    whole = "[0-9]+" + f"|[1-9][0-9]{{0,2}}([{marks}][0-9]{{2,3}})*[{marks}][0-9]{{3}}" * bool(marks)
    fraction = f"[{decimal}][0-9]+" + r"|\." * (decimal == ".")
    return f"^([-+−]?((({whole})({fraction})?|[{decimal}][0-9]+)(e[-+−]?[0-9]+)?|inf|infinity)|true|false)$"


_NUMBER = re.compile("|".join(_number_pattern(mark, _group_marks(mark, None)) for mark in OTHER_MARK))


def is_value(cell: str) -> bool:
    """Says whether a cell is missing, or is a number with either decimal mark."""
    text = cell.strip(_BLANK).lower()
    return text in _MISSING or bool(_NUMBER.match(text))


def suggests_data(cell: str) -> bool:
    """Says whether a cell is a number, a damaged one such as `$5` or `#DIV/0!`, or a word for a missing one."""
    text = cell.strip(_BLANK).lower()
    if text in _MISSING:
        return len(text) > 1 and cell != "Na"  # A dash may stand for a name, and Na is sodium.
    return bool(_NUMBER.match(text) or re.fullmatch(r"[\W\d]*\d\W*|#[a-z/0]+[!?]", text))


def is_empty(column: Any) -> bool:
    return not pc.any(pc.not_equal(pc.utf8_trim(column, _BLANK), "")).as_py()


def contains(column: Any, mark: str) -> bool:
    return bool(pc.any(pc.match_substring(column, mark)).as_py())


def parse(column: Any, decimal: str, thousands: str | None) -> Array:
    """Returns numbers in the same order as those in an Arrow column of text, with NaN for missing ones."""
    if decimal == ".":
        with suppress(pa.ArrowInvalid):  # Most columns need no tidying, which takes several times as long.
            return _cast(_without_missing(column))
    marks = _group_marks(decimal, thousands)
    text = _without_missing(pc.utf8_lower(pc.utf8_trim(column, _BLANK)))
    row = pc.index(pc.match_substring_regex(text, _number_pattern(decimal, marks)), False).as_py()
    if row >= 0:
        raise NotANumber(row)
    for old, new in (dict.fromkeys(marks, "") | {decimal: ".", "−": "-", "true": "1", "false": "0"}).items():
        text = pc.replace_substring(text, old, new)
    return _cast(text)


def _without_missing(text: Any) -> Any:
    return pc.if_else(pc.is_in(text, pa.array([*_MISSING, "NA"])), None, text)


def _cast(text: Any) -> Array:
    numbers = np.asarray(text.cast(pa.float64()))
    # float64 cannot tell all integers of 16 digits apart.
    if (
        not (np.abs(numbers) >= 2**53).any()
        or not pc.any(pc.match_substring_regex(text, r"^[-+]?\d{16}")).as_py()
    ):
        return numbers
    try:
        return _ranks(text.cast(pa.int64()).to_pandas(types_mapper=pd.ArrowDtype))
    except pa.ArrowInvalid:
        return _ranks(pd.Series([cell and Decimal(cell) for cell in text.to_pylist()]))


def _ranks(column: Any) -> Array:
    """Bins depend only on the order of a column's values, which their ranks keep. A missing value gives NaN."""
    ranks = pd.factorize(column, sort=True)[0]
    return np.where(ranks < 0, np.nan, ranks)
