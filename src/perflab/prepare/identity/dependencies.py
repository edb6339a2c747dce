"""From the words of a command to the files behind it: programs, libraries, scripts, modules and headers."""

import json
import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from perflab.errors import LabError
from perflab.files import digest, file_digest, read_json, stamp, write_json
from perflab.launch.invocation import Invocation, is_python
from perflab.prepare.identity import imports
from perflab.store.layout import Results
from perflab.study import template
from perflab.study.rules import source_files

COMPILED = {
    ".c",
    ".cc",
    ".cpp",
    ".cxx",
    ".cu",
    ".h",
    ".hpp",
    ".cuh",
    ".f",
    ".f90",
    ".f95",
    ".rs",
    ".go",
    ".java",
}
_SCRIPTS = {".py", ".sh", ".bash", ".pl", ".rb", ".r", ".jl", ".js", ".mjs", ".lua", ".awk", ".tcl"}
_RECIPES = {"makefile", "gnumakefile", "cmakelists.txt", "cargo.toml", "cargo.lock", "go.mod", "meson.build"}
_WRAPPERS = {
    "env",
    "exec",
    "nice",
    "time",
    "taskset",
    "numactl",
    "stdbuf",
    "timeout",
    "mpiexec",
    "mpirun",
    "srun",
}
_INCLUDE = re.compile(rb"""^\s*#?\s*include\s*["<']([^">'\n]+)""", re.MULTILINE | re.IGNORECASE)
_LARGE = 64 << 20  # bytes from which a file's digest is remembered between runs


@dataclass
class Found:
    """Files by a name that does not depend on where the project lies."""

    code: dict[str, Path] = field(default_factory=dict)
    data: dict[str, Path] = field(default_factory=dict)  # merely named, so possibly an output
    libraries: dict[str, str] = field(default_factory=dict)

    def add(self, other: "Found") -> None:
        self.code |= other.code
        self.data |= other.data
        self.libraries |= other.libraries


def spellings(word: str) -> set[str]:
    """The paths that a word may hold: `in.txt`, `--input=in.txt`, `-iin.txt`."""
    return {word, word.rpartition("=")[2], word[2:] if word[:1] == "-" else word}


class Finder:
    """Remembers what it has looked at: most points of a study name the same files."""

    def __init__(self, folder: Path, results: Results) -> None:
        self._folder, self._results = folder, results
        self.watched: dict[str, list[int] | None] = {}  # every path that was considered, present or not
        self._digests: dict[Path, str] = {}
        self._behind: dict[object, Found] = {}
        self._paths: dict[str, Path | None] = {}

    def name(self, path: Path) -> str:
        return os.path.relpath(path, self._folder)

    def watch(self, path: Path | str) -> list[int] | None:
        return self.watched.setdefault(str(path), stamp(path))

    def digest(self, path: Path) -> str:
        if path not in self._digests:
            state = self.watch(path)
            memo = self._results.cache / "digests" / digest([str(path), state])
            if not state or not os.access(path, os.R_OK):
                self._digests[path] = "unreadable"
            elif state[0] < _LARGE:
                self._digests[path] = file_digest(path)
            else:
                if not memo.exists():
                    write_json(memo, file_digest(path))
                self._digests[path] = read_json(memo)
        return self._digests[path]

    def forget(self) -> None:
        """After builds, which may have changed any file."""
        for memory in (self._digests, self._behind, self._paths, self.watched):
            memory.clear()

    def file(self, word: str) -> Path | None:
        if word not in self._paths:
            path = Path(os.path.normpath(self._folder / word))
            usable = word and len(word) < 1000 and not str(path).startswith(("/dev/", "/proc/", "/sys/"))
            self._paths[word] = path if usable and os.path.isfile(path) else None
            if usable and not os.path.isdir(path):
                self.watch(path)
        return self._paths[word]

    def tree(self, top: Path) -> Iterator[Path]:
        """The files below, but for hidden ones, environments, caches and results."""
        if top.is_file():
            yield top
        for folder, folders, files in os.walk(top):
            if folder != str(top) and {"machine.json", "pyvenv.cfg", "CMakeCache.txt", "CACHEDIR.TAG"} & {
                *files
            }:
                folders.clear()
                continue
            if Path(folder) != self._folder:  # where the results come and go
                self.watch(folder)
            folders[:] = [name for name in folders if name[0] != "." and name != "__pycache__"]
            yield from (Path(folder, name) for name in files if name[0] != ".")

    def sources(self, patterns: Iterable[str]) -> Found:
        tops = (top for pattern in patterns for top in source_files(pattern, self._folder))
        return Found({self.name(path): path for top in tops for path in self.tree(top)})

    def all_sources(self) -> Found:
        """For a build such as `make`, which names none."""
        if "all" not in self._behind:
            files = (
                p
                for p in self.tree(self._folder)
                if p.suffix.lower() in COMPILED or p.name.lower() in _RECIPES
            )
            self._behind["all"] = Found({self.name(path): path for path in files})
        return self._behind["all"]

    def command(self, invocation: Invocation, words: list[str], base: Path | None = None) -> Found:
        """With a `base`, the words are those of a script in that folder, and only code counts."""
        found = Found()
        in_shell = (
            base is not None or invocation.plan.method.shell or os.path.basename(words[0]).endswith("sh")
        )
        any_may_run = in_shell or os.path.basename(words[0]) in _WRAPPERS
        python = sys.executable
        includes = tuple(
            word[2:] or after for word, after in zip(words, [*words[1:], ""], strict=True) if word[:2] == "-I"
        )
        for place, word in enumerate(words):
            if invocation.exe and invocation.exe in word:
                continue
            if is_python(word) and (program := invocation.program(word)):
                python = program
                for option, thing in zip(words[place + 1 : place + 4], words[place + 2 :], strict=False):
                    if option in ("-m", "-c"):
                        found.add(
                            self.python(invocation, python, "module" if option == "-m" else "code", thing)
                        )
            elif "/" not in word and (not place or any_may_run) and (program := invocation.program(word)):
                found.add(self.program(invocation, word, Path(program), python))
            for candidate in spellings(word):
                beside = base and self.file(str(base / re.sub(r"^\$[^/]*/|^/(?!.*/)", "", candidate)))
                if not (path := self.file(candidate) or beside) or path == Path(python):
                    continue
                name = self.name(path) if not os.path.isabs(candidate) or beside else path.name
                if not place or path.suffix.lower() in _SCRIPTS:
                    found.add(self.program(invocation, name, path, python))
                elif (
                    os.access(path, os.X_OK) and path.suffix.lower() not in COMPILED
                ):  # run here, or made here
                    found.add(self.program(invocation, name, path, python))
                    found.data[self.name(path)] = found.code.pop(name, path)
                elif path.suffix.lower() in COMPILED:
                    self._include(path, includes, found)
                elif not base:
                    found.data[self.name(path)] = path
        return found

    def program(self, invocation: Invocation, name: str, path: Path, python: str = sys.executable) -> Found:
        """The file, and the libraries, modules or scripts that it brings in."""
        variables = invocation.study_variables
        key = name, path, python, *(variables.get(search) for search in ("PYTHONPATH", "LD_LIBRARY_PATH"))
        if key in self._behind:
            return self._behind[key]
        found = self._behind[key] = Found({name: path})
        if not os.access(path, os.R_OK):
            return found
        with path.open("rb") as stream:
            first = stream.readline(300)
        interpreter = first[2:].decode(errors="replace").split() if first[:2] == b"#!" else []
        if first[:4] == b"\x7fELF":
            found.code |= self._shared_libraries(invocation, path)
        elif path.suffix == ".py" or any(map(is_python, interpreter)):
            own = next(filter(is_python, interpreter), None) if python == sys.executable else None
            found.add(
                self.python(invocation, (own and invocation.program(own)) or python, "file", str(path), name)
            )
        elif path.suffix in (".sh", ".bash") or any(word.endswith("sh") for word in interpreter):
            words = template.script_words(re.sub(r"(?m)(^|\s)#.*", "", path.read_text(errors="replace")))
            if words and not any(path.is_relative_to(system) for system in ("/usr", "/bin")):
                found.add(self.command(invocation, ["", *words], path.parent))
        return found

    def _shared_libraries(self, invocation: Invocation, path: Path) -> dict[str, Path]:
        ldd = shutil.which("ldd")
        listed = re.findall(r"(\S+) => (.+) \(0x", invocation.ask([ldd, str(path)]).stdout) if ldd else []
        return {name: self._folder / place for name, place in listed}

    def python(self, invocation: Invocation, python: str, kind: str, thing: str, name: str = "") -> Found:
        """`kind` is file, module or code."""
        key = python, kind, thing, invocation.study_variables.get("PYTHONPATH")
        if kind == "code":  # of which only the imports matter, so points can share the answer
            key = python, kind, repr(re.findall(r"(?:from|import)[\w\s.,]+", thing)), key[3]
        if key not in self._behind:
            scan = invocation.ask([python, imports.__file__, kind, thing])
            if scan.returncode:
                problem = scan.stderr.strip().rpartition("\n")[2]
                raise LabError(f"cannot follow the imports of {thing:.80} with {python}: {problem}")
            result = json.loads(scan.stdout.splitlines()[-1])
            for site in result["sites"]:
                self.watch(site)
            files = {Path(path): module for path, module in result["files"].items()}
            outside = {
                p: f"module {m}" if m else name
                for p, m in files.items()
                if not p.is_relative_to(self._folder)
            }
            code = {outside.get(path) or self.name(path): path for path in files}
            # A kernel's name must not depend on whether the config lies above the lab's own source.
            code = {f"module {files[p]}" if files[p][:8] == "perflab." else n: p for n, p in code.items()}
            self._behind[key] = Found(code, libraries=result["libraries"])
        return self._behind[key]

    def _include(self, path: Path, folders: tuple[str, ...], found: Found) -> None:
        """A source file and the headers that it includes, but for the system's."""
        if (path, folders) not in self._behind:
            files = [path]
            for source in files:
                for header in _INCLUDE.findall(source.read_bytes()):
                    places = (
                        os.path.join(place, os.fsdecode(header)) for place in (str(source.parent), *folders)
                    )
                    files += {*filter(None, map(self.file, places))} - {*files}
            self._behind[path, folders] = Found({self.name(file): file for file in files})
        found.add(self._behind[path, folders])
