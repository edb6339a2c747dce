"""What the first lines of a text table show: its delimiter, its names, and where its data begin.

A line is passed over only if it cannot be a row of data. One that could be either is an error that names the option
which settles it.
"""

import csv
import itertools
import re
from dataclasses import dataclass
from typing import NamedTuple

from perflab.kernels.histogram.reading.cells import is_value, suggests_data
from perflab.kernels.histogram.reading.options import ReadOptions

COMMENT = re.compile(r"#\s|```")  # The fences come along when a table is copied from Markdown.
_SAMPLE = 2000  # This many characters of each line are enough to show the delimiter.


@dataclass(frozen=True)
class Heading:
    delimiter: str
    names: list[str]  # This is empty if the table has no row of names.
    width: int  # Every row has this many cells.
    first_line: int  # The data begin at this line of the file, counted from 1.


class _Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @property
    def is_comment(self) -> bool:
        return bool(COMMENT.match(self.cells[0]))

    @property
    def is_clean(self) -> bool:
        return bool(self.filled) and all(map(is_value, self.cells))

    @property
    def may_be_data(self) -> bool:
        return self.is_clean or (not self.is_comment and any(map(suggests_data, self.cells)))


def _split(lines: list[str], delimiter: str, first_line: int = 1) -> list[_Row]:
    """Splits lines into cells, and leaves out blank ones. A name in quotes may span lines."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows, line = [], first_line
    for cells in reader:
        if len(cells) > 1 or "".join(cells).strip():
            rows.append(_Row(line, [cell.strip() for cell in cells]))
        line = first_line + reader.line_num
    return rows


def find_heading(lines: list[str], options: ReadOptions, usual_delimiter: str) -> Heading:
    """`lines` are the first ones after those that `skip_lines` passes over."""
    if "\0" in "".join(lines):
        raise ValueError("it has zero bytes, as UTF-16 text and binary files do; save it as UTF-8 text")
    first_line = 1 + int(options.skip_lines or 0)
    delimiter = options.delimiter or max(
        dict.fromkeys([usual_delimiter, *",\t;|"]), key=lambda mark: _fit(lines, mark)
    )
    rows = _split(lines, delimiter, first_line)
    if options.header is not None:  # NumPy writes the names as a comment.
        rows = [
            row
            for row in rows
            if not row.is_comment or (options.header and len(row.cells) == len(rows[-1].cells))
        ]
    start = _first_data_row(rows) if options.header is None else int(options.header)
    if start >= len(rows):
        odd = f" (line {rows[-1].line} has {rows[-1].cells[0][:40]!r})" if rows else ""
        way_out = "; set delimiter, or skip_lines if the table begins further down" * (len(rows) > 1)
        raise ValueError(f"no row of numbers was found{odd}{way_out}")
    above, data = rows[:start], rows[start]
    names = above[0] if options.header else _row_of_names(above, len(data.cells))
    if names:
        _require_a_name_for_each(names, data)
        _require_nothing_between(names, above, data)
    if options.header is None and not (names and any(map(str.isalnum, "".join(names.cells)))):
        _require_plain_data(names or data)  # A row of signs such as `--,--` may stand for missing values.
    is_in_doubt = any(not row.is_comment for row in above) or delimiter != usual_delimiter
    if is_in_doubt and not (names or options.delimiter):
        _require_several_columns(rows[start:], delimiter)
    if len(data.cells) == 1:  # A blank line may be a missing value here.
        first_line = above[-1].line + 1 if above else first_line
    elif names:  # Below the names, a line with at most a label may be a row of missing values.
        first_line = next(
            row.line
            for row in rows
            if row.line >= data.line or (row.line > names.line and not any(row.cells[1:]))
        )
    elif any(row.filled for row in above):
        first_line = data.line
    return Heading(delimiter, names.cells if names else [], len(data.cells), first_line)


def _fit(lines: list[str], delimiter: str) -> tuple[int, int]:
    """The right delimiter leaves the most text in cells that are values."""
    rows = _split([line[:_SAMPLE] for line in lines], delimiter)
    values = [cell for row in rows for cell in row.cells if is_value(cell)]
    return sum(len(cell) + 1 for cell in values), len(values)


def _first_data_row(rows: list[_Row]) -> int:
    """Data begin at the first row with a number, unless that is a label such as `Year,2024` above the names."""
    candidates = [k for k, row in enumerate(rows) if row.may_be_data] or [len(rows)]
    for k, following in itertools.pairwise(candidates):
        first, *others = rows[k].cells
        counts_up = others == [*map(str, range(len(others)))] and rows[following].cells[0] == "0"
        if k == candidates[0] and not first and counts_up:
            return following  # This is how pandas writes a table without names.
        if is_value(first):
            break
        if rows[following].is_clean and _row_of_names(rows[k + 1 : following], len(rows[following].cells)):
            return following
    return candidates[0]


def _row_of_names(above: list[_Row], width: int) -> _Row | None:
    """The names have more different words than a title or a row of groups has."""
    rows = [row for row in above if not row.is_comment and any(row.cells[width > 1 :])]
    return max(rows, key=lambda row: (len(row.cells) == width, len({*row.filled})), default=None)


def _require_a_name_for_each(names: _Row, data: _Row) -> None:
    """Either line may end in delimiters that the other lacks."""
    if any(names.cells[len(data.cells) :]) or any(data.cells[len(names.cells) :]):
        raise ValueError(
            f"line {names.line} has {len(names.cells)} name(s), but line {data.line} has {len(data.cells)} cell(s); "
            f"correct it, set delimiter, or pass over it with skip_lines={data.line - 1} and header=False"
        )


def _require_nothing_between(names: _Row, above: list[_Row], data: _Row) -> None:
    """Words just below the names could be units, more names, or a first row that is damaged."""
    for row in above:
        if row.line == names.line + 1 and _row_of_names([row], len(data.cells)):
            raise ValueError(
                f"line {row.line} has {row.filled[0][:40]!r}, so it could hold units, names or data; "
                f"write numbers or NA there, or pass over it with skip_lines={data.line - 1} and header=False"
            )


def _require_several_columns(rows: list[_Row], delimiter: str) -> None:
    """Refuses rows whose commas could as well be decimal marks, or group thousands."""
    if len(rows[0].cells) > 1 and all(is_value(delimiter.join(row.cells)) for row in rows):
        raise ValueError(
            f"line {rows[0].line}: {delimiter.join(rows[0].cells)!r} could be one number or several; "
            'set delimiter="," for several, or delimiter=";" for one'
        )


def _require_plain_data(row: _Row) -> None:
    """Refuses a first row that could be names: one with words, or one that counts columns or years."""
    first = int(row.cells[0]) if re.fullmatch(r"0|(19|20)\d\d", row.cells[0]) else None
    counts = first is not None and row.cells == [str(first + k) for k in range(len(row.cells))]
    if counts or not all(map(is_value, row.cells)):
        odd = next((cell for cell in row.cells if not is_value(cell)), ",".join(row.cells))
        skip = f", with skip_lines={row.line - 1}" * (row.line > 1)
        spaces = '; if spaces separate the cells, set delimiter=" "' * (len(row.cells) == 1 and " " in odd)
        raise ValueError(
            f"line {row.line} has {odd[:40]!r}, so it could hold names or data; "
            f"set header=True for names or header=False for data{skip}{spaces}"
        )
