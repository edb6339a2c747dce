"""Interleaved rounds: each launches every open point once, in a shuffled order."""

import random
import secrets
import textwrap
from collections.abc import Callable
from dataclasses import replace

from perflab.sampling.evidence import BAD, Evidence
from perflab.sampling.progress import Progress, duration
from perflab.sampling.records import Records
from perflab.sampling.stopping import WHOLE, Shard, bases, launches_wanted
from perflab.store.store import Launch, Writer
from perflab.study.names import describe

_SHOWN_FAILURES = 10
# Makes a launch of the point with this index, after that many warm-ups; also gives more fields for its line.
Launching = Callable[[int, int], tuple[Launch, dict[str, object]]]


def open_points(
    records: Records, evidence: list[Evidence], cores: int, run: int, out_of_time: bool, shard: Shard = WHOLE
) -> dict[int, int]:
    """The points of the next round, with the launches that each may still need.

    A bad point is closed for the run in which it went bad, and is tried again in the next.
    """
    method = records.plan.method

    def can_launch(index: int) -> bool:
        setback = evidence[index].setback
        closed = setback and (evidence[index].final or setback.run == run)
        return not closed and records.obstacle(index, cores) is None

    wanted = {}
    for index in filter(can_launch, range(len(evidence))):
        spent = out_of_time or records.budgets[index] >= method.sampling.budget
        count = 1 if evidence[index].setback else launches_wanted(method, evidence, index, spent)
        limit = method.sampling.min_launches if spent else method.sampling.max_launches
        if count and (evidence[index].setback or shard.has_room(evidence[index], limit)):
            wanted[index] = count
    for index, count in list(wanted.items()):
        retry = evidence[index].setback  # until that succeeds, there is nothing to compare
        for base in filter(can_launch, bases(evidence[index].point) if not retry else ()):
            wanted[base] = max(count, wanted.get(base, 0))
    return wanted


def run_rounds(
    records: Records,
    cores: int,
    writer: Writer,
    launching: Launching,
    end_round: Callable[[], None],
    shard: Shard = WHOLE,
) -> None:
    plan, stored, sampling = records.plan, records.stored, records.plan.method.sampling
    progress = Progress(plan.study, sampling.budget)
    warm: set[int] = set()
    reported: set[int] = set()
    outputs: dict[int, str] = {}  # of each point's last launch; an answer may prove wrong later
    number, unfinished = stored.last_round, _unfinished(records, cores, writer) if shard == WHOLE else {}

    def report(index: int, launch: Launch | None) -> None:
        if launch and launch.status in BAD and launch.run == writer.run and index not in reported:
            reported.add(index)
            if len(reported) <= _SHOWN_FAILURES:
                ending = textwrap.indent(launch.output or outputs.get(index, ""), "  | ")
                progress.say(
                    f"{describe(plan.points[index].labels)}: {launch.status}: {launch.reason}\n{ending}".strip()
                )

    while True:
        if shard != WHOLE:
            records.refresh()
            writer.run = records.stored.run_of(writer.shared_run)
        evidence = records.weigh()
        for index, item in enumerate(evidence):
            report(index, item.setback)
        out_of_time = progress.elapsed >= sampling.budget
        wanted = unfinished or open_points(records, evidence, cores, writer.run, out_of_time, shard)
        if not wanted:
            break
        number, seed = (
            (number, stored.last_seed) if unfinished else (shard.next_round(number), secrets.randbits(32))
        )
        unfinished = {}
        lacking = [index for index in wanted if len(evidence[index].valid) < sampling.min_launches]
        required = {*lacking, *(base for index in lacking for base in bases(plan.points[index]))}
        progress.begin_round(wanted, sum(sampling.min_launches - len(evidence[i].valid) for i in lacking))
        order = sorted(wanted)
        random.Random(seed).shuffle(order)
        for index in order:
            if index not in required and not evidence[index].setback and progress.elapsed >= sampling.budget:
                continue
            began = progress.elapsed
            launch, more = launching(
                index, 0 if index in warm or not plan.method.command else sampling.warmup
            )
            launch.round, launch.seed, launch.run = number, seed, writer.run
            if launch.status == "ok":
                outputs[index], launch = launch.output, replace(launch, output="")
            writer.add_launch(
                launch, records.keys[index], records.parts(index), ends_round=index == order[-1], **more
            )
            records.histories[index].append(launch)
            progress.launched(index, progress.elapsed - began if index in warm else launch.elapsed)
            warm.add(index)
            report(index, launch)
        end_round()

    if out_of_time and (cut_short := open_points(records, evidence, cores, writer.run, False, shard)):
        writer.add_budget(sampling.budget, [records.keys[index] for index in cut_short])
        progress.say(f"the budget of {sampling.budget:g} s is spent")
    if len(reported) > _SHOWN_FAILURES:
        progress.say(f"and {len(reported) - _SHOWN_FAILURES} more bad points; the summary has their reasons")
    done = f"{progress.launches} launches in {duration(progress.elapsed)}"
    progress.say(done if progress.launches else "nothing to measure")


def _unfinished(records: Records, cores: int, writer: Writer) -> dict[int, int]:
    """What is left of a round that was interrupted. Without it, baselines would be launched once too often."""
    stored = records.stored
    if not stored.interrupted or stored.last_plan != writer.plan:
        return {}
    earlier = [
        [launch for launch in history if launch.round < stored.last_round] for history in records.histories
    ]
    members = open_points(records, records.weigh(earlier), cores, stored.runs, False)
    return {
        index: count
        for index, count in members.items()
        if len(earlier[index]) == len(records.histories[index])
    }
