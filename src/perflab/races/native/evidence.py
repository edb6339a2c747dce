"""Turns what the runs of a check left behind into findings."""

import linecache
import os
import re
from collections.abc import Sequence

from perflab.races.findings import NOWHERE, READ, Access, Findings, Race, Site
from perflab.races.native import notes
from perflab.races.native.acceptance import is_accepted
from perflab.races.native.binaries import is_installed
from perflab.races.native.directives import words_of
from perflab.races.native.naming import name_accesses
from perflab.races.native.records import Address, RawAccess, Records, Report
from perflab.races.native.symbols import Frame, Symbols

# These libraries work on the caller's data, and synchronise only in ways that ThreadSanitizer knows.
_TRANSPARENT = re.compile(r"lib(stdc\+\+|c\+\+|c|gfortran)\.so")
_OPAQUE_RUNTIME = re.compile(r"lib(tbb|hpx|qthread)\w*\.so")
_SIGNALS = {"SEGV": "a segmentation fault", "ABRT": "abort()", "FPE": "an arithmetic error"}


class Evidence:
    """Collects the findings of all the builds and runs of one check."""

    def __init__(self) -> None:
        self.findings = Findings(unit="parallel region")
        self._loops: dict[Site, int] = {}  # whether each had one iteration, or more
        self._runs = 0

    def add_notes(self, taken: Sequence[notes.Note], symbols: Symbols) -> None:
        for note in taken:
            if note.kind == notes.UNSEEN:
                self.findings.add_unchecked(symbols.site(note.file, note.line), note.text)
            elif note.kind == notes.UNINSTRUMENTED and not is_installed(note.file):
                self._add_uninstrumented(symbols.original(note.file))

    def add_problem(self, why: str) -> None:
        """Adds a reason to give no verdict that has no source line."""
        self.findings.unchecked.setdefault(NOWHERE._replace(name=why), why)

    def add_races(self, records: Records, symbols: Symbols) -> None:
        if _blindness(records):
            return
        symbols.load(a for report in records.reports for access in report.accesses for a in access.stack)
        for report in records.reports:
            self._add_report(report, symbols)

    def add_run(self, records: Records, symbols: Symbols, subject: str) -> None:
        """`subject` is what to call the run in a sentence."""
        self._runs += 1
        self.add_races(records, symbols)
        if blindness := _blindness(records):
            self.add_problem(blindness)
        for crash in records.crashes:
            cause = _SIGNALS.get(crash.message.split()[0], crash.message)
            if crash.stack and "libarcher" in crash.stack[0].module:
                cause += " inside Archer, which cannot follow this construct"
            elif "memory mapping" in cause:
                cause += "; `sysctl vm.mmap_rnd_bits=28` lets ThreadSanitizer start"
            self._add_at(_own(symbols.frames(crash.stack)), f"{subject} ended with {cause}")
        symbols.load(event.address for event in records.events if event.address.offset)
        for kind, amount, address in records.events:
            if kind in ("region", "loop"):
                self._add_construct(
                    self.findings.loops if kind == "region" else self._loops, amount, address, symbols
                )
        libraries = {os.path.realpath(path) for path in records.paths("library") if os.path.isfile(path)}
        of_mpi = tuple(os.path.dirname(path) for path in libraries if re.search(r"/libmpi(ch)?\.so", path))
        for path in sorted(libraries):
            if not is_installed(path) and not path.startswith(of_mpi) and not symbols.is_instrumented(path):
                self._add_uninstrumented(symbols.original(path))

    def conclude(self) -> Findings:
        findings = self.findings
        for site in (site for site, threads in findings.loops.items() if threads < 2):
            findings.add_unchecked(site, "this parallel region never had two threads")
        for site in (site for site, iterations in self._loops.items() if iterations < 2):
            findings.add_unchecked(site, "this loop never had two iterations")
        findings.races, findings.accepted = (
            dict(sorted(findings.races.items())),
            dict(sorted(findings.accepted.items())),
        )
        findings.runs = self._runs
        return findings

    def _add_construct(self, most: dict[Site, int], amount: int, address: Address, symbols: Symbols) -> None:
        if frames := symbols.frames([address]):
            most[frames[0].site] = max(amount, most.get(frames[0].site, 0))
        elif amount > 1 and "libomp" not in address.module and not symbols.is_instrumented(address.module):
            self._add_uninstrumented(symbols.original(address.module))

    def _add_uninstrumented(self, path: str) -> None:
        self.add_problem(
            f"{path} is not instrumented, so its races cannot be seen; build it from its sources"
        )

    def _add_at(self, frames: Sequence[Frame], why: str) -> None:
        if frames:
            self.findings.add_unchecked(frames[0].site, why)
        else:
            self.add_problem(why)

    def _add_report(self, report: Report, symbols: Symbols) -> None:
        if any(_is_a_librarys_own(access, symbols) for access in report.accesses):
            return
        sides = [(access, _own(symbols.frames(access.stack))) for access in report.accesses]
        if (
            not report.kind.startswith("data race")
            or len(sides) != 2
            or not all(frames for _, frames in sides)
        ):
            known = next((frames for _, frames in sides if frames), [])
            self._add_at(known, f"ThreadSanitizer reported a {report.kind} that cannot be shown as two lines")
            return
        sides.sort(
            key=lambda side: (side[0].verb == READ, side[1][0].site[:2], side[1][0].column, side[0].thread)
        )
        (write, one), (second, other) = sides
        if _fills_a_new_task(one[0].site) or (second.verb != READ and _fills_a_new_task(other[0].site)):
            return
        named = name_accesses(one[0], other[0], second.verb)
        race = Race(
            Access(one[0].site._replace(name=named.names[0]), write.verb, named.one, write.thread, "thread"),
            Access(other[0].site, second.verb, named.other, second.thread, "thread"),
            one[0].site,
            named.names,
        )
        first, last = sorted([one[0].site, other[0].site], key=lambda site: site[:2])
        key = first, f"{last.file}:{last.line:09} {named.names[0]}"
        if is_accepted(named.names, [frame.site for frame in one], [frame.site for frame in other]):
            if key not in self.findings.races:
                self.findings.accepted.setdefault(key, race)
        else:
            self.findings.accepted.pop(key, None)
            self.findings.races.setdefault(key, race)


def _own(frames: list[Frame]) -> list[Frame]:
    """Leaves out the system's headers, so that a race in std::vector is shown at the user's call."""
    return [frame for frame in frames if not is_installed(frame.site.file)] or frames


def _fills_a_new_task(write: Site) -> bool:
    """Whether a write sets a task up. The runtime reuses the memory of finished tasks, unseen by the sanitizer."""
    return words_of(linecache.getline(write.file, write.line))[:1] == ["task"]


def _is_a_librarys_own(access: RawAccess, symbols: Symbols) -> bool:
    """Whether an uninstrumented library such as MPI made the access, by calling a function such as memcpy."""
    if len(access.stack) < 2 or symbols.frames(access.stack[:1]):
        return False
    caller = access.stack[1].module
    return not symbols.is_instrumented(caller) and not _TRANSPARENT.match(os.path.basename(caller))


def _blindness(records: Records) -> str:
    """Says why ThreadSanitizer did not see how the threads synchronise, in which case its reports mean nothing."""
    if records.paths("openmp") - records.paths("archer"):
        return "Archer did not start, so OpenMP's barriers and locks could not be seen"
    for name in map(os.path.basename, sorted(records.paths("library"))):
        if _OPAQUE_RUNTIME.match(name):
            return f"ThreadSanitizer cannot see how {name} synchronises its threads"
    return ""
