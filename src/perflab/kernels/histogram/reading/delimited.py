"""Tables of numbers in text, as people and spreadsheets save them."""

import csv
import itertools
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from perflab.kernels.memory import Array

_NO_VALUE = ["", "?", "-", "na", "n/a", "#n/a", "nan", "null", "none"]
_TRUTH = {"true": "1", "false": "0"}
_PREAMBLE = 50  # lines in which the table must have begun


def read_delimited(path: Path) -> list[Array]:
    """The columns. Lines above the first row of numbers are titles and names."""
    with path.open(encoding="utf-8-sig", newline="") as stream:
        head = list(itertools.islice(stream, _PREAMBLE))
    last = next((line for line in reversed(head) if re.search(r"\d", line) and line[0] != "#"), "")
    separator = next((mark for mark in "\t;|" if mark in last), ",")
    reader = csv.reader(head, delimiter=separator)
    names: list[str] = []
    skipped = 0
    for cells in reader:
        if any(_is_number(cell) for cell in cells) and not _is_header(cells, names):
            break
        names, skipped = cells if any(cell.strip() for cell in cells) else names, skipped + 1
    else:
        raise ValueError(f"no row of numbers in the first {len(head)} lines")
    # Spreadsheets that separate by semicolons write decimal commas.
    decimal = "," if separator != "," and re.search(r"\d,\d", "".join(head[skipped:])) else "."
    table = pd.read_csv(
        path,
        sep=separator,
        decimal=decimal,
        header=None,
        skiprows=skipped,
        skip_blank_lines=False,
        skipinitialspace=True,
        encoding="utf-8-sig",
        low_memory=False,
    )
    table.index += skipped + 1
    columns = []
    for place, (_, column) in enumerate(table.items()):
        name = names[place].strip() if place < len(names) else ""
        values = _numbers(column, decimal, name or str(place + 1))
        is_row_label = place == 0 and len(names) > 1 and not name  # as pandas and R write an index
        if not is_row_label and (name or not np.isnan(values).all()):
            columns.append(values)
    filled = ~np.all([np.isnan(column) for column in columns], axis=0)
    return [column[filled] for column in columns]


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+−]?[\d.,]*\d\.?([eE][-+]?\d+)?|true|false", cell.strip(), re.IGNORECASE))


def _is_header(cells: list[str], above: list[str]) -> bool:
    """Names among which some are numbers, such as `id,2023,2024`, or pandas' default `0,1,2`."""
    filled = [cell.strip() for cell in cells if cell.strip()]
    counts_up = len(filled) > 2 and filled == [str(k) for k in range(len(filled))]
    has_words = any(
        not _is_number(cell) and cell.lower() not in [*_NO_VALUE, "inf", "-inf"] for cell in filled
    )
    return len([name for name in above if name.strip()]) < len(filled) and (counts_up or has_words)


def _numbers(column: Any, decimal: str, name: str) -> Array:
    if column.dtype.kind in "biuf":
        return np.asarray(column, np.float64)
    text = column.astype("str").str.strip().str.lower().str.replace("−", "-").replace(_TRUTH)
    absent = text.isna() | text.isin(_NO_VALUE)
    # Where commas are decimal, a point may group thousands, so it is not guessed at.
    spelt = text.str.replace(".", "?").str.replace(",", ".") if decimal == "," else text
    wrong = pd.to_numeric(spelt, errors="coerce").isna() & ~absent
    if wrong.any():
        row = wrong.idxmax()
        raise ValueError(f"row {row}, column {name}: {column[row]!r} is not a number")
    return np.asarray(spelt.mask(absent).astype("float64"), np.float64)
