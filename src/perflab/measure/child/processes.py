"""Watching and ending a tree of processes."""

import ctypes
import os
import signal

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
            if _read(f"/proc/{pid}/task/{thread}/stat").rpartition(b") ")[2][:1] == b"R":
                running += 1
                contended |= cpus
    return allowed, running, contended


def end_descendants() -> tuple[float, int]:
    """Kills and reaps all that is left below us. Returns their CPU seconds, and the highest peak of memory."""
    seconds, peak = 0.0, 0
    while True:
        try:
            pid, _, usage = os.wait4(-1, os.WNOHANG)
        except ChildProcessError:
            return seconds, peak
        if pid:
            seconds, peak = seconds + usage.ru_utime + usage.ru_stime, max(peak, usage.ru_maxrss << 10)
            continue
        for child in children(os.getpid()):  # their own children then come to us
            os.kill(child, signal.SIGKILL)
        signal.sigtimedwait([signal.SIGCHLD], 0.05)
