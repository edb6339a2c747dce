"""Runs builds and instrumented programs, so that nothing of them outlives the check."""

import ctypes
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

_ADDR_NO_RANDOMIZE, _QUERY = 0x0040000, 0xFFFFFFFF
_TIMED_OUT = "was still running after"
_POLL = 1.0  # seconds
_KEPT = 1 << 16  # bytes at the end of the output


@dataclass(frozen=True)
class Process:
    words: Sequence[str]
    folder: Path
    variables: Mapping[str, str]
    timeout: float
    stdin: str | None = None
    exit_codes: Sequence[int] = (0,)


@dataclass(frozen=True)
class Ending:
    problem: str  # such as "exited with status 1"; it is empty after a success
    output: str

    @property
    def is_timeout(self) -> bool:
        return self.problem.startswith(_TIMED_OUT)


def run(process: Process, is_enough: Callable[[], bool] = bool, keeper: ExitStack | None = None) -> Ending:
    """`is_enough` is asked every second, and can end the run. What it leaves running lives until `keeper` closes."""
    with ExitStack() as stack:
        output = stack.enter_context(tempfile.TemporaryFile())
        try:
            with open(process.stdin or os.devnull, "rb") as stdin, _fixed_addresses():
                child = subprocess.Popen(
                    process.words,
                    cwd=process.folder,
                    env={**process.variables, "PWD": str(process.folder)},
                    stdin=stdin,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                )
        except OSError as error:
            return Ending(f"could not start: {error.filename}: {error.strerror}", "")
        (keeper or stack).callback(_end, child)
        problem = _wait(child, process, is_enough)
        size = os.fstat(output.fileno()).st_size
        return Ending(
            problem, os.pread(output.fileno(), _KEPT, max(0, size - _KEPT)).decode(errors="replace")
        )


def _wait(child: subprocess.Popen[bytes], process: Process, is_enough: Callable[[], bool]) -> str:
    deadline = time.monotonic() + process.timeout
    while (left := deadline - time.monotonic()) > 0:
        with suppress(subprocess.TimeoutExpired):
            if (status := child.wait(min(left, _POLL))) < 0:
                return f"was killed by signal {-status} ({signal.strsignal(-status)})"
            return "" if status in process.exit_codes else f"exited with status {status}"
        if is_enough():
            return "was stopped after its first races"
    return f"{_TIMED_OUT} {process.timeout:g} s"


def _end(child: subprocess.Popen[bytes]) -> None:
    """MPI's launchers start their ranks in other sessions, so they get a moment to end those."""
    with suppress(ProcessLookupError, subprocess.TimeoutExpired):
        os.killpg(child.pid, signal.SIGTERM)
        child.wait(2)
    with suppress(ProcessLookupError):
        os.killpg(child.pid, signal.SIGKILL)
    child.wait()


@contextmanager
def _fixed_addresses() -> Iterator[None]:
    """Does what `setarch -R` does. Before LLVM 18, ThreadSanitizer fails if addresses have over 28 random bits."""
    personality = ctypes.CDLL(None).personality
    personality.argtypes = [ctypes.c_ulong]
    before = personality(_QUERY)
    personality(before | _ADDR_NO_RANDOMIZE)
    try:
        yield
    finally:
        personality(before)
