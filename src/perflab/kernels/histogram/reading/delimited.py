"""Tables of numbers in text, as people and spreadsheets save them.

PyArrow splits the rows into cells. No row or column that might hold data is dropped, and where two readings of a file
give different bins, the error names the option that chooses one.
"""

import itertools
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from perflab.errors import suggest
from perflab.kernels.histogram.reading import cells
from perflab.kernels.histogram.reading.heading import COMMENT, Heading, find_heading
from perflab.kernels.histogram.reading.opening import ending, open_text
from perflab.kernels.histogram.reading.options import ReadOptions
from perflab.kernels.histogram.reading.quantiles import quantile_bins
from perflab.kernels.memory import Array

_HEAD = 50  # The data must begin within this many lines.


@dataclass(frozen=True)
class _Column:
    place: int  # This counts from 1.
    name: str
    text: Any
    lines: Sequence[int]  # These are the lines of the file that its cells come from.

    def cell(self, row: int) -> str:
        return f"line {self.lines[row]}, column {self.name or self.place}: {self.text[row].as_py()[:40]!r}"


def read_delimited(path: Path, options: ReadOptions) -> Array:
    """Returns the bins of a CSV or TSV file."""
    with open_text(path) as stream:
        skipped = int(options.skip_lines or 0)
        lines: Iterable[str] = itertools.islice(stream, skipped, None)
        if options.delimiter == " ":
            lines = (" ".join(line.split()) + "\n" for line in lines)
        head = list(itertools.islice(lines, _HEAD))
        heading = find_heading(head, options, "\t" if ending(path) == ".tsv" else ",")
        body = itertools.chain(head[heading.first_line - skipped - 1 :], lines)
        columns = _columns(*_data_lines(body, heading, options.empty_rows), heading)
    if not (features := _features(columns, heading, options)):
        raise ValueError("the table has no values")
    return _bins(features, heading.delimiter, options)


def _data_lines(body: Iterable[str], heading: Heading, empty_rows: str | None) -> tuple[Any, Sequence[int]]:
    """Returns the text of the rows, and their line numbers. Empty rows at the end count only with `keep`."""
    text, numbers, undecided = pa.BufferOutputStream(), array("q"), 0
    one_column, blank = heading.width == 1, f'{heading.delimiter} \t\n"'
    for number, line in enumerate(body, heading.first_line):
        if COMMENT.match(line):
            continue
        if line.strip(blank) or (one_column and '"' in line):  # pandas writes a lone missing value as "".
            if undecided:
                raise ValueError(
                    f"line {undecided} has only empty cells; set empty_rows=keep if it is a row of missing "
                    "values, or empty_rows=skip if it is a gap"
                )
        elif empty_rows == "skip" or not (one_column or heading.delimiter in line):
            continue
        elif empty_rows == "keep":
            line = '""\n' if one_column else line
        else:
            undecided = undecided or number
            continue
        if '"' in line and line.count('"') % 2:
            raise ValueError(
                f"line {number}: {line[:40]!r} has a quote that is not closed; close or remove it"
            )
        text.write(line.encode())
        numbers.append(number)
    if not numbers:
        raise ValueError("the table has no values")
    return text.getvalue(), numbers


def _columns(text: Any, lines: Sequence[int], heading: Heading) -> list[_Column]:
    width = heading.width
    places, uneven = [str(place) for place in range(width)], []

    def refuse(row: Any) -> str:
        uneven.append(row)
        return "error"

    try:
        table = csv.read_csv(
            text,
            # Each block becomes an array for each column, so it should hold many rows, however wide they are.
            csv.ReadOptions(
                column_names=places, use_threads=False, block_size=min(2**30, 2**20 + 2**14 * width)
            ),
            csv.ParseOptions(delimiter=heading.delimiter, invalid_row_handler=refuse),
            csv.ConvertOptions(column_types=dict.fromkeys(places, pa.string())),
        )
    except pa.ArrowInvalid:
        if not uneven:
            raise
        row = uneven[0]
        raise ValueError(
            f"line {lines[row.number - 1]}: {row.text[:40]!r} has {row.actual_columns} cell(s), but the "
            f"table has {width}; correct the line, or set delimiter if it is not {heading.delimiter!r}"
        ) from None
    names = itertools.chain(heading.names, itertools.repeat(""))
    return [_Column(place, next(names), column, lines) for place, column in enumerate(table.columns, 1)]


def _features(columns: list[_Column], heading: Heading, options: ReadOptions) -> list[_Column]:
    """Leaves out the columns that are ignored, those that only delimiters make, and the labels of the rows."""
    given = options.ignore_columns
    ignored = {*given} if isinstance(given, list | tuple) else {given} - {None}
    for unknown in ignored - {key for column in columns for key in (column.place, column.name)}:
        known = [column.name or str(column.place) for column in columns]
        raise ValueError(f"ignore_columns: there is no column {unknown!r}; {suggest(str(unknown), known)}")
    if heading.names:
        columns = [column for column in columns if column.name or not cells.is_empty(column.text)]
    else:
        while columns and cells.is_empty(columns[-1].text):
            columns.pop()
    columns = [column for column in columns if ignored.isdisjoint((column.place, column.name))]
    if heading.names and columns and columns[0].place == 1 and not columns[0].name:
        _require_row_labels(columns.pop(0))
    return columns


def _require_row_labels(column: _Column) -> None:
    """pandas and R write the labels of the rows as a first column without a name."""
    is_fraction = pc.match_substring_regex(column.text, r"^\s*[-+]?\d*[.,]\d")
    if pc.any(is_fraction).as_py() or len(column.text.unique()) < len(column.text):
        raise ValueError(
            f"{column.cell(0)} is in a column without a name, which could hold row labels or a feature; "
            "name the column to keep it, or set ignore_columns=[1]"
        )


def _bins(columns: list[_Column], delimiter: str, options: ReadOptions) -> Array:
    """Reads the table with each decimal mark that it might have, and requires those that fit to agree."""
    readings, faults = [], []
    for decimal in _decimal_marks(columns, delimiter, options):
        found = []
        try:
            for column in columns:
                found.append(quantile_bins(cells.parse(column.text, decimal, options.thousands)))
            readings.append(np.ascontiguousarray(np.transpose(found)))
        except cells.NotANumber as fault:
            faults.append((len(found), fault.row, decimal))
    if not readings:
        place, row, decimal = max(faults)  # The reading that got furthest is the likelier one.
        column = columns[place]
        mark = f" with the decimal mark {decimal!r}" * cells.is_value(column.text[row].as_py())
        raise ValueError(
            f"{column.cell(row)} is not a number{mark}; write a plain number or NA there, "
            f"or set ignore_columns=[{column.place}]"
        )
    for place in np.flatnonzero((readings[0] != readings[-1]).any(axis=0)).tolist():
        row = pc.index(pc.match_substring_regex(columns[place].text, "[.,]"), True).as_py()
        mark = "," if "," in columns[place].text[row].as_py() else "."
        raise ValueError(
            f"{columns[place].cell(row)} could have decimals or thousands; "
            f'set decimal="{mark}" or thousands="{mark}"'
        )
    return readings[0]


def _decimal_marks(columns: list[_Column], delimiter: str, options: ReadOptions) -> str:
    if mark := options.decimal or cells.OTHER_MARK.get(options.thousands or ""):
        return mark
    # Where commas separate the cells and occur in none, a point is a decimal point.
    doubtful = "," if delimiter == "," else ",."
    return ".," if any(cells.contains(column.text, mark) for column in columns for mark in doubtful) else "."
