"""Makes one launch of a workload, with its folder and its hooks, and turns what happened into a Launch."""

import itertools
import json
import os
import time
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace

from perflab.launch import outcome
from perflab.launch.child.messages import JobReport, Reply, TraceReport, Usage
from perflab.launch.folders import LaunchFolder
from perflab.launch.kokkos import with_kokkos_timers
from perflab.launch.outcome import BadLaunch
from perflab.launch.output import Output
from perflab.launch.readings import NewTexts, definitions, read_launch
from perflab.launch.runner import STAY, Runner
from perflab.launch.sampled import remove_recordings, with_profile
from perflab.launch.spawning import child_command
from perflab.launch.trace import Trace, merged
from perflab.launch.workloads import Folders, Parent, Workload
from perflab.store.launch import Launch
from perflab.store.layout import Results
from perflab.study import template


@dataclass
class _Attempt:
    """One launch on its way. The traces fill in as it goes, also if it ends badly."""

    workload: Workload
    observed: bool
    sampled: float  # the share of its time of which samples are kept, if it is profiled
    folder: LaunchFolder
    folders: Folders
    output: Output
    traces: list[TraceReport | None] = field(default_factory=list)  # of its ranks
    helpers: list[TraceReport | None] = field(
        default_factory=list
    )  # of its hooks, and of its parent's imports


