"""Keeps account of how a launch used each path, and sorts the paths into inputs and outputs when it has ended."""

import os
import stat
import struct

from perflab.launch.child.syscalls import libc

# How a path can be an input. `module` and `startup` come from Python's import system: see `startup`.
FILE, STATUS, EXISTENCE, LISTING, LINK = "file", "status", "existence", "listing", "link"
MODULE, STARTUP = "module", "startup"
HINT = "/perflab-hint/"  # a launch that asks for a path below this one is telling the tracer something
_NO_FILES = "/proc/", "/sys/", "/dev/", "/run/"
_FIRST_ACCESS = 0x1 | 0x2 | 0x400 | 0x800 | 0x80000000  # inotify's read, write, deletion and move, once
_WRITES = {"replace", "append"}  # these change a file even if its size and its date stay
_NEVER_CONSUMED = "/usr/", "/lib", "/etc/"


def _stamp(path: str) -> tuple[int, ...] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return (status.st_ino, status.st_size, status.st_mtime_ns) if stat.S_ISREG(status.st_mode) else ()


class _Use:
    __slots__ = "askers", "before", "changes", "kinds", "openers"

    def __init__(self, path: str) -> None:
        self.before = _stamp(path)
        self.kinds: set[str] = set()  # as an input
        self.changes: set[str] = set()  # the ways in which the launch tried to change it
        self.askers: set[int] = set()  # the threads that asked for its date
        self.openers: set[int] = set()


class Uses:
    def __init__(self) -> None:
        self._uses: dict[str, _Use] = {}
        self._written: dict[str, None] = {}
        self._read_back: set[str] = set()
        self._listings: dict[int, set[str]] = {}  # by thread
        self._import_listing: dict[int, str] = {}  # the folder that each thread is listing for an import
        self._hinted: set[tuple[str, str]] = set()
        # Opening a file does not tell whether it is read: Fortran opens its outputs for reading and writing.
        self._queue = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        self._watches: dict[int, str] = {}

    def note(self, thread: int, action: str, path: str, is_local: bool = False) -> None:
        """`is_local` tells that the path was given relative to the working folder, or lies below it."""
        if path.startswith(HINT):
            return self._take_hint(thread, *path.removeprefix(HINT).partition("/")[::2])
        if path.startswith(_NO_FILES) and not path.startswith("/dev/shm/"):
            return None
        if action == "list":
            if self._import_listing.get(thread) != path:
                self._listings.setdefault(thread, set()).add(path)
            return None
        use = self._uses.get(path) or self._uses.setdefault(path, _Use(path))
        if action in ("read", "update", "append", "alias"):
            if use.before and not use.openers and not path.startswith(_NEVER_CONSUMED) and not use.changes:
                self._watches[libc.inotify_add_watch(self._queue, os.fsencode(path), _FIRST_ACCESS)] = path
            use.openers.add(thread)
        if action in ("replace", "append", "update", "change"):
            use.changes.add(action)
            self._written[path] = None
        if action in ("read", "alias") and use.changes:
            self._read_back.add(path)
        if action in ("read", "alias") or (action == "update" and use.before):
            use.kinds |= {FILE} if use.before is not None or not use.changes else set()
        elif action in ("stat", "probe", "readlink") and (use.before is not None or not use.changes):
            is_link = action == "readlink" and os.path.islink(path)
            use.kinds.add(LINK if is_link else STATUS if action == "stat" and use.before else EXISTENCE)
            use.askers |= {thread} if action == "stat" and is_local else set()
        return None

    def _take_hint(self, thread: int, hint: str, path: str) -> None:
        if hint == "listing":
            self._import_listing[thread] = os.path.realpath(f"/{path}") if path else ""
        elif hint == "started":  # all that Python has listed so far, it listed to find modules and .pth files
            self._hinted |= {(STARTUP, folder) for folder in self._listings.pop(thread, ())}
        elif hint == MODULE:
            self._hinted.add((MODULE, f"/{path}"))

    def _first_read(self) -> set[str]:
        """Returns the files whose first access was a read."""
        events = b""
        try:
            while True:
                events += os.read(self._queue, 1 << 16)
        except OSError:  # the queue is empty
            return {
                self._watches[watch] for watch, kind, _, _ in struct.iter_unpack("iIII", events) if kind & 1
            }

    def sort(
        self,
    ) -> tuple[list[tuple[str, str]], list[str], dict[str, bool], list[str], list[str], list[str]]:
        """Returns the inputs, and the written, consumed, edited, created and dated files of a TraceReport."""
        after = {path: _stamp(path) for path in self._uses}
        changed = {path for path, use in self._uses.items() if use.before != after[path]}
        written = dict.fromkeys(
            [
                *(
                    p
                    for p in self._written
                    if p in changed or after[p] is None or self._uses[p].changes & _WRITES
                ),
                *(path for path in changed if self._uses[path].before is None),
            ]
        )

        def is_scratch(path: str) -> bool:
            """Tells whether the launch wrote it, or made a folder above it."""
            while path not in written and path != "/":
                path = os.path.dirname(path)
            return path in written

        inputs = {
            (kind, path) for path, use in self._uses.items() if not is_scratch(path) for kind in use.kinds
        }
        inputs |= {
            (LISTING, path) for paths in self._listings.values() for path in paths if not is_scratch(path)
        }
        created = [
            p for p in written if (use := self._uses[p]).before is None and use.kinds and after[p] is not None
        ]
        inputs |= {(FILE, path) for path in created if path in self._read_back} | self._hinted
        first_read = self._first_read()
        consumed = {
            p: self._uses[p].changes == {"append"} for p in written if p in first_read and p in changed
        }
        edited = [path for path in changed if path not in written and FILE in self._uses[path].kinds]
        dated = [
            p for p, use in self._uses.items() if use.before and use.askers - use.openers and p not in written
        ]
        return sorted(inputs), [*written], consumed, edited, created, dated
