"""Watches which files a launch and all its descendants use. It needs no privilege.

A seccomp filter stops a process at each system call that takes a path, and this tracer notes the path and lets it
go on. All else runs at full speed. A stop takes some 30 microseconds, so an observed launch is as a rule not timed.
"""

from __future__ import annotations

import ctypes
import marshal
import os
import resource
import signal
import stat
import struct
import time
from contextlib import suppress

from perflab.launch.child import processes, syscalls
from perflab.launch.child.startup.injection import add_to_python_path
from perflab.launch.child.uses import HINT, Uses

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

    from perflab.launch.child.messages import TraceReport

_CONTINUE, _SEIZE, _INTERRUPT, _LISTEN, _GET_SYSCALL_INFO = 7, 0x4206, 0x4207, 0x4208, 0x420E
_TO_NEXT_CALL, _CALL_STOP, _CALL_EXIT = 24, signal.SIGTRAP | 0x80, b"\2"
_FOLLOW, _MARK_CALLS = 0x2 | 0x4 | 0x8 | 0x10, 0x1  # the first is of fork, vfork, clone and exec
_FILTERED = 0x80 | 0x100000  # stop at the filter, and die with the tracer
# A server is watched while it starts: until it has used no file for so many seconds, or for so many in all.
_QUIET, _LONGEST_START = 0.3, 10.0
_EXEC_EVENT, _SECCOMP_EVENT, _STOP_EVENT, _ALL_THREADS = 4, 7, 128, 0x40000000
_SYSCALL_INFO = struct.Struct("4xI16xQ6Q")  # the architecture, the call's number and its arguments
_WORKING_FOLDER = -100
_SANITIZER_OPTIONS = "/proc/self/environ"  # sanitizers read them there, and other programs hardly ever do
_SWITCH = 1e-5  # seconds that a stop costs beyond our own work: two changes of context
_ptrace = syscalls.libc.ptrace
_ptrace.argtypes = ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p


def observe(report: str, linger: float, *descriptors: int) -> None:
    """Returns in a new, traced process. The caller stays behind as its tracer, and exits as that process does.

    The tracer closes these descriptors, and writes a TraceReport to the file. If `linger` is negative, processes
    may stay after the tracer has gone. A filter could not be taken off them, so they then stop at every system call.
    """
    verdict, tell = os.pipe()
    if pid := os.fork():
        for descriptor in (verdict, *descriptors):
            os.close(descriptor)
        _Tracer(pid, linger).run(tell, report)
    os.close(tell)
    if os.read(verdict, 1) and (linger < 0 or syscalls.stop_at_paths()):
        os.access(f"{HINT}filtered", os.F_OK)  # one stop proves that the filter works
    os.close(verdict)


class _Outlasted(Exception):
    pass


