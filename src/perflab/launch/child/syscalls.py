"""The system calls that take a path, and the seccomp filter that stops a process at them and at no others."""

import ctypes
import os
import struct

# Each call's numbers on x86-64 and aarch64, and for each path that it takes: what it does there, which argument
# holds the folder that the path is relative to, and which holds the path. None stands for the working folder.
_CALLS: dict[str, tuple[int, int | None, list[tuple[str, int | None, int]]]] = {
    "open": (2, None, [("open", None, 0)]),
    "openat": (257, 56, [("open", 0, 1)]),
    "openat2": (437, 437, [("open2", 0, 1)]),
    "creat": (85, None, [("replace", None, 0)]),
    "truncate": (76, 45, [("replace", None, 0)]),
    "execve": (59, 221, [("execute", None, 0)]),
    "execveat": (322, 281, [("execute", 0, 1)]),
    "stat": (4, None, [("stat", None, 0)]),
    "lstat": (6, None, [("stat", None, 0)]),
    "newfstatat": (262, 79, [("stat", 0, 1)]),
    "statx": (332, 291, [("stat", 0, 1)]),
    "access": (21, None, [("probe", None, 0)]),
    "faccessat": (269, 48, [("probe", 0, 1)]),
    "faccessat2": (439, 439, [("probe", 0, 1)]),
    "readlink": (89, None, [("readlink", None, 0)]),
    "readlinkat": (267, 78, [("readlink", 0, 1)]),
    "getdents": (78, None, [("list", 0, 0)]),
    "getdents64": (217, 61, [("list", 0, 0)]),
    "rename": (82, None, [("change", None, 0), ("change", None, 1)]),
    "renameat": (264, 38, [("change", 0, 1), ("change", 2, 3)]),
    "renameat2": (316, 276, [("change", 0, 1), ("change", 2, 3)]),
    "link": (86, None, [("alias", None, 0), ("change", None, 1)]),
    "linkat": (265, 37, [("alias", 0, 1), ("change", 2, 3)]),
    "symlink": (88, None, [("change", None, 1)]),
    "symlinkat": (266, 36, [("change", 1, 2)]),
    "mkdir": (83, None, [("change", None, 0)]),
    "mkdirat": (258, 34, [("change", 0, 1)]),
    "rmdir": (84, None, [("change", None, 0)]),
    "unlink": (87, None, [("change", None, 0)]),
    "unlinkat": (263, 35, [("change", 0, 1)]),
    "ptrace": (101, 117, []),
}
# The kernel's code for each architecture, the number of its call `seccomp`, and its column above.
_ARCHITECTURES = {"x86_64": (0xC000003E, 317, 0), "aarch64": (0xC00000B7, 277, 1)}
_LOAD, _JUMP_IF_EQUAL, _RETURN, _ALLOW, _TRACE = 0x20, 0x15, 0x06, 0x7FFF0000, 0x7FF00000
_NO_NEW_PRIVILEGES, _SET_MODE_FILTER = 38, 1
_KEEP_SPECULATION = 4  # or kernels before 5.16 would slow the whole launch with a mitigation
libc = ctypes.CDLL(None, use_errno=True)


def numbers(machine: str) -> dict[str, int]:
    column = _ARCHITECTURES[machine][2]
    return {name: number for name, call in _CALLS.items() if isinstance(number := call[column], int)}


MACHINE = os.uname().machine
IS_SUPPORTED = MACHINE in _ARCHITECTURES
ARCHITECTURE = _ARCHITECTURES[MACHINE][0] if IS_SUPPORTED else 0
PATHS = {number: _CALLS[name][2] for name, number in numbers(MACHINE).items()} if IS_SUPPORTED else {}


def stop_at_paths() -> bool:
    """Installs the filter, which all descendants inherit. A call of another architecture stops too."""
    code = [(_LOAD, 0, 0, 4), (_JUMP_IF_EQUAL, 0, len(PATHS) + 2, ARCHITECTURE), (_LOAD, 0, 0, 0)]
    code += [(_JUMP_IF_EQUAL, len(PATHS) - place, 0, number) for place, number in enumerate(PATHS)]
    code += [(_RETURN, 0, 0, _ALLOW), (_RETURN, 0, 0, _TRACE)]
    instructions = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *line) for line in code))
    program = struct.pack("HP", len(code), ctypes.addressof(instructions))
    libc.prctl(_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    return not libc.syscall(
        *map(ctypes.c_long, (_ARCHITECTURES[MACHINE][1], _SET_MODE_FILTER, _KEEP_SPECULATION)), program
    )
