"""Starting, watching and ending a tree of processes."""

from __future__ import annotations

import ctypes
import os
import signal
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from perflab.launch.child.messages import Usage
    from perflab.profiling.recorder import Recorder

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


def cpu_time_below(root: int) -> float:
    """Returns the CPU seconds of all living descendants, with those of the children that they have reaped."""
    ticks, pids = 0, children(root)
    for pid in pids:
        pids += children(pid)
        ticks += sum(map(int, _read(f"/proc/{pid}/stat").rpartition(b") ")[2].split()[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


def name_of_a_child() -> str:
    names = (_read(f"/proc/{child}/comm").decode(errors="replace").strip() for child in children(os.getpid()))
    return next(filter(None, names), "a process")


class Descendants:
    """The processes that outlive a launch. They are our children by now, since we adopt orphans."""

    def __init__(self) -> None:
        self.cpu_time, self.system_time, self.max_rss = 0.0, 0.0, 0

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
            self.system_time += usage.ru_stime
            self.max_rss = max(self.max_rss, usage.ru_maxrss << 10)

    def wait(self, seconds: float) -> tuple[bool, str]:
        """Returns whether there were any to wait for, and the name of one that is still running after that time."""
        until, waited = time.perf_counter() + seconds, False
        while self._reap():
            waited = True
            if time.perf_counter() >= until:
                return True, name_of_a_child()
            signal.sigtimedwait([signal.SIGCHLD], 0.05)
        return waited, ""

    def kill(self) -> None:
        while self._reap():
            for child in children(os.getpid()):  # their own children then come to us
                os.kill(child, signal.SIGKILL)
            signal.sigtimedwait([signal.SIGCHLD], 0.05)


def conclude(pid: int, start: float, cpus: set[int], linger: float) -> tuple[int, Usage]:
    """Reaps a launch that has ended, waits for what it left running, and then kills that unless `linger` is negative.

    Returns its exit code, which is minus the signal if it was killed, and what it used.
    """
    end = time.perf_counter()
    cpus = cpus | os.sched_getaffinity(pid)
    _, status, usage = os.wait4(pid, 0)
    descendants, left_running = Descendants(), ""
    if linger > 0 and os.WIFEXITED(status):
        waited, left_running = descendants.wait(linger)
        end = time.perf_counter() if waited else end
    if linger >= 0:
        descendants.kill()
    return os.waitstatus_to_exitcode(status), {
        "start": start,
        "wall_time": end - start,
        "cpu_time": usage.ru_utime + usage.ru_stime + descendants.cpu_time,
        "system_time": usage.ru_stime + descendants.system_time,
        "max_rss": max(usage.ru_maxrss << 10, descendants.max_rss),
        "cpus": sorted(cpus),
        "left_running": left_running,
    }


def spawn(
    program: str, argv: list[str], env: dict[str, str], own_group: bool, trace: str, linger: float
) -> int:
    """Starts a program with the signal handling that a shell would give it: Python ignores SIGPIPE and SIGXFSZ.

    A group keeps its `kill 0` from us. A session would too, but conda-forge's Python cannot spawn one. If `trace`
    names a file, the process that is returned is the program's tracer.
    """
    defaults, group = (signal.SIGPIPE, signal.SIGXFSZ), 0 if own_group else os.getpgrp()
    if not trace:
        return os.posix_spawn(program, argv, env, setpgroup=group, setsigmask=(), setsigdef=defaults)
    from perflab.launch.child.tracer import observe

    failure, tell = os.pipe()
    if (pid := os.fork()) == 0:
        try:
            observe(trace, linger, tell)
            os.setpgid(0, group)
            for number in defaults:
                signal.signal(number, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_SETMASK, ())
            os.execve(program, argv, env)
        except OSError as error:
            os.write(tell, str(error.errno).encode())
        finally:
            os._exit(127)
    os.close(tell)
    with open(failure, "rb") as stream:
        if errno := stream.read():
            os.waitpid(pid, 0)
            raise OSError(int(errno), os.strerror(int(errno)))
    return pid


def recorder(
    folder: str, share: float, spare_cpus: list[int], cpus: list[int], env: dict[str, str]
) -> Recorder:
    """Returns what samples the next program that is started. It adds its own variables to `env`."""
    from perflab.profiling.recorder import FOLDER_VARIABLE, Recorder

    startup = os.path.join(os.path.dirname(__file__), "startup")
    env |= {FOLDER_VARIABLE: folder, "PYTHONPATH": ":".join(filter(None, [startup, env.get("PYTHONPATH")]))}
    return Recorder(folder, cpus, share, spare_cpus)
