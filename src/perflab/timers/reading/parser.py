"""What the parsers of all formats share."""

import math
from abc import ABC, abstractmethod

from perflab.timers.model import UNAVAILABLE, Report, Row

NUMBER = rf"(?:~?[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|[-+]?(?:nan|inf)|{UNAVAILABLE}|null)"


class Parser(ABC):
    note = ""  # worth saying about a report that could be read

    @abstractmethod
    def take(self, line: str) -> bool:
        """False if the report ended before this line."""

    @abstractmethod
    def finish(self) -> tuple[Report, bool]:
        """What was read, and whether that is all of it."""


def store(row: Row, column: str, text: str | None) -> None:
    """Teuchos prints nan for a mean over no ranks, which is no value."""
    if text == UNAVAILABLE:
        row.values.setdefault(column, math.nan)
    elif text and text != "null" and math.isfinite(value := float(text.lstrip("~"))):
        row.values.setdefault(column, value)
        row.approximate |= text[0] == "~"


def drop_unavailable(row: Row, columns: tuple[str, ...]) -> None:
    """A statistic that a converted report lacked is not a counter that a machine lacked."""
    row.values = {
        name: value for name, value in row.values.items() if name not in columns or not math.isnan(value)
    }
