"""Remembers what the lab's builds have left in the project, so that no build inherits it from another.

Dates cannot outdate a file that is read whatever its age, as CMake reads the flags in its cache. So a file that one
build created and a later one read is moved out of the way while builds run. A file that was there before the lab's
builds, or that anyone has edited since, is never moved. Failed builds and those of other studies count too.
"""

import fcntl
import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from perflab.files import read_json, write_json
from perflab.prepare.dependencies import Inspector
from perflab.prepare.places import is_inside

SETTINGS = "CMakeCache.txt", "config.cache", "coredata.dat"  # CMake, Autoconf and Meson keep flags in these


@dataclass(frozen=True)
class Leftover:
    """A file as the last build that wrote it left it."""

    content: str
    variant: str  # a digest of that build's command and variables
    is_created: bool  # by a build, and not only changed by it
    origin: str  # its content after the first build since anyone else wrote it


class Leftovers:
    def __init__(self, inspector: Inspector) -> None:
        self._inspector, self._places = inspector, inspector.places
        self._path = Path(inspector.places.results, "leftovers.json")
        self._read()

    def _read(self) -> None:
        record = read_json(self._path) if self._path.exists() else {}
        self._files = {name: Leftover(*fields) for name, fields in record.get("files", {}).items()}
        self._folders: set[str] = {*record.get("folders", ())}  # those that builds created
        self.inherited: set[str] = {*record.get("inherited", ())}  # created by one build and read by another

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
    def set_aside(self, created: Collection[str], store: Path) -> Iterator[list[str]]:
        """Yields the names of what it has moved to `store`. Whatever is not made anew comes back.

        A folder that holds only `created` files goes as a whole, since builds take a folder's presence for its content.
        """
        names, has_ended = self.inherited & {*created}, False
        moved: list[str] = []
        for folder in sorted(self._folders):
            if any(is_inside(name, folder) for name in names) and all(
                self._places.name(os.path.join(parent, file)) in created
                for parent, _, files in os.walk(self._places.path(folder))
                for file in files
            ):
                names = {name for name in names if not is_inside(name, folder)} | {folder}
        store.mkdir()
        try:
            for name in sorted(names):
                shutil.move(self._places.path(name), store / str(len(moved)))
                moved.append(name)
            yield moved
            has_ended = True
        finally:
            for number, name in enumerate(moved):
                _put_back(store / str(number), Path(self._places.path(name)), not has_ended)
            shutil.rmtree(store)


def _put_back(kept: Path, place: Path, replaces: bool) -> None:
    """What an interrupted build wrote is replaced, since nothing would tell it from a file of the user's."""
    if not os.path.lexists(place) or (replaces and place.is_file() and not place.is_symlink()):
        with suppress(FileNotFoundError):  # the build has removed the folder above it
            shutil.move(kept, place)
    elif kept.is_dir() and not kept.is_symlink() and place.is_dir():
        for entry in [*kept.iterdir()]:
            _put_back(entry, place / entry.name, replaces)
