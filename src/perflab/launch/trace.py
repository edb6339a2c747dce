"""What was observed of a launch or a build: the reports of all its tracers, put together."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from perflab.launch.child.messages import TraceReport
from perflab.launch.child.uses import FILE, LISTING

HARMED = "it does not work while it is observed, as debuggers and setuid programs do not"


@dataclass(frozen=True)
class Trace:
    """`TraceReport` explains the fields."""

    inputs: set[tuple[str, str]] = field(default_factory=set)
    written: dict[str, None] = field(default_factory=dict)
    consumed: dict[str, bool] = field(default_factory=dict)
    edited: set[str] = field(default_factory=set)
    created: set[str] = field(default_factory=set)
    dated: set[str] = field(default_factory=set)
    extended: set[str] = field(default_factory=set)
    originals: dict[str, bytes | None] = field(default_factory=dict)
    executed: set[str] = field(default_factory=set)
    obstacle: str = ""
    harmed: bool = False
    overhead: float = 0.0
    # These two leave out what the hooks did.
    own_inputs: set[tuple[str, str]] = field(default_factory=set)
    own_created: set[str] = field(default_factory=set)

    @property
    def seen_in_passing(self) -> set[str]:
        """The paths that were not read, and that may have been looked at only because their folder was listed."""
        return {
            path
            for _, path in self.inputs
            if (LISTING, os.path.dirname(path)) in self.inputs and (FILE, path) not in self.inputs
        }


def merged(
    reports: Sequence[TraceReport | None],
    scrub: Callable[[str], str],
    helpers: Sequence[TraceReport | None] = (),
) -> Trace:
    """`reports` are of the ranks, and `helpers` of the hooks and of the parent that a function was forked from."""
    own = [report for report in reports if report]
    every = [*own, *filter(None, helpers)]
    written = {path: None for report in every for path in report["written"]}
    created = {path for report in every for path in report["created"]}
    # A rank that comes later finds what another has just made, such as MPI's shared memory.
    new = {path for report in own for path, text in report["originals"].items() if text is None}
    return Trace(
        # What one rank reads may be what another has just written.
        inputs={
            (kind, path)
            for report in every
            for kind, path in report["inputs"]
            if path not in written or path in report["created"]
            if scrub(path) == path or os.path.lexists(path)  # a program may try its secret as a file's name
        }
        # A hook or another rank may have made the link through which it was read.
        | {
            (kind, target)
            for report in own
            for kind, path in report["inputs"]
            if path in written and os.path.islink(path) and (target := os.path.realpath(path)) not in written
        },
        own_inputs={(kind, path) for report in own for kind, path in report["inputs"]},
        own_created={path for report in own for path in report["created"]},
        written=written,
        consumed={
            path: appends for report in own for path, appends in report["consumed"].items() if path not in new
        },
        edited={path for report in every for path in report["edited"]} - written.keys(),
        created=created,
        dated={path for report in every for path in report["dated"]},
        extended={path for report in every for path in report["extended"]},
        originals={path: text for report in every for path, text in report["originals"].items()},
        executed={path for report in every for path in report["executed"]},
        obstacle=max((report["obstacle"] for report in every), default=""),
        harmed=any(report["harmed"] for report in every),
        overhead=max((report["overhead"] for report in own), default=0.0),
    )
