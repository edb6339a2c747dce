"""The lab's end of a spawner."""

import fcntl
import marshal
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import perflab
from perflab.launch import turns
from perflab.launch.output import Output

_PIPE_SIZE = 1 << 20
_NAP = 2  # ms in which a trickle of output may collect: waking for each line would disturb the launch


def child_command(module: str, bare: bool) -> list[str]:
    """Runs `main` of a module of `child`. Bare, it starts in half the time and memory, without site-packages."""
    root = str(Path(perflab.__file__).parent.parent)
    code = f"import sys; sys.path.append({root!r}); from perflab.launch.child.{module} import main; main()"
    return [sys.executable, *(["-I", "-S"] if bare else ["-P"]), "-c", code]


class SpawnerLost(Exception):
    """It ended, or did not answer in time."""


class Spawner:
    def __init__(
        self, folder: Path, env: Mapping[str, str], cpus: list[int], target: str | None = None
    ) -> None:
        """With a `target`, it imports that function; `greeting` then tells whether it can fork."""
        theirs, self._requests = os.pipe()
        self._replies, answers = os.pipe()
        self._output, printed = os.pipe()
        with suppress(OSError):  # past the user's quota of pipe pages, the usual size serves
            fcntl.fcntl(printed, fcntl.F_SETPIPE_SZ, _PIPE_SIZE)
        os.set_blocking(self._output, False)
        passed = theirs, answers, turns.descriptor()
        before = os.sched_getaffinity(0)
        os.sched_setaffinity(0, cpus)  # libraries count the CPUs as they are imported
        try:
            self._process = subprocess.Popen(
                [
                    *child_command("spawner", bare=not target),
                    *map(str, passed),
                    *([target] if target else []),
                ],
                stdin=subprocess.DEVNULL,
                stdout=printed,
                stderr=printed,
                pass_fds=passed,
                cwd=folder,
                env=env,
                start_new_session=True,
            )
        finally:
            os.sched_setaffinity(0, before)
            for descriptor in (*passed, printed):
                os.close(descriptor)
        self._anything, self._reply = select.poll(), select.poll()
        self._anything.register(self._output, select.POLLIN)
        for poll in (self._anything, self._reply):
            poll.register(self._replies, select.POLLIN)
        self._ready, self._own_time = False, 0.0

    def greeting(self, output: Output, timeout: float) -> dict[str, Any]:
        reply = self._receive(output, timeout)
        self._ready = True
        return reply

    def launch(self, request: Mapping[str, Any], output: Output) -> dict[str, Any]:
        message = marshal.dumps(marshal.dumps(dict(request)))
        with suppress(BrokenPipeError):
            while message:
                message = message[os.write(self._requests, message) :]
        return self._receive(output, None)

    def _receive(self, output: Output, timeout: float | None) -> dict[str, Any]:
        """The next reply; its `spawner_time` is the CPU time that the spawner took since the last."""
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
        reply: dict[str, Any] = marshal.loads(message)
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
            self._process.terminate()
        else:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
        for descriptor in (self._requests, self._replies, self._output):
            os.close(descriptor)
        self._process.wait()
