"""The report of Teuchos::StackedTimer, with names first or last."""

import re

from perflab.timers.model import STATISTICS, Report, Row
from perflab.timers.reading.parser import NUMBER, Parser, drop_unavailable, store

BANNER = r"\*\*\* .*Teuchos::StackedTimer::report"
_INDENT = r"(?P<indent>(?:\|   )*)"
_TIME = rf"(?P<mean>{NUMBER})(?:\s+-\s+{NUMBER}%)?"
_FIGURES = (
    rf"{_TIME}\s+\[(?P<calls>{NUMBER})\](?:\s*\(\d+\))?(?:\s*\{{(?P<more>[^{{}}]*)\}})?"
    r"(?:\s*, std dev per proc[^=]*=\S+)?(?:\s*<[\d, ]*>)?"
)
_TIMERS = (
    re.compile(rf"{_INDENT}(?P<name>\S.*):\s+{_FIGURES}\s*"),
    re.compile(rf"{_FIGURES}\s+{_INDENT}(?P<name>\S.*):\s*"),
)
_REMAINDERS = (
    re.compile(rf"{_INDENT}Remainder:\s+{_TIME}\s*"),
    re.compile(rf"{_TIME}\s+{_INDENT}Remainder:\s*"),
)
_LONGEST = 2000  # characters of a line that is worth matching


def _match(patterns: tuple[re.Pattern[str], ...], line: str) -> tuple[re.Match[str] | None, int]:
    found = next(filter(None, (p.fullmatch(line) for p in patterns)), None) if len(line) < _LONGEST else None
    return found, len(found["indent"]) // 4 if found else 0


def timer_depth(line: str) -> int | None:
    found, depth = _match(_TIMERS, line)
    return depth if found else None


class TreeParser(Parser):
    def __init__(self) -> None:
        self._rows: list[Row] = []
        self._open: list[tuple[int, str]] = []  # the depth and name of each ancestor
        self._unclosed = self._closed = self._fragment = False

    def take(self, line: str) -> bool:
        if re.match(BANNER, line):
            return not self._rows
        timer, depth = _match(_TIMERS, line)
        if timer:
            return self._add(timer, depth)
        remainder, depth = _match(_REMAINDERS, line)
        if remainder:
            self._unclosed, self._closed = depth > 1, depth <= 1
            return True
        self._unclosed |= line[:1] == "|" and bool(self._rows) and not self._closed
        return self._unclosed or (not self._rows and line.startswith("***"))  # else another rank's output

    def _add(self, timer: re.Match[str], depth: int) -> bool:
        name = timer["name"].rstrip()
        if not depth and any(row.path == (name,) for row in self._rows):  # the next of several reports
            return False
        if depth and not self._rows:
            self._fragment = True
            self.note = "the tree is only a fragment, cut off at its start: its top timers have no parent"
        self._open = [*(entry for entry in self._open if entry[0] < depth), (depth, name)]
        row = Row(tuple(name for _, name in self._open), {})
        for column, text in (
            *timer.groupdict().items(),
            *re.findall(rf"([\w ]+?)\s*=\s*({NUMBER})", timer["more"] or ""),
        ):
            if column not in ("indent", "name", "more") and " " not in column.strip():
                store(row, column.strip(), text)
        drop_unavailable(row, STATISTICS)
        self._rows.append(row)
        self._unclosed, self._closed = depth > 0, False
        return True

    def finish(self) -> tuple[Report, bool]:
        return Report.from_tree(self._rows), bool(self._rows) and (self._fragment or not self._unclosed)
