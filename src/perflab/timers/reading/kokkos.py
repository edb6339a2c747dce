"""Reads what two connectors of Kokkos Tools leave: space-time-stack's report, and simple-kernel-timer's file."""

import math
import re
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from perflab.timers.harvest import from_report
from perflab.timers.kernel_names import readable
from perflab.timers.model import OWN, REGION, Path, Report, Row

BEGIN = "BEGIN KOKKOS PROFILING REPORT:"
_TOTAL = re.compile(r"TOTAL TIME: (\d+(?:\.\d+)?(?:e[-+]\d+)?) seconds")
_HEADING = re.compile(r"TOP-DOWN TIME TREE:|BOTTOM-UP TIME TREE:|<average time> .*|=+")
# Versions differ in the percentages that follow the first. A region then has a rate, and a kernel has dashes.
_ENTRY = re.compile(
    r"(?P<indent>(?:\|   |    )*)\|-> (?P<seconds>\d\.\d\de(?P<exponent>[-+]\d+)) sec (?P<percent>\d+\.\d)%"
    r"(?: \S+%)+(?: ------| \d\.\d\de[-+]\d+| -?nan| -?inf)? (?P<calls>\d+) (?P<name>.+)"
    r" \[(?P<kind>for|reduce|scan|region|copy)\]"
)
_TIME, _LENGTHS, _FIGURES = struct.Struct("=d"), struct.Struct("=II"), struct.Struct("=QddI")
_REGION_KIND = 3  # the kinds below it are kernels
_SLACK = 1.01  # the kernel timer adds up times that it has each rounded to a microsecond
Seconds = dict[str, float]  # by the name of a metric


class Unusable(ValueError):
    """The connector's result would give wrong times. The message says why."""


@dataclass(frozen=True)
class _Entry:
    path: Path
    seconds: float
    calls: int
    is_region: bool


def read_stack(lines: Sequence[str], is_reduced: bool) -> Seconds:
    """Reads the lines of a report of space-time-stack, from the one after BEGIN to the end of its second tree.

    A report `is_reduced` if the connector has averaged it over the ranks of MPI.
    """
    if not (total := _TOTAL.fullmatch(lines[0])):
        raise Unusable(f"its report is damaged at {lines[0][:80]!r}")
    # The total of a reduced report is the slowest rank's, which is not what the percentages refer to.
    whole, middle = None if is_reduced else float(total[1]), lines.index("")
    top_down, bottom_up = ([*_tree(part, whole)] for part in (lines[1:middle], lines[middle:]))
    places: dict[Path, dict[str, float]] = {}
    for entry in top_down:  # a kernel and a region of one name have a line each
        values = places.setdefault(entry.path, {"mean": 0.0, "calls": 0.0})
        values["mean"] += entry.seconds
        values["calls"] += entry.calls
    report = Report.from_tree([Row(path, values) for path, values in places.items()])
    seconds, calls = from_report(report), {row.name: row.values["calls"] for row in report.timers}
    # The connector may leave out the places at which a kernel is small, but the second tree starts with its sum.
    # That tree is of no use in a reduced report, where its times have been added up over the ranks twice.
    for entry in bottom_up if not is_reduced else ():
        name = entry.path[0]
        if len(entry.path) == 1 and not entry.is_region and entry.calls > calls.get(name, 0):
            for metric in (REGION + name, OWN + name):
                seconds[metric] = max(entry.seconds, seconds.get(metric, 0.0))
    return seconds


def _tree(lines: Sequence[str], whole: float | None) -> Iterator[_Entry]:
    path: Path = ()
    for line in lines:
        if not line or _HEADING.fullmatch(line):
            continue
        if not (match := _ENTRY.fullmatch(line)) or (depth := len(match["indent"]) // 4) > len(path):
            raise Unusable(f"its report is damaged at {line[:80]!r}")
        path = (*path[:depth], readable(match["name"]))
        yield _Entry(path, _seconds(match, whole), int(match["calls"]), match["kind"] == "region")


def _seconds(entry: re.Match[str], whole: float | None) -> float:
    """Returns the middle of the range that both the three digits of the time and its percentage allow."""
    printed, rounding = float(entry["seconds"]), 0.005 * 10.0 ** int(entry["exponent"])
    if whole is None or not printed:
        return printed
    low = max(printed - rounding, (float(entry["percent"]) - 0.05) * whole / 100)
    high = min(printed + rounding, (float(entry["percent"]) + 0.05) * whole / 100)
    return (low + high) / 2 if low <= high else printed


def read_kernel_times(content: bytes) -> Seconds:
    """Reads one process's file of simple-kernel-timer.

    It does not say what lies inside a region, so only the kernels get the times that a figure may stack.
    """
    total, entries = _records(content)
    seconds: Seconds = {}
    for entry in entries:
        name = entry.path[0]
        if not entry.calls and entry.is_region:
            raise Unusable(f"the region {name!r} was open at Kokkos::finalize; close it with popRegion")
        if not entry.calls or entry.seconds > _SLACK * total:
            raise Unusable(
                f"simple-kernel-timer has mistimed {name!r}, as it does if a kernel starts another or a name "
                "stands inside itself; use the connector space-time-stack"
            )
        for metric in (REGION + name, OWN + name)[: 1 if entry.is_region else 2]:
            seconds[metric] = seconds.get(metric, 0.0) + entry.seconds
    return seconds


def is_kernel_times(content: bytes) -> bool:
    """Says whether this is a whole file of simple-kernel-timer."""
    try:
        _records(content)
    except Unusable:
        return False
    return True


def _records(content: bytes) -> tuple[float, list[_Entry]]:
    """The file holds the whole time, and then for each name its lengths, its text and its figures."""
    damaged, entries, place = Unusable("its file of kernel times is cut off or damaged"), [], _TIME.size
    try:
        (total,) = _TIME.unpack_from(content)
        while place < len(content):
            length, name_length = _LENGTHS.unpack_from(content, place)
            start = place + _LENGTHS.size
            calls, seconds, _, kind = _FIGURES.unpack_from(content, start + name_length)
            if length != 4 + name_length + _FIGURES.size or kind > _REGION_KIND or not seconds >= 0:
                raise damaged
            name = readable(content[start : start + name_length].decode(errors="replace"))
            entries.append(_Entry((name,), seconds, calls, kind == _REGION_KIND))
            place = start + name_length + _FIGURES.size
    except struct.error:
        raise damaged from None
    if not 0 <= total < math.inf:
        raise damaged
    return total, entries