class _Tracer:
    def __init__(self, pid: int, linger: float) -> None:
        self._pid, self._linger, self._uses = pid, linger, Uses()
        self._go_on = _TO_NEXT_CALL if linger < 0 else _CONTINUE
        self._watch_until = 0.0  # once the first process has ended and others stay
        self._info = ctypes.create_string_buffer(128)
        self._executed: dict[str, None] = {}
        self._obstacle, self._harmed, self._overhead, self._calls = "", False, 0.0, 0

    def run(self, tell: int, report: str) -> NoReturn:
        processes.adopt_orphans()
        processes.signal_when_orphaned(signal.SIGKILL)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._pass_on)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        if self._attach():
            os.write(tell, b"y")
        os.close(tell)
        start = time.perf_counter()
        status, left_running = self._follow()
        wall_time, usage = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
        inputs, written, consumed, edited, created, dated = self._uses.sort()
        content: TraceReport = {
            "inputs": inputs,
            "written": written,
            "consumed": consumed,
            "edited": edited,
            "created": created,
            "dated": dated,
            "extended": self._uses.extended(),
            "originals": self._uses.originals(),
            "executed": [*self._executed],
            "obstacle": self._obstacle or ("" if self._calls else "this system denies seccomp filters"),
            "harmed": self._harmed,
            "wall_time": wall_time,
            "cpu_time": usage.ru_utime + usage.ru_stime,
            "overhead": self._overhead,
            "left_running": left_running,
        }
        with open(report, "wb") as stream:
            marshal.dump(dict(content), stream)
        if os.WIFSIGNALED(status):
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            syscalls.libc.signal(os.WTERMSIG(status), None)
            os.kill(os.getpid(), os.WTERMSIG(status))
        os._exit(os.WEXITSTATUS(status))

    def _pass_on(self, number: int, _: object) -> None:
        if processes.is_alive(self._pid):
            os.kill(self._pid, number)

    def _attach(self) -> bool:
        if not syscalls.IS_SUPPORTED:
            self._obstacle = f"perflab cannot observe on {syscalls.MACHINE}"
        elif _ptrace(_SEIZE, self._pid, None, _FOLLOW | (_MARK_CALLS if self._linger < 0 else _FILTERED)):
            self._obstacle = (
                "this system denies ptrace (see kernel.yama.ptrace_scope, or the container's policy)"
            )
        else:
            _ptrace(_INTERRUPT, self._pid, None, None)
            os.waitpid(self._pid, _ALL_THREADS)
            if _ptrace(_GET_SYSCALL_INFO, self._pid, len(self._info), self._info) < 0:
                self._obstacle = "observing needs Linux 5.3 or later"
            _ptrace(self._go_on, self._pid, None, None)
        return not self._obstacle

    def _follow(self) -> tuple[int, str]:
        """Returns the launch's wait status, and the name of a process that was still running after `linger`."""

        def give_up(*_: object) -> None:
            raise _Outlasted

        result = 0
        try:
            while True:
                thread, status = os.waitpid(-1, _ALL_THREADS)
                if os.WIFSTOPPED(status):
                    began = time.perf_counter()
                    self._resume(thread, status >> 16, os.WSTOPSIG(status))
                    self._overhead += time.perf_counter() - began + _SWITCH
                elif thread == self._pid:
                    if os.WIFSIGNALED(result := status) or not self._linger:
                        return result, ""
                    signal.signal(signal.SIGALRM, give_up)
                    signal.setitimer(signal.ITIMER_REAL, self._linger if self._linger > 0 else _QUIET)
                    self._watch_until = time.monotonic() + _LONGEST_START if self._linger < 0 else 0.0
        except ChildProcessError:
            signal.setitimer(signal.ITIMER_REAL, 0)
            return result, ""
        except _Outlasted:
            signal.signal(signal.SIGALRM, signal.SIG_IGN)
            return result, processes.name_of_a_child()

    def _resume(self, thread: int, event: int, number: int) -> None:
        try:
            if event == _SECCOMP_EVENT or number == _CALL_STOP:
                self._note_call(thread)
            elif event == _EXEC_EVENT:
                self._note_program(thread)
                with suppress(OSError):  # without the hints, its listings only count for more than they need
                    add_to_python_path(thread)
        except PermissionError:
            self._obstacle, self._harmed = "one of its processes does not let itself be observed", True
        except (
            OSError,
            OverflowError,
        ):  # the thread has been killed, or it passed a bad address or descriptor
            pass
        is_suspended = event == _STOP_EVENT and number != signal.SIGTRAP
        _ptrace(
            _LISTEN if is_suspended else self._go_on,
            thread,
            None,
            None if event or number == _CALL_STOP else number,
        )

    def _note_call(self, thread: int) -> None:
        self._calls += 1
        if _ptrace(_GET_SYSCALL_INFO, thread, len(self._info), self._info) < 0 or self._info[0] == _CALL_EXIT:
            return
        architecture, number, *arguments = _SYSCALL_INFO.unpack_from(self._info)
        if architecture != syscalls.ARCHITECTURE:
            self._obstacle = "it runs a program of another architecture"
            return
        self._harmed |= syscalls.PATHS.get(number) == []  # it calls ptrace, as debuggers do
        changed = []
        for action, folder, place in syscalls.PATHS.get(number, ()):
            given = (
                "" if action == "list" else os.fsdecode(_memory(thread, arguments[place]).partition(b"\0")[0])
            )
            if not given and action not in (
                "list",
                "execute",
            ):  # a call on a descriptor, which was seen opening
                continue
            descriptor = _WORKING_FOLDER if folder is None else ctypes.c_int(arguments[folder]).value
            base = (
                f"/proc/{thread}/cwd" if descriptor == _WORKING_FOLDER else f"/proc/{thread}/fd/{descriptor}"
            )
            base = os.readlink(base) if given[:1] != "/" or action == "stat" else "/"
            if not (path := _normal(os.path.join(base, given))).startswith("/"):  # a pipe or a socket
                continue
            if action == "execute":
                self._note_execution(path)
            elif action in ("open", "open2"):
                flags = arguments[place + 1]
                action = _purpose(
                    flags if action == "open" else struct.unpack_from("Q", _memory(thread, flags))[0]
                )
            if time.monotonic() < self._watch_until:
                signal.setitimer(signal.ITIMER_REAL, _QUIET)
            is_local = given[:1] != "/" or path.startswith(f"{base}/")
            self._uses.note(thread, "read" if action == "execute" else action, path, is_local)
            changed += [path] * (action == "change")
            self._harmed |= path == _SANITIZER_OPTIONS
        if len(changed) == 2:  # only a renaming changes two paths
            self._uses.note_move(*changed)

    def _note_execution(self, path: str) -> None:
        if os.path.isfile(path):
            self._executed[path] = None
            # Under a filter, a program does not get the rights of its owner.
            self._harmed |= bool(os.stat(path).st_mode & (stat.S_ISUID | stat.S_ISGID))

    def _note_program(self, thread: int) -> None:
        """The kernel itself opens a script's interpreter and a program's loader."""
        if os.readlink(f"/proc/{thread}/ns/mnt") != os.readlink("/proc/self/ns/mnt"):
            self._executed["a container"] = None  # its paths mean other files than they do to us
        with open(f"/proc/{thread}/maps", "rb") as maps, open(f"/proc/{thread}/cmdline", "rb") as words:
            paths = {line[line.index(b"/") : -1] for line in maps if b"/" in line}
            paths.add(words.read(4096).partition(b"\0")[0])
        for path in map(os.fsdecode, paths):
            if path.startswith("/") and os.path.isfile(path):
                self._uses.note(thread, "read", _normal(path))


def _memory(thread: int, address: int) -> bytes:
    descriptor = os.open(f"/proc/{thread}/mem", os.O_RDONLY)
    try:
        start = os.pread(descriptor, 256, address)
        return start if b"\0" in start else os.pread(descriptor, 4096, address)
    finally:
        os.close(descriptor)


def _normal(path: str) -> str:
    """Links stay in the path, so that pointing one elsewhere counts as a change. Only `..` needs them resolved."""
    before, dots, after = f"{path}/".rpartition("/../")
    path = os.path.normpath(f"{os.path.realpath(before + dots)}/{after}" if dots else path)
    return path[1:] if path.startswith("//") else path


def _purpose(flags: int) -> str:
    """Says what a file is opened for."""
    if flags & (os.O_PATH | os.O_DIRECTORY):
        return "probe"
    if flags & os.O_ACCMODE == os.O_RDONLY and not flags & os.O_CREAT:
        return "read"
    if flags & (os.O_TRUNC | os.O_EXCL):
        return "replace"
    if flags & os.O_ACCMODE == os.O_RDWR:
        return "map"
    return "append" if flags & os.O_APPEND and flags & os.O_ACCMODE == os.O_WRONLY else "update"
