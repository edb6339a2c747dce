"""The two formats that Teuchos lacks: our CSV, and our Chrome trace."""

import csv
import json
import re

from perflab.spreadsheet import unescaped
from perflab.timers.model import Path, Report, Row, in_tree_order
from perflab.timers.reading.parser import LOOK_AHEAD, NUMBER, Parser, store


class CsvParser(Parser):
    def __init__(self) -> None:
        super().__init__()
        self._header: list[str] = []
        self._rows: list[Row] = []
        self._nested = False
        self._end = 0  # the first line that is not a row

    def take(self, line: str) -> bool:
        cells = next(csv.reader([line[:100_000]]), [])
        if not self._header:
            self._header = cells
            return True
        if len(cells) != len(self._header) or cells[-1].lower() not in ("true", "false"):
            if self.starts_report(line):
                return False
            if len(cells) > 1 and (not self._end or cells[-1].lower() in ("true", "false")):
                self.fail("this row is not whole")
            self._end = self._end or self.line
            return self.line - self._end < LOOK_AHEAD
        if self._end:
            self.fail("other output interrupts the rows", self._end)
        record = dict(zip(self._header, cells, strict=True))
        depth, name = record.pop("depth"), unescaped(record.pop("name"))
        self._nested |= depth.isdecimal()
        above = self._rows[-1].path[: int(depth)] if self._rows and depth.isdecimal() else ()
        self._rows.append(Row((*above, name), {}, record.pop("approximate").lower() == "true"))
        if unescaped(record.pop("parent")) != "".join(above[-1:]):
            self.fail(f"the parent of {name!r} is missing")
        for column, text in record.items():
            if re.fullmatch(NUMBER, text):
                store(self._rows[-1], column, text)
        return True

    def finish(self) -> Report:
        return Report.from_tree(self._rows) if self._nested else Report(self._rows)


class TraceParser(Parser):
    def __init__(self) -> None:
        super().__init__()
        self._text = ""

    def take(self, line: str) -> bool:
        self._text, first = self._text or line, not self._text
        return first

    def finish(self) -> Report:
        try:
            events = json.loads(self._text)["traceEvents"]
            calls = [
                (
                    e["pid"],
                    e["tid"],
                    round(e["ts"] * 1e3),
                    -round(e["dur"] * 1e3),
                    k,
                    e["name"],
                    e.get("args", {}).get("inside"),
                )
                for k, e in enumerate(events)
                if e["ph"] == "X"
            ]
        except (ValueError, KeyError, TypeError):
            self.fail("the trace is not whole")
            return Report([])
        durations: dict[Path, dict[int, list[int]]] = {}
        open_calls: list[tuple[tuple[int, int], int, str]] = []
        for rank, track, start, minus_length, _, name, inside in sorted(calls):
            open_calls = [call for call in open_calls if call[0] == (rank, track) and call[1] > start]
            open_calls.append(((rank, track), start - minus_length, name))
            # Without the names of its parents, a call stands below the calls round it on its track.
            path = tuple(call[2] for call in open_calls) if inside is None else (*inside, name)
            durations.setdefault(path, {}).setdefault(rank, []).append(-minus_length)
        rows = []
        for path in in_tree_order(durations):
            if path not in durations:  # a parent that was still open
                rows.append(Row(path, {"calls": 0}))
                continue
            totals, count = (
                [sum(own) / 1e9 for own in durations[path].values()],
                sum(map(len, durations[path].values())),
            )
            values = {
                "calls": count / len(totals),
                "min": min(totals),
                "mean": sum(totals) / len(totals),
                "max": max(totals),
            }
            rows.append(Row(path, values))
        return Report.from_tree(rows, len({event["pid"] for event in events}))
