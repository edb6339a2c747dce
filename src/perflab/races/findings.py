"""What a check found, and how it reads."""

import itertools
import linecache
import os
import re
from dataclasses import dataclass, field
from types import CodeType
from typing import NamedTuple

READ, WRITE, ATOMIC, REDUCE = "reads", "writes", "atomically updates", "reduces into"
_ACCEPTANCE = re.compile(r"#\s*perflab: accept race on ([^:#]+)")


class Site(NamedTuple):
    file: str
    line: int
    name: str = ""  # the expression that gives the array
    lines: range = range(0)  # the lines of the statement around it, without the statement's body

    @staticmethod
    def of(code: CodeType) -> "Site":
        """The first line of a function."""
        return Site(code.co_filename, code.co_firstlineno)

    @property
    def statement(self) -> "Site":
        return Site(self.file, self.lines.start or self.line, "", self.lines)

    def __str__(self) -> str:
        path = os.path.relpath(self.file)
        source = linecache.getline(self.file, self.line).strip()
        return f"{self.file if path.startswith('..') else path}:{self.line}: {source}"


NOWHERE = Site("", 0)  # for a finding about a whole run


class Access(NamedTuple):
    site: Site
    verb: str
    element: str
    iteration: int | tuple[int, ...]
    actor: str = "iteration"  # what `iteration` counts; in C, C++ and Fortran that is a thread

    def __str__(self) -> str:
        return f"  {self.actor} {self.iteration} {self.verb} {self.element}\n    {self.site}"


class Race(NamedTuple):
    """Two conflicting accesses, which stand for all conflicts on one array in one loop."""

    one: Access
    other: Access
    loop: Site
    names: tuple[str, ...]  # what the loop calls the array
    note: str = ""

    @property
    def is_accepted(self) -> bool:
        """Whether a comment on the loop's first statement, or directly above it, names the array."""
        lines = linecache.getlines(self.loop.file)
        above = itertools.takewhile(
            lambda line: line.lstrip().startswith("#"), reversed(lines[: self.loop.line - 1])
        )
        text = [*above, *lines[self.loop.line - 1 : max(self.loop.line, self.loop.lines.stop - 1)]]
        listed = (match[1] for line in text if (match := _ACCEPTANCE.search(line)))
        return any(name.strip() in self.names for names in listed for name in names.split(","))

    def __str__(self) -> str:
        within = "" if self.one.site.name in self.names else f", which is in {self.names[0]}"
        note = f"\n  {self.note}" if self.note else ""
        return f"race on {self.one.element}{within}\n{self.one}\n{self.other}{note}"


class Unfollowable(Exception):
    """The rest of the run cannot be checked."""


@dataclass
class Findings:
    races: dict[tuple[Site, str], Race] = field(default_factory=dict)  # by loop and array
    accepted: dict[tuple[Site, str], Race] = field(default_factory=dict)
    false_sharing: dict[Site, tuple[Access, Access]] = field(default_factory=dict)
    unchecked: dict[Site, str] = field(default_factory=dict)
    loops: dict[Site, int] = field(default_factory=dict)  # the most iterations that each had
    unit: str = "parallel loop"  # what `loops` holds
    runs: int = 0  # of a native program, which the verdict counts if it has no OpenMP regions

    def add_race(self, race: Race) -> None:
        (self.accepted if race.is_accepted else self.races).setdefault((race.loop, race.names[0]), race)

    def add_loop(self, site: Site, iterations: int) -> None:
        self.loops[site.statement] = max(iterations, self.loops.get(site.statement, 0))

    def add_unchecked(self, site: Site, why: str) -> None:
        """Keeps the first reason for each line."""
        self.unchecked.setdefault(Site(site.file, site.line), " ".join(why.split()))

    @property
    def exit_status(self) -> int:
        return 1 if self.races else 3 if self.unchecked else 0

    def __str__(self) -> str:
        lines = [*map(str, self.races.values()), *(f"accepted: {race}" for race in self.accepted.values())]
        lines += [
            f"advice: false sharing: threads keep writing to one cache line; pad or privatise it\n{one}\n{other}"
            for one, other in self.false_sharing.values()
        ]
        lines += [
            f"unchecked: {why}\n    {site}" if site.file else f"unchecked: {why}"
            for site, why in self.unchecked.items()
        ]
        loops = (
            _counted(len(self.loops), self.unit)
            if self.loops or not self.runs
            else _counted(self.runs, "run")
        )
        if self.races:
            verdict = f"{_counted(len(self.races), 'race')} in {loops}"
        elif self.unchecked:
            verdict = "no verdict: some of the code is unchecked"
        else:
            verdict = f"clean: 0 races in {loops}, on this input"
        if self.accepted:
            verdict += f" ({_counted(len(self.accepted), 'accepted race')} not counted)"
        return "\n\n".join([*lines, verdict])


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
