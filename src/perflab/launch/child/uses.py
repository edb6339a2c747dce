"""Keeps account of how a launch used each path, and sorts the paths into inputs and outputs when it has ended."""

import mmap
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
_MOST_LINKS = 40  # that Linux follows in one path
_NEVER_CONSUMED = "/usr/", "/lib", "/etc/"
_LARGEST_ORIGINAL, _MOST_ORIGINALS = 1 << 20, 32 << 20  # bytes of one file, and of all


def _stamp(path: str) -> tuple[int, ...] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return (status.st_ino, status.st_size, status.st_mtime_ns) if stat.S_ISREG(status.st_mode) else ()


def _link_stamp(path: str) -> tuple[int, ...] | None:
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return (status.st_ino, status.st_ctime_ns) if stat.S_ISLNK(status.st_mode) else None


def _upwards(path: str) -> list[str]:
    """Returns the path and the folders above it."""
    paths = []
    while path:
        paths.append(path)
        path = path.rpartition("/")[0]
    return paths


def _launchers_folders() -> tuple[str, ...]:
    """Returns the folders that Open MPI's launcher has made for this one launch, and fills before a rank starts."""
    named = {os.environ.get(name) for name in ("PMIX_SERVER_TMPDIR", "OMPI_MCA_orte_top_session_dir")}
    shared = {None, "", "/tmp", os.environ.get("TMPDIR"), os.environ.get("PMIX_SYSTEM_TMPDIR")}
    return tuple(f"{folder}/" for folder in named - shared)


def _is_mapped(thread: int, path: str) -> bool:
    with open(f"/proc/{thread}/maps", "rb") as maps:
        return os.fsencode(f" {os.path.realpath(path)}\n") in maps.read()


def _text(path: str) -> bytes | None:
    """Reads a text file through memory, which inotify does not take for a read by the launch."""
    try:
        with open(path, "rb") as stream, mmap.mmap(stream.fileno(), 0, prot=mmap.PROT_READ) as data:
            return data[:] if data.find(b"\0") < 0 else None
    except ValueError:  # it is empty
        return b""
    except OSError:
        return None


class _Use:
    __slots__ = "askers", "before", "changers", "changes", "is_sought", "kinds", "openers"

    def __init__(self, path: str) -> None:
        self.before = _stamp(path)
        self.is_sought = False  # the launch looked at it before it changed it
        self.changers: set[int] = set()
        self.kinds: set[str] = set()  # as an input
        self.changes: set[str] = set()  # the ways in which the launch tried to change it
        self.askers: set[int] = set()  # the threads that asked for its date
        self.openers: set[int] = set()


