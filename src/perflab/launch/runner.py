"""Starts processes for a study: with its variables, under a spawner, and observed if asked."""

import marshal
import os
import shutil
import tempfile
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from perflab.environment import Scrubber, secrets_in
from perflab.launch.child.messages import Reply, Request, TraceReport
from perflab.launch.child.processes import cpu_time_below
from perflab.launch.invocation import Invocation, inherited_environment
from perflab.launch.load import LoadMonitor
from perflab.launch.outcome import BadLaunch, require_success
from perflab.launch.output import Output
from perflab.launch.spawning import Spawners
from perflab.launch.trace import HARMED, Trace, merged
from perflab.store.launch import Launch
from perflab.store.layout import Results

STAY = -1.0  # as `linger`, it lets the processes that outlive a command run until the runner is closed


class Runner:
    def __init__(self, results: Results, is_throwaway: bool = False) -> None:
        """If the launches will be thrown away, nothing is observed, and the first does not wait to be judged."""
        self.is_throwaway = is_throwaway
        results.cache.mkdir(parents=True, exist_ok=True)
        cache = results.cache.resolve()
        # This is in the results, which the ranks of a job can see wherever they run.
        self.scratch = Path(tempfile.mkdtemp(prefix="launch-", dir=cache))
        self.cpus = sorted(os.sched_getaffinity(0))
        self.load = LoadMonitor(is_patient=not is_throwaway)
        self.spawners = Spawners(self.load.add_overhead)
        self._keepers = Spawners(self.load.add_overhead)  # below which the servers live
        self._environment = inherited_environment() | {"PERFLAB_CACHE": str(cache)}
        self._scrubbers: dict[object, Scrubber] = {}
        self._server_time = 0.0

    def close(self) -> None:
        self.spawners.close()
        self._keepers.close()
        os.sched_setaffinity(0, self.cpus)
        shutil.rmtree(self.scratch, ignore_errors=True)

    def run(self, invocation: Invocation, words: list[str], linger: float = 0.0) -> tuple[Launch, Trace]:
        """Observes untimed work in the config's folder, such as a build. If observing harms it, it runs again."""
        env = self.variables(invocation.plan.folder, invocation.study_variables)
        launch, report = self.untimed(invocation, words, env, not self.is_throwaway, linger)
        if launch.status == "failed" and report and report["harmed"]:
            return self.untimed(invocation, words, env, False, linger)[0], Trace(obstacle=HARMED)
        return launch, merged([report], self.output(invocation).scrub)

    def untimed(
        self,
        invocation: Invocation,
        words: list[str],
        env: dict[str, str],
        observed: bool,
        linger: float = 0.0,
    ) -> tuple[Launch, TraceReport | None]:
        """Runs in the folder that the variables name. Its CPU time is the lab's own, and so no foreign load."""
        output, request = (
            self.output(invocation),
            self.request(invocation, env["PWD"], self.cpus, linger, observed),
        )
        if linger == STAY:  # nobody would empty a pipe while a server fills it
            descriptor, request["output"] = tempfile.mkstemp(dir=self.scratch)
            os.close(descriptor)
        try:
            reply = self.spawn(invocation, request, words, env, output, observed)
            self.load.add_overhead(reply["usage"]["cpu_time"])
            require_success(reply, request["timeout"])
            launch = Launch()
        except BadLaunch as bad:
            launch = Launch(bad.status, bad.reason)
        if linger == STAY:
            output.feed_file(Path(request["output"]))
        launch.output = output.tail()
        return launch, self.take("trace-0")

    def account_for_servers(self) -> None:
        """Counts what the servers of `setup` have used since the last time as the study's own load."""
        seconds = sum(map(cpu_time_below, self._keepers.pids))
        self.load.add_overhead(max(0.0, seconds - self._server_time))
        self._server_time = seconds

    def request(
        self, invocation: Invocation, folder: str, cpus: list[int], linger: float, is_traced: bool
    ) -> Request:
        trace, timeout = (
            str(self.scratch / "trace-0") if is_traced else "",
            invocation.plan.method.sampling.timeout,
        )
        return {"folder": folder, "cpus": cpus, "timeout": timeout, "linger": linger, "trace": trace}

    def spawn(
        self,
        invocation: Invocation,
        request: Request,
        words: list[str],
        env: dict[str, str],
        output: Output,
        observed: bool,
        when_ready: Callable[[], None] = lambda: None,
    ) -> Reply:
        if observed:  # LeakSanitizer uses ptrace itself, so it is left to the timed launches
            env = env | {"LSAN_OPTIONS": f"{env.get('LSAN_OPTIONS', '')}:detect_leaks=0"}
        request = {
            **request,
            "program": invocation.require_program(words, request["folder"]),
            "argv": words,
            "env": env,
        }
        spawners = self._keepers if request["linger"] == STAY else self.spawners
        spawner = spawners.bare(self._environment, self.cpus, output)
        when_ready()
        return spawners.ask(spawner, request, output)

    def variables(
        self, folder: Path, own: Mapping[str, str], overruled: Collection[str] = ()
    ) -> dict[str, str]:
        inherited = {name: value for name, value in self._environment.items() if name not in overruled}
        return inherited | {**own, "PWD": str(folder)}

    def output(self, invocation: Invocation, is_searched: bool = False) -> Output:
        """Returns an output that hides the secrets of the lab's environment and of the study."""
        own = {f"SECRET_{number}": text for number, text in enumerate(invocation.secrets.values())}
        secrets = tuple(
            (n, value) for n, value in (own | invocation.study_variables).items() if any(secrets_in(n, value))
        )
        if secrets not in self._scrubbers:
            self._scrubbers[secrets] = Scrubber(self._environment | dict(secrets))
        return Output(
            self._scrubbers[secrets],
            self.scratch if is_searched else None,
            invocation.plan.method.show_output,
        )

    def take(self, name: str, parse: Any = marshal.loads) -> Any:
        """Returns the message that a helper left in this file, or None if it left none or only a part."""
        path = os.path.join(self.scratch, name)
        try:
            with open(path, "rb") as stream:
                os.unlink(path)
                return parse(stream.read())
        except (FileNotFoundError, EOFError):
            return None
