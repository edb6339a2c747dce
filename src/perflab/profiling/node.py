"""Reads what the recorders of one node's ranks wrote, and lays it out as a grid of cores and instants."""

import json
import marshal
from collections import Counter
from pathlib import Path

import numpy as np

from perflab.profiling.blame import Amounts, Company, Grid
from perflab.profiling.cores import Core, Mask, Spans, activity
from perflab.profiling.locating import KERNEL, UNKNOWN, Codes, Locator
from perflab.profiling.names import Role
from perflab.profiling.recorder import PERIOD, Notes
from perflab.profiling.records import SWITCHED_OUT, Integers, Processes, read_samples, stacks_of_sleepers

# Of the samples that two cores took at about the same moment, only the closest pairs are used, but this many at least.
_SAME_MOMENT, _FEWEST_PAIRS = PERIOD // 12, 300


def read_notes(folder: Path) -> Notes:
    return Notes(*marshal.loads((folder / "notes").read_bytes()))


class Node:
    def __init__(self, folders: list[Path], codes: Codes, lifetime: tuple[int, int]) -> None:
        """`lifetime` is when the first of the node's ranks started and the last one ended."""
        self._codes, self._notes = codes, [read_notes(folder) for folder in folders]
        self.has_overflowed = any(notes.has_overflowed for notes in self._notes)
        self.cpus = sorted({cpu for notes in self._notes for cpu in notes.periods})
        # A rank that has not started yet, or has ended, leaves nothing unrecorded.
        gaps = [[(a[1], b[0]) for a, b in zip(n.spans, n.spans[1:], strict=False)] for n in self._notes]
        any_kept = Spans.covered([notes.spans for notes in self._notes], 1)
        unkept = Spans.covered(gaps, 1)
        between = [*zip([0, *unkept.ends.tolist()], [*unkept.starts.tolist(), 2**62], strict=True)]
        self._recorded = Spans.covered([any_kept.pairs(), between], 2)
        calls = [json.loads(path.read_bytes()) for folder in folders for path in folder.glob("calls")]
        wanted = Spans.covered(calls or [[lifetime]], 1)
        self.seconds = float((wanted.ends - wanted.starts).sum()) / 1e9
        self._counted = Spans.covered([self._recorded.pairs(), wanted.pairs()], 2)

        self._processes = Processes()
        for folder, notes in zip(folders, self._notes, strict=True):
            for cpu in notes.periods:
                self._processes.read(folder / f"maps-{cpu}", cpu)
        self._locator = Locator(codes, self._processes, folders)
        self.counters: dict[str, Counter[int]] = {}  # the events of each hardware counter, by code
        self._work: Counter[tuple[int, int]] = Counter()  # the working samples, by code and thread
        self._cores = [self._read_core(folders, cpu) for cpu in self.cpus]

        self.instants = self._counted.instants(PERIOD)
        shape = len(self.cpus), len(self.instants)
        self.grid, self.taken = Grid(np.empty(shape, np.int8), np.empty(shape, np.int32)), 0.0
        changes = []
        for row, core in enumerate(self._cores):
            found = activity(core, self.instants, self._recorded, self._counted)
            self.grid.role[row], self.grid.code[row] = found.role, found.code
            self.taken = max(self.taken, float(found.is_taken.sum()) / max(1, len(self.instants)))
            changes.append(found.changes)
        self._changes = (every := np.concatenate(changes, 1))[:, np.argsort(every[0])]

    def _read_core(self, folders: list[Path], cpu: int) -> Core:
        exits, starts = self._processes.exits.get(cpu, []), self._processes.starts.get(cpu, [])
        samples = [np.zeros((3, 0), np.int64)]
        switches = [np.array([exits + starts, [SWITCHED_OUT] * len(exits) + [0] * len(starts)], np.int64)]
        for folder, notes in zip(folders, self._notes, strict=True):
            for chunk in read_samples(folder / f"samples-{cpu}") if cpu in notes.periods else ():
                role, code = self._locator.charge(chunk.samples)
                role[role == Role.CHILD] = Role.WORK
                works = (role == Role.WORK) & (self._counted.number_of(chunk.samples.time) >= 0)
                is_clock = ~np.isin(chunk.event, [*notes.counters])
                for number in np.unique(chunk.event[~is_clock]).tolist():
                    name, period = notes.counters[number]
                    found = _tally(code[works & (chunk.event == number)])
                    self.counters.setdefault(name, Counter()).update(
                        {c: n * period for c, n in found.items()}
                    )
                both = _tally((code << 32 | chunk.samples.thread)[works & is_clock])
                self._work.update({divmod(key, 1 << 32): count for key, count in both.items()})
                samples.append(np.stack([chunk.samples.time, role, code])[:, is_clock])
                switches.append(np.stack([chunk.switch_time, chunk.switch_flags]))
        time, role, code = (every := np.concatenate(samples, 1))[:, np.argsort(every[0], kind="stable")]
        period = next(notes.periods[cpu] for notes in self._notes if cpu in notes.periods)
        return Core(
            period, time.copy(), role.astype(np.int8), code.astype(np.int32), *np.concatenate(switches, 1)
        )

    def runners(self) -> Integers:
        """Counts, by code, the threads that ran it. Threads that follow each other on one core count as one."""
        size = len(self._codes.all)
        threads = np.bincount([code for code, _ in self._work], minlength=size)
        rows = (np.bincount(c[r == Role.WORK], minlength=size) > 0 for r, c in zip(*self.grid, strict=True))
        cores: Integers = np.sum([*rows], 0)
        threads[KERNEL] = cores[KERNEL]
        return np.minimum(threads, cores)

    def company(self) -> Company:
        time = np.concatenate([core.time for core in self._cores])
        order = np.argsort(time, kind="stable")
        order = order[self._counted.number_of(time[order]) >= 0]
        works = np.concatenate([core.role == Role.WORK for core in self._cores])[order]
        code = np.concatenate([core.code for core in self._cores])[order]
        row = np.repeat(np.arange(len(self._cores)), [len(core.time) for core in self._cores])[order]
        gaps = np.diff(time := time[order])
        near = np.flatnonzero((gaps < _SAME_MOMENT) & (np.diff(row) != 0))
        near = near[np.argsort(gaps[near])[: max(_FEWEST_PAIRS, len(near) // 32)]]
        one, other = np.concatenate([near, near + 1]), np.concatenate([near + 1, near])
        one, other = one[works[one]], other[works[one]]
        running = np.cumsum(np.append(0, self._changes[1]))[
            np.searchsorted(self._changes[0], time[works], "right")
        ]
        return Company(code[works], running, code[one], ~works[other])

    def sleepers(self, is_blocked: Mask) -> Amounts:
        """Returns the share of the blocked time that each code slept through.

        Of the threads that sleep at one moment, the one that works most at other times is the one that is missed.
        """
        stacks = stacks_of_sleepers([row for notes in self._notes for row in notes.sleepers])
        role, code = self._locator.charge(stacks)
        nearest = np.minimum(np.searchsorted(self.instants, stacks.time), len(self.instants) - 1)
        # Looking may itself keep the last running thread off its core for an instant.
        counts = (self._counted.number_of(stacks.time) >= 0) & is_blocked[nearest] & is_blocked[nearest - 1]
        effort: Counter[int] = Counter()
        for (_, thread), samples in self._work.items():
            effort[thread] += samples
        missed: dict[int, tuple[int, int]] = {}
        for row in np.flatnonzero(counts).tolist():
            is_own = (
                role[row] == Role.WORK
                and code[row] != UNKNOWN
                and self._codes.all[code[row]].role == Role.WORK
            )
            is_own &= effort[int(stacks.thread[row])] > 0 or stacks.thread[row] == stacks.pid[row]
            candidate = (effort[int(stacks.thread[row])], int(code[row])) if is_own else (-1, 0)
            moment = round(int(stacks.time[row]) / (10 * PERIOD))
            missed[moment] = max(candidate, missed.get(moment, candidate))
        found = np.bincount([code for _, code in missed.values()] or [0], minlength=len(self._codes.all))
        shares: Amounts = found / found.sum()
        return shares


def _tally(keys: Integers) -> dict[int, int]:
    distinct, counts = np.unique(keys, return_counts=True)
    return dict(zip(distinct.tolist(), counts.tolist(), strict=True))
