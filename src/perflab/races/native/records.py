"""Reads what one run left behind: ThreadSanitizer's reports, and the journal of `observer.c`."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from perflab.races.findings import ATOMIC, READ, WRITE

JOURNAL, REPORTS = "journal", "report"
STACK_FORMAT = "#%n %o %m"
_FRAME = re.compile(r"^\s*#\d+ 0x([0-9a-f]+) (.+)$", re.MULTILINE)
_ACCESS = re.compile(
    r"\s*(?:Previous )?(atomic )?(read|write) of size \d+ at \S+ by (?:main thread|thread T(\d+))",
    re.IGNORECASE,
)
_REPORT = re.compile(r"WARNING: ThreadSanitizer: ([^\n]*?) \(pid=\d+\)\n(.*?)\nSUMMARY:", re.DOTALL)
_CRASH = re.compile(r"(?:ERROR|FATAL): ThreadSanitizer:? ([^\n]*)|ThreadSanitizer: (CHECK failed[^\n]*)")


class Address(NamedTuple):
    module: str  # the path of a program or a library
    offset: int


class RawAccess(NamedTuple):
    verb: str
    thread: int  # in the order in which threads were created, with 0 for the main thread
    stack: tuple[Address, ...]  # the innermost call comes first


class Report(NamedTuple):
    kind: str  # such as "data race"
    accesses: tuple[RawAccess, ...]


class Crash(NamedTuple):
    message: str
    stack: tuple[Address, ...]


class Event(NamedTuple):
    """One line of the journal."""

    kind: str
    amount: int  # of threads or iterations, where 2 stands for two or more
    address: Address


@dataclass(frozen=True)
class Records:
    reports: list[Report]
    crashes: list[Crash]
    events: list[Event]

    @staticmethod
    def read(folder: Path) -> "Records":
        """Leaves out whatever a process that is still running has only begun to write."""
        texts = [path.read_text(errors="replace") for path in sorted(folder.glob(f"{REPORTS}.*"))]
        journal = folder / JOURNAL
        lines = journal.read_text(errors="surrogateescape").split("\n")[:-1] if journal.exists() else []
        return Records(
            [Report(kind, _accesses(body)) for text in texts for kind, body in _REPORT.findall(text)],
            [
                Crash(match[1] or match[2], _stack(text[match.end() :]))
                for text in texts
                if (match := _CRASH.search(text))
            ],
            [
                Event(kind, int(amount, 16), Address(path, int(offset, 16)))
                for kind, amount, offset, path in (line.split(" ", 3) for line in dict.fromkeys(lines))
            ],
        )

    def paths(self, kind: str) -> set[str]:
        """Returns the programs or libraries of one kind of event."""
        return {event.address.module for event in self.events if event.kind == kind}


def _stack(text: str) -> tuple[Address, ...]:
    return tuple(Address(module, int(offset, 16)) for offset, module in _FRAME.findall(text))


def _accesses(report: str) -> tuple[RawAccess, ...]:
    return tuple(
        RawAccess(
            READ if m[2].lower() == "read" else ATOMIC if m[1] else WRITE, int(m[3] or 0), _stack(paragraph)
        )
        for paragraph in report.split("\n\n")
        if (m := _ACCESS.match(paragraph))
    )
