"""A point's key is two digests: of what is its own, and of the context that it shares with others."""

import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from perflab.environment import secrets_in
from perflab.files import digest
from perflab.hardware.record import machine_class
from perflab.launch.invocation import Invocation, inherited_environment, overruled_variables
from perflab.launch.outcome import patterns
from perflab.plan.plan import Plan, Point
from perflab.prepare.identity.dependencies import Finder, Found
from perflab.store.store import Context
from perflab.study.rules import source_files
from perflab.study.schema import Method

# Inherited variables that tune a runtime.
_TUNING = re.compile(
    r"\w+_(NUM|MAXIMUM)_THREADS|(OMP|GOMP|KMP|MKL|OPENBLAS|BLIS|NUMBA|NPY|MALLOC|TBB|UCX|MPICH|MPIR_CVAR|I_MPI|OMPI_MCA|XLA)_\w+"
    r"|PERFLAB_(TIMERS|COUNTERS|NVTX)|KOKKOS_TOOLS_LIBS|LD_PRELOAD|GLIBC_TUNABLES|PYTHON(OPTIMIZE|MALLOC|_GIL|_JIT)|(CUDA|HIP|ROCR)_VISIBLE_DEVICES"
)
_METHOD = (
    2  # is raised when the lab comes to time or judge a launch differently, so that old ones do not count
)
_BUILDING = "CC", "CXX", "FC", "CFLAGS", "CXXFLAGS", "FFLAGS", "CPPFLAGS", "LDFLAGS", "RUSTFLAGS"
_SEARCH_PATHS = "PATH", "PYTHONPATH", "LD_LIBRARY_PATH"
_PLACES = "HOME", "PWD", "TMPDIR", "NUMBA_CACHE_DIR", *_SEARCH_PATHS  # a key leaves out paths


def inherited(texts: list[object], building: bool) -> dict[str, str]:
    """The variables of the lab's environment that matter. One that a command names may be a secret."""
    environment = {name: value for name, value in inherited_environment().items() if name not in _PLACES}
    named = {name for text in texts for name in re.findall(r"\$\{?(\w+)", str(text))}
    tuning = {n: v for n, v in environment.items() if _TUNING.fullmatch(n) or (building and n in _BUILDING)}
    hidden = (named & environment.keys()) - tuning.keys() | {
        n for n, v in tuning.items() if any(secrets_in(n, v))
    }
    return tuning | {name: digest(environment[name]) for name in hidden}


def surroundings(method: Method, folder: Path) -> str:
    """Changes whenever the environment, or a new file that `sources` matches, might give a study other keys."""
    names = _SEARCH_PATHS if method.command or method.build else _SEARCH_PATHS[1:]
    places = [list(dict.fromkeys(os.environ.get(name, "").split(":"))) for name in names]
    sources = [str(path) for pattern in method.sources for path in source_files(pattern, folder)]
    return digest(
        [inherited([method.command, method.build], bool(method.build)), sys.prefix, places, sources]
    )


def point_parts(point: Point, plan: Plan) -> dict[str, Any]:
    labels = {
        axis: label for axis, label in point.labels.items() if label and label != point.values.get(axis)
    }
    parts = {"values": point.values, "labels": labels, "arguments": point.arguments, "cpus": point.cpus}
    if point.values.get("device") == "cuda" and (
        gpus := plan.parts.get(point.part, plan.machine).get("gpu_details")
    ):
        return parts | {"gpus": point.gpus, "gpu_details": gpus}
    return parts


def _passed_words(invocation: Invocation) -> list[str]:
    """Values that reach the workload other than on its command line."""
    arguments = (
        [invocation.values[name] for name in invocation.point.values] if invocation.plan.method.target else ()
    )
    values = [*invocation.study_variables.values(), *arguments]
    return [word for value in values for word in ([value] if isinstance(value, str) else value)]


def named_words(invocation: Invocation) -> list[str]:
    return [*invocation.mentioned(invocation.plan.method.command), *_passed_words(invocation)]


def workload_files(finder: Finder, invocation: Invocation, sources: Found) -> Found:
    method, found = invocation.plan.method, Found()
    if method.command:
        found.add(finder.command(invocation, invocation.mentioned(method.command) or [""]))
    elif method.target:
        place = method.target.rpartition(":")[0]
        found.add(
            finder.python(invocation, sys.executable, "file" if place.endswith(".py") else "module", place)
        )
    for word in _passed_words(invocation):
        if path := finder.file(word):
            found.data[finder.name(path)] = path
    if method.kernel and (data := invocation.point.values.get("data")):  # a record folder
        found.data |= {finder.name(path): path for path in finder.tree(invocation.plan.folder / str(data))}
    if invocation.exe and os.path.isfile(invocation.exe):
        found.add(finder.program(invocation, "{exe}", Path(invocation.exe)))
    found.add(sources)
    found.data = {name: path for name, path in found.data.items() if name not in found.code}
    return found


def shared_parts(plan: Plan) -> dict[str, Any]:
    method = plan.method
    workload = method.model_dump(
        include={"command", "function", "kernel", "build", "shell", "launcher", "env", "timers", "daemons"}
    )
    environment = inherited([method.command, method.build], bool(method.build))
    overruled = set.intersection(*({*names} for names in {*map(overruled_variables, plan.points)}))
    return {
        "workload": {name: value for name, value in workload.items() if value},
        "regexes": patterns(method)
        | ({"": "the returned value"} if method.check and not method.check.regex else {}),
        "environment": {name: value for name, value in environment.items() if name not in overruled},
        "method": _METHOD,
        "machine": machine_class(plan.machine),
        "epoch": method.epoch,
    }


def context(shared: dict[str, Any], finder: Finder, found: Found) -> Context:
    files = {name: finder.digest(path) for name, path in sorted((found.code | found.data).items())}
    return shared | {"files": files, "libraries": found.libraries}


def differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    """Why two sets of parts give different keys, in words."""
    reasons = []
    for part in sorted(old.keys() | new.keys()):
        before, now = old.get(part), new.get(part)
        if not isinstance(before, dict) or not isinstance(now, dict):
            reasons += [f"{part} changed from {before!r} to {now!r}"] * (before != now)
            continue
        for name in sorted(before.keys() | now.keys()):
            if before.get(name) != now.get(name):
                change = "is new" if name not in before else "is gone" if name not in now else "changed"
                if change == "changed" and part != "files":
                    change += f" from {before[name]!r:.60} to {now[name]!r:.60}"
                reasons.append(
                    f"{name or 'check'} {change}"
                    if part in ("files", "values")
                    else f"{part}: {name or 'check'} {change}"
                )
    return reasons
