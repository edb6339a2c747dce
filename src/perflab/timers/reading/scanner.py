"""Passes over a log of any length, and keeps its last report."""

import re
from collections import deque
from dataclasses import dataclass

from perflab.timers.model import Report
from perflab.timers.reading import own_formats, parser, table, teuchos_yaml, tree
from perflab.timers.reading.parser import Parser

_STARTS: dict[str, type[Parser]] = {
    parser.TABLE_START: table.TableParser,
    parser.TREE_START: tree.TreeParser,
    parser.YAML_START: teuchos_yaml.YamlParser,
    parser.CSV_START: own_formats.CsvParser,
    parser.TRACE_START: own_formats.TraceParser,
}
# Text with none of these has no part of a report, and is not taken apart into lines.
_HINTS = (
    *("Timer Name", "TimeMonitor", "StackedTimer", "|   ", "Output mode: ", "name,parent,", '"traceEvents"'),
    *("OverProcs", "(num calls)", "*** Timers in", "all ***"),
)
# Outside a report, these show one whose start was lost. An earlier report must not stand in for it.
_STRAY = re.compile(
    r"M\w+OverProcs(?::|\s+M|\s*\|)|time \(num calls\)|\|   Remainder:|results over \d+ processor"
    r"|^\*\*\* Timers in|\d in all \*\*\*"
)
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
MAX_REPORT = 64 << 20  # characters


@dataclass(frozen=True)
class Found:
    report: Report
    damage: str  # the line at which the report is cut off or damaged, and how; empty if it is whole
    note: str
    count: int  # of reports in the log

    @property
    def whole(self) -> bool:
        return not self.damage


class _StrayParser(Parser):
    """Stands for a report whose start is missing or not understood."""

    def take(self, line: str) -> bool:
        self.fail("this is part of a report whose start is missing, or whose layout or prefix is not known")
        return self.pass_over(line)

    def finish(self) -> Report:
        return Report([])


def _clean(line: str) -> str:
    return _COLOUR.sub("", line).replace("\N{NO-BREAK SPACE}", " ").replace("\t", "    ").rstrip("\r\0")


class Scanner:
    def __init__(self) -> None:
        self._pieces: list[str] = []  # of the line that has not ended yet
        self._previous, self._label = deque(["", ""], maxlen=2), ""
        self._parser: Parser | None = None
        self._found: Found | None = None
        self._size = self._line = 0

    def feed(self, text: str) -> None:
        lines, newline, rest = text.rpartition("\n")
        if newline:
            lines, self._pieces = "".join([*self._pieces, lines]), []
            if self._parser or any(hint in lines for hint in _HINTS) or "\N{NO-BREAK SPACE}" in lines:
                for line in lines.split("\n"):
                    self._take(line)
            else:
                self._previous += map(_clean, lines[-4000:].rsplit("\n", 2))
                self._line += lines.count("\n") + 1
        self._pieces = [*self._pieces, rest] if sum(map(len, self._pieces)) < MAX_REPORT else []

    def finish(self) -> Found | None:
        if rest := "".join(self._pieces):
            self._pieces = []
            self._take(rest)
        self._end()
        return self._found

    def _end(self) -> None:
        if reader := self._parser:
            report, count = reader.finish(), self._found.count if self._found else 0
            damage = "line {}: {}".format(*reader.damage) if reader.damage else ""
            self._found = Found(report, damage, reader.note, count + 1)
        self._parser, self._size = None, 0

    def _take(self, line: str) -> None:
        line, self._line = _clean(line), self._line + 1
        if self._parser and not self._continue(self._parser, line):
            self._end()
        if not self._parser and any(hint in line for hint in _HINTS):
            self._begin(line)
        self._previous.append(line)

    def _continue(self, reader: Parser, line: str) -> bool:
        """False if the report ended before this line."""
        reader.line, label, self._size = self._line, self._label.strip(), self._size + len(line)
        if self._size > MAX_REPORT:
            return False
        if line.startswith(self._label) or line.strip() == label:
            return reader.take(line[len(self._label) :])
        other = parser.RANK_LABEL.match(line)
        if other and not label.startswith(other[0].strip()) and label not in line[other.end() :]:
            return not (reader.damage and reader.starts_report(line))
        return reader.pass_over(line)

    def _begin(self, line: str) -> None:
        labelled = parser.RANK_LABEL.match(line)
        for label in ["", *([labelled[0]] if labelled else [])]:
            text = line[len(label) :]
            kind = next((kind for start, kind in _STARTS.items() if re.match(start, text)), None)
            depth = None if kind else tree.timer_depth(text)
            if kind or depth:
                # A table's title is centred, so a space after the label may belong to either.
                self._label = label.rstrip() if kind is table.TableParser else label
                self._parser = (kind or tree.TreeParser)()
                before, root = (previous.removeprefix(label) for previous in self._previous)
                if (
                    depth == 1 and tree.timer_depth(root) == 0
                ):  # without a banner, a tree shows at its first child
                    self._parser.line = self._line - 1
                    self._parser.take(root)
                    if tree.timer_depth(before) == 0:
                        self._parser.fail(
                            "without a banner, it is not clear where the tree starts", self._line - 2
                        )
                break
        else:
            if not _STRAY.search(line):
                return
            self._parser, self._label = _StrayParser(), ""
        self._parser.line = self._line
        self._parser.take(line[len(self._label) :])
