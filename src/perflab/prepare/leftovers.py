"""Remembers what the lab's builds have left in the project, so that no build inherits it from another.

Dates cannot outdate a file that is read whatever its age, as CMake reads the flags in its cache. So a file that one
build created and a later one used is moved out of the way while builds run. If a build uses a file of the user's that
another has changed, it gets the project as it was before all builds. A file that anyone has edited since is never
moved. Failed builds and those of other studies count too.
"""

import fcntl
import hashlib
import os
import shutil
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from perflab.files import read_json, replacing, write_json
from perflab.prepare.dependencies import Inspector
from perflab.prepare.places import is_inside
from perflab.prepare.states import ABSENT

SETTINGS = "CMakeCache.txt", "config.cache", "coredata.dat"  # CMake, Autoconf and Meson keep flags in these


@dataclass(frozen=True)
class Leftover:
    """A file as the last build that wrote it left it."""

    content: str
    variant: str  # a digest of that build's command and variables
    is_created: bool  # by a build, and not only changed by it
    origin: str  # its content after the first build since anyone else wrote it
    original: str = (
        ""  # the name of the copy from before that build; ABSENT if it was new, and empty if unknown
    )


class Leftovers:
    def __init__(self, inspector: Inspector) -> None:
        self._inspector, self._places = inspector, inspector.places
        self._path = Path(inspector.places.results, "leftovers.json")
        self._originals = inspector.places.cache / "originals"
        self._read()

    def _read(self) -> None:
        record = read_json(self._path) if self._path.exists() else {}
        self._files = {name: Leftover(*fields) for name, fields in record.get("files", {}).items()}
        self._folders: set[str] = {*record.get("folders", ())}  # those that builds created
        self.inherited: set[str] = {*record.get("inherited", ())}  # left by one build and used by another

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Studies build one at a time, since each changes the dates and the places of files that others use."""
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._path.with_suffix(".lock").open("a") as lock:
            with suppress(OSError):  # some network file systems have no locks
                fcntl.flock(lock, fcntl.LOCK_EX)
            self._read()
            yield

    def _get(self, name: str) -> Leftover | None:
        file = self._files.get(name)
        return file if file and file.content == self._inspector.content(self._places.path(name)) else None

    def unedited(self) -> dict[str, Leftover]:
        """Returns the files that are still as a build left them."""
        return {name: file for name in self._files if (file := self._get(name))}

    def origin(self, name: str) -> str:
        """Returns a state of a file that an edit changes, and that a build's rewriting does not."""
        file = self._get(name)
        return file.origin if file else self._inspector.content(self._places.path(name))

    def keep_original(self, text: bytes) -> str:
        """Returns the name of the copy."""
        with replacing(self._originals / (name := hashlib.sha256(text).hexdigest())) as scratch:
            scratch.write_bytes(text)
        return name

    def changed(self, files: Mapping[str, Leftover]) -> set[str]:
        """Returns those of these files that were the user's, that a build has changed, and that can be restored."""
        copies = {name: self._originals / file.original for name, file in files.items()}
        return {
            name
            for name, copy in copies.items()
            if copy.is_file() and self._inspector.content(str(copy)) != files[name].content
        }

    def note(self, files: dict[str, Leftover], folders: Collection[str], inherited: Collection[str]) -> None:
        self.inherited.update(inherited)
        self._files |= files
        self._folders.update(folders)
        record = {
            "files": {name: [*vars(file).values()] for name, file in self._files.items()},
            "folders": sorted(self._folders),
            "inherited": sorted(self.inherited),
        }
        write_json(self._path, record)

    @contextmanager
    def set_aside(self, files: Mapping[str, Leftover], store: Path) -> Iterator[list[str]]:
        """Yields the names of what it has moved to `store`. Whatever is not made anew comes back.

        A folder that holds only files of builds goes as a whole, since builds take a folder's presence for its content.
        """
        created = {name for name, file in files.items() if file.is_created}
        names, changed, has_ended = self.inherited & created, self.changed(files), False
        if (
            changed & self.inherited
        ):  # the new files go too, as one of them may say that a source has been patched
            names = created = created | {name for name, file in files.items() if file.original == ABSENT}
        else:
            changed = set()
        restored: dict[str, os.stat_result] = {}
        moved: list[str] = []
        for folder in sorted(self._folders):
            if any(is_inside(name, folder) for name in names) and all(
                self._places.name(os.path.join(parent, file)) in created
                for parent, _, entries in os.walk(self._places.path(folder))
                for file in entries
            ):
                names = {name for name in names if not is_inside(name, folder)} | {folder}
        store.mkdir()
        try:
            for name in sorted(names | changed):
                shutil.move(path := self._places.path(name), kept := store / str(len(moved)))
                moved.append(name)
                if name in changed:
                    shutil.copyfile(self._originals / files[name].original, path)
                    shutil.copymode(kept, path)
                    os.utime(path, (date := time.time() - 2, date))  # so that any write changes its date
                    restored[name] = os.stat(path)
            yield moved
            has_ended = True
        finally:
            for number, name in enumerate(moved):
                place = Path(self._places.path(name))
                is_untouched = name in restored and _is_same(place, restored[name])
                _put_back(store / str(number), place, is_untouched or not has_ended)
            shutil.rmtree(store)


def _is_same(path: Path, earlier: os.stat_result) -> bool:
    now = path.stat() if path.exists() else None
    return now is not None and (now.st_ino, now.st_mtime_ns) == (earlier.st_ino, earlier.st_mtime_ns)


def _put_back(kept: Path, place: Path, replaces: bool) -> None:
    """What an interrupted build wrote is replaced, since nothing would tell it from a file of the user's."""
    if not os.path.lexists(place) or (replaces and place.is_file() and not place.is_symlink()):
        with suppress(FileNotFoundError):  # the build has removed the folder above it
            shutil.move(kept, place)
    elif kept.is_dir() and not kept.is_symlink() and place.is_dir():
        for entry in [*kept.iterdir()]:
            _put_back(entry, place / entry.name, replaces)
