"""Chooses the connector of Kokkos Tools for a study with `timers: kokkos`, and the variables that set it up."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from perflab.launch.invocation import Invocation, inherited_environment
from perflab.launch.outcome import BadLaunch

_LIBRARIES = "KOKKOS_TOOLS_LIBS"
_OLD_LIBRARIES = "KOKKOS_PROFILE_LIBRARY"  # the only name that Kokkos knew before 3.7
# CMake puts `lib` before these names, and Make does not.
_STACK, _TIMER = "kp_space_time_stack.so", "kp_kernel_timer.so"
# Whatever a connector's file is called, it holds the text that the connector prints.
_STACK_MARK, _TIMER_MARK = b"BEGIN KOKKOS PROFILING REPORT", b"Kernel timing written to"
_PREFIXES = "KokkosTools_ROOT", "KOKKOS_TOOLS_ROOT", "CMAKE_PREFIX_PATH", "CONDA_PREFIX"
_FOLDERS = "", "lib", "lib64", "profiling/space-time-stack", "profiling/simple-kernel-timer"
_SETTINGS = {
    "KOKKOS_TOOLS_TIMER_BINARY": "1",  # the kernel timer's other forms round, and do not quote names
    "KOKKOS_TOOLS_TIMER_JSON": "0",
}
# space-time-stack takes a program's name, and then the percentage below which it leaves a timer out.
_NO_THRESHOLD = "perflab 0"
WAY_OUT = f"set {_LIBRARIES} to the path of lib{_STACK} or lib{_TIMER}, from github.com/kokkos/kokkos-tools"


@dataclass(frozen=True)
class Connectors:
    """The libraries that a launch's Kokkos is told to load. It loads the first, which may load the next."""

    libraries: tuple[str, ...]
    environment: Mapping[str, str]  # what the launch inherits, and the study's `env`

    @staticmethod
    def of(invocation: Invocation) -> "Connectors":
        own, inherited = invocation.study_variables, inherited_environment()
        environment, folder = inherited | own, invocation.plan.folder
        choices = (env.get(name) for env in (own, inherited) for name in (_LIBRARIES, _OLD_LIBRARIES))
        if named := next(filter(None, choices), ""):
            paths = (_located(name, folder, environment) for name in named.split(";") if name)
            return Connectors(tuple(paths), environment)
        # Ranks write their files apart, whereas the reports that they print may run into each other.
        names = (_TIMER, _STACK) if invocation.point.ranks else (_STACK, _TIMER)
        places = _usual_places(folder, environment)
        files = (place / (start + name) for name in names for place in places for start in ("lib", ""))
        found = next(filter(os.path.isfile, files), None)
        return Connectors((str(found),) if found else (), environment)

    def variables(self) -> dict[str, str]:
        if not self.libraries:
            return dict(_SETTINGS)
        variables = _SETTINGS | dict.fromkeys((_LIBRARIES, _OLD_LIBRARIES), ";".join(self.libraries))
        if _STACK_MARK in _content(self.libraries[0]):
            variables["KOKKOS_TOOLS_ARGS"] = _NO_THRESHOLD
        return variables

    def require_usable(self) -> None:
        """Refuses what is sure to give no times or wrong ones, before any time is spent on a launch."""
        for library in self.libraries:
            if "/" not in library:  # the loader may still know it
                continue
            if not (content := _content(library)).startswith(b"\x7fELF"):
                problem = "is not a shared library" if content else "is missing or cannot be read"
                raise BadLaunch("failed", f"the connector {library} {problem}; {WAY_OUT}")
            if b"kokkos-kernel-data" in content and _TIMER_MARK not in content:
                raise BadLaunch("failed", f"{library} writes only JSON, which is not read; {WAY_OUT}")
            if b"KOKKOS_TOOLS_SAMPLER_SKIP" in content:
                problem = f"the sampler {library} passes on only some calls, so the times would be too short"
                raise BadLaunch("failed", f"{problem}; take it out of {_LIBRARIES}")
        if "KOKKOS_PROFILE_EXPORT_JSON" in self.environment:
            problem = "KOKKOS_PROFILE_EXPORT_JSON keeps space-time-stack from printing its report"
            raise BadLaunch("failed", f"{problem}; unset it")

    def why_silent(self) -> str:
        """Returns the likely reason why a launch that has ended well left no times."""
        if not self.libraries:
            return f"no connector of Kokkos Tools is named or installed; {WAY_OUT}"
        first = self.libraries[0]
        known = _STACK_MARK, _TIMER_MARK, _LIBRARIES.encode()  # a connector that loads another reads the list
        if (content := _content(first)) and not any(text in content for text in known):
            return f"{os.path.basename(first)} is not a connector whose results are read; {WAY_OUT}"
        return (
            f"{os.path.basename(first)} reported nothing; the program must call Kokkos::initialize and "
            "Kokkos::finalize, use a Kokkos built with Kokkos_ENABLE_LIBDL, and not redirect its output"
        )


def _located(name: str, folder: Path, environment: Mapping[str, str]) -> str:
    """Returns a path that holds in any folder. A bare name that is nowhere to be seen is left to the loader."""
    if "/" in name:
        return os.path.normpath(folder / os.path.expanduser(name))
    files = (place / name for place in (folder, *_usual_places(folder, environment)))
    return str(next(filter(os.path.isfile, files), name))


def _usual_places(folder: Path, environment: Mapping[str, str]) -> list[Path]:
    def listed(name: str) -> list[Path]:
        return [folder / place for place in environment.get(name, "").split(":") if place]

    prefixes = [place for name in _PREFIXES for place in listed(name)]
    prefixes += map(Path, (sys.prefix, os.path.expanduser("~/.local"), "/usr/local", "/usr"))
    inside = [prefix / inner for prefix in prefixes for inner in _FOLDERS]
    return [*listed("LD_LIBRARY_PATH"), *inside, Path(f"/usr/lib/{os.uname().machine}-linux-gnu")]


def _content(path: str) -> bytes:
    try:
        return Path(path).read_bytes() if "/" in path and os.path.isfile(path) else b""
    except OSError:
        return b""