class Launcher:
    def __init__(self, runner: Runner, results: Results, study: str) -> None:
        self._runner, self._results, self._study = runner, results, study
        self._kept = results.kept(study).absolute()
        self._numbers = itertools.count(1)
        self.observes = not runner.is_throwaway
        self._imports: dict[str, TraceReport | None] = {}

    def launch(
        self, workload: Workload, observed: bool = False, sampled: float = 0.0
    ) -> tuple[Launch, Trace]:
        """The trace is empty unless the launch is observed. `sampled` is the share of its time to profile."""
        runner, method, started = self._runner, workload.method, time.time()
        folder = LaunchFolder(workload.invocation, runner.scratch / str(next(self._numbers)))
        with closing(
            runner.output(workload.invocation, bool(definitions(method) or method.timers))
        ) as output:
            attempt = _Attempt(
                workload, observed, sampled, folder, Folders(folder.path, runner.scratch, self._kept), output
            )
            launch = self._with_hooks(attempt)
            launch.output = launch.output or (output.tail() if launch.status != "ok" or method.check else "")
        launch.reason = output.scrub(launch.reason)
        launch.started, launch.elapsed = round(started, 3), round(time.time() - started, 4)
        if sampled:
            launch.kind = "profiled"
            remove_recordings(runner.scratch)
        trace = self._trace(attempt, launch) if observed else Trace()
        if folder.is_own and launch.status not in ("ok", "skipped"):
            folder.keep(place := self._results.failed_folder(self._study, workload.point.id), output.scrub)
            launch.reason += f"; its folder is {place}"
        folder.remove()
        return launch, trace

    def _with_hooks(self, attempt: _Attempt) -> Launch:
        workload = attempt.workload
        try:
            attempt.folder.fill()
        except BadLaunch as bad:
            return Launch(bad.status, bad.reason)
        if failure := self._hook(attempt, "before"):
            return failure
        with closing(
            NewTexts(workload.invocation, attempt.folder.path, attempt.output, self._runner.scratch)
        ) as texts:
            try:
                launch = with_kokkos_timers(
                    lambda: self._launch(attempt), workload.invocation, attempt.folder.path, attempt.output
                )
            except BadLaunch as bad:
                launch = Launch(bad.status, bad.reason)
            failure = self._hook(attempt, "after")
            if launch.status == "ok" and not failure:
                read_launch(launch, workload.method, texts, self._kept)
            texts.keep(launch, self._kept)
        return failure if failure and launch.status == "ok" else launch

    def _hook(self, attempt: _Attempt, key: str) -> Launch | None:
        """Runs `before` or `after`. Returns the launch that stands for its failure, if it fails."""
        workload, runner = attempt.workload, self._runner
        if not (words := workload.invocation.hook(key)):
            return None
        env = runner.variables(attempt.folder.path, workload.invocation.study_variables)
        linger = (
            STAY if key == "before" and workload.invocation.hook("after") else 0.0
        )  # which may end a server
        done, trace = runner.untimed(workload.invocation, words, env, attempt.observed, linger)
        attempt.helpers.append(trace)
        return None if done.status == "ok" else replace(done, reason=f"`{key}` failed: {done.reason}")

    def _trace(self, attempt: _Attempt, launch: Launch) -> Trace:
        hooks_wrote = {path for report in attempt.helpers if report for path in report["written"]}
        with suppress(BadLaunch):  # its interpreter is missing, as the launch has found too
            if parent := attempt.workload.parent(attempt.folders):
                attempt.helpers.append(self._observed_import(attempt.workload, parent))
        if launch.status == "ok" and None in (*attempt.traces, *attempt.helpers):
            return Trace(obstacle="the report of what it used did not arrive")
        trace, outside = merged(attempt.traces, attempt.output.scrub, attempt.helpers), attempt.folder.outside
        return replace(
            trace,
            inputs={(kind, outside(path)) for kind, path in trace.inputs} | {*attempt.folder.inputs()},
            # A hook that writes an input is there to restore it.
            consumed={outside(path): how for path, how in trace.consumed.items() if path not in hooks_wrote},
        )

    def _observed_import(self, workload: Workload, parent: Parent) -> TraceReport | None:
        """A fork finds its imports done, so they are observed in a process of their own, once for each parent."""
        if (key := repr((parent.python, parent.target, parent.variables))) not in self._imports:
            invocation, words = workload.invocation, [*child_command("worker", parent.python), parent.target]
            env = self._runner.variables(invocation.plan.folder, parent.variables, workload.overruled)
            self._imports[key] = self._runner.untimed(invocation, words, env, observed=True)[1]
        return self._imports[key]

    def _launch(self, attempt: _Attempt) -> Launch:
        runner, workload = self._runner, attempt.workload
        point, cpus = workload.point, workload.point.all_cpus
        os.sched_setaffinity(0, {*runner.cpus} - {*cpus} or runner.cpus)
        reply = self._start(attempt)
        if point.nodes > 1:  # NFS may hold on to a listing of the folder from before other nodes wrote to it
            os.utime(runner.scratch)
        count = (point.ranks or 0) if workload.launcher else 0
        ranks: list[Usage | None] = [runner.take(f"rank-{rank}") for rank in range(count)]
        attempt.traces += [runner.take(f"trace-{rank}") for rank in range((count or 1) * attempt.observed)]
        local_ranks = sum(rank["cpu_time"] for rank in ranks[: point.ranks_per_node] if rank)
        runner.load.add_launch(cpus, max(reply["usage"]["cpu_time"], local_ranks))
        runner.account_for_servers()
        foreign_load, disturbed = runner.load.judge(cpus, point.pinned)
        for usage, trace in zip(ranks or [reply["usage"]], attempt.traces, strict=False):
            if usage and trace:
                usage["wall_time"] = trace["wall_time"] - trace["overhead"]
                usage["cpu_time"], usage["left_running"] = trace["cpu_time"], trace["left_running"]

        report: JobReport | None = runner.take("report", json.loads)
        if report and "reason" in report:
            report["reason"] = attempt.output.scrub(report["reason"])
        method = workload.method
        outcome.require_success(reply, method.sampling.timeout, report, [0] if ranks else method.exit_codes)
        usage = outcome.usage_of_ranks(point, ranks) if ranks else reply["usage"]
        outcome.require_nothing_left(usage)
        seen = sorted({*usage["cpus"], *(report["cpus"] if report and not ranks else ())})
        outcome.require_placement(point, seen, reply, report)
        launch = replace(
            workload.read(usage, report), cpus=seen, foreign_load=foreign_load, disturbed=disturbed
        )
        launch.exit_code, launch.system_time = outcome.exit_status(reply), usage["system_time"]
        usages = [*filter(None, ranks)] or [usage]
        return with_profile(launch, workload, runner.scratch, usages) if attempt.sampled else launch

    def _start(self, attempt: _Attempt) -> Reply:
        runner, workload, folders, observed = (
            self._runner,
            attempt.workload,
            attempt.folders,
            attempt.observed,
        )
        invocation, point, launcher = workload.invocation, workload.point, workload.launcher
        linger = 0.0 if launcher else workload.linger
        request = runner.request(
            invocation, str(folders.work), point.all_cpus, linger, observed and not launcher
        )
        if stdin := attempt.folder.stdin():
            request["stdin"] = stdin
        if stdout := workload.method.command_at(point.labels, "stdout"):
            request["stdout"] = template.fill(str(stdout), invocation.values)

        def begin() -> None:
            runner.account_for_servers()
            runner.load.begin(is_timed=not observed)

        # A fork's code was mapped before anything could record that.
        if not attempt.sampled and (parent := workload.parent(folders)):
            folder, cpus = invocation.plan.folder, parent.cpus or runner.cpus
            env = runner.variables(folder, parent.variables, workload.overruled)
            if spawner := runner.spawners.parent(
                folder, env, cpus, (parent.python, parent.target), attempt.output, request["timeout"]
            ):
                begin()
                return runner.spawners.ask(spawner, {**request, "job": parent.job}, attempt.output)
        words = workload.words(folders)
        if launcher:
            each = point.ranks_per_node
            places = itertools.zip_longest(point.cpus[:each], point.gpus[:each], fillvalue="")
            placement = ";".join(f"{','.join(map(str, cpus))}:{gpu}" for cpus, gpu in places)
            how = [
                placement,
                workload.pinning_mode,
                str(workload.linger),
                "observed" if observed else str(attempt.sampled or "plain"),
            ]
            how += [
                ",".join(map(str, workload.method.exit_codes)),
                request.pop("stdin", ""),
                invocation.require_program(words, str(folders.work)),
            ]
            words = [*launcher, *child_command("rank"), str(runner.scratch), *how, *words]
        elif attempt.sampled:
            spare = sorted({*runner.cpus} - {*point.all_cpus})
            request["sampling"] = str(runner.scratch / "samples-0"), attempt.sampled, spare
        request["folder"] = str(workload.starting_folder(folders))
        env = runner.variables(folders.work, workload.variables(folders), workload.overruled)
        return runner.spawn(invocation, request, words, env, attempt.output, observed, begin)
