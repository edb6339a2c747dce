"""Watching and ending a tree of processes."""

import ctypes
import os
import signal
import time

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_prctl = ctypes.CDLL(None).prctl


def signal_when_orphaned(number: int) -> None:
    _prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(number))


def adopt_orphans() -> None:
    """Descendants whose parent dies become our children, so that not even a daemon can get away."""
    _prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as stream:
            return stream.readall()
    except OSError:  # it has just ended
        return b""


def threads(pid: int) -> list[int]:
    try:
        return [int(name) for name in os.listdir(f"/proc/{pid}/task")]
    except OSError:
        return []


def children(pid: int) -> list[int]:
    return [
        int(word) for thread in threads(pid) for word in _read(f"/proc/{pid}/task/{thread}/children").split()
    ]


def _state(path: str) -> bytes:
    return _read(f"{path}/stat").rpartition(b") ")[2][:1]


def is_alive(pid: int) -> bool:
    return _state(f"/proc/{pid}") not in (b"", b"Z")


def look_at(roots: list[int]) -> tuple[set[int], int, set[int]]:
    """Of all threads under `roots`: the CPUs that they may use, how many are running, and the CPUs of those."""
    allowed: set[int] = set()
    contended: set[int] = set()
    running, pids = 0, list(roots)
    for pid in pids:
        pids += children(pid)
        for thread in threads(pid):
            try:
                cpus = os.sched_getaffinity(thread)
            except OSError:
                continue
            allowed |= cpus
            if _state(f"/proc/{pid}/task/{thread}") == b"R":
                running += 1
                contended |= cpus
    return allowed, running, contended


class Descendants:
    """The processes that outlive a launch. They are our children by now, since we adopt orphans."""

    def __init__(self) -> None:
        self.cpu_time, self.max_rss = 0.0, 0

    def _reap(self) -> bool:
        """Collects those that have ended, and tells whether any is still running."""
        while True:
            try:
                pid, _, usage = os.wait4(-1, os.WNOHANG)
            except ChildProcessError:
                return False
            if not pid:
                return True
            self.cpu_time += usage.ru_utime + usage.ru_stime
            self.max_rss = max(self.max_rss, usage.ru_maxrss << 10)

    def wait(self, seconds: float) -> tuple[bool, str]:
        """Returns whether there were any to wait for, and the name of one that is still running after that time."""
        until, waited = time.perf_counter() + seconds, False
        while self._reap():
            waited = True
            if time.perf_counter() >= until and (left := children(os.getpid())):
                return True, _read(f"/proc/{left[0]}/comm").decode(errors="replace").strip() or "a process"
            signal.sigtimedwait([signal.SIGCHLD], 0.05)
        return waited, ""

    def kill(self) -> None:
        while self._reap():
            for child in children(os.getpid()):  # their own children then come to us
                os.kill(child, signal.SIGKILL)
            signal.sigtimedwait([signal.SIGCHLD], 0.05)
