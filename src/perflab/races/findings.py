"""What a check found, and how it reads."""

import linecache
import os
from dataclasses import dataclass, field
from typing import NamedTuple


class Site(NamedTuple):
    file: str
    line: int
    name: str = ""  # the expression that gives the array

    def __str__(self) -> str:
        path = os.path.relpath(self.file)
        source = linecache.getline(self.file, self.line).strip()
        return f"{self.file if path.startswith('..') else path}:{self.line}: {source}"


class Access(NamedTuple):
    site: Site
    verb: str
    element: str
    iteration: int

    def __str__(self) -> str:
        return f"  iteration {self.iteration} {self.verb} {self.element}\n    {self.site}"


class Unfollowable(Exception):
    """The rest of the run cannot be checked."""


@dataclass
class Findings:
    races: dict[frozenset[Site], tuple[Access, Access]] = field(default_factory=dict)
    false_sharing: dict[Site, tuple[Access, Access]] = field(default_factory=dict)
    unchecked: dict[Site, str] = field(default_factory=dict)
    loops: dict[Site, int] = field(default_factory=dict)  # the most iterations that each had

    def __str__(self) -> str:
        lines = [f"race on {one.element}\n{one}\n{other}" for one, other in self.races.values()]
        lines += [
            f"advice: false sharing: threads keep writing to one cache line; pad or privatise it\n{one}\n{other}"
            for one, other in self.false_sharing.values()
        ]
        lines += [f"unchecked: {why}\n    {site}" for site, why in self.unchecked.items()]
        loops = _counted(len(self.loops), "parallel loop")
        if self.races:
            verdict = f"{_counted(len(self.races), 'race')} in {loops}"
        elif self.unchecked:
            verdict = "no verdict: some of the code is unchecked"
        else:
            verdict = f"clean: 0 races in {loops}, on this input"
        return "\n\n".join([*lines, verdict])


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
