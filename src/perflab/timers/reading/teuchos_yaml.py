"""Teuchos's YAML report, compact or spacious.

No YAML library can read it: Teuchos leaves names such as `a, b` and `it #2` unquoted. But every name is
followed by a block of known statistics, and so is whatever stands between two such blocks.
"""

import re

from perflab.timers.model import TEUCHOS, Report, Row
from perflab.timers.reading.parser import NUMBER, Parser, store

START = r"# Teuchos::TimeMonitor report|Output mode: (?:compact|spacious)"
_KEYS = (
    *(
        "Output mode",
        "Number of processes",
        "Time unit",
        "Statistics collected",
        "Timer names",
        "Total times",
    ),
    *("Call counts", "Approximate quantiles", "Metadata"),
)
_QUOTED = r'"(?:[^"\\]|\\.)*"'
_STATISTIC = re.compile(rf"(\w+): ({NUMBER})")
_COMPACT = re.compile(rf"(?:\{{|, )({_QUOTED}|[^:]+): \{{([^{{}}]*)\}}")
_SPACIOUS = re.compile(r"\n  (\S.*):(?!.)((?:\n    .*)*)")
_TIMES = {header: column for column, (header, _) in TEUCHOS.items()}
_COUNTS = dict(TEUCHOS.values())


def _name(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text[1:-1]) if re.fullmatch(_QUOTED, text) else text


class YamlParser(Parser):
    def __init__(self) -> None:
        self._sections: dict[str, list[str]] = {}
        self._current: list[str] = []

    def take(self, line: str) -> bool:
        key, colon, rest = line.partition(":")
        if colon and key in _KEYS and key not in self._sections:
            self._current = self._sections[key] = [rest.strip()]
        elif line[:2] == "  " and line.strip() and self._sections:
            self._current.append(line.rstrip())
        elif self._sections or not (line.strip() == "---" or re.match(START, line)):
            return (
                not re.match(START, line) and not self._whole()
            )  # another rank's output may fall in between
        return True

    def _text(self, key: str) -> str:
        return "\n".join(self._sections.get(key, ()))

    def _blocks(self, key: str) -> dict[str, dict[str, str]]:
        text = self._text(key)
        entries = (_COMPACT if text[:1] == "{" else _SPACIOUS).findall(text)
        return {_name(name): dict(_STATISTIC.findall(values)) for name, values in entries}

    def _whole(self) -> bool:
        if "Call counts" not in self._sections:
            return False
        times, counts = self._blocks("Total times"), self._blocks("Call counts")
        collected = {*re.findall(r"\w+", self._text("Statistics collected"))}
        if not all(collected <= statistics.keys() for statistics in times.values()):
            return False
        return list(times) == list(counts) and all(
            counts[n] and times[n].keys() & _COUNTS <= counts[n].keys() for n in times
        )

    def finish(self) -> tuple[Report, bool]:
        counts, rows = self._blocks("Call counts"), []
        approximate = {*map(_name, re.findall(_QUOTED, self._text("Approximate quantiles")))}
        for name, times in self._blocks("Total times").items():
            rows.append(Row((name,), {}, name in approximate))
            for header, text in times.items():
                store(rows[-1], _TIMES.get(header, header), text)
            for header, text in counts.get(name, {}).items():
                store(rows[-1], _COUNTS.get(header, header), text)
        processes = self._text("Number of processes")
        report = Report(rows, None, int(processes) if processes.isdecimal() else None)
        if "Metadata" in self._sections:
            import yaml

            try:
                report.metadata = dict(yaml.safe_load(self._text("Metadata")))
            except (yaml.YAMLError, TypeError, ValueError):
                return report, False
        return report, self._whole()
