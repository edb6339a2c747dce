"""Collects the times that a connector of Kokkos Tools leaves behind in one launch, and removes its files."""

import os
import re
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from perflab.files import stamp
from perflab.launch.connectors import WAY_OUT, Connectors
from perflab.launch.invocation import Invocation
from perflab.launch.outcome import BadLaunch
from perflab.launch.output import Output
from perflab.store.launch import Launch
from perflab.timers.reading.kokkos import (
    BEGIN,
    Seconds,
    Unusable,
    is_kernel_times,
    read_kernel_times,
    read_stack,
)

_WRITTEN = re.compile(r"KokkosP: Kernel timing written to (/.*-\d+\.(?:dat|json)) ?$")
_UNLOADED = re.compile(r"dlopen\(.*\) failed with (.*)|Unable to load KokkosP library: (.*)")
_REDUCED = "MPI RANK WITH MAX MEMORY"  # only a report over all ranks has this line
_MARKS = re.compile(f"{BEGIN}|{_REDUCED}|KokkosP|dlopen")
_LONGEST_LINE = 1 << 20  # characters
_CLOCKS_APART = 2.0  # seconds by which a file's date may lag behind the lab's clock
_FOR_RANKS = "use the connector simple-kernel-timer, or a space-time-stack that was built with MPI"


@dataclass
class _Printed:
    """What connectors and Kokkos have said in a launch's output."""

    reports: list[list[str]] = field(default_factory=list)  # of space-time-stack, up to the end of the trees
    unfinished: dict[str, list[str]] = field(
        default_factory=dict
    )  # by the label that a launcher gives a rank
    files: list[Path] = field(default_factory=list)
    are_mixed: bool = False
    is_reduced: bool = False
    loading_error: str = ""

    def read(self, output: Output) -> None:
        for piece in _whole_lines(output):
            if self.unfinished or _MARKS.search(piece):
                for line in piece.split("\n"):
                    self._read_line(line.rstrip())

    def _read_line(self, line: str) -> None:
        if line.endswith(BEGIN):
            label = line.removesuffix(BEGIN)
            self.are_mixed |= label in self.unfinished
            self.unfinished[label] = []
        elif written := _WRITTEN.search(line):
            self.files.append(Path(written[1]))
        elif unloaded := _UNLOADED.search(line):
            self.loading_error = unloaded[1] or unloaded[2]
        self.is_reduced |= _REDUCED in line
        for label, lines in [*self.unfinished.items()] if not line.endswith(BEGIN) else ():
            if f"{line} ".startswith(label):
                lines.append(line[len(label) :])
                if not lines[-1] and lines.count("") == 2:  # each of the two trees ends with an empty line
                    self.reports.append(self.unfinished.pop(label))


def _whole_lines(output: Output) -> Iterator[str]:
    rest = ""
    for text in output.texts():
        piece, newline, rest = (rest[-_LONGEST_LINE:] + text).rpartition("\n")
        if newline:
            yield piece
    if rest:
        yield rest


def with_kokkos_timers(
    start: Callable[[], Launch], invocation: Invocation, folder: Path, output: Output
) -> Launch:
    """Makes a launch by calling `start`, and adds its kernels and regions if the study asks for them."""
    if invocation.plan.method.timers != "kokkos":
        return start()
    times = _Times(invocation, folder)
    try:
        launch = start()
    finally:
        times.collect(output)
    launch.samples |= times.samples(output)
    return launch


class _Times:
    def __init__(self, invocation: Invocation, folder: Path) -> None:
        """Call this before the launch, so that a file of an earlier one is neither read nor removed."""
        self._connectors, self._ranks = Connectors.of(invocation), invocation.point.ranks
        self._connectors.require_usable()
        self._folder, self._started = folder.resolve(), time.time()
        self._before = {path: stamp(path) for path in self._local_files()}
        self._printed = _Printed()
        self._contents: list[bytes] = []
        self._lost: list[Path] = []

    def _local_files(self) -> list[Path]:
        """Returns the files with the kernel timer's names, which it writes even if its output goes elsewhere."""
        name = re.compile(rf"{re.escape(os.uname().nodename)}-\d+\.dat")
        return [self._folder / found for found in os.listdir(self._folder) if name.fullmatch(found)]

    def _is_new(self, path: Path) -> bool:
        if path.parent == self._folder and path in self._before:
            return stamp(path) != self._before[path]
        is_local = path.parent == self._folder and path.name.startswith(f"{os.uname().nodename}-")
        return is_local or path.stat().st_mtime > self._started - _CLOCKS_APART

    def collect(self, output: Output) -> None:
        """Call this after the launch, however it has ended."""
        self._printed.read(output)
        announced = self._printed.files
        for path in dict.fromkeys([*announced, *self._local_files()]):
            content = None
            with suppress(OSError):
                content = path.read_bytes() if self._is_new(path) else None
            if content is not None and (path in announced or is_kernel_times(content)):
                self._contents.append(content)
                with suppress(OSError):
                    path.unlink()
            elif path in announced:
                self._lost.append(path)

    def samples(self, output: Output) -> dict[str, list[float]]:
        """Returns each metric as the mean over the ranks that have it."""
        try:
            processes = self._processes()
        except Unusable as problem:
            raise BadLaunch("failed", f"no Kokkos timers: {output.scrub(str(problem))}") from None
        names = dict.fromkeys(name for seconds in processes for name in seconds)
        return {name: [statistics.fmean(s[name] for s in processes if name in s)] for name in names}

    def _processes(self) -> list[Seconds]:
        printed = self._printed
        if printed.are_mixed:
            raise Unusable(f"the reports of several processes ran into each other; {_FOR_RANKS}")
        if printed.unfinished:
            raise Unusable("its report is cut off; let the program's whole output through")
        if self._lost:
            raise Unusable(f"{self._lost[0]} is gone or is not from this launch; run in a folder that stays")
        if any(path.suffix == ".json" for path in printed.files):
            raise Unusable(f"the kernel timer's JSON form is not read; {WAY_OUT}")
        processes = [read_stack(lines, printed.is_reduced) for lines in printed.reports]
        processes = processes or [*map(read_kernel_times, self._contents)]
        if not processes and printed.loading_error:
            raise Unusable(f"Kokkos cannot load the connector ({printed.loading_error}); {WAY_OUT}")
        if not processes:
            raise Unusable(self._connectors.why_silent())
        expected = 1 if printed.is_reduced else self._ranks or 1
        if len(processes) < expected:
            raise Unusable(
                f"only {len(processes)} of {expected} ranks reported; each must call Kokkos::finalize"
            )
        if len(processes) > expected:
            raise Unusable(
                f"{len(processes)} processes reported where {expected} should; give the number of MPI ranks as "
                "`ranks`, and run other Kokkos programs in `setup` or `before`"
            )
        if not any(processes):
            raise Unusable("the connector saw no kernel and no region; check that the program does its work")
        return processes
