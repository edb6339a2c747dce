"""Starts and times launches, one at a time, on the lab's request.

It is a process of its own for three reasons. A child's peak memory starts at its parent's, and this parent is
small. It outlives a killed lab for long enough to end the launch. And for a function it does the imports
once, and forks. Requests and replies are marshalled dicts; every launch inherits its standard output.
"""

from __future__ import annotations

import marshal
import os
import signal
import sys
import time

from perflab.launch.child import processes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, BinaryIO

_SIGNALS = signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP
_FIRST_LOOK, _LOOK_INTERVAL = 0.008, 1.0  # seconds; a look takes about 0.1 ms from the launch
_GRACE = 0.5  # seconds between SIGTERM and SIGKILL, in which srun can cancel its remote tasks


def main() -> None:
    """Arguments: the descriptors of requests, replies and the lab's lock, and the function to import, if any."""
    descriptors = [int(word) for word in sys.argv[1:4]]
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    processes.adopt_orphans()
    signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)  # before any import, so that no thread takes them
    with open(descriptors[0], "rb") as requests, open(descriptors[1], "wb", buffering=0) as replies:
        try:
            _serve(requests, replies, descriptors, sys.argv[4:])
        except (EOFError, BrokenPipeError):
            pass
        except BaseException:  # of the import; it must be out before the lab sees the replies end
            import traceback

            traceback.print_exc()
        finally:
            processes.Descendants().kill()
    os._exit(0)


def _serve(requests: BinaryIO, replies: BinaryIO, descriptors: list[int], target: list[str]) -> None:
    fork = None
    if target:
        from perflab.launch.child.worker import forker

        processes.signal_when_orphaned(signal.SIGKILL)
        fork = forker(target[0], descriptors)
    processes.signal_when_orphaned(signal.SIGTERM)
    reply: dict[str, Any] = {"can_fork": fork is not None}
    while True:
        marshal.dump(reply | {"spawner_time": time.process_time()}, replies)
        request = marshal.loads(marshal.load(requests))
        os.sched_setaffinity(0, request["cpus"])
        reply = _launch(request, fork)


def _launch(request: dict[str, Any], fork: Callable[[str], int] | None) -> dict[str, Any]:
    start = time.perf_counter()
    try:
        pid = (
            fork(request["job"]) if fork else spawn(request["program"], request["argv"], request["env"], True)
        )
    except OSError as error:
        return {"error": error.strerror}
    planned, seen = set(request["cpus"]), set()
    looks = crowded = 0
    deadline, next_look = start + request["timeout"], start + _FIRST_LOOK
    while not (ended := _wait(pid, min(deadline, next_look))) and time.perf_counter() < deadline:
        allowed, running, contended = processes.look_at(processes.children(os.getpid()))
        seen |= allowed
        looks += running > 0
        crowded += running > len(contended) and contended < planned
        now = time.perf_counter()
        next_look = now + min(3 * (now - start), _LOOK_INTERVAL)
    wall_time = time.perf_counter() - start
    seen |= os.sched_getaffinity(pid)
    if not ended:
        _stop(pid)
    _, status, usage = os.wait4(pid, 0)
    descendants, left_running = processes.Descendants(), ""
    if ended and not status and request["linger"]:
        waited, left_running = descendants.wait(min(request["linger"], deadline - time.perf_counter()))
        wall_time = time.perf_counter() - start if waited else wall_time
    descendants.kill()
    return {
        "timed_out": not ended,
        "exit": os.waitstatus_to_exitcode(status),
        "wall_time": wall_time,
        "cpu_time": usage.ru_utime + usage.ru_stime + descendants.cpu_time,
        "max_rss": max(usage.ru_maxrss << 10, descendants.max_rss),
        "left_running": left_running,
        "cpus": sorted(seen),
        "crowded": crowded > 1 and 2 * crowded >= looks,
    }


def spawn(program: str, argv: list[str], env: dict[str, str], own_group: bool) -> int:
    """With the signal handling that a shell would give it: Python ignores SIGPIPE and SIGXFSZ.

    A group keeps its `kill 0` from us. A session would too, but conda-forge's Python cannot spawn one.
    """
    defaults, group = (signal.SIGPIPE, signal.SIGXFSZ), 0 if own_group else os.getpgrp()
    return os.posix_spawn(program, argv, env, setpgroup=group, setsigmask=(), setsigdef=defaults)


def _has_ended(pid: int) -> bool:
    return os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None


def _wait(pid: int, until: float) -> bool:
    """Whether it has ended by then. It is left unreaped, so that its affinity can still be read."""
    while caught := signal.sigtimedwait(_SIGNALS, max(0.0, until - time.perf_counter())):
        if caught.si_signo != signal.SIGCHLD:
            _stop(pid)
            raise EOFError
        if _has_ended(pid):
            return True
    return False


def _stop(pid: int) -> None:
    os.kill(pid, signal.SIGTERM)
    until = time.perf_counter() + _GRACE
    while not _has_ended(pid) and time.perf_counter() < until:
        signal.sigtimedwait([signal.SIGCHLD], 0.02)
    os.kill(pid, signal.SIGKILL)
