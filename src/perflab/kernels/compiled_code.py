"""Removes the compiled code of sources that nobody runs any more.

Each version of a kernel's sources has a folder. A process that uses one dates a file in it, and holds a shared lock
on that file until it ends. A folder is removed only if that date is old and nobody holds the lock.
"""

import fcntl
import os
import re
import shutil
import time
from contextlib import suppress
from pathlib import Path

KEPT_SECONDS = 7 * 24 * 3600
_MARK = "last-used"
_DIGEST = re.compile("[0-9a-f]{16}")


def claim(folder: Path) -> None:
    """Protects the folder for as long as this process or a fork of it lives. A new folder replaces the old ones."""
    with suppress(OSError):  # A file system without locks keeps everything.
        is_new = not (folder / _MARK).exists()
        mark = _open_mark(folder)
        os.utime(mark)
        fcntl.flock(mark, fcntl.LOCK_SH)
        if is_new:
            for other in folder.parent.iterdir():
                if _DIGEST.fullmatch(other.name) and not other.is_symlink():
                    _remove_if_unused(other)


def _open_mark(folder: Path) -> int:
    """A folder that has no mark gets one now, and so counts as just used."""
    return os.open(folder / _MARK, os.O_RDWR | os.O_CREAT, 0o644)


def _remove_if_unused(folder: Path) -> None:
    with suppress(OSError), open(_open_mark(folder), "rb") as mark:
        fcntl.flock(mark, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if time.time() - os.fstat(mark.fileno()).st_mtime > KEPT_SECONDS:
            # A process that arrives now waits for the lock, and Numba then makes the folder anew.
            shutil.rmtree(folder)
