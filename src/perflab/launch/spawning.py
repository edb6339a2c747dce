"""The lab's end of its spawners: the helper processes that start and time launches."""

import fcntl
import marshal
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import perflab
from perflab.launch import turns
from perflab.launch.child import callables
from perflab.launch.child.messages import Reply, Request
from perflab.launch.child.spawner import MARSHAL_VERSION, serve
from perflab.launch.outcome import BadLaunch
from perflab.launch.output import Output

_PIPE_SIZE = 1 << 20
_MAX_PARENTS = 8  # of functions, each of which holds its imports in memory
_BORROWING = (
    "import sys; sys.path[:] = filter(None, sys.path); "
    "sys.version_info >= (3, 10) or sys.exit('perflab needs Python 3.10 or later to time a function'); "
    "import importlib.util as u; spec = u.spec_from_file_location('perflab', {file!r}); "
    "sys.modules['perflab'] = u.module_from_spec(spec); spec.loader.exec_module(sys.modules['perflab']); "
)
_labs_ends: set[int] = (
    set()
)  # of all spawners' pipes; a spawner ends when the lab's last copy of them is closed
Target = tuple[str, str]  # an interpreter, and the function that it imports
_NAP = 2  # ms in which a trickle of output may collect: waking for each line would disturb the launch


def child_command(module: str, python: str = "") -> list[str]:
    """Returns the words that run `main` of a module of `child`, by default in a bare Python, which starts quickly.

    Another `python` gets perflab, and nothing else of the folder that perflab is installed in.
    """
    start = f"from perflab.launch.child.{module} import main; main()"
    if not python:
        root = str(Path(perflab.__file__).parent.parent)
        return [sys.executable, "-I", "-S", "-c", f"import sys; sys.path.append({root!r}); {start}"]
    return [python, "-c", _BORROWING.format(file=perflab.__file__) + start]


class SpawnerLost(Exception):
    """The spawner ended, or did not answer in time."""


