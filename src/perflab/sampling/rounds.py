"""Interleaved rounds: each launches every open point once, in a shuffled order."""

import random
import secrets
import textwrap
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import NamedTuple

from perflab.sampling.evidence import Evidence
from perflab.sampling.progress import Progress, duration
from perflab.sampling.records import Record, Records
from perflab.sampling.stopping import WHOLE, Shard, launches_wanted, wants_a_profile
from perflab.store.context import Context
from perflab.store.launch import BAD, Kind, Launch
from perflab.store.writing import Writer
from perflab.study.names import describe

_SHOWN_FAILURES = 10


class Made(NamedTuple):
    """A launch that is ready to be stored."""

    launch: Launch
    context: Context
    wrote: Collection[str] = ()


# Yields a point's launches of one round: any observed ones, and last a bad one or one of the given kind.
Launching = Callable[[Record, Kind], Iterator[Made]]


def open_points(
    records: Records, evidence: Mapping[str, Evidence], run: int, out_of_time: bool, shard: Shard = WHOLE
) -> dict[str, int]:
    """Returns the ids of the next round's points, with the launches that each may still need.

    A bad point is closed for the run in which it went bad, and is tried again in the next.
    """
    method = records.plan.method

    def can_launch(name: str) -> bool:
        problem = evidence[name].problem
        is_closed = problem and (evidence[name].final or problem.run == run)
        return not is_closed and records.of[name].obstacle is None

    wanted = {}
    for name in filter(can_launch, evidence):
        spent = out_of_time or records.of[name].budget >= method.sampling.budget
        count = 1 if evidence[name].problem else launches_wanted(method, evidence, name, spent)
        limit = method.sampling.min_launches if spent else method.sampling.max_launches
        if count and (evidence[name].problem or shard.has_room(evidence[name], limit)):
            wanted[name] = count
    for name, count in list(wanted.items()):
        is_retry = evidence[name].problem  # until that succeeds, there is nothing to compare
        for base in filter(can_launch, () if is_retry else evidence[name].point.bases):
            wanted[base] = max(count, wanted.get(base, 0))
    return wanted


def points_to_profile(records: Records, evidence: Mapping[str, Evidence], run: int) -> set[str]:
    """Returns the ids of the points that the next round profiles, with those that their shares are held against."""
    able = {name for name, item in evidence.items() if item.used and not records.of[name].obstacle}
    wanted = {name for name in able if wants_a_profile(records.plan.method, evidence[name], run)}
    return wanted | (able & {evidence[name].point.scaling_base or name for name in wanted})


