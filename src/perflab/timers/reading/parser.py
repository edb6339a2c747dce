"""What the parsers of all formats share."""

import math
import re
from abc import ABC, abstractmethod

from perflab.timers.model import UNAVAILABLE, Report, Row

NUMBER = rf"(?:~?[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|[-+]?(?:nan|inf)|{UNAVAILABLE}|null)"
TABLE_START = r"\s*Timer Name\s{2,}\S|\s*Timer Name\s+(?:Global |Local |M\w+Over)|\s*TimeMonitor results\b"
TREE_START = r"\*\*\* .*Teuchos::StackedTimer::report"
YAML_START = r"# Teuchos::TimeMonitor report|Output mode: (?:compact|spacious)"
CSV_START = r"name,parent,.*depth,approximate\s*$"
TRACE_START = r'\{"traceEvents": \['
# The labels of `mpiexec -l` and `--tag-output`, of `srun -l`, and of Teuchos's own FancyOStream.
RANK_LABEL = re.compile(r"\[\d+(?:,\d+)?\](?:<std\w+>:)? ?| *\d+: | *p= *\d+(?::| \|) ?")
_ANY_START = re.compile(
    f"(?:{RANK_LABEL.pattern})?(?:{TABLE_START}|{TREE_START}|{YAML_START}|{CSV_START}|{TRACE_START})"
)
LOOK_AHEAD = 20  # lines after what seems to be the end of a report, in which more of it is looked for


class Parser(ABC):
    fragment = re.compile("(?!)")  # finds a piece of one of the format's lines in other text

    def __init__(self) -> None:
        self.line = 0  # the number of the line that is being taken
        self.interruption = 0  # the number of the last line of other output
        self.damage: tuple[int, str] | None = None  # the first faulty line, and what is wrong with it
        self.note = ""  # worth saying about a report that could be read

    @abstractmethod
    def take(self, line: str) -> bool:
        """False if the report ended before this line."""

    @abstractmethod
    def finish(self) -> Report:
        """What was read. Afterwards, `damage` tells whether that is all of the report."""

    def fail(self, reason: str, line: int = 0) -> None:
        if not self.damage or (line or self.line) < self.damage[0]:
            self.damage = line or self.line, reason

    @staticmethod
    def starts_report(line: str) -> bool:
        return bool(_ANY_START.match(line))

    def pass_over(self, line: str) -> bool:
        """Takes a line of other output, which is harmless unless it holds a piece of the report."""
        if self.starts_report(line):
            return False
        if self.fragment.search(line[:10_000]):
            self.fail(f"cannot read {line.strip()[:80]!r}, in which other output may have cut the report")
        if line.strip():
            self.interruption = self.line
        return True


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