class Uses:
    def __init__(self) -> None:
        self._uses: dict[str, _Use] = {}
        self._written: dict[str, None] = {}
        self._folder = os.getcwd()
        self._read_back: set[str] = set()
        self._listings: dict[int, set[str]] = {}  # by thread
        self._import_listing: dict[int, str] = {}  # the folder that each thread is listing for an import
        self._hinted: set[tuple[str, str]] = set()
        # Opening a file does not tell whether it is read: Fortran opens its outputs for reading and writing.
        self._queue = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        self._watches: dict[int, str] = {}
        self._mapped: set[str] = set()  # files that were in a process's memory when it set out to change them
        self._mappable: set[str] = set()
        self._links: dict[str, tuple[int, ...] | None] = {}  # each changed path, as a link before that
        self._origins: dict[str, str] = {}  # where each renamed file or folder came from
        self._originals: dict[str, bytes] = {}  # each small text file, before the launch first changed it
        self._room = _MOST_ORIGINALS
        self._launchers = _launchers_folders()

    def note(self, thread: int, action: str, path: str, is_local: bool = False) -> None:
        """`is_local` tells that the path was given relative to the working folder, or lies below it."""
        if path.startswith(HINT):
            return self._take_hint(thread, *path.removeprefix(HINT).partition("/")[::2])
        if path.startswith(_NO_FILES) and not path.startswith("/dev/shm/"):
            return None
        if f"{path}/".startswith(self._launchers):
            return None
        if action == "list":
            if self._import_listing.get(thread) != path:
                self._listings.setdefault(thread, set()).add(path)
            return None
        if action == "change":
            self._links.setdefault(path, _link_stamp(path))
            present = path
        else:
            path = self._origin(present := self._behind_new_links(path))
            if path.startswith(_NO_FILES) and not path.startswith("/dev/shm/"):
                return None
        use = self._uses.get(path) or self._uses.setdefault(path, _Use(present))
        if action == "map":  # it is open in such a way that it can be read and changed through memory
            self._mappable.add(path)
            action = "update"
        if action in ("read", "update", "append", "alias"):
            is_intact = not use.changes or path != present
            if use.before and not use.openers and not path.startswith(_NEVER_CONSUMED) and is_intact:
                self._watches[libc.inotify_add_watch(self._queue, os.fsencode(present), _FIRST_ACCESS)] = path
            use.openers.add(thread)
        if action in ("replace", "append", "update", "change"):
            if use.before and FILE in use.kinds and not use.changes and _is_mapped(thread, present):
                self._mapped.add(path)
            is_small = use.before and use.before[1] <= min(_LARGEST_ORIGINAL, self._room)
            if is_small and not use.changes and (text := _text(present)) is not None:
                self._originals[path], self._room = text, self._room - len(text)
            use.is_sought |= bool(use.kinds and not use.changes)
            use.changes.add(action)
            use.changers.add(thread)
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

    def note_move(self, source: str, target: str) -> None:
        self._origins[target] = self._origin(source)

    def _behind_new_links(self, path: str) -> str:
        """Follows the links that the launch has made itself, since only what they lead to can be an input."""
        for _ in range(_MOST_LINKS if self._links else 0):
            changed = (part for part in _upwards(path) if part in self._links)
            if not (link := next((p for p in changed if _link_stamp(p) not in (None, self._links[p])), "")):
                break
            folder = os.path.realpath(os.path.dirname(link))
            path = os.path.normpath(os.path.join(folder, os.readlink(link)) + path[len(link) :])
        return path

    def _origin(self, path: str) -> str:
        """Returns the name that a file had before the launch renamed it or its folder."""
        for part in _upwards(path) if self._origins else ():
            if part in self._origins and (now := _stamp(path)):
                use = self._uses.get(origin := self._origins[part] + path[len(part) :])
                if not use or use.before == now:
                    return origin
        return path

    def _take_hint(self, thread: int, hint: str, path: str) -> None:
        if hint == "listing":
            self._import_listing[thread] = os.path.realpath(f"/{path}") if path else ""
        elif hint == "started":  # all that Python has listed so far, it listed to find modules and .pth files
            self._hinted |= {(STARTUP, folder) for folder in self._listings.pop(thread, ())}
        elif hint == MODULE:
            self._hinted.add((MODULE, f"/{path}"))

    def _first_read(self) -> set[str]:
        """Returns the files whose first access was a read, or may have been one since it went through memory."""
        events = b""
        try:
            while True:
                events += os.read(self._queue, 1 << 16)
        except OSError:  # the queue is empty
            kinds = [(watch, kind) for watch, kind, _, _ in struct.iter_unpack("iIII", events)]
        silent = {self._watches[watch] for watch in self._watches.keys() - dict(kinds).keys() - {-1}}
        return (
            {self._watches[watch] for watch, kind in kinds if kind & 1}
            | {path for path in silent & self._mappable if self._uses[path].changes == {"update"}}
            | self._mapped
        )

    def _drained(self, written: dict[str, None], after: dict[str, tuple[int, ...] | None]) -> list[str]:
        """Returns the files that the launch found and removed, unless it cleared them away for new ones."""
        listed = {path for paths in self._listings.values() for path in paths}
        left = [path for path in written if after[path]]
        filled = {folder for path in left for folder in _upwards(path)} - {self._folder}
        sorts = {(os.path.dirname(path), os.path.splitext(path)[1]) for path in left}
        drained = []
        for path in written:
            use, folder = self._uses[path], os.path.dirname(path)
            if use.before and after[path] is None and (folder in listed or use.askers - use.changers):
                folders = {folder, *(part for part in _upwards(folder) if part in self._written)}
                if not folders & filled and (folder, os.path.splitext(path)[1]) not in sorts:
                    drained.append(path)
        return drained

    def originals(self) -> dict[str, bytes | None]:
        """Returns what the small text files held before the launch changed them, and None for new files."""
        return {path: None for path in self._written if self._uses[path].before is None} | self._originals

    def extended(self) -> list[str]:
        """Returns the files that the launch appended to and then read, together with what they held before."""
        uses = ((path, self._uses[path]) for path in self._read_back)
        return [path for path, use in uses if use.before and use.changes == {"append"}]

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
            return any(part in written for part in _upwards(path))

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
        created += [p for p in written if self._uses[p].before and self._uses[p].is_sought and after[p]]
        first_read = self._first_read()
        consumed = {
            p: self._uses[p].changes == {"append"} for p in written if p in first_read and p in changed
        }
        consumed |= dict.fromkeys(self._drained(written, after), False)
        edited = [path for path in changed if path not in written and FILE in self._uses[path].kinds]
        dated = [
            p for p, use in self._uses.items() if use.before and use.askers - use.openers and p not in written
        ]
        return sorted(inputs), [*written], consumed, edited, created, dated
