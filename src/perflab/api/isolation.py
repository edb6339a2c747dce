"""Runs the lab in a copy of the caller's process, so that it changes nothing of the caller's own."""

import faulthandler
import fcntl
import gc
import logging
import os
import pickle
import signal
import stat
import sys
import threading
import traceback
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any, NoReturn, TypeVar

from perflab.errors import LabError
from perflab.launch.child.processes import signal_when_orphaned
from perflab.launch.child.worker import has_numba_team

Value = TypeVar("Value")
_kept: list[object] = []


def isolated(work: Callable[[], Value]) -> Value:
    """Returns what `work` returns in the copy, or raises what it raises. Ctrl-C ends the copy and its launches."""
    reading, writing = os.pipe()
    started: list[int] = []
    has_started, is_over = threading.Event(), threading.Event()

    def fork() -> None:
        try:
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                started.append(os.fork() or _work(work, reading, writing))
        finally:
            os.close(writing)
            has_started.set()

    def fork_and_stay() -> None:
        """The copy has only the thread that made it. In a new one, OpenMP does not wait for an old one's team."""
        if not has_started.is_set():
            fork()
        is_over.wait()  # the copy would take this thread's end for the caller's

    thread, message = threading.Thread(target=fork_and_stay), None
    with open(reading, "rb") as stream:
        try:
            if has_numba_team():  # which objects to a fork from another thread
                fork()
            thread.start()
            with suppress(EOFError, pickle.UnpicklingError):
                while isinstance(message := pickle.load(stream), logging.LogRecord):
                    logging.getLogger("perflab").handle(message)
        finally:
            has_started.wait(10)
            for pid in started:
                # A caller that ignores SIGCHLD has nothing to wait for.
                with suppress(ChildProcessError, ProcessLookupError):
                    os.kill(pid, signal.SIGTERM)
                    os.waitpid(pid, 0)
            is_over.set()
            if thread.is_alive():
                thread.join()
    if not isinstance(message, tuple):
        raise LabError("the process that measured was killed")
    if message[1]:
        raise message[1]
    return message[0]  # type: ignore[no-any-return]


class _Forwarding(logging.Handler):
    def __init__(self, stream: IO[bytes]) -> None:
        super().__init__()
        self._stream = stream

    def emit(self, record: logging.LogRecord) -> None:
        self._stream.write(pickle.dumps(record))
        self._stream.flush()


def _work(work: Callable[[], object], reading: int, writing: int) -> NoReturn:
    outcome: tuple[Any, BaseException | None] = None, None
    try:
        os.close(reading)
        faulthandler.disable()
        gc.freeze()  # or a collection would copy the caller's whole heap
        _leave_the_caller()
        stream = open(writing, "wb")  # noqa: SIM115
        log = logging.getLogger("perflab")
        log.handlers, log.propagate = [_Forwarding(stream)], False
        try:
            outcome = work(), None
        except Exception as error:
            if not isinstance(error, LabError):
                error.add_note(traceback.format_exc())
            outcome = None, error
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        pickle.dump(outcome, stream)
        stream.flush()
    finally:
        os._exit(0)


def _leave_the_caller() -> None:
    """Drops the caller's handlers and streams. A notebook's streams are served by threads that the copy lacks."""
    for number in signal.valid_signals():
        if callable(signal.getsignal(number)) or number == signal.SIGCHLD:
            signal.signal(number, signal.SIG_DFL)
    signal.set_wakeup_fd(-1)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    os.setpgid(0, 0)  # Ctrl-C reaches the caller alone, which passes it on once
    signal_when_orphaned(signal.SIGTERM)
    _reopen_files()
    sys.settrace(None)
    sys.setprofile(None)
    _kept.extend([sys.stdout, sys.stderr])  # freeing them would print what they hold a second time
    sys.stdout, sys.stderr = (open(n, "w", 1, errors="backslashreplace", closefd=False) for n in (1, 2))  # noqa: SIM115


def _reopen_files() -> None:
    """Gives the copy positions of its own in the files that the caller is reading."""
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with suppress(OSError):  # such as that of the listing itself
            is_read = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY
            if is_read and stat.S_ISREG(os.fstat(descriptor).st_mode):
                again = os.open(f"/proc/self/fd/{descriptor}", os.O_RDONLY)
                os.lseek(again, os.lseek(descriptor, 0, os.SEEK_CUR), os.SEEK_SET)
                os.dup2(again, descriptor, os.get_inheritable(descriptor))
                os.close(again)
