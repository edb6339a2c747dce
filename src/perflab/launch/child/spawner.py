"""Starts and times launches, one at a time, on the lab's request.

It is a process of its own for three reasons. A child's peak memory starts at its parent's, and this parent is
small. It outlives a killed lab for long enough to end the launch. And for a function it does the imports
once, and forks. Requests and replies are the marshalled dicts of `messages`; every launch inherits its standard output.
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
    from typing import BinaryIO

    from perflab.launch.child.messages import Reply, Request

_SIGNALS = signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP
_FIRST_LOOK, _LOOK_INTERVAL = 0.008, 1.0  # seconds; a look takes about 0.1 ms from the launch
MARSHAL_VERSION = 4  # which every Python that can run a function reads
_GRACE = 0.5  # seconds between SIGTERM and SIGKILL, in which srun can cancel its remote tasks


def main() -> None:
    """The arguments are the descriptors of requests, replies and the lab's lock, and the function to import, if any."""
    serve([int(word) for word in sys.argv[1:4]], sys.argv[4:])


def serve(descriptors: list[int], target: list[str]) -> None:
    """Never returns."""
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    processes.adopt_orphans()
    signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)  # before any import, so that no thread takes them
    with open(descriptors[0], "rb") as requests, open(descriptors[1], "wb", buffering=0) as replies:
        try:
            _serve(requests, replies, descriptors, target)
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
    reply: Reply = {"spawner_time": 0.0, "can_fork": fork is not None}
    while True:
        marshal.dump({**reply, "spawner_time": time.process_time()}, replies, MARSHAL_VERSION)
        request: Request = marshal.loads(marshal.load(requests))
        os.sched_setaffinity(0, request["cpus"])
        if "sampling" not in request:
            reply = _launch(request, fork)
            continue
        with processes.recorder(*request["sampling"], request["cpus"], request["env"]):
            reply = _launch(request, fork)


def _enter(request: Request) -> None:
    """Gives this process the folder, the input and the output that the launch is to inherit."""
    os.chdir(request["folder"])
    output, appending = request.get("output"), os.O_WRONLY | os.O_APPEND | os.O_CREAT
    redirections = [(request.get("stdin", os.devnull), os.O_RDONLY, [0])]
    redirections += [(output, appending, [1, 2])] if output else []
    redirections += [(request["stdout"], appending | os.O_TRUNC, [1])] if "stdout" in request else []
    os.dup2(2, 1)
    for path, flags, targets in redirections:
        descriptor = os.open(path, flags, 0o666)
        for target in targets:
            os.dup2(descriptor, target)
        os.close(descriptor)


def _launch(request: Request, fork: Callable[[str, str], int] | None) -> Reply:
    trace, linger = request["trace"], request["linger"]
    try:
        _enter(request)
        start = time.perf_counter()
        if fork:
            pid = fork(request["job"], trace)
        else:
            pid = processes.spawn(request["program"], request["argv"], request["env"], True, trace, linger)
    except OSError as error:
        return {
            "spawner_time": 0.0,
            "error": f"{error.filename}: " * (error.filename == request.get("stdout", ""))
            + str(error.strerror),
        }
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
    if not ended:
        _stop(pid)
    code, usage = processes.conclude(
        pid, start, seen, min(linger, 0.0) if trace else min(linger, request["timeout"])
    )
    is_crowded = crowded > 1 and 2 * crowded >= looks
    return {"spawner_time": 0.0, "usage": usage, "exit": code, "timed_out": not ended, "crowded": is_crowded}


def _has_ended(pid: int) -> bool:
    return os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None


def _wait(pid: int, until: float) -> bool:
    """Tells whether it has ended by then. It is left unreaped, so that its affinity can still be read."""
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
