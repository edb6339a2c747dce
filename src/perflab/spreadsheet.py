"""CSV that is safe to open: text that a spreadsheet would evaluate gets an apostrophe in front."""

import re
from collections.abc import Iterable, Iterator, Sequence

_FORMULA = re.compile(r"'*(\s*[=@]|[\t\r]|\s*[-+](?!(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$).)", re.DOTALL)


def spreadsheet_rows(names: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[Sequence[object]]:
    yield names
    for row in rows:
        yield [f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row]


def unescaped(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell
