"""Measures a prepared study: what lies between the rounds, the launcher and the store."""

import logging
import os
import time
from contextlib import closing

from perflab.launch.accesses import Accesses
from perflab.launch.invocation import Invocation
from perflab.launch.launcher import Launcher
from perflab.prepare.guard import Guard, contents, edited, overwritten
from perflab.prepare.prepare import exe_path
from perflab.sampling.evidence import BAD
from perflab.sampling.records import Records
from perflab.sampling.rounds import open_points, run_rounds
from perflab.sampling.stopping import WHOLE, Shard
from perflab.store.answer import Answer
from perflab.store.layout import Results
from perflab.store.store import Launch, Writer
from perflab.study.grid import MEANINGFUL
from perflab.study.names import describe

# Slurm ends a job by signalling each of its processes. If the workload's came first, that is no failure to store.
_SIGNAL_DELAY = 0.5
# Parameters of the kernels whose values all share their data and their code.
_SHARING = {*MEANINGFUL, "decomposition", "inner_outer_split", "gpu_block", "halo_depth"} - {"device"}
log = logging.getLogger("perflab")


def invocations(records: Records, results: Results) -> list[Invocation]:
    plan, places = records.plan, {}
    for name, setup in records.prepared.setups.items():
        uses_numba = "numba" in setup.context["libraries"] and not plan.method.kernel  # which have their own
        cache = str(results.cache.absolute() / "numba" / name) if uses_numba else ""
        places[name] = exe_path(results, plan, setup.build), cache
    return [
        Invocation(plan, point, *places[name])
        for point, name in zip(plan.points, records.prepared.points, strict=True)
    ]


def measure(
    records: Records,
    calls: list[Invocation],
    writer: Writer,
    launcher: Launcher,
    cores: int,
    shard: Shard = WHOLE,
) -> None:
    guard, announced = Guard(records.prepared, records.stored.outputs), set(records.stored.units)

    def watched(index: int) -> tuple[Launch, str | None]:
        """Returns the launch, and the name of a file that it read and then changed."""
        before = contents(paths := records.setup(index).data | guard.absent(index, calls[index]))
        with accesses.first_reads(paths) as read:
            launch = launcher.launch(calls[index])
        after = contents({name: paths[name] for name in read})
        return launch, next((name for name in sorted(read) if after[name] != before[name]), None)

    def launching(index: int, warmups: int) -> tuple[Launch, dict[str, object]]:
        call, setup = calls[index], records.setup(index)
        earlier: list[Answer] = []
        for _ in range(1 + warmups):
            launch, consumed = watched(index)
            earlier = launch.answers = [*dict.fromkeys([*earlier, *launch.answers])]
            if launch.status != "ok" or consumed:
                break
        if launch.status == "failed" and "SLURM_JOB_ID" in os.environ:
            time.sleep(_SIGNAL_DELAY)
        guard.require_same_code(setup)
        wrote = guard.created(index, call)
        if consumed:
            raise overwritten(consumed)
        # A file that changes again with one more launch is the workload's own output.
        if changed := guard.changed_data(setup):
            launcher.launch(call)
            if stranger := next(iter({*changed} - {*guard.changed_data(setup)}), None):
                raise edited(stranger)
        guard.outputs.update(wrote, changed)
        units = {name: unit for name, unit in launcher.units.items() if name not in announced}
        announced.update(units)
        return launch, {"wrote": wrote + changed, "units": units}

    with closing(writer), closing(launcher), closing(Accesses()) as accesses:
        run_rounds(records, cores, writer, launching, launcher.end_round, shard)


def warm_caches(records: Records, results: Results, launcher: Launcher, cores: int) -> None:
    """Has a kernel make its data and compile its code, once for all points that share them."""
    if not records.plan.method.kernel:
        return
    calls = invocations(records, results)
    pending = open_points(records, records.weigh(), cores, records.stored.runs + 1, False)
    distinct = {}
    for index in sorted(pending, key=lambda index: calls[index].point.workers):
        point = calls[index].point
        shared = {name: value for name, value in point.values.items() if name not in _SHARING}
        distinct[repr(shared)] = calls[index]
    if distinct:
        log.info(f"{records.plan.study}: preparing data and compiling")
    for call in distinct.values():
        if (launch := launcher.launch(call, only_prepare=True)).status in BAD:
            log.debug(f"{describe(call.point.labels)}: {launch.reason}")  # measuring will record it
