"""Turns what a build or a launch was seen to use into its dependencies, and later finds which of them have changed."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from perflab.environment import Scrubber
from perflab.files import digest
from perflab.launch.child.uses import EXISTENCE, FILE, LISTING, MODULE, STARTUP, STATUS
from perflab.launch.invocation import Invocation, search_path
from perflab.launch.trace import Trace
from perflab.prepare import variables
from perflab.prepare.contents import Contents
from perflab.prepare.places import BUILD, Places, is_own
from perflab.prepare.states import ABSENT, DECLARED, LIBRARY, PROGRAM, PYTHON, SOURCES, VARIABLE, States
from perflab.store.context import Dependencies, Group
from perflab.store.layout import Results

Changes = dict[str, tuple[str, str]]  # the old and the new state of each dependency that has changed
_INSTALLED = re.compile(r"(^|/)(\.[^/]+|v?env|site-packages)/")  # an environment in the project's folder
_BY_NAME = PROGRAM, LIBRARY, PYTHON, SOURCES
# These hand the work to a process that is no descendant of theirs, so its files are not seen.
_GO_ELSEWHERE = {"srun", "sbatch", "aprun", "jsrun", "flux", "ssh", "docker", "kubectl", "a container"}


@dataclass(frozen=True)
class Setting:
    """The circumstances in which a build or a launch runs."""

    invocation: Invocation
    variables: Mapping[str, str]  # those of its environment that its key does not hold already
    words: list[str]  # its command line, whose first word the lab looks up itself
    is_build: bool = False
    uses_lab_python: bool = False

    @property
    def hooks(self) -> list[list[str]]:
        return (
            [] if self.is_build else [*filter(None, map(self.invocation.hook, ("setup", "before", "after")))]
        )

    @property
    def build(self) -> str:
        return os.path.dirname(self.invocation.exe)

    @property
    def search_path(self) -> list[str]:
        invocation = self.invocation
        return search_path(
            invocation.plan.folder,
            invocation.plan.method.env.get("PATH") and invocation.study_variables["PATH"],
        )


def why_unobserved(trace: Trace, has_sources: bool) -> str:
    """Returns the reason why a trace cannot be trusted to be whole. With `sources`, the user vouches for the rest."""
    if away := sorted(_GO_ELSEWHERE & {*map(os.path.basename, trace.executed)}) * (not has_sources):
        return f"what runs through {away[0]} cannot be observed; list what it reads under `sources`"
    return trace.obstacle


def _is_older_copy(path: str, trace: Trace) -> bool:
    """Tells whether it is one of the numbered copies of an output that the workload rotates, such as run.log.2."""
    output, _, number = path.rpartition(".")
    return number.isdecimal() and output in trace.written


class Inspector:
    """Looks at the files as they are now. It remembers what it has seen, since most points share most files."""

    def __init__(
        self,
        folder: Path,
        results: Results,
        outputs: Collection[str] = (),
        distant: Mapping[str, str] | None = None,
    ) -> None:
        """`distant` is given if the workload runs on another node or in another environment than this process.

        Only paths are then looked at, and those in `distant` are expected in that state here.
        """
        self.places, self._contents, self.outputs = (
            Places(folder, results),
            Contents(results.cache),
            {*outputs},
        )
        self._states, self._distant = States(self.places, self._contents, self.outputs), distant
        self._scrub = Scrubber(os.environ)
        self._changes: dict[object, Changes] = {}
        self._mentions: dict[object, set[str]] = {}

    def close(self) -> None:
        self._contents.save()

    def forget(self) -> None:
        """Call this after anything that may have changed files."""
        self._changes.clear()
        self._states.forget()

    def content(self, path: str) -> str:
        return self._states.of_path(FILE, path)

    def sources(self, setting: Setting) -> list[str]:
        """Returns the paths of the files that the study lists under `sources`."""
        return [
            path for entry in setting.invocation.plan.method.sources for path in self._states.sources(entry)
        ]

    def written(self, trace: Trace, setting: Setting) -> list[str]:
        """Returns the names of the files and folders that it left behind."""
        names = (self.places.name(path, setting.build) for path in trace.written if os.path.lexists(path))
        kept = (name for name in names if name and not name.startswith(BUILD))
        return [name for name in kept if setting.is_build or self._scrub(name) == name]  # they are stored

    def record(self, trace: Trace, setting: Setting, earlier: Group | None = None) -> Dependencies:
        """`earlier` are further dependencies to keep, of a build that this one has only continued."""
        self.forget()
        self.outputs.update(self.written(trace, setting))
        groups: dict[object, Group] = {}
        for key in sorted({*self._keys(trace, setting), *(earlier or ())}):
            kind, name = key.split(" ", 1)
            sort = kind if kind in (*_BY_NAME, MODULE) else (name.startswith(BUILD), is_own(name))
            groups.setdefault(sort, {})[key] = self._now(key, setting, self.places.folder)[0]
        named = {digest(group): group for group in groups.values()}
        created = (self.places.name(path, setting.build) for path in trace.created)
        files = Dependencies(named, {}, self.places.folder, is_settled=not any(created))
        return replace(files, variables=self._variables(files, setting))

    def _keys(self, trace: Trace, setting: Setting) -> Iterator[str]:
        on_the_path = {*setting.search_path}
        for kind, path in trace.inputs:
            folder, base = os.path.split(path)
            if kind in (STATUS, EXISTENCE) and _is_older_copy(path, trace):
                continue
            if folder in on_the_path and kind in (FILE, STATUS, EXISTENCE):
                yield f"{PROGRAM} {base}"
                if not os.path.lexists(path):  # another shell looks in other folders, with the same result
                    continue
            if kind == FILE and re.fullmatch(r"lib.+\.so[.\d]*", base):
                yield f"{LIBRARY} {base}"
            # Python runs a source's cached bytecode after a look at the source's date.
            if kind in (STATUS, EXISTENCE) and (base.endswith(".py") or (FILE, path) in trace.inputs):
                kind = FILE
            name = self.places.name(path, setting.build)
            if name and not (setting.is_build and name.startswith(BUILD)):
                yield f"{kind} {name}"
        yield from (
            f"{PROGRAM} {word}"
            for word, *_ in filter(None, [setting.words, *setting.hooks])
            if "/" not in word
        )
        yield from [f"{PYTHON} "] * setting.uses_lab_python
        for pattern in setting.invocation.plan.method.sources:
            yield f"{SOURCES} {pattern}"
            yield from (f"{DECLARED} {self.places.name(path)}" for path in self._states.sources(pattern))

    def _now(self, key: str, setting: Setting, origin: str) -> list[str]:
        kind, name = key.split(" ", 1)
        if kind in _BY_NAME:
            return [
                self._states.of_name(kind, name, ":".join(setting.search_path) if kind == PROGRAM else "")
            ]
        return [self._states.of_path(kind, path) for path in self.places.paths(name, setting.build, origin)]

    def _variables(self, dependencies: Dependencies, setting: Setting) -> dict[str, str]:
        names, point = sorted(setting.variables), setting.invocation.point
        read = {*re.findall(r"\w+", f"{setting.words} {setting.hooks} {point.values}")}
        read |= {name for name in names if variables.is_tuning(name) and not setting.is_build}
        for group in dependencies.groups:
            if (memory := (group, *names)) not in self._mentions:
                self._mentions[memory] = self._named_in(
                    [*self.files(dependencies, group, setting.build)], names
                )
            read |= self._mentions[memory]
        return variables.states(setting.variables, read & {*names}, self.places.folders, self._scrub)

    def _named_in(self, files: list[tuple[str, str, str]], names: list[str]) -> set[str]:
        def search(files: list[tuple[str, str, str]]) -> set[str]:
            archives = (file[1:] for file in files if file[0].endswith(variables.ARCHIVES))
            return self._contents.mentions([file[1:] for file in files], names).union(
                *(variables.named_in_archive(path, state, tuple(names)) for path, state in archives)
            )

        own = [f for f in files if (is_own(f[0]) or f[0].startswith(BUILD)) and not _INSTALLED.search(f[0])]
        return search(own) | {name for name in search(files) if not variables.is_ambiguous(name)}

    def changes(self, dependencies: Dependencies, setting: Setting) -> Changes:
        """Returns nothing if a result with these dependencies still holds."""
        found: Changes = {}
        for name, group in dependencies.groups.items():
            first = next(iter(group))
            varying = setting.search_path if first.startswith(PROGRAM) else [setting.build] * (BUILD in first)
            if (memory := (name, dependencies.folder, *varying)) not in self._changes:
                self._changes[memory] = dict(self._changes_in(group, setting, dependencies.folder))
            found |= self._changes[memory]
        if found or self._distant is not None:  # the files that were searched for names may be gone
            return found
        old, new = dependencies.variables, self._variables(dependencies, setting)
        differing = sorted(name for name in old.keys() | new.keys() if old.get(name) != new.get(name))
        return {f"{VARIABLE} {name}": (old.get(name, ABSENT), new.get(name, ABSENT)) for name in differing}

    def _changes_in(
        self, group: Group, setting: Setting, origin: str
    ) -> Iterator[tuple[str, tuple[str, str]]]:
        for key, old in group.items():
            if self._distant is not None:
                if key.startswith((PROGRAM, LIBRARY, PYTHON)):
                    continue
                old = self._distant.get(key, old)
            for new in self._now(key, setting, origin):
                if new != old and key.startswith((LISTING, STARTUP)):  # more outputs may be known by now
                    folder = self.places.path(key.split(" ", 1)[1])
                    old, new = ("\n".join(self._states.counted(folder, it.splitlines())) for it in (old, new))
                if new != old:
                    yield key, (old, new)

    def outside_view(self, groups: Iterable[Group]) -> Group:
        """Returns the state here of each path outside the project that these groups know in another state."""
        view = {}
        for key, old in (item for group in groups for item in group.items()):
            kind, name = key.split(" ", 1)
            is_system = kind not in _BY_NAME and name.startswith("/")
            if is_system and (new := self._states.of_path(kind, name)) != old:
                view[key] = new
        return view

    def files(self, dependencies: Dependencies, group: str, build: str) -> Iterator[tuple[str, str, str]]:
        """Yields the name, the path and the state of each file in a group whose content counts."""
        for key, state in dependencies.groups[group].items():
            if key.startswith((FILE, DECLARED)) and state != ABSENT:
                name = key.split(" ", 1)[1]
                yield name, self.places.paths(name, build, dependencies.folder)[0], state
