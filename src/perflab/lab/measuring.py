"""Makes a point's launches of a round: an observed one if need be, warm-ups, and then the timed or profiled one."""

import logging
import os
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from perflab.errors import LabError
from perflab.lab.setups import Setup
from perflab.launch import mpi
from perflab.launch.child.uses import FILE
from perflab.launch.launcher import Launcher
from perflab.launch.sampled import cores_per_node
from perflab.launch.trace import HARMED, Trace
from perflab.prepare.dependencies import Inspector, why_unobserved
from perflab.prepare.guard import Guard
from perflab.prepare.prepare import Prepared, PreparedPoint
from perflab.profiling.recorder import kept_share
from perflab.sampling.records import Record
from perflab.sampling.rounds import Made
from perflab.store.answer import Answer
from perflab.store.context import Context, Dependencies
from perflab.store.launch import Kind, Launch

# Slurm ends a job by signalling each of its processes. If the workload's came first, that is no failure to store.
_SIGNAL_DELAY = 0.5
# A launch that was held up for less than this share of its time counts as timed, less what it was held up for.
# So a long job without a warm-up is not run an extra time.
_NEGLIGIBLE = 0.01
log = logging.getLogger("perflab")


class Measurer:
    def __init__(
        self,
        prepared: Prepared,
        launcher: Launcher,
        inspector: Inspector,
        setups: Mapping[str, Setup],
        run: str,
        is_wrong: Callable[[str], bool],
    ) -> None:
        """`is_wrong` tells whether a point has given a wrong answer, which is then all that is said against it."""
        self._is_wrong = is_wrong
        self._prepared, self._launcher, self._inspector, self._run = prepared, launcher, inspector, run
        self._guard, self._setups = Guard(inspector), setups
        self._warm: dict[str, int] = {}  # the launches that each point has had in this run
        self._observations: dict[str, int] = {}
        self._has_warned = False

    def launches(self, record: Record, kind: Kind) -> Iterator[Made]:
        """The caller adds each launch to the record before it asks for the next."""
        point, name = self._prepared.points[record.point.id], record.point.id
        if not self._launcher.observes:
            record.context = Context(point.settings, Dependencies(unobserved_in=self._run))
        while not record.context:
            self._warm[name] = self._warm.get(name, 0) + 1
            yield (made := self._observed(point, may_time=kind == "timed"))
            if made.launch.kind == "timed" or made.launch.status != "ok":
                return
        answers: dict[Answer, None] = {}
        while True:
            self._warm[name] = self._warm.get(name, 0) + 1
            is_warm = self._warm[name] > point.workload.warmup_launches
            launch, _ = self._launch(
                point, False, _share_to_sample(record) if is_warm and kind == "profiled" else 0.0
            )
            answers |= dict.fromkeys(launch.answers)
            if launch.status != "ok" or is_warm:
                break
        self._guard.require_unchanged(record.context, point.setting.build)
        launch.answers = [*answers]
        yield Made(launch, record.context, self._guard.further_outputs(record.context))

    def _launch(self, point: PreparedPoint, observed: bool, sampled: float = 0.0) -> tuple[Launch, Trace]:
        launch, trace = self._launcher.launch(point.workload, observed, sampled)
        if launch.status == "failed" and "SLURM_JOB_ID" in os.environ:
            time.sleep(_SIGNAL_DELAY)
        return launch, trace

    def _observed(self, point: PreparedPoint, may_time: bool) -> Made:
        workload, setting, name = point.workload, point.setting, point.workload.point.id
        launch, trace = self._launch(point, observed=True)
        if launch.status == "failed" and trace.harmed:
            launch, trace = self._launch(point, observed=False)[0], Trace(obstacle=HARMED)
        self._guard.require_untouched_inputs(trace, setting)
        if not self._is_wrong(name):
            self._guard.require_no_markers(trace, setting)
        self._guard.require_own_build(trace, point, self._prepared)
        if setup := self._setups.get(name):
            inputs, executed = trace.inputs | setup.trace.inputs, trace.executed | setup.trace.executed
            trace = replace(
                trace, inputs=inputs, executed=executed, obstacle=trace.obstacle or setup.trace.obstacle
            )
        dependencies = self._inspector.record(trace, setting)
        _require_own(point, dependencies.states, "build", point.receipt.products if point.receipt else {})
        _require_own(point, dependencies.states, "setup", setup.products if setup else {})
        _require_one_mpi(point, trace)
        if reason := why_unobserved(trace, bool(workload.method.sources)):
            if not self._has_warned:
                log.info(f"{self._prepared.plan.study}: {reason}. So every run measures again.")
            dependencies, self._has_warned = replace(dependencies, unobserved_in=self._run), True
        # The second launch finds what the first one made. One that makes new files every time is as settled as it gets.
        self._observations[name] = self._observations.get(name, 0) + 1
        dependencies = replace(
            dependencies, is_settled=dependencies.is_settled or self._observations[name] > 1
        )
        timed = sum(launch.samples.get("wall_time", ())) * launch.calls
        is_distorted = trace.harmed or not trace.overhead <= _NEGLIGIBLE * timed
        if self._warm[name] <= workload.warmup_launches or is_distorted or not may_time:
            launch.kind, launch.samples, launch.findings, launch.disturbed = "observed", {}, None, False
        return Made(launch, Context(point.settings, dependencies), self._inspector.written(trace, setting))


def _share_to_sample(record: Record) -> float:
    """Goes by the latest timed launch, since a function's first may have spent its time compiling."""
    latest = next(launch for launch in reversed(record.launches) if launch.kind == "timed")
    return kept_share(latest.elapsed, cores_per_node(record.point))


def _require_own(point: PreparedPoint, states: dict[str, str], key: str, products: dict[str, str]) -> None:
    """Requires that what a launch used of its build's or its setup's products is still as that left it."""
    for name, content in products.items():
        if states.get(f"{FILE} {name}", content) != content:
            plan, way_out = point.invocation.plan, "write it to {exe}, or " * (key == "build")
            raise LabError(
                f"{plan.config}: studies.{plan.study}.{key}: every {key} overwrites {name}, which the workload uses; "
                f"{way_out}put the axis into its name"
            )


def _require_one_mpi(point: PreparedPoint, trace: Trace) -> None:
    """Under a launcher that it cannot talk to, each rank silently runs as a world of its own."""
    plan = point.invocation.plan
    linked = mpi.family_of_program(
        {os.path.basename(p) for kind, p in trace.inputs if kind == FILE and os.path.exists(p)}
    )
    if linked and point.workload.launcher and not plan.method.launcher:
        mpiexec = point.invocation.program("mpiexec")
        if mpi.family_of_launcher(mpiexec) not in (linked, None):
            problem = f"the program uses {linked}, but {mpiexec} is of another MPI; name the right launcher"
            raise LabError(f"{plan.config}: studies.{plan.study}.launcher: {problem}")
