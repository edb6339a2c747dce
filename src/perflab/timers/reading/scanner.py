"""Passes over a log of any length, and keeps its last report."""

import re
from dataclasses import dataclass

from perflab.timers.model import Report
from perflab.timers.reading import own_formats, table, teuchos_yaml, tree
from perflab.timers.reading.parser import Parser

_STARTS: dict[str, type[Parser]] = {
    table.START: table.TableParser,
    tree.BANNER: tree.TreeParser,
    teuchos_yaml.START: teuchos_yaml.YamlParser,
    own_formats.CSV_START: own_formats.CsvParser,
    own_formats.TRACE_START: own_formats.TraceParser,
}
# Text with none of these has no start of a report, and is not taken apart into lines.
_HINTS = "Timer Name", "TimeMonitor", "StackedTimer", "|   ", "Output mode: ", "name,parent,", '"traceEvents"'
_RANK_LABEL = re.compile(
    r"\[\d+(?:,\d+)?\](?:<std\w+>:)? ?| *\d+: "
)  # of mpiexec -l, --tag-output and srun -l
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
MAX_REPORT = 64 << 20  # characters


@dataclass(frozen=True)
class Found:
    report: Report
    whole: bool
    note: str
    count: int  # of reports in the log


class Scanner:
    def __init__(self) -> None:
        self._pieces: list[str] = []  # of the line that has not ended yet
        self._previous = self._label = ""
        self._parser: Parser | None = None
        self._found: Found | None = None
        self._size = 0

    def feed(self, text: str) -> None:
        lines, newline, rest = text.rpartition("\n")
        if newline:
            lines, self._pieces = "".join([*self._pieces, lines]), []
            if self._parser or any(hint in lines for hint in _HINTS) or "\N{NO-BREAK SPACE}" in lines:
                for line in lines.split("\n"):
                    self._take(line)
            else:
                self._previous = lines[-4000:].rpartition("\n")[2].rstrip("\r")
        self._pieces = [*self._pieces, rest] if sum(map(len, self._pieces)) < MAX_REPORT else []

    def finish(self) -> Found | None:
        if rest := "".join(self._pieces):
            self._take(rest)
        self._end()
        return self._found

    def _end(self) -> None:
        if self._parser:
            count = self._found.count if self._found else 0
            self._found = Found(*self._parser.finish(), self._parser.note, count + 1)
        self._parser, self._size = None, 0

    def _take(self, line: str) -> None:
        line = _COLOUR.sub("", line).replace("\N{NO-BREAK SPACE}", " ").replace("\t", "    ").rstrip("\r\0")
        if self._parser and line.startswith(self._label.rstrip()):
            self._size += len(line)
            if self._size > MAX_REPORT or not self._parser.take(line[len(self._label) :]):
                self._end()
        if not self._parser and any(hint in line for hint in _HINTS):
            labelled = _RANK_LABEL.match(line)
            for self._label in ["", *([labelled[0]] if labelled else [])]:
                if self._begin(line[len(self._label) :]):
                    break
        self._previous = line

    def _begin(self, line: str) -> bool:
        kind = next((kind for start, kind in _STARTS.items() if re.match(start, line)), None)
        depth = None if kind else tree.timer_depth(line)
        if not kind and not depth:
            return False
        self._parser = (kind or tree.TreeParser)()
        if depth == 1 and tree.timer_depth(root := self._previous.removeprefix(self._label)) == 0:
            self._parser.take(root)  # a tree without a banner shows only at its first child
        self._parser.take(line)
        return True
