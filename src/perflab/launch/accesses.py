"""Tells whether a launch read a file before it wrote to it. That is how an overwritten input differs from an output."""

import ctypes
import os
import struct
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

_ACCESS, _MODIFY, _DELETE_SELF, _MOVE_SELF, _ONESHOT = 0x1, 0x2, 0x400, 0x800, 0x80000000
_EVENT = struct.Struct("iIII")
_libc = ctypes.CDLL(None)


class Accesses:
    """Linux's inotify reports only the first access to each file, so watching costs the launch nothing."""

    def __init__(self) -> None:
        self._queue = _libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)

    def close(self) -> None:
        if self._queue >= 0:
            os.close(self._queue)

    @contextmanager
    def first_reads(self, paths: Mapping[str, str]) -> Iterator[set[str]]:
        """After the block, the set holds the names of the files whose first access was a read."""
        mask = ctypes.c_uint32(_ACCESS | _MODIFY | _DELETE_SELF | _MOVE_SELF | _ONESHOT)
        watches = {
            _libc.inotify_add_watch(self._queue, os.fsencode(path), mask): name
            for name, path in paths.items()
        }
        names: set[str] = set()
        yield names
        for watch in watches:
            _libc.inotify_rm_watch(self._queue, watch)
        with suppress(OSError):  # the queue is empty
            while watches:
                events = _EVENT.iter_unpack(os.read(self._queue, 4096 * _EVENT.size))
                names |= {
                    watches[watch] for watch, kind, _, _ in events if kind & _ACCESS and watch in watches
                }
