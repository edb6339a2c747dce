"""`perflab timers`."""

import sys
from pathlib import Path

from perflab.errors import LabError, suggest
from perflab.timers.model import STATISTICS
from perflab.timers.reading.scanner import Scanner
from perflab.timers.writers import write


def print_timers(path: Path, form: str, columns: list[str]) -> bool:
    """Returns whether the report was whole."""
    scanner, from_pipe = Scanner(), str(path) == "-"
    try:
        with open(
            sys.stdin.fileno() if from_pipe else path, encoding="utf-8-sig", errors="replace"
        ) as stream:
            while text := stream.read(1 << 20):
                scanner.feed(text)
    except OSError as error:
        raise LabError(f"{path}: {error.strerror}") from None
    if not (found := scanner.finish()):
        raise LabError(
            f"{path}: no timer report: expected a Teuchos table, YAML or StackedTimer tree, in UTF-8"
        )
    known = {*STATISTICS, *(name for row in found.report.timers for name in row.values)}
    for column in columns:
        if column not in known:
            raise LabError(f"--columns: no column {column!r}; {suggest(column, known)}")
    if found.whole or found.report.timers:
        print(write(found.report, form, columns), end="", flush=True)
    remarks = [found.note, f"this is the last of {found.count} reports" * (found.count > 1)]
    remarks.append(
        f"the report is cut off or damaged after {len(found.report.timers)} timers: {found.damage}"
        * (not found.whole)
    )
    for remark in filter(None, remarks):
        print(f"{path}: {remark}", file=sys.stderr)
    return found.whole
