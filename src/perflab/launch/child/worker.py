"""One launch of a function: set it up, check it, time it, and write what happened to a file."""

from __future__ import annotations

import ctypes
import gc
import importlib
import importlib.util
import inspect
import json
import os
import signal
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from perflab.case import Skip
from perflab.files import write_json
from perflab.launch.child import callables, processes
from perflab.launch.child.startup import sitecustomize
from perflab.launch.child.timing import WrongAnswer, time_function
from perflab.launch.child.tracer import observe

if TYPE_CHECKING:
    from perflab.launch.child.messages import Job, JobReport

_HARMLESS_THREADS = ("jemalloc_bg_thd\n",)  # PyArrow's allocator, which is made to survive a fork


def load(target: str) -> Callable[..., Any]:
    """`file.py:name` sees its neighbours as a script would; `module:name` sees the study's folder."""
    place, _, name = target.rpartition(":")
    if not place.endswith(".py"):
        if not place.startswith("perflab."):
            sys.path.insert(0, os.getcwd())
        return getattr(importlib.import_module(place), name)  # type: ignore[no-any-return]
    path = Path(place).absolute()
    packages = [folder for folder in path.parents if _is_package(folder, path)]
    sys.path[:0] = [str(path.parent), *(str(top.parent) for top in packages[-1:])]
    parts = [*(folder.name for folder in reversed(packages)), path.stem]
    module_name = ".".join(parts) + "_" * (".".join(parts) in sys.modules)
    spec: Any = importlib.util.spec_from_file_location(module_name, path)
    module = sys.modules[module_name] = importlib.util.module_from_spec(spec)
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return getattr(module, name)  # type: ignore[no-any-return]


def _is_package(folder: Path, file: Path) -> bool:
    return all((p / "__init__.py").exists() for p in file.parents if p.is_relative_to(folder))


def forker(target: str, private: list[int]) -> Callable[[str, str], int] | None:
    """Imports the function, and returns what forks a launch of it.

    Returns None if the import started threads or processes, which a fork would leave behind.
    """
    function = load(target)
    sys.stdout.flush()
    if (trial := os.fork()) == 0:  # OpenBLAS ends its threads before a fork, and starts them anew on demand
        os._exit(0)
    os.waitpid(trial, 0)
    names = (Path(f"/proc/self/task/{thread}/comm").read_text() for thread in processes.threads(os.getpid()))
    has_threads = sum(name not in _HARMLESS_THREADS for name in names) > 1 or has_numba_team()
    if (has_threads or processes.children(os.getpid())) and not callables.are_in_memory(target):
        return None
    gc.freeze()  # or each fork's first collection would copy the whole heap

    def fork(job: str, trace: str) -> int:
        if pid := os.fork():
            return pid
        code = 1
        try:
            for descriptor in private:
                os.close(descriptor)
            if trace:
                observe(trace, 0.0)
                sitecustomize.install()
            os.setsid()
            signal.pthread_sigmask(signal.SIG_SETMASK, ())
            details = json.loads(job)
            os.environ.update(details["env"])
            _tell_numba()
            work(function, details)
            code = 0
        except BaseException:
            traceback.print_exc()
        finally:
            sys.stdout.flush()
            os._exit(code)

    return fork


def has_numba_team() -> bool:
    return bool(getattr(sys.modules.get("numba.np.ufunc.parallel"), "_is_initialized", False))


def _tell_numba() -> None:
    """Numba sizes its pool by the parent's environment, which would crowd the CPUs of a small launch."""
    if numba := sys.modules.get("numba"):
        numba.config.reload_config()
        sys.modules["numba.np.ufunc.parallel"].NUM_THREADS = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]


def work(function: Callable[..., Any], job: Job) -> None:
    report: JobReport
    rank, agree = 0, float
    os.chdir(job["folder"])
    if job["ranks"] > 1:
        rank, agree = _join_ranks(job["ranks"])
    try:
        report = time_function(_bound(function, callables.with_objects(job["arguments"])), job, agree)
    except Skip as skip:
        report = {"status": "skipped", "reason": str(skip)}
    except WrongAnswer as wrong:
        report = {"status": "wrong", "reason": str(wrong)}
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        report = {"status": "failed", "reason": f"{type(error).__name__}: {error}"}
    if "regions" in report and job["ranks"] > 1:
        report["regions"] = _mean_over_ranks(report["regions"])
    if tools := sys.modules.get("perflab.timers.tools"):  # a fork runs no exit handlers
        tools.close_tools()
        ctypes.CDLL(None).fflush(None)
    report["cpus"] = sorted(processes.look_at([os.getpid()])[0])
    if rank == 0 or "status" in report:
        write_json(Path(job["report"]), report)
    if "status" in report and job["ranks"] > 1:  # the others may be waiting for this one
        sys.stdout.flush()
        sys.modules["mpi4py.MPI"].COMM_WORLD.Abort(1)


def _join_ranks(ranks: int) -> tuple[int, Any]:
    from mpi4py import MPI

    if MPI.COMM_WORLD.size != ranks:
        sys.exit(
            f"MPI's world has {MPI.COMM_WORLD.size} of the {ranks} ranks: the launcher is of another MPI"
        )
    return MPI.COMM_WORLD.rank, lambda value: MPI.COMM_WORLD.allreduce(value, MPI.MAX)


def _mean_over_ranks(regions: dict[str, list[float]]) -> dict[str, list[float]]:
    """Averages each region over the ranks that have it."""
    series: dict[str, list[list[float]]] = {}
    for rank in sys.modules["mpi4py.MPI"].COMM_WORLD.allgather(regions):
        for name, samples in rank.items():
            series.setdefault(name, []).append(samples)
    return {
        name: [sum(values) / len(values) for values in zip(*ranks, strict=True)]
        for name, ranks in series.items()
    }


def _bound(
    function: Callable[..., Any], values: dict[str, Any]
) -> tuple[Callable[..., Any], list[Any], dict[str, Any]]:
    """Returns the function and the arguments that its signature names."""
    try:
        parameters = [*inspect.signature(function).parameters.values()]
    except ValueError:  # some built-in functions have none
        parameters = []
    positional = [values.get(p.name, p.default) for p in parameters if p.kind is p.POSITIONAL_ONLY]
    takes_all = any(p.kind is p.VAR_KEYWORD for p in parameters)
    named = {p.name for p in parameters if p.kind is not p.POSITIONAL_ONLY}
    return function, positional, {name: value for name, value in values.items() if takes_all or name in named}


def main() -> None:
    """Makes a launch that cannot be a fork. The arguments are the function and the job's file, without which
    it only imports.
    """
    function = load(sys.argv[1])
    if sys.argv[2:]:
        work(function, json.loads(Path(sys.argv[2]).read_bytes()))
    else:
        os._exit(0)
