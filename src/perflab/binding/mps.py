"""NVIDIA's Multi-Process Service, for ranks that share a GPU.

A rank becomes its program, so it cannot stop the daemon afterwards. The one that starts the daemon leaves a
watcher behind. Ranks sign a register that the watcher keeps locked; once all have ended, it sends `quit`.
"""

import fcntl
import hashlib
import os
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from perflab.binding.request import BAD_INPUT, BindError
from perflab.hardware.attributes import read

_CONTROL = "nvidia-cuda-mps-control"
_PATIENCE = 10.0  # seconds to wait for local ranks that have not signed yet


def join(env: Mapping[str, str], local_size: int) -> bool:
    """Returns when a daemon runs, and tells whether this rank started it. Raises OSError if none can."""
    # The daemon must see every GPU, or it would number them anew for its clients.
    env = {name: value for name, value in env.items() if name != "CUDA_VISIBLE_DEVICES"}
    folder = _folder(env)
    with _exclusive(folder), open(f"{folder}/ranks", "a+") as register:
        try:
            fcntl.flock(register, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            print(_identity(os.getpid()), file=register, flush=True)
            return False
        with open(f"{folder}/output", "w+") as output:  # the daemon would hold a pipe open
            start = subprocess.run(
                [_CONTROL, "-d"], env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
        if start.returncode:
            if "already running" in (said := read(f"{folder}/output")):
                return False
            raise OSError(f"{_CONTROL} -d ended with {start.returncode}: {said}")
        register.truncate(0)
        print(_identity(os.getpid()), file=register, flush=True)
        if child := os.fork():
            os.waitpid(child, 0)
            return True
        try:
            os.setsid()
            if not os.fork():  # so that the program does not find a child that it never started
                _watch(folder, register.fileno(), env, local_size)
        finally:
            os._exit(0)


def _folder(env: Mapping[str, str]) -> str:
    """One for each daemon, which is one for each pipe directory."""
    daemon = hashlib.sha256(os.fsencode(env.get("CUDA_MPS_PIPE_DIRECTORY", ""))).hexdigest()[:12]
    folder = f"/tmp/perflab-mps-{os.getuid()}-{daemon}"
    os.makedirs(folder, mode=0o700, exist_ok=True)
    if os.lstat(folder).st_uid != os.getuid():
        raise BindError(BAD_INPUT, f"{folder} belongs to another user")
    return folder


@contextmanager
def _exclusive(folder: str) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _identity(pid: int) -> str | None:
    """With its start time, as a pid can be used again. None once it has ended."""
    status = read(f"/proc/{pid}/stat").rpartition(") ")[2].split()
    return f"{pid} {status[19]}" if status and status[0] != "Z" else None


def _watch(folder: str, register: int, env: Mapping[str, str], local_size: int) -> None:
    # A launcher waits for every holder of a rank's pipes and sockets.
    held = fcntl.fcntl(register, fcntl.F_DUPFD_CLOEXEC, 3)
    null = os.open(os.devnull, os.O_RDWR)
    for standard in range(3):
        os.dup2(null, standard)
    for descriptor in {*map(int, os.listdir("/proc/self/fd"))} - {0, 1, 2, held}:
        os.closerange(descriptor, descriptor + 1)
    started = time.monotonic()
    while True:
        time.sleep(0.1)
        with _exclusive(folder):
            signed = read(f"{folder}/ranks").splitlines()
            complete = len(signed) >= local_size or time.monotonic() - started > _PATIENCE
            if complete and all(_identity(int(line.split()[0])) != line for line in signed):
                subprocess.run([_CONTROL], input=b"quit\n", env=env)
                os.close(held)
                return
