"""Reduces the recordings of one launch to its LaunchProfile."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from perflab.profiling import profile
from perflab.profiling.blame import Amounts, blame
from perflab.profiling.cores import ASLEEP
from perflab.profiling.locating import Codes
from perflab.profiling.names import Role
from perflab.profiling.node import Node, read_notes
from perflab.profiling.profile import LaunchProfile, Timeline
from perflab.profiling.recorder import PERIOD

_TIMELINE_CORES, _TIMELINE_MOMENTS, _TIMELINE_FUNCTIONS = 32, 300, 6
_FEWEST_INSTANTS = 20
_LOCATED = 40  # functions whose source lines are looked up


class Recording(NamedTuple):
    """The folders of one node's ranks, and when the first of them started and the last one ended."""

    folders: list[Path]
    start: float
    end: float


def reduce_recordings(
    recordings: list[Recording], cores: int, ranks: int = 1, calls: int = 1
) -> LaunchProfile:
    """The `cores` and `ranks` are those of one node. Each node has a clock of its own, so each is judged by itself."""
    for folder in (folder for recording in recordings for folder in recording.folders):
        if not (folder / "notes").exists():
            return LaunchProfile(obstacle="the samples of a rank did not arrive")
        if obstacle := read_notes(folder).obstacle:
            return LaunchProfile(obstacle=obstacle)
    codes, timeline, taken, longest = Codes(), None, 0.0, 0.0
    seconds: dict[str, Counter[int]] = defaultdict(Counter)  # by cause and code
    counters: dict[str, Counter[int]] = defaultdict(Counter)
    runners: Counter[int] = Counter()
    for folders, start, end in recordings:
        node = Node(folders, codes, (round(start * 1e9), round(end * 1e9)))
        if len(node.instants) < _FEWEST_INSTANTS:
            return LaunchProfile(
                obstacle=f"a launch must run for {_FEWEST_INSTANTS * PERIOD / 1e6:g} ms to be sampled"
            )
        found = blame(node.grid, node.company(), len(codes.all), cores, ranks)
        each = node.seconds / len(node.instants) / calls
        for cause, amounts in {
            profile.WORK: found.work,
            profile.IMBALANCE: found.idle,
            profile.RUNTIME: found.runtime,
            profile.MPI: np.array([found.mpi]),
            profile.BLOCKED: found.blocked * node.sleepers(found.is_blocked),
        }.items():
            seconds[cause].update(_nonzero(amounts * each))
        for name, events in node.counters.items():
            counters[name].update({code: n * each * 1e9 / PERIOD for code, n in events.items()})
        runners.update(_nonzero(node.runners().astype(float)))
        timeline = timeline or _timeline(node, codes, found.work)
        taken, longest = max(taken, node.taken, node.has_overflowed), max(longest, node.seconds / calls)
    for code in [code for code in seconds[profile.IMBALANCE] if runners[code] == 1]:
        seconds[profile.SERIAL][code] = seconds[profile.IMBALANCE].pop(code)
    # A node whose ranks end early has nothing to run until the others end.
    seconds[profile.BLOCKED][0] += longest * cores * len(recordings) - sum(
        some.total() for some in seconds.values()
    )  # type: ignore[assignment]

    def by_name(amounts: Counter[int]) -> dict[str, float]:
        named: dict[str, float] = Counter()  # type: ignore[assignment]
        for code, amount in amounts.items():
            named[codes.all[code].name] += amount
        return {name: float(f"{amount:.6g}") for name, amount in named.items() if amount > 1e-9 * longest}

    largest = [code for code, _ in sum(seconds.values(), Counter()).most_common(_LOCATED)]
    lines = codes.source_lines(largest)
    return LaunchProfile(
        cores=cores * len(recordings),
        seconds={cause: by_name(amounts) for cause, amounts in seconds.items()},
        lines={codes.all[code].name: lines[code] for code in reversed(largest) if lines[code]},
        counters={name: by_name(events) for name, events in counters.items()},
        timeline=timeline,
        taken=round(taken, 4),
    )


def _nonzero(amounts: Amounts) -> dict[int, float]:
    return {code: amount for code, amount in enumerate(amounts.tolist()) if amount > 0}


def _timeline(node: Node, codes: Codes, work: Amounts) -> Timeline:
    names = (codes.all[code].name for code in np.argsort(-work) if work[code])
    functions = [*dict.fromkeys(names)][:_TIMELINE_FUNCTIONS]
    letters = {name: chr(ord("A") + place) for place, name in enumerate(functions)}
    marks = np.array([letters.get(code.name, profile.OTHER_MARK) for code in codes.all])
    rows, moments = (
        np.linspace(0, count - 1, min(count, most)).round().astype(int)
        for count, most in zip(node.grid.role.shape, (_TIMELINE_CORES, _TIMELINE_MOMENTS), strict=True)
    )
    role, code = (values[np.ix_(rows, moments)] for values in node.grid)
    idle = [profile.ASLEEP_MARK, profile.RUNTIME_MARK, profile.MPI_MARK]
    cells = np.select([role == ASLEEP, role == Role.RUNTIME, role == Role.MPI], idle, marks[code])
    return Timeline(
        node.seconds, [node.cpus[row] for row in rows], functions, ["".join(row) for row in cells]
    )
