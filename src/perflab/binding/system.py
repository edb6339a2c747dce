"""The system calls that bind this process and turn it into the program."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` imports `enum`, a fifth of a rank's start
import errno
import os

from perflab.binding.request import BAD_INPUT, BindError
from perflab.hardware.machine import format_list

_SET_MEMPOLICY = {"x86_64": 238, "aarch64": 237, "riscv64": 237, "ppc64le": 261, "ppc64": 261, "s390x": 270}
_MPOL_BIND = 2


def starting_environment() -> dict[str, str]:
    """As the launcher gave it. In the C locale, Python adds LC_CTYPE to its own."""
    with open("/proc/self/environ", "rb") as stream:
        pairs = (entry.partition("=") for entry in os.fsdecode(stream.read()).split("\0"))
    return {name: value for name, equals, value in pairs if name and equals}


def bind_cpus(cpus: tuple[int, ...]) -> None:
    try:
        os.sched_setaffinity(0, cpus)
        bound = os.sched_getaffinity(0) == set(cpus)  # the kernel drops what it cannot give, without a word
    except OSError:
        bound = False
    if not bound:
        raise BindError(BAD_INPUT, f"this process may not use all of CPUs {format_list(cpus)}")


def bind_memory(nodes: tuple[int, ...]) -> bool:
    """False if the kernel or a container's filter refuses."""
    import ctypes

    call, words = _SET_MEMPOLICY.get(os.uname().machine), max(nodes) // 64 + 2
    mask = (ctypes.c_uint64 * words)(*(sum(1 << n % 64 for n in nodes if n // 64 == k) for k in range(words)))
    arguments = ctypes.c_long(_MPOL_BIND), mask, ctypes.c_ulong(64 * words)
    return call is not None and ctypes.CDLL(None).syscall(ctypes.c_long(call), *arguments) == 0


def become(argv: list[str], env: dict[str, str]) -> None:
    """Returns only by raising. The exit codes are a shell's."""
    for number in (_signal.SIGPIPE, _signal.SIGXFSZ):  # Python ignores these, and exec would pass that on
        _signal.signal(number, _signal.SIG_DFL)
    try:
        try:
            os.execvpe(argv[0], argv, env)
        except OSError as error:
            if error.errno != errno.ENOEXEC:
                raise
            os.execve("/bin/sh", ["sh", "-c", 'exec "$0" "$@"', *argv], env)  # a script without a #! line
    except (OSError, ValueError) as error:
        code = 126 if isinstance(error, PermissionError) else 127
        raise BindError(code, f"cannot run {argv[0]!r}: {getattr(error, 'strerror', error)}") from None
