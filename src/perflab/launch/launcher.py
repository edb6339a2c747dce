"""Makes one launch of a point, and turns what happened into a Launch."""

import itertools
import json
import marshal
import os
import shutil
import tempfile
import time
from collections import OrderedDict
from collections.abc import Callable, Collection, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from perflab.environment import Scrubber, secrets_in
from perflab.launch.invocation import Invocation, inherited_environment
from perflab.launch.load import LoadMonitor
from perflab.launch.outcome import LINGER, BadLaunch, interpret, patterns, require_success
from perflab.launch.output import Output
from perflab.launch.spawning import Spawner, SpawnerLost, child_command
from perflab.store.layout import Results
from perflab.store.store import VALUE, Launch
from perflab.study.secrets import reveal
from perflab.timers.model import REGION, THREAD

_SERIAL_BLAS = {"OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
_MAX_PARENTS = 8  # of functions, each of which holds its imports in memory


class Launcher:
    def __init__(
        self, results: Results, hints: Callable[[Invocation], Mapping[str, str]] = lambda _: {}
    ) -> None:
        """`hints` gives variables for kernels that cannot change a timing."""
        results.cache.mkdir(parents=True, exist_ok=True)
        self.units: dict[str, str] = {}  # of the rates and regions that launches have reported
        # In the results, which the ranks of a job can see wherever they run.
        self._scratch = Path(tempfile.mkdtemp(prefix="launch-", dir=results.cache.absolute()))
        self._environment = inherited_environment() | {"PERFLAB_CACHE": str(results.cache.absolute())}
        self._results, self._hints, self._load = results, hints, LoadMonitor()
        self._scrubbers: dict[object, Scrubber] = {}
        self._cpus = os.sched_getaffinity(0)
        self._spawners: dict[Path, Spawner] = {}
        self._parents: OrderedDict[str, Spawner] = OrderedDict()
        self._unforkable: set[str] = set()

    def end_round(self) -> None:
        """Parents start anew for each round, so that rounds differ in their memory layout."""
        while self._parents:
            self._parents.popitem()[1].close()

    def _end_spawners(self) -> None:
        self.end_round()
        while self._spawners:
            self._spawners.popitem()[1].close()

    def close(self) -> None:
        self._end_spawners()
        os.sched_setaffinity(0, self._cpus)
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _output(self, invocation: Invocation, is_searched: bool) -> Output:
        """Returns an output that hides the secrets of the lab's environment and of the study's."""
        own = invocation.study_variables | {
            f"secret{k}": v for k, v in enumerate(invocation.secrets.values())
        }
        secrets = tuple((name, value) for name, value in own.items() if any(secrets_in(name, value)))
        if secrets not in self._scrubbers:
            self._scrubbers[secrets] = Scrubber(self._environment | dict(reversed(secrets)))
        return Output(self._scrubbers[secrets], self._scratch if is_searched else None)

    def launch(self, invocation: Invocation, only_prepare: bool = False) -> Launch:
        method = invocation.plan.method
        with closing(self._output(invocation, bool(patterns(method) or method.timers))) as output:
            return self._launch(invocation, only_prepare, output)

    def _launch(self, invocation: Invocation, only_prepare: bool, output: Output) -> Launch:
        point, cpus, started = invocation.point, invocation.point.all_cpus, time.time()
        os.sched_setaffinity(0, self._cpus - {*cpus} or self._cpus)
        try:
            spawner, request = self._request(invocation, only_prepare, output)
            self._load.begin()
            reply = self._ask(spawner, request | {"cpus": cpus}, invocation, output)
        except BadLaunch as error:
            return Launch(error.status, error.reason, output.tail(), started=started)
        if point.nodes > 1:  # NFS may hold on to a listing of the folder from before other nodes wrote to it
            os.utime(self._scratch)
        ranks = [marshal.loads(self._take(f"rank-{rank}") or b"N") for rank in range(point.ranks or 0)]
        self._load.add_launch(
            cpus, max(reply["cpu_time"], sum(rank[1] for rank in ranks[: point.ranks_per_node] if rank))
        )
        report = json.loads(self._take("report") or "null") if invocation.plan.method.target else None
        load = self._load.judge(cpus, point.pinned)
        answers = self._results.answers(invocation.plan.study)
        launch = interpret(invocation, reply, ranks if invocation.launcher() else [], report, output, answers)
        self.units |= {name: unit for name, (_, unit) in (report or {}).get("work", {}).items()}
        self.units |= dict.fromkeys((report or {}).get("values", ()), VALUE)
        self.units |= {name: "s" for name in launch.samples if name.startswith((REGION, THREAD))}
        launch.foreign_load, launch.disturbed = load
        launch.started, launch.elapsed = round(started, 3), round(time.time() - started, 4)
        return launch

    def run(self, invocation: Invocation, words: list[str]) -> Launch:
        """Untimed work such as a build, with the same care for its output and its processes."""
        output = self._output(invocation, is_searched=False)
        try:
            request = self._command(invocation, words, invocation.study_variables) | {
                "cpus": sorted(self._cpus)
            }
            reply = self._ask(self._bare(invocation, output), request, invocation, output)
            require_success(
                invocation.plan.method.model_copy(update={"function": None, "kernel": None}), reply, None
            )
        except BadLaunch as error:
            return Launch(error.status, error.reason, output.tail())
        return Launch(output=output.tail())

    def _ask(
        self, spawner: Spawner, request: dict[str, Any], invocation: Invocation, output: Output
    ) -> dict[str, Any]:
        try:
            reply = spawner.launch(
                {"linger": 0.0} | request | {"timeout": invocation.plan.method.sampling.timeout}, output
            )
        except SpawnerLost:
            self._end_spawners()
            raise BadLaunch("failed", "the process that started it was killed") from None
        self._load.add_overhead(reply["spawner_time"])
        if "error" in reply:
            raise BadLaunch("failed", f"cannot start {request.get('argv', ['a fork'])[0]}: {reply['error']}")
        return reply

    def _take(self, name: str) -> bytes:
        path = self._scratch / name
        content = path.read_bytes() if path.exists() else b""
        path.unlink(missing_ok=True)
        return content

    def _request(
        self, invocation: Invocation, only_prepare: bool, output: Output
    ) -> tuple[Spawner, dict[str, Any]]:
        method, point, variables = invocation.plan.method, invocation.point, invocation.variables()
        linger = LINGER if method.command and not method.daemons else 0.0
        if method.command:
            words = invocation.words(method.command)
        else:
            variables |= self._hints(invocation)
            job = {
                "arguments": reveal(point.arguments, invocation.secrets),
                "env": variables,
                "ranks": point.ranks or 1,
                "warmup": method.sampling.warmup,
                "launch_time": method.sampling.launch_time,
                "wants_answer": bool(method.check and not method.check.regex),
                "answers": str(self._results.answers(invocation.plan.study).absolute()),
                "only_prepare": only_prepare,
                "report": str(self._scratch / "report"),
            }
            if not point.ranks and (parent := self._parent(invocation, variables, output)):
                return parent, {"job": json.dumps(job)}
            words = [*child_command("worker", bare=False), str(method.target), json.dumps(job)]
        if launcher := invocation.launcher():
            seats = itertools.zip_longest(
                point.cpus[: point.ranks_per_node], point.gpus[: point.ranks_per_node], fillvalue=""
            )
            placement = ";".join(f"{','.join(map(str, cpus))}:{gpu}" for cpus, gpu in seats)
            details = [
                str(self._scratch),
                placement,
                invocation.pinning_mode(),
                str(linger),
                self._program(invocation, words),
            ]
            words = [*launcher, *child_command("rank", bare=True), *details, *words]
        request = self._command(invocation, words, variables, invocation.overruled())
        return self._bare(invocation, output), request | {"linger": 0.0 if launcher else linger}

    def _command(
        self,
        invocation: Invocation,
        words: list[str],
        variables: Mapping[str, str],
        overruled: Collection[str] = (),
    ) -> dict[str, Any]:
        env = self._variables(invocation, variables, overruled)
        return {"program": self._program(invocation, words), "argv": words, "env": env}

    def _variables(
        self, invocation: Invocation, own: Mapping[str, str], overruled: Collection[str]
    ) -> dict[str, str]:
        inherited = {name: value for name, value in self._environment.items() if name not in overruled}
        return inherited | {"PWD": str(invocation.plan.folder), **own}

    def _program(self, invocation: Invocation, words: list[str]) -> str:
        if words and (program := invocation.program(words[0])):
            return program
        word = words[0] if words else ""
        hint = (
            f"; write ./{word} for the file beside the config"
            if (invocation.plan.folder / word).is_file()
            else ""
        )
        raise BadLaunch("failed", f"there is no program {word!r}{hint}")

    def _bare(self, invocation: Invocation, output: Output) -> Spawner:
        folder = invocation.plan.folder
        if folder not in self._spawners:
            self._spawners[folder] = Spawner(folder, self._environment, sorted(self._cpus))
            self._load.add_overhead(self._spawners[folder].greeting(output, 60)["spawner_time"])
        return self._spawners[folder]

    def _parent(self, invocation: Invocation, variables: Mapping[str, str], output: Output) -> Spawner | None:
        """A process that has imported the function under these variables, if it can be forked.

        Libraries read their thread count as they are imported. The kernels are known not to, but for the BLAS behind
        their checks, whose threads would go on spinning on the launch's CPUs.
        """
        plan, cpus = invocation.plan, invocation.point.all_cpus
        if plan.method.kernel:
            variables, cpus = _SERIAL_BLAS | invocation.study_variables, sorted(self._cpus)
        key = json.dumps([str(plan.folder), plan.method.target, variables, cpus, invocation.overruled()])
        if key in self._unforkable:
            return None
        if key not in self._parents:
            if len(self._parents) == _MAX_PARENTS:
                self._parents.popitem(last=False)[1].close()
            env = self._variables(invocation, variables, invocation.overruled())
            self._parents[key] = Spawner(plan.folder, env, cpus, plan.method.target)
            try:
                greeting = self._parents[key].greeting(output, plan.method.sampling.timeout)
            except SpawnerLost as lost:
                self._parents.pop(key).close()
                last = "it took too long" if str(lost) == "timeout" else output.tail().rpartition("\n")[2]
                raise BadLaunch(str(lost), f"cannot import {plan.method.target}: {last}") from None
            self._load.add_overhead(greeting["spawner_time"])
            if not greeting["can_fork"]:
                self._parents.pop(key).close()
                self._unforkable.add(key)
                return None
        self._parents.move_to_end(key)
        return self._parents[key]
