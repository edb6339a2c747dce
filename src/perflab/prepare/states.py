"""The present state of each kind of thing that a result can depend on, as a short text."""

import functools
import os
import re
import shutil
import stat
import sys
from collections.abc import Collection, Iterator
from pathlib import Path

from perflab.files import digest
from perflab.launch.child.uses import EXISTENCE, LINK, LISTING, MODULE, STARTUP, STATUS
from perflab.prepare.contents import Contents
from perflab.prepare.places import Places, is_own
from perflab.study.rules import source_files

# Besides those of `uses`: what PATH finds, what the loader's cache finds, the lab's Python, and an entry of `sources`.
PROGRAM, LIBRARY, PYTHON, SOURCES, VARIABLE = "program", "library", "python", "sources", "variable"
DECLARED = "declared"  # a file that `sources` names
ABSENT = "absent"
_LONGEST_LISTING = 1 << 16  # characters; a longer one is kept as its digest
_LARGEST_HASHED = 64 << 20  # bytes of a file that was not read, but only asked about
_UNLISTED = re.compile(r"\.snakemake|\.git|__pycache__|\..*\.sw[a-p]|\.nfs\w+")
_NO_SOURCES = {"machine.json", "pyvenv.cfg", "CMakeCache.txt", "CACHEDIR.TAG"}  # a folder with one holds none


class States:
    def __init__(self, places: Places, contents: Contents, outputs: Collection[str]) -> None:
        """The study's own `outputs` are left out of listings."""
        self._places, self._contents, self._outputs = places, contents, outputs
        self._entries = functools.cache(_entries)
        self._libraries = functools.cache(_libraries)

    def forget(self) -> None:
        self._entries.cache_clear()

    def of_path(self, kind: str, path: str) -> str:
        if kind == LINK:
            return os.readlink(path) if os.path.islink(path) else ABSENT
        if kind == MODULE:
            folder, name = os.path.split(path)
            return "/".join(self._entries(folder).get(name, ())) or ABSENT
        try:
            status = os.stat(path)
            if kind in (LISTING, STARTUP):
                names = (name for name in os.listdir(path) if kind == LISTING or name.endswith(".pth"))
                return self._listing(self.counted(path, names))
            if not stat.S_ISREG(status.st_mode):
                return "a folder" if stat.S_ISDIR(status.st_mode) else "a special file"
            if kind == EXISTENCE:
                return "a program" if status.st_mode & stat.S_IXUSR else "a file"
            # A program that asks for a file's date may skip work by it, as make and many caches do.
            if kind == STATUS and status.st_size > _LARGEST_HASHED:
                return f"{status.st_size} bytes of {status.st_mtime_ns}"
            return self._contents.digest(path, status)
        except PermissionError:
            return "unreadable"
        except OSError:
            return ABSENT

    def of_name(self, kind: str, name: str, search_path: str) -> str:
        """Returns the state of a dependency that is looked up by its name, and not by a path."""
        if kind == LIBRARY:
            return self._libraries().get(name, ABSENT)
        if kind == SOURCES:
            return self._listing(str(self._places.name(path)) for path in self.sources(name))
        if not (path := sys.executable if kind == PYTHON else shutil.which(name, path=search_path)):
            return ABSENT
        # Two links to one Python are two environments, so only the folder is resolved.
        path = os.path.join(os.path.realpath(os.path.dirname(path)), "python" if kind == PYTHON else name)
        return own if is_own(own := self._places.name(path) or "/") else path

    def counted(self, folder: str, names: Collection[str] | Iterator[str]) -> list[str]:
        """Leaves out of a folder's entries those that the lab, an editor or the workload itself made."""
        own = self._places.name(folder) or folder
        prefix, unlisted = "" if own == "." else f"{own}/", self._places.unlisted(folder)
        return [
            n
            for n in names
            if n not in unlisted and prefix + n not in self._outputs and not _UNLISTED.fullmatch(n)
        ]

    @staticmethod
    def _listing(names: Collection[str] | Iterator[str]) -> str:
        text = "\n".join(sorted(names))
        return text if len(text) < _LONGEST_LISTING else f"/{digest(text)}"

    def sources(self, pattern: str) -> Iterator[str]:
        """Yields the files that an entry of `sources` stands for, without hidden ones, environments and results."""
        visited = set()
        for top in map(str, source_files(pattern, Path(self._places.folder))):
            if os.path.isfile(top):
                yield os.path.normpath(top)
            for folder, folders, files in os.walk(os.path.normpath(top), followlinks=True):
                if (real := os.path.realpath(folder)) in visited or (
                    folder != top and _NO_SOURCES & {*files}
                ):
                    folders.clear()
                    continue
                visited.add(real)
                folders[:] = sorted(name for name in folders if name[0] != "." and name != "__pycache__")
                paths = (os.path.join(folder, name) for name in files if name[0] != ".")
                yield from (path for path in paths if self._places.name(path))


def _entries(folder: str) -> dict[str, list[str]]:
    """Returns the entries of a folder that Python could import, by the name of their module."""
    modules: dict[str, list[str]] = {}
    for entry in sorted(os.listdir(folder)) if os.access(folder, os.R_OK) and os.path.isdir(folder) else ():
        if entry.endswith((".py", ".pyc", ".so")) or (
            "." not in entry and os.path.isdir(f"{folder}/{entry}")
        ):
            modules.setdefault(entry.partition(".")[0], []).append(entry)
    return modules


def _libraries() -> dict[str, str]:
    """Returns where the loader's cache finds each library. The whole cache changes with any installation."""
    cache = Path("/etc/ld.so.cache")
    places: dict[str, str] = {}
    for path in map(
        os.fsdecode, re.findall(rb"(?<=\0)/[^\0]+\.so[^\0/]*", cache.read_bytes() if cache.exists() else b"")
    ):
        places[os.path.basename(path)] = ":".join(
            sorted({path, *places.get(os.path.basename(path), path).split(":")})
        )
    return places


def explain(key: str, old: str, new: str) -> str:
    """Says in words how a dependency has changed."""
    kind, name = key.split(" ", 1)
    if (
        kind in (LISTING, STARTUP, SOURCES)
        and not {ABSENT, "unreadable"} & {old, new}
        and "/" not in (old[:1], new[:1])
    ):
        before, after = {*old.splitlines()}, {*new.splitlines()}
        entry = min(after - before or before - after, default="")
        path = entry if kind == SOURCES else os.path.normpath(f"{name}/{entry}")
        return f"{path} is {'new' if entry in after else 'gone'}"
    subject = {
        VARIABLE: f"the variable {name}",
        PROGRAM: f"the program {name} on the PATH",
        LIBRARY: f"the library {name}",
        MODULE: f"the module {name}",
        PYTHON: "the lab's Python",
    }.get(kind, name)
    return f"{subject} {'is new' if old == ABSENT else 'is gone' if new == ABSENT else 'changed'}"
