"""The report of Teuchos::StackedTimer, with names first or last.

Each level ends with a Remainder, which is its parent's time less its own timers. That sum shows a lost line.
"""

import re
from dataclasses import dataclass, field
from decimal import Decimal

from perflab.timers.model import STATISTICS, Path, Report, Row
from perflab.timers.reading.parser import NUMBER, RANK_LABEL, TREE_START, Parser, drop_unavailable, store

_INDENT = r"(?P<indent>(?:\|   )*)"
_TIME = rf"(?P<mean>{NUMBER})(?:\s+-\s+{NUMBER}%)?"
_MORE = rf"[\w ]+=\s*{NUMBER}\s*"
_FIGURES = (
    rf"{_TIME}\s+\[(?P<calls>{NUMBER})\](?:\s*\(\d+\))?(?:\s*\{{(?P<more>{_MORE}(?:,{_MORE})*)\}})?"
    r"(?:\s*, std dev per proc[^=]*=\S+)?(?:\s*<[\d, ]*>)?"
)
_TIMERS = (
    re.compile(rf"{_INDENT}(?P<name>[^\s|].*):\s+{_FIGURES}\s*"),
    re.compile(rf"{_FIGURES}\s+{_INDENT}(?P<name>[^\s|].*):\s*"),
)
_REMAINDERS = (
    re.compile(rf"{_INDENT}Remainder:\s+{_TIME}\s*"),
    re.compile(rf"{_TIME}\s+{_INDENT}Remainder:\s*"),
)
# What Teuchos prints between its banner and its first timer.
_PREAMBLE = re.compile(
    r"\*\*\*|Teuchos::StackedTimer::report|To print more levels|requires that the option|align_column to|\s*$"
)
_LONGEST = 2000  # characters of a line that is worth matching
_DEFAULT_DIGITS = 6  # of a C++ stream


def _match(patterns: tuple[re.Pattern[str], ...], line: str) -> tuple[re.Match[str] | None, int]:
    found = next(filter(None, (p.fullmatch(line) for p in patterns)), None) if len(line) < _LONGEST else None
    return found, len(found["indent"]) // 4 if found else 0


def timer_depth(line: str) -> int | None:
    found, depth = _match(_TIMERS, line)
    return depth if found else None


def _decimal(text: str) -> Decimal:
    return Decimal(text) if re.fullmatch(r"[-+]?[\d.]+(?:[eE][-+]?\d{1,3})?", text) else Decimal("nan")


@dataclass
class _Level:
    """A timer, and the times that stand directly below it."""

    depth: int
    path: Path
    time: Decimal
    parts: list[Decimal] = field(default_factory=list)
    end: int = 0  # the line of its Remainder


