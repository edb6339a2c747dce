"""A private copy of a project, so that an instrumented build leaves nothing where a timed study could find it.

Each file is copied to its own absolute path below a private root, so relative paths such as `../src` keep working.
Compiled files are held back, and so the build has to compile everything.
"""

import os
import re
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from perflab.races.native.binaries import is_compiled, is_installed
from perflab.races.native.shim import source_language

_LARGEST_COPIED = 16 << 20  # bytes; a larger file is taken for data, and linked
_BUILD_FILE = re.compile(
    r"(GNU)?[Mm]akefile.*|Make\..*|CMakeLists\.txt|meson\.build|configure|.*\.(mk|cmake|sh)"
)
_HEADER = re.compile(r".*\.(h|hh|hpp|hxx|inc)")
_UPWARDS = re.compile(r"(?<!\.)(?:\.\./)+[\w+-][\w.+-]*")
_PARENT = re.compile(r"(?<![.])\.\.(?:/\.\.)*(?=/?(?:[\s'\")]|$))")
_ABSOLUTE = re.compile(r"(?:(?<![\w.+/})-])|(?<=-[CSBILo]))(?:/[\w.+@-]+)+")
_OF_CMAKE = "CMakeCache.txt", "CMakeFiles", "Makefile", "build.ninja", "cmake_install.cmake"
_CACHE_ENTRY = re.compile(r"^(\w+):(?:BOOL|STRING|UNINITIALIZED)=(.*)$", re.MULTILINE)


class Mirror:
    def __init__(self, root: Path, left_out: Collection[Path]) -> None:
        """The folders in `left_out`, such as that of the results, are not copied."""
        self.root, self._left_out = root, {os.path.realpath(path) for path in (*left_out, root.parent)}
        self._copied: set[str] = set()
        self._held_back: list[str] = []
        self._caches: list[str] = []

    def private(self, path: str | Path) -> str:
        return f"{self.root}{path}"

    def add_project(self, folder: Path, commands: Iterable[str]) -> None:
        """Copies a config's folder, and what its commands and its files refer to outside it."""
        self._left_out.discard(str(folder))  # the results may be kept beside the config
        self._add(str(folder))
        for command in commands:
            self._add_references(command, str(folder), is_build=True)
            for path in _ABSOLUTE.findall(command):
                if not is_installed(path) and _is_project(path):
                    self._add(path)

    def redirected(self, text: str) -> str:
        """Returns a command in which absolute paths into the project lead into the copy."""

        def replacement(match: re.Match[str]) -> str:
            path = Path(os.path.realpath(match[0]))
            is_copied = any(str(place) in self._copied for place in (path, *path.parents))
            return self.private(path) if is_copied else match[0]

        return _ABSOLUTE.sub(replacement, text)

    def restore_compiled(self) -> bool:
        """Brings in the compiled files that the build has not made, and tells whether there were any.

        They are dated 1970, so that make replaces those for which it has a rule.
        """
        missing = [path for path in self._held_back if not os.path.lexists(self.private(path))]
        for path in missing:
            with suppress(FileNotFoundError):  # the build has removed its folder
                os.utime(shutil.copy(path, self.private(path)), (1, 1))
        return bool(missing)

    def outdate_compiled(self) -> None:
        """Dates all compiled files in the copy 1970, so that the next build makes them again."""
        for path in self.root.rglob("*"):
            if path.is_file() and not path.is_symlink() and is_compiled(str(path)):
                os.utime(path, (1, 1))

    def cmake_commands(self) -> Iterator[list[str]]:
        """Yields commands that configure the user's CMake folders anew, with their options, if the build has not.

        CMake's own files name the user's folders and compilers, so they cannot be copied.
        """
        for cache in self._caches:
            text = Path(cache).read_text(errors="replace")
            source = re.search("^CMAKE_HOME_DIRECTORY:INTERNAL=(.*)", text, re.MULTILINE)
            generator = re.search("^CMAKE_GENERATOR:INTERNAL=(.*)", text, re.MULTILINE)
            if source and generator and not os.path.exists(self.private(cache)):
                self._add(home := os.path.realpath(source[1]))
                options = [
                    f"-D{name}={self.redirected(value)}"
                    for name, value in _CACHE_ENTRY.findall(text)
                    if not name.startswith(("OpenMP_", "MPI_")) and not name.endswith("_COMPILER")
                ]
                folder = self.private(os.path.dirname(cache))
                yield ["cmake", "-S", self.private(home), "-B", folder, "-G", generator[1], *options]

    def _add(self, path: str) -> None:
        folder, name = os.path.split(path)
        path = os.path.join(os.path.realpath(folder), name)
        if path in self._copied or path in self._left_out or not os.path.lexists(path):
            return
        self._copied.add(path)
        os.makedirs(os.path.dirname(copy := self.private(path)), exist_ok=True)
        with suppress(PermissionError):  # the build could not have read it either
            if os.path.islink(path):
                target = os.path.realpath(path)
                is_outside = is_installed(target) and not target.startswith(f"{folder}/")
                if not is_outside:
                    self._add(target)
                os.symlink(target if is_outside else self.private(target), copy)
            elif os.path.isdir(path):
                self._add_folder(path)
            elif os.path.isfile(path):
                self._add_file(path)

    def _add_folder(self, path: str) -> None:
        names = {*os.listdir(path)} - {".git", ".snakemake", ".cache"}
        if not names.isdisjoint(("pyvenv.cfg", "conda-meta")):
            os.symlink(path, self.private(path))
            return
        os.makedirs(self.private(path), exist_ok=True)
        if "CMakeCache.txt" in names:
            self._caches.append(os.path.join(path, "CMakeCache.txt"))
        if "CMakeFiles" in names or "CMakeCache.txt" in names:
            names -= {*_OF_CMAKE}
        for name in sorted(names):
            self._add(os.path.join(path, name))

    def _add_file(self, path: str) -> None:
        name = os.path.basename(path)
        if is_compiled(path):
            self._held_back.append(path)
        elif os.path.getsize(path) > _LARGEST_COPIED:
            os.symlink(path, self.private(path))
        else:
            shutil.copy2(path, self.private(path))
            is_build = bool(_BUILD_FILE.fullmatch(name))
            if is_build or source_language(name) or _HEADER.fullmatch(name):
                text = Path(path).read_text(errors="replace")
                self._add_references(text, os.path.dirname(path), is_build)

    def _add_references(self, text: str, folder: str, is_build: bool) -> None:
        """A bare `..` counts only if there is something to build there, since `cd build && cmake ..` has one too."""
        for reference in {*_UPWARDS.findall(text)}:
            self._add(os.path.normpath(os.path.join(folder, reference)))
        for reference in {*_PARENT.findall(text)} if is_build else ():
            if _is_project(path := os.path.normpath(os.path.join(folder, reference))):
                self._add(path)


def _is_project(path: str) -> bool:
    """Whether a path is a folder with a build file or sources in it, other than one that everything shares."""
    with suppress(OSError):
        return path not in ("/", "/tmp", os.path.expanduser("~")) and any(
            _BUILD_FILE.fullmatch(name) or source_language(name) or _HEADER.fullmatch(name)
            for name in os.listdir(path)
        )
    return False