class Spawner:
    def __init__(
        self, folder: Path, env: Mapping[str, str], cpus: list[int], target: Target | None = None
    ) -> None:
        """With a `target`, it imports that function; `greeting` then tells whether it can fork."""
        theirs, self._requests = os.pipe()
        self._replies, answers = os.pipe()
        self._output, printed = os.pipe()
        with suppress(OSError):  # past the user's quota of pipe pages, the usual size serves
            fcntl.fcntl(printed, fcntl.F_SETPIPE_SZ, _PIPE_SIZE)
        os.set_blocking(self._output, False)
        _labs_ends.update((self._requests, self._replies, self._output))
        passed = theirs, answers, turns.descriptor()
        before = os.sched_getaffinity(0)
        self._process: subprocess.Popen[bytes] | None = None
        os.sched_setaffinity(0, cpus)  # libraries count the CPUs as they are imported
        try:
            if target and callables.are_in_memory(target[1]):
                self.pid = _fork_spawner(folder, env, passed, printed, target[1])
            else:
                self._process = subprocess.Popen(
                    [
                        *child_command("spawner", target[0] if target else ""),
                        *map(str, passed),
                        *(target or ())[1:],
                    ],
                    stdin=subprocess.DEVNULL,
                    stdout=printed,
                    stderr=printed,
                    pass_fds=passed,
                    cwd=folder,
                    env=env,
                    start_new_session=True,
                )
                self.pid = self._process.pid
        finally:
            os.sched_setaffinity(0, before)
            for descriptor in (*passed, printed):
                os.close(descriptor)
        self._anything, self._reply = select.poll(), select.poll()
        self._anything.register(self._output, select.POLLIN)
        for poll in (self._anything, self._reply):
            poll.register(self._replies, select.POLLIN)
        self._ready, self._own_time = False, 0.0

    @property
    def is_a_copy(self) -> bool:
        return self._process is None

    def greeting(self, output: Output, timeout: float) -> Reply:
        reply = self._receive(output, timeout)
        self._ready = True
        return reply

    def launch(self, request: Request, output: Output) -> Reply:
        message = marshal.dumps(marshal.dumps(dict(request), MARSHAL_VERSION), MARSHAL_VERSION)
        with suppress(BrokenPipeError):
            while message:
                message = message[os.write(self._requests, message) :]
        return self._receive(output, None)

    def _receive(self, output: Output, timeout: float | None) -> Reply:
        """Returns the next reply. Its `spawner_time` is the CPU time that the spawner took since the last."""
        deadline = time.monotonic() + (timeout or float("inf"))
        while self._replies not in dict(self._anything.poll(1000)):
            if time.monotonic() > deadline:
                raise SpawnerLost("timeout")
            if self._drain(output) < _PIPE_SIZE // 32:
                self._reply.poll(_NAP)
        message = os.read(self._replies, _PIPE_SIZE)
        for _ in range(16):  # the launch has ended, so this empties the pipe
            if not self._drain(output):
                break
        if not message:
            raise SpawnerLost("failed")
        reply: Reply = marshal.loads(message)
        self._own_time, reply["spawner_time"] = reply["spawner_time"], reply["spawner_time"] - self._own_time
        return reply

    def _drain(self, output: Output) -> int:
        try:
            data = os.read(self._output, _PIPE_SIZE // 8)
        except BlockingIOError:
            return 0
        output.feed(data)
        return len(data)

    def close(self) -> None:
        """Returns once the launch in progress, if any, has ended with all its processes."""
        if self._ready:
            os.kill(self.pid, signal.SIGTERM)
        else:
            with suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
        for descriptor in (self._requests, self._replies, self._output):
            _labs_ends.remove(descriptor)
            os.close(descriptor)
        if self._process:
            self._process.wait()
        else:
            os.waitpid(self.pid, 0)


def _fork_spawner(
    folder: Path, env: Mapping[str, str], passed: tuple[int, ...], printed: int, target: str
) -> int:
    """Makes a copy of this process the spawner, for a function that exists only in its memory."""
    if pid := os.fork():
        return pid
    try:
        for descriptor in _labs_ends:
            os.close(descriptor)
        os.setsid()
        os.chdir(folder)
        os.environ.update(env)
        for descriptor in (1, 2):
            os.dup2(printed, descriptor)
        serve([*passed], [target])
    finally:
        os._exit(1)


class Spawners:
    """Keeps one bare spawner, and a few parents that have each imported a function."""

    def __init__(self, account: Callable[[float], None]) -> None:
        """`account` is told of the CPU seconds that the spawners take."""
        self._account = account
        self._bare: list[Spawner] = []
        self._parents: dict[str, Spawner] = {}  # the one that was used last comes last
        self._unforkable: set[str] = set()

    @property
    def pids(self) -> list[int]:
        return [spawner.pid for spawner in self._bare]

    def bare(self, env: Mapping[str, str], cpus: list[int], output: Output) -> Spawner:
        if not self._bare:
            self._bare.append(Spawner(Path("/"), env, cpus))
            self._account(self._bare[0].greeting(output, 60)["spawner_time"])
        return self._bare[0]

    def parent(
        self,
        folder: Path,
        env: Mapping[str, str],
        cpus: list[int],
        target: Target,
        output: Output,
        timeout: float,
    ) -> Spawner | None:
        """Returns a process that has imported the function under these variables, or None if it cannot be forked."""
        if (key := repr((folder, env, cpus, target))) in self._unforkable:
            return None
        if key not in self._parents:
            if len(self._parents) == _MAX_PARENTS:
                self._parents.pop(next(iter(self._parents))).close()
            self._parents[key] = Spawner(folder, env, cpus, target)
            try:
                greeting = self._parents[key].greeting(output, timeout)
            except SpawnerLost as lost:
                self._parents.pop(key).close()
                last = "it took too long" if str(lost) == "timeout" else output.tail().rpartition("\n")[2]
                raise BadLaunch(
                    str(lost), f"cannot import {target[1]}: {last or target[0] + ' ended without a word'}"
                ) from None
            self._account(greeting["spawner_time"])
            if not greeting["can_fork"]:
                self._parents.pop(key).close()
                self._unforkable.add(key)
                return None
        self._parents[key] = self._parents.pop(key)
        return self._parents[key]

    def ask(self, spawner: Spawner, request: Request, output: Output) -> Reply:
        try:
            reply = spawner.launch(request, output)
        except SpawnerLost:
            self.close()
            raise BadLaunch("failed", "the process that started it was killed") from None
        self._account(reply["spawner_time"])
        if "error" in reply:
            raise BadLaunch("failed", f"cannot start {request.get('argv', ['a fork'])[0]}: {reply['error']}")
        return reply

    def close_parents(self) -> None:
        """Keeps the copies of this process, since new ones would have just the same memory layout."""
        for key in [key for key, parent in self._parents.items() if not parent.is_a_copy]:
            self._parents.pop(key).close()

    def close(self) -> None:
        while self._parents:
            self._parents.popitem()[1].close()
        while self._bare:
            self._bare.pop().close()
