"""Tables for the terminal. Nothing in them is read as markup."""

import re
import shutil
from collections.abc import Mapping, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

_COLOURS = {"ok": "green", "better": "green", "unconverged": "yellow", "skipped": "dim"}
_COLOURS |= dict.fromkeys(["wrong", "failed", "timeout", "misplaced", "worse"], "red")


def plain(text: str) -> Text:
    """Returns the text with its control characters spelt out, so that a terminal does not act on them."""
    return Text(re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text))


def console() -> Console:
    """Returns a console that is very wide if it writes to a file, as a wrapped table cannot be searched."""
    return Console(highlight=False, width=shutil.get_terminal_size((400, 24)).columns)


def print_rows(rows: Sequence[Mapping[str, str]], title: str = "") -> None:
    """Prints a table without the columns that are empty throughout."""
    names = [name for name in rows[0] if any(row[name] for row in rows)]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name in names:
        table.add_column(plain(name), overflow="fold")
    for row in rows:
        cells = {name: plain(row[name]) for name in names}
        for name in cells.keys() & {"status", "verdict"}:
            cells[name].stylize(_COLOURS.get(row[name], ""))
        table.add_row(*cells.values())
    if title:
        console().print(Text("\n") + plain(title), style="bold")
    console().print(table)