class TreeParser(Parser):
    fragment = re.compile(r"^\||\|   |[\d%]\s+\[\d|Remainder:|std dev=|:\s*$|^[\d.e+\[\]%-]+\s*$")

    def __init__(self) -> None:
        super().__init__()
        self._rows: list[Row] = []
        self._paths: set[Path] = set()
        self._open: list[_Level] = []
        self._closed: list[_Level] = []
        self._promised: int | None = None  # how many timers perflab's own banner announces
        self._has_banner = self._has_one_root = self._excerpt = False

    def take(self, line: str) -> bool:
        (timer, depth), (remainder, level) = _match(_TIMERS, line), _match(_REMAINDERS, line)
        if not self._has_banner and not self._rows and re.match(TREE_START, line):
            promise = re.search(r", (\d+) in all \*\*\*", line)
            self._has_banner, self._promised = True, promise and int(promise[1])
            self._has_one_root = line.startswith("*** Teuchos")
        elif self.damage or not (timer or remainder):
            if not self._rows and _PREAMBLE.match(line) and not re.match(TREE_START, line):
                return True
            return (bool(self.damage) or not self._is_complete()) and self.pass_over(line)
        elif timer:
            return self._add(timer, depth)
        elif remainder:
            self._close(level, _decimal(remainder["mean"]))
        return True

    def _is_complete(self) -> bool:
        if self._promised is not None:
            return len(self._rows) >= self._promised and not any(level.parts for level in self._open)
        return bool(self._rows) and not self._open and not self._excerpt

    def _add(self, timer: re.Match[str], depth: int) -> bool:
        name = timer["name"].rstrip()
        if self._is_complete() and ((name,) in self._paths or self._promised is not None):
            return False
        if depth and not self._rows:
            # Only a file that holds nothing but lines from the middle of a tree is an excerpt on purpose.
            self._excerpt = self.line == 1
            self.note = "the tree is only a fragment, cut off at its start: its top timers have no parent"
        self._leave(depth)
        above = self._open[-1].depth if self._open else -1
        if depth != above + 1 and (self._open or not self._excerpt or depth == 1):
            self.fail(f"the parent of {name!r} is missing")
        elif not depth and self._has_one_root and RANK_LABEL.match(name):
            self.fail("only this line has a rank's label")
        elif not depth and self._rows and self._has_one_root:
            self.fail(f"{name!r} would be a second top timer, and a StackedTimer has only one")
        elif ("|   " in name and self._promised is None) or re.search(rf":\s+{_TIME}\s+\[\d+\]", name):
            self.fail("other text stands before a timer")
        elif not depth and 0 < self.interruption == self.line - 1:
            self.fail(f"other output interrupts the report, and may have cut the name {name!r}")
        parent = self._open[-1] if self._open else _Level(-1, (), Decimal(0))
        if (path := (*parent.path, name)) in self._paths and not self._excerpt:
            self.fail(f"{name!r} stands twice at the same place")
        if self.damage:
            return True
        self._paths.add(path)
        parent.parts.append(_decimal(timer["mean"]))
        self._open.append(_Level(depth, path, parent.parts[-1]))
        self._rows.append(row := Row(path, {}))
        more = re.findall(rf"([\w ]+?)\s*=\s*({NUMBER})", timer["more"] or "")
        for column, text in (("mean", timer["mean"]), ("calls", timer["calls"]), *more):
            if " " not in column.strip():
                store(row, column.strip(), text)
        drop_unavailable(row, STATISTICS)
        return True

    def _leave(self, depth: int) -> None:
        """Ends the timers from this depth down. Teuchos prints no Remainder below one whose children took no time."""
        while self._open and self._open[-1].depth >= depth:
            if any((level := self._open.pop()).parts):
                self.fail(f"the timers below {level.path[-1]!r} end without their Remainder")

    def _close(self, depth: int, remainder: Decimal) -> None:
        self._leave(depth)
        if self._open and self._open[-1].depth == depth - 1 and self._open[-1].parts:
            self._closed.append(level := self._open.pop())
            level.parts, level.end = [*level.parts, remainder], self.line
        elif self._open or not self._excerpt or depth == 1:
            self.fail("the timers before this Remainder are missing")

    def _check_sums(self) -> None:
        """Each number may be off by half its last digit. A stream drops zeros at the end, unless it is `fixed`."""
        numbers = [n for level in self._closed for n in (level.time, *level.parts) if n.is_finite()]
        digits = max((len(n.as_tuple().digits) for n in numbers), default=0)
        digits = digits if digits > 2 and self._promised is None else _DEFAULT_DIGITS
        places = {int(n.as_tuple().exponent) for n in numbers}
        fixed = min(places) if len(places) == 1 and min(places) < -1 else None
        for level in self._closed:
            terms = [level.time, *level.parts]
            if all(n.is_finite() for n in terms):
                last_places = (
                    n.adjusted() + 1 - digits if fixed is None else fixed for n in terms if n or fixed
                )
                slack = sum(Decimal(5).scaleb(place - 1) for place in last_places) + abs(level.time) / 10**12
                if abs(lost := level.time - sum(level.parts)) > slack:
                    self.fail(f"the timers below {level.path[-1]!r} miss its time by {lost:.3g} s", level.end)

    def finish(self) -> Report:
        self._check_sums()
        if not self._excerpt:
            self._leave(0)
        if len(self._rows) < (1 if self._promised is None else self._promised):
            self.fail("it ends before its last timer")
        return Report.from_tree(self._rows)
