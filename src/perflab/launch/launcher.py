"""Makes one launch of a workload, and turns what happened into a Launch."""

import itertools
import json
import marshal
import os
import shutil
import tempfile
import time
from collections.abc import Collection, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from perflab.environment import Scrubber, secrets_in
from perflab.launch import outcome
from perflab.launch.child.messages import JobReport, Reply, Request, TraceReport, Usage
from perflab.launch.invocation import Invocation, inherited_environment
from perflab.launch.load import LoadMonitor
from perflab.launch.outcome import BadLaunch
from perflab.launch.output import Output
from perflab.launch.readings import add_readings, patterns
from perflab.launch.spawning import Spawner, Spawners, child_command
from perflab.launch.trace import STARTUP_FOLDER, Trace, merged
from perflab.launch.workloads import Folders, Parent, Workload
from perflab.store.launch import Launch
from perflab.store.layout import Results


class Launcher:
    def __init__(self, results: Results, study: str) -> None:
        cache = results.cache.absolute()
        cache.mkdir(parents=True, exist_ok=True)
        # The scratch folder is in the results, which the ranks of a job can see wherever they run.
        self._folders = Folders(
            Path(tempfile.mkdtemp(prefix="launch-", dir=cache)), results.kept(study).absolute()
        )
        self._environment = inherited_environment() | {"PERFLAB_CACHE": str(cache)}
        self._cpus = sorted(os.sched_getaffinity(0))
        self._load = LoadMonitor()
        self._spawners = Spawners(self._load.add_overhead)
        self._scrubbers: dict[object, Scrubber] = {}
        self._imports: dict[str, TraceReport | None] = {}

    def end_round(self) -> None:
        """Parents start anew for each round, so that rounds differ in their memory layout."""
        self._spawners.close_parents()

    def close(self) -> None:
        self._spawners.close()
        os.sched_setaffinity(0, self._cpus)
        shutil.rmtree(self._folders.scratch, ignore_errors=True)

    def launch(self, workload: Workload, observed: bool = False) -> tuple[Launch, Trace]:
        """The trace is empty unless the launch is observed."""
        method, started = workload.method, time.time()
        traces: list[TraceReport | None] = []
        with closing(self._output(workload.invocation, bool(patterns(method) or method.timers))) as output:
            try:
                launch = self._launch(workload, observed, output, traces)
            except BadLaunch as bad:
                launch = Launch(bad.status, bad.reason)
            launch.output = output.tail() if launch.status != "ok" or method.check else ""
        launch.started, launch.elapsed = round(started, 3), round(time.time() - started, 4)
        parent = observed and workload.parent(self._folders)
        imports = self._observed_import(workload, parent) if parent else None
        if launch.status == "ok" and (None in traces or (parent and not imports)):
            return launch, Trace(obstacle="the report of what it used did not arrive")
        return launch, merged(traces, output.scrub, imports)

    def run(self, invocation: Invocation, words: list[str], observed: bool = True) -> tuple[Launch, Trace]:
        """Does untimed work, such as a build, with the same care for its output and its processes."""
        output, env = self._output(invocation, False), self._variables(invocation, invocation.study_variables)
        launch, trace = self._run(invocation, words, env, output, observed)
        return launch, merged([trace], output.scrub)

    def _run(
        self, invocation: Invocation, words: list[str], env: dict[str, str], output: Output, observed: bool
    ) -> tuple[Launch, TraceReport | None]:
        try:
            request = self._request(invocation, self._cpus, 0.0, observed)
            reply = self._spawn(invocation, request, words, env, output, observed)
            outcome.require_success(reply, request["timeout"])
            launch = Launch()
        except BadLaunch as bad:
            launch = Launch(bad.status, bad.reason)
        launch.output = output.tail()
        return launch, self._take("trace-0")

    def _observed_import(self, workload: Workload, parent: Parent) -> TraceReport | None:
        """A fork finds its imports done, so they are observed in a process of their own, once for each parent."""
        if (key := repr((parent.target, parent.variables))) not in self._imports:
            invocation, words = workload.invocation, [*child_command("worker", bare=False), parent.target]
            env = self._variables(invocation, parent.variables, workload.overruled)
            _, self._imports[key] = self._run(invocation, words, env, self._output(invocation, False), True)
        return self._imports[key]

    def _launch(
        self, workload: Workload, observed: bool, output: Output, traces: list[TraceReport | None]
    ) -> Launch:
        """Fills in `traces` even if the launch is bad."""
        point, cpus = workload.point, workload.point.all_cpus
        os.sched_setaffinity(0, {*self._cpus} - {*cpus} or self._cpus)
        reply = self._start(workload, observed, output)
        if point.nodes > 1:  # NFS may hold on to a listing of the folder from before other nodes wrote to it
            os.utime(self._folders.scratch)
        count = point.ranks or 0 if workload.launcher else 0
        ranks: list[Usage | None] = [self._take(f"rank-{rank}") for rank in range(count)]
        traces += [self._take(f"trace-{rank}") for rank in range((count or 1) * observed)]
        local_ranks = sum(rank["cpu_time"] for rank in ranks[: point.ranks_per_node] if rank)
        self._load.add_launch(cpus, max(reply["usage"]["cpu_time"], local_ranks))
        foreign_load, disturbed = self._load.judge(cpus, point.pinned)
        for usage, trace in zip(ranks or [reply["usage"]], traces, strict=False):
            if usage and trace:
                usage["wall_time"], usage["cpu_time"] = (
                    trace["wall_time"] - trace["overhead"],
                    trace["cpu_time"],
                )
                usage["left_running"] = trace["left_running"]

        report: JobReport | None = self._take("report", json.loads)
        if report and "reason" in report:
            report["reason"] = output.scrub(report["reason"])
        outcome.require_success(reply, workload.method.sampling.timeout, report)
        usage = outcome.usage_of_ranks(point, ranks) if ranks else reply["usage"]
        outcome.require_nothing_left(usage)
        seen = sorted({*usage["cpus"], *(report["cpus"] if report and not ranks else ())})
        outcome.require_placement(point, seen, reply, report)
        launch = workload.read(usage, report)
        launch.cpus, launch.foreign_load, launch.disturbed = seen, foreign_load, disturbed
        add_readings(launch, workload.method, output, self._folders.kept)
        return launch

    def _start(self, workload: Workload, observed: bool, output: Output) -> Reply:
        invocation, point, launcher = workload.invocation, workload.point, workload.launcher
        request = self._request(
            invocation, point.all_cpus, 0.0 if launcher else workload.linger, observed and not launcher
        )
        if (parent := workload.parent(self._folders)) and (spawner := self._parent(workload, parent, output)):
            self._load.begin(is_timed=not observed)
            return self._spawners.ask(spawner, {**request, "job": parent.job}, output)
        words = workload.words(self._folders)
        if launcher:
            each = point.ranks_per_node
            places = itertools.zip_longest(point.cpus[:each], point.gpus[:each], fillvalue="")
            placement = ";".join(f"{','.join(map(str, cpus))}:{gpu}" for cpus, gpu in places)
            how = [
                placement,
                workload.pinning_mode,
                str(workload.linger),
                "observed" if observed else "plain",
            ]
            wrapper = [*child_command("rank", bare=True), str(self._folders.scratch), *how]
            words = [*launcher, *wrapper, _program(invocation, words), *words]
        env = self._variables(invocation, workload.variables(self._folders), workload.overruled)
        return self._spawn(invocation, request, words, env, output, observed)

    def _request(self, invocation: Invocation, cpus: list[int], linger: float, is_traced: bool) -> Request:
        trace = str(self._folders.scratch / "trace-0") if is_traced else ""
        return {
            "cpus": cpus,
            "timeout": invocation.plan.method.sampling.timeout,
            "linger": linger,
            "trace": trace,
        }

    def _spawn(
        self,
        invocation: Invocation,
        request: Request,
        words: list[str],
        env: dict[str, str],
        output: Output,
        observed: bool,
    ) -> Reply:
        if observed:
            env = env | {"PYTHONPATH": ":".join(filter(None, [STARTUP_FOLDER, env.get("PYTHONPATH")]))}
        request = {**request, "program": _program(invocation, words), "argv": words, "env": env}
        spawner = self._spawners.bare(invocation.plan.folder, self._environment, self._cpus, output)
        self._load.begin(is_timed=not observed)
        return self._spawners.ask(spawner, request, output)

    def _parent(self, workload: Workload, parent: Parent, output: Output) -> Spawner | None:
        env = self._variables(workload.invocation, parent.variables, workload.overruled)
        folder, timeout = workload.invocation.plan.folder, workload.method.sampling.timeout
        return self._spawners.parent(folder, env, parent.cpus or self._cpus, parent.target, output, timeout)

    def _variables(
        self, invocation: Invocation, own: Mapping[str, str], overruled: Collection[str] = ()
    ) -> dict[str, str]:
        inherited = {name: value for name, value in self._environment.items() if name not in overruled}
        return inherited | {"PWD": str(invocation.plan.folder), **own}

    def _output(self, invocation: Invocation, is_searched: bool) -> Output:
        """Returns an output that hides the secrets of the lab's environment and of the study."""
        own = {f"SECRET_{number}": text for number, text in enumerate(invocation.secrets.values())}
        secrets = tuple(
            (n, value) for n, value in (own | invocation.study_variables).items() if any(secrets_in(n, value))
        )
        if secrets not in self._scrubbers:
            self._scrubbers[secrets] = Scrubber(self._environment | dict(secrets))
        return Output(self._scrubbers[secrets], self._folders.scratch if is_searched else None)

    def _take(self, name: str, parse: Any = marshal.loads) -> Any:
        """Returns the message that a helper left in this file, or None if it left none or only a part."""
        path = os.path.join(self._folders.scratch, name)
        try:
            with open(path, "rb") as stream:
                os.unlink(path)
                return parse(stream.read())
        except (FileNotFoundError, EOFError):
            return None


def _program(invocation: Invocation, words: list[str]) -> str:
    word = words[0] if words else ""
    if word and (program := invocation.program(word)):
        return program
    hint = f"; write ./{word} for the file beside the config" * (invocation.plan.folder / word).is_file()
    raise BadLaunch("failed", f"there is no program {word!r}{hint}")
