"""Teuchos's YAML report, compact or spacious.

No YAML library can read it: Teuchos leaves names such as `a, b` and `it #2` unquoted. But every name is
followed by a block of known statistics, and so is whatever stands between two such blocks.
"""

import re

from perflab.timers.model import TEUCHOS, Report, Row
from perflab.timers.reading.parser import NUMBER, YAML_START, Parser, store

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
_ITEM = re.compile(rf"  - .+|  \S.*:|    \w+: {NUMBER}")
_COMMENT = re.compile(rf"^(    \w+: {NUMBER})\s+#.*")  # only after a figure, as a name may hold a #
_TIMES = {header: column for column, (header, _) in TEUCHOS.items()}
_COUNTS = dict(TEUCHOS.values())


def _name(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text[1:-1]) if re.fullmatch(_QUOTED, text) else text


class YamlParser(Parser):
    fragment = re.compile(r"Over(?:Procs|CallCounts)|^[\d.e+-]+\s*$")

    def __init__(self) -> None:
        super().__init__()
        self._sections: dict[str, list[str]] = {}
        self._starts: dict[str, int] = {}  # the first line of each section
        self._key = ""

    def take(self, line: str) -> bool:
        line = _COMMENT.sub(r"\1", line)
        key, colon, rest = line.partition(":")
        if colon and key in _KEYS and key not in self._sections:
            self._key, self._sections[key], self._starts[key] = key, [rest.strip()], self.line
        elif self._continues(line.rstrip()):
            self._sections[self._key].append(line.rstrip())
        elif self._sections or not (line.strip() == "---" or re.match(YAML_START, line)):
            return bool(self.damage or self._fault()) and self.pass_over(line)
        return True

    def _continues(self, line: str) -> bool:
        if (
            self._key == "Call counts" and line[2:3] != " "
        ):  # the log may go on with an indented line of its own
            return line[:2] == "  " and line in self._sections.get("Total times", ())
        return (
            bool(self._key) and line[:2] == "  " and (self._key == "Metadata" or bool(_ITEM.fullmatch(line)))
        )

    def _text(self, key: str) -> str:
        return "\n".join(self._sections.get(key, ()))

    def _entries(self, key: str) -> list[tuple[str, str]]:
        """Each name as it is written, and the text of its statistics."""
        text = self._text(key)
        return (_COMPACT if text[:1] == "{" else _SPACIOUS).findall(text)

    def _blocks(self, key: str) -> dict[str, dict[str, str]]:
        return {_name(name): dict(_STATISTIC.findall(values)) for name, values in self._entries(key)}

    def _fault(self) -> tuple[str, str] | None:
        """The section in which the report first disagrees with itself, and how. It lists each timer three times."""
        if "Call counts" not in self._sections or "Total times" not in self._sections:
            return self._key, "the report lacks its total times or its call counts"
        if (unit := self._text("Time unit") or "s") != "s":
            return "Time unit", f"the time unit is {unit!r}, and only s is known"
        if not re.fullmatch(r"\d*|null", self._text("Number of processes")):
            return "Number of processes", "the number of processes is not a number"
        names = [name for name, _ in self._entries("Total times")]
        listings = f"[{', '.join(names)}]", "\n  - ".join(["", *names])
        if "Timer names" in self._sections and self._text("Timer names") not in listings:
            return "Total times", "the timers under 'Total times' are not those under 'Timer names'"
        if names != [name for name, _ in self._entries("Call counts")]:
            return "Call counts", "the timers under 'Call counts' are not those under 'Total times'"
        collected = {*re.findall(r"\w+", self._text("Statistics collected"))}
        counted = collected & {*_COUNTS} or {TEUCHOS["mean"][0]}
        for key, wanted in ("Total times", collected), ("Call counts", counted):
            for name, values in self._entries(key):
                found = [_STATISTIC.fullmatch(part.strip()) for part in re.split(",|\n", values.strip())]
                if sorted(match[1] if match else "" for match in found) != sorted(wanted):
                    return (
                        key,
                        f"the figures of {_name(name)!r} under {key!r} are not those that were collected",
                    )
        return None

    def finish(self) -> Report:
        if fault := self._fault():
            self.fail(fault[1], self.interruption or self._starts.get(fault[0], 0))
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
                self.fail("the metadata is not valid YAML", self._starts["Metadata"])
        return report
