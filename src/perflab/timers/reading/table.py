"""The table of Teuchos::TimeMonitor::summarize. Its columns line up, which shows a row that was cut or joined."""

import re

from perflab.timers.counters import is_counter
from perflab.timers.model import STATISTICS, TEUCHOS, Report, Row
from perflab.timers.reading.parser import LOOK_AHEAD, NUMBER, Parser, drop_unavailable, store

_COLUMNS = {header: (column, count) for column, (header, count) in TEUCHOS.items()}
_CELL = re.compile(rf"\s({NUMBER})(?:\s*\(({NUMBER})\))?\s*$")
_HEADER = re.compile(r"\s*Timer Name\s+(?=\S)")


class TableParser(Parser):
    fragment = re.compile(
        rf"(?:\s\s|\|\s){NUMBER}(?![a-z])|(?:\d|^)\s*\({NUMBER}|OverProcs|^[\d.e+-]+\)?\s*$"
    )

    def __init__(self) -> None:
        super().__init__()
        self._report = Report([])
        self._headers: list[str] = []
        self._names: set[str] = set()
        self._indent = 0  # where the header's first column of figures starts
        self._misaligned: list[int] = []  # the lines of the rows that start theirs elsewhere
        self._first = self._end = 0  # the lines of the title or header, and of the closing rule

    def take(self, line: str) -> bool:
        self._first = self._first or self.line
        row, aligned = self._row(line)
        if self._end and not (row and aligned):  # the rule may have been another rank's, so rows may follow
            return self.line - self._end <= LOOK_AHEAD and not self.starts_report(line)
        if row:
            self._add(row, aligned)
        elif re.fullmatch(r"\s*={10,}\s*", line) and self._headers:
            self._end = self.line
        elif header := _HEADER.match(line):
            self._read_header(line, header.end())
        elif self.line == self._first:
            processes = re.search(r"results over (\d+) processor", line)
            self._report.processes = processes and int(processes[1])
        elif not re.fullmatch(r"\s*-*\s*", line):
            return self.pass_over(line)
        return True

    def _read_header(self, line: str, indent: int) -> None:
        if self._headers:
            self.fail("a second header stands inside the table")
        found = re.findall(r"(Global|Local) time \(num calls\)|(\S+)", line[indent:])
        self._headers, self._indent = ["".join(groups) for groups in found], indent
        self._report.processes = self._report.processes or (1 if "Global" in self._headers else None)
        for _, name in found:
            if name and name not in (*_COLUMNS, *STATISTICS) and not is_counter(name):
                self.fail(f"the table has the unknown column {name!r}")

    def _add(self, row: Row, aligned: bool) -> None:
        self._end = 0
        if row.name in self._names:
            self.fail(f"{row.name!r} stands in the table twice")
        if not aligned:
            self._misaligned.append(self.line)
            if re.search(rf"\s\s{NUMBER}(?:\s*\({NUMBER}\))?$", row.name):
                self.fail("this row has more figures than the table has columns")
        if not self.damage:
            self._names.add(row.name)
            self._report.timers.append(row)

    def _row(self, line: str) -> tuple[Row | None, bool]:
        """Reads from the right, as a name may hold anything, and tells whether the row lines up with the header."""
        cells = {}
        for header in reversed(self._headers):
            if not (cell := _CELL.search(line, max(0, len(line.rstrip()) - 80))):
                return None, False
            cells[header], line = cell.groups(), line[: cell.start()]
        if not cells or not line.strip():
            return None, False
        row = Row((line.strip(),), {})
        for header in self._headers:
            whole = header == "Global" or (header == "Local" and len(self._headers) == 1)
            places = (
                [TEUCHOS[c][0] for c in ("min", "mean", "max")] if whole else [header] * (header != "Local")
            )
            for place in places:
                for column, text in zip(_COLUMNS.get(place, (place,)), cells[header], strict=False):
                    store(row, column, text)
        drop_unavailable(row, STATISTICS)
        if "Global" in cells and row.values.get("calls") and "mean" in row.values:
            row.values["per_call"] = row.values["mean"] / row.values["calls"]
        return row, self._indent - 1 in (
            len(line),
            len(line.encode(errors="replace")),
        )  # Teuchos pads by bytes

    def finish(self) -> Report:
        # A table whose spacing was lost altogether can still be read, unless other output falls into it.
        lost_spacing = len(self._misaligned) == len(self._report.timers) > 1 and not self.interruption
        if self._misaligned and not lost_spacing:
            self.fail(
                "this row does not line up with the header, so its name may be cut", self._misaligned[0]
            )
        if not self._end:
            self.fail(
                "the table ends without its closing line" if self._headers else "the table has no header"
            )
        return self._report