class Rounds:
    def __init__(self, records: Records, writer: Writer, launching: Launching, shard: Shard = WHOLE) -> None:
        self._records, self._writer, self._launching, self._shard = records, writer, launching, shard
        self._sampling = records.plan.method.sampling
        self._progress = Progress(records.plan.study, self._sampling.budget)
        self._run = records.stored.run_number(writer.header.run)
        self._reported: set[str] = set()

    def run(self, end_round: Callable[[], None] = lambda: None, can_profile: bool = False) -> None:
        records, progress, shard = self._records, self._progress, self._shard
        (number, seed), unfinished = records.stored.last_round, self._unfinished()
        while True:
            if shard != WHOLE:
                records.refresh()
                self._run = records.stored.run_number(self._writer.header.run)
            evidence = records.evidence()
            for name, item in evidence.items():
                self._report(name, item.problem)
            out_of_time = progress.elapsed >= self._sampling.budget
            wanted = unfinished or open_points(records, evidence, self._run, out_of_time, shard)
            profiled = points_to_profile(records, evidence, self._run) if can_profile else set()
            if not wanted and not profiled:
                break
            bad = len(self._reported)
            for _ in range(1 if unfinished or profiled else self._certain_rounds(wanted, evidence)):
                if not unfinished:
                    number, seed = shard.next_round(number), secrets.randbits(32)
                self._round(number, seed, wanted, profiled, evidence)
                end_round()
                if len(self._reported) > bad:
                    break
            unfinished = {}

        if out_of_time and (cut_short := open_points(records, evidence, self._run, False, shard)):
            keys = [
                (records.of[name].key, context) for name in cut_short for context in records.of[name].contexts
            ]
            self._writer.add_budget(self._sampling.budget, keys)
            progress.say(f"the budget of {self._sampling.budget:g} s is spent")
        if (more := len(self._reported) - _SHOWN_FAILURES) > 0:
            progress.say(f"and {more} more bad points; the summary has their reasons")
        done = f"{progress.launches} launches in {duration(progress.elapsed)}"
        done += f", and {progress.profiles} for the profile" * bool(progress.profiles)
        progress.say(done if progress.launches + progress.profiles else "nothing to measure")

    def _certain_rounds(self, wanted: dict[str, int], evidence: Mapping[str, Evidence]) -> int:
        """Weighing all launches after every one of thousands of rounds would take longer than making them."""
        made = [len(evidence[name].valid) for name in wanted]
        lacking = self._sampling.min_launches - max(made)
        return max(1, min(lacking, min(made) // 20)) if self._shard == WHOLE else 1

    def _round(
        self,
        number: int,
        seed: int,
        wanted: dict[str, int],
        profiled: set[str],
        evidence: Mapping[str, Evidence],
    ) -> None:
        progress, least = self._progress, self._sampling.min_launches
        lacking = {
            name: least - len(evidence[name].valid) for name in wanted if len(evidence[name].valid) < least
        }
        required = {*lacking, *(base for name in lacking for base in evidence[name].point.bases)}
        progress.begin_round(wanted, sum(lacking.values()))
        order: list[tuple[str, Kind]] = [(name, "timed") for name in sorted(wanted)]
        order += [(name, "profiled") for name in sorted(profiled)]
        random.Random(seed).shuffle(order)
        for name, kind in order:
            if (
                kind == "timed"
                and name not in required
                and not evidence[name].problem
                and progress.elapsed >= self._sampling.budget
            ):
                continue
            record = self._records.of[name]
            for launch, context, wrote in self._launching(record, kind):
                launch.round, launch.seed, launch.run = number, seed, self._run
                is_last = launch.kind == kind or launch.status != "ok"
                ends_round = is_last and (name, kind) == order[-1]
                self._writer.add_launch(launch, (record.key, record.parts), context, wrote, ends_round)
                if record.launches:  # only the last launch's output is shown if its answer proves wrong
                    record.launches[-1].output *= record.launches[-1].status != "ok"
                self._records.add(record, launch, context.id, context)
                self._report(name, launch)
                if is_last and kind == "timed":
                    progress.launched(name, launch.elapsed)
                elif is_last:
                    progress.profiled(launch.elapsed)
                else:
                    progress.discount(launch.elapsed)

    def _report(self, name: str, launch: Launch | None) -> None:
        if launch and launch.status in BAD and launch.run == self._run and name not in self._reported:
            self._reported.add(name)
            if len(self._reported) <= _SHOWN_FAILURES:
                record = self._records.of[name]
                ending = textwrap.indent(launch.output or record.launches[-1].output, "  | ")
                line = f"{describe(record.point.labels)}: {launch.status}: {launch.reason}"
                self._progress.say(f"{line}\n{ending}".strip())

    def _unfinished(self) -> dict[str, int]:
        """Returns what is left of an interrupted round. Without it, baselines would be launched once too often."""
        records, (number, _) = self._records, self._records.stored.last_round
        if self._shard != WHOLE or records.stored.interrupted_plan != self._writer.header.plan:
            return {}
        members = open_points(records, records.evidence(before_round=number), len(records.stored.runs), False)
        return {
            name: count
            for name, count in members.items()
            if not any(
                x.round == number and (x.kind == "timed" or x.status != "ok")
                for x in records.of[name].launches
            )
        }
