"""Tells compiled files from others, and instrumented ones from those that were built as usual."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

_ELF, _ARCHIVE, _THIN_ARCHIVE = b"\x7fELF", b"!<arch>\n", b"!<thin>\n"
_SYSTEM = "/usr", "/lib", "/lib64", "/opt", "/nix"
_MEMBER_HEADER = 60  # bytes


def is_compiled(path: str) -> bool:
    """Whether a file is a program, a library, an object, or a compiled module or header."""
    with open(path, "rb") as stream:
        start = stream.read(8)
    is_module = path.endswith((".mod", ".smod")) and start.startswith(b"\x1f\x8b")
    return is_module or start.startswith((_ELF, _ARCHIVE, _THIN_ARCHIVE, b"BC\xc0\xde", b"gpch", b"CPCH"))


def is_instrumented(path: str) -> bool:
    """Whether a file, or every object in an archive, starts ThreadSanitizer as it is loaded."""
    with open(path, "rb") as stream:
        content = stream.read()
    pieces = _objects(content) if content.startswith(_ARCHIVE) else [content]
    return all(b"__tsan_init" in piece for piece in pieces)


def is_installed(path: str) -> bool:
    """Whether a file belongs to the system or to an environment, and so is no part of the user's own code."""
    real, here = Path(os.path.realpath(path)), Path.cwd()
    environments = [sys.prefix, *filter(None, [os.environ.get("CONDA_PREFIX")])]
    prefixes = [Path(os.path.realpath(prefix)) for prefix in (*_SYSTEM, *environments)]
    # A project may itself be kept in a folder such as /opt/project.
    return any(real.is_relative_to(p) and not (p in here.parents and here in real.parents) for p in prefixes)


def _objects(archive: bytes) -> Iterator[bytes]:
    at = len(_ARCHIVE)
    while at + _MEMBER_HEADER <= len(archive):
        size, at = int(archive[at + 48 : at + 58]), at + _MEMBER_HEADER
        if archive.startswith(_ELF, at):
            yield archive[at : at + size]
        at += size + size % 2
