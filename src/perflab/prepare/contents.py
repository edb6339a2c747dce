"""What files contain, remembered between runs so that a file is read again only if it may have changed."""

import mmap
import os
import re
import struct
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from perflab.files import digest, file_digest, read_json, write_json

_REMEMBERED = 200_000  # entries
_SETTLED = 1.0  # seconds after which a further write is sure to change a file's dates, on any file system
_LARGEST_SCRIPT = 8 << 20  # bytes; a larger file that is no ELF file is data, and reads no variables
# Rust, Go and Fortran put nothing between their strings. These are the marks of their programs.
_UNTERMINATED = b"/rustc/", b"Go buildinf", b"_gfortran_", b"for_get_env", b"_Fortran"


class Contents:
    def __init__(self, cache: Path) -> None:
        self._path, self._is_dirty = cache / "contents.json", False
        self._memory: dict[str, Any] = {}
        with suppress(OSError, ValueError):
            self._memory = read_json(self._path)

    def save(self) -> None:
        if self._is_dirty and self._path.parent.is_dir():
            with suppress(OSError):  # it only saves time
                write_json(self._path, dict([*self._memory.items()][-_REMEMBERED:]))
        self._is_dirty = False

    def _recall(self, key: str, find: Callable[[], Any]) -> Any:
        if key not in self._memory:
            self._memory[key], self._is_dirty = find(), True
        return self._memory[key]

    def digest(self, path: str, status: os.stat_result) -> str:
        """No write can leave a file's time of last change as it was, even if its modification time is put back."""
        if abs(time.time() - status.st_ctime) < _SETTLED and status.st_size < _LARGEST_SCRIPT:
            return file_digest(Path(path))
        key = f"{os.path.basename(path)} {status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        return str(self._recall(key, lambda: file_digest(Path(path))))

    def mentions(self, files: Sequence[tuple[str, str]], names: Sequence[str]) -> set[str]:
        """Returns those of the names that occur in any of the files, which are given as paths with their digests."""
        wanted, found = digest(names), set()
        for path, content in files:
            found.update(self._recall(f"{content} {wanted}", lambda path=path: _mentions(path, names)))  # type: ignore[misc]
        return found


def _mentions(path: str, names: Sequence[str]) -> list[str]:
    if not os.path.isfile(path):  # opening a named pipe would wait for a writer
        return []
    try:
        with open(path, "rb") as stream, mmap.mmap(stream.fileno(), 0, prot=mmap.PROT_READ) as data:
            is_elf = data[:6] == b"\x7fELF\x02\x01"
            pieces = [*_constants(data)] if is_elf else [data[:]] if len(data) <= _LARGEST_SCRIPT else []
            runs_together = (
                any(data.find(mark) >= 0 for mark in _UNTERMINATED)
                if is_elf
                else data.find(b"\0", 0, 4096) >= 0
            )
    except (OSError, ValueError, struct.error):  # it is empty, gone or damaged
        return []
    return [
        name for name in names if any(_occurs(os.fsencode(name), piece, runs_together) for piece in pieces)
    ]


def _constants(data: mmap.mmap) -> Iterator[bytes]:
    """Yields the sections of a 64-bit ELF file that are loaded and are no code, or all of it if it names none."""
    (start,), (size, count) = struct.unpack_from("<Q", data, 0x28), struct.unpack_from("<HH", data, 0x3A)
    for place in range(start, start + size * count, size or 1):
        kind, flags, _, offset, length = struct.unpack_from("<IQQQQ", data, place + 4)
        if kind == 1 and flags & 6 == 2:
            yield data[offset : offset + length]
    if not count:
        yield data[:]


def _occurs(word: bytes, content: bytes, runs_together: bool) -> bool:
    """It must be a whole word, or the end of one after an underscore, since a linker lets such strings overlap."""
    if word not in content or (runs_together and len(word) > 3):
        return word in content
    before = rb"[A-Za-z0-9]" if content.find(b"\0", 0, 4096) >= 0 else rb"\w"
    return bool(re.search(rb"%s(?<!%s%s)(?!\w)" % (re.escape(word), before, re.escape(word)), content))
