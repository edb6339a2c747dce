"""The table of Teuchos::TimeMonitor::summarize."""

import re

from perflab.timers.model import STATISTICS, TEUCHOS, Report, Row
from perflab.timers.reading.parser import NUMBER, Parser, drop_unavailable, store

START = r"Timer Name\s{2,}\S|Timer Name\s+(?:Global|Local) time|\s*TimeMonitor results\b"
_COLUMNS = {header: (column, count) for column, (header, count) in TEUCHOS.items()}
_CELL = re.compile(rf"\s({NUMBER})(?:\s*\(({NUMBER})\))?\s*$")


class TableParser(Parser):
    def __init__(self) -> None:
        self._report, self._closed = Report([]), False
        self._headers: list[str] = []

    def take(self, line: str) -> bool:
        if self._closed or (self._headers and "TimeMonitor results" in line and not self._row(line)):
            return False
        if not self._headers:
            if processes := re.search(r"results over (\d+) processor", line):
                self._report.processes = int(processes[1])
            if line.startswith("Timer Name"):
                self._headers = re.findall(r"(Global|Local) time \(num calls\)|(\S+)", line[10:])
                self._headers = ["".join(groups) for groups in self._headers]
                self._report.processes = self._report.processes or (1 if "Global" in self._headers else None)
        elif re.fullmatch(r"={10,}\s*", line):
            self._closed = True
        elif row := self._row(line):  # other lines are rules, or another rank's output
            self._report.timers.append(row)
        return True

    def _row(self, line: str) -> Row | None:
        """From the right, as a name may hold anything."""
        cells = {}
        for header in reversed(self._headers):
            if not (cell := _CELL.search(line, max(0, len(line.rstrip()) - 80))):
                return None
            cells[header], line = cell.groups(), line[: cell.start()]
        if not line.strip():
            return None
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
        return row

    def finish(self) -> tuple[Report, bool]:
        return self._report, self._closed
