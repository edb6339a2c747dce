"""The two kinds of thing that can be measured, a command and a function, behind one interface."""

import json
import os
import re
import sys
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from perflab.environment import THREAD_VARIABLES
from perflab.launch import mpi
from perflab.launch.child.messages import Job, JobReport, Usage
from perflab.launch.child.rank import pinning
from perflab.launch.connectors import Connectors
from perflab.launch.invocation import Invocation
from perflab.launch.outcome import BadLaunch
from perflab.launch.spawning import child_command
from perflab.store.answer import Answer
from perflab.store.launch import VALUE, Launch
from perflab.study import template
from perflab.study.secrets import reveal

LINGER = 2.0  # seconds for which a command's background processes are waited for, and timed
_PINNING_VARIABLES = "OMP_PLACES", "OMP_PROC_BIND", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"
_SERIAL_BLAS = {"OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
_LAUNCHERS = re.compile(r"(^|[\s/;&|(])(mpiexec|mpirun|srun)(\s|$)")
_PYTHON = re.compile(r"(^|[\s/;&|('])(python|pypy)[\d.]*t?([\s']|$)")


@dataclass(frozen=True)
class Folders:
    """Where a launch runs, and where it may leave files for the lab."""

    work: Path
    scratch: Path  # is deleted after the run
    kept: Path  # belongs to the store


@dataclass(frozen=True)
class Parent:
    """A process that imports a function once, so that launches can be forked from it."""

    python: str
    target: str
    variables: dict[str, str]
    cpus: list[int] | None  # None stands for all that the lab has
    job: str


class Workload(ABC):
    """One point's workload: how a launch of it is started, and how its times are read."""

    linger = 0.0  # seconds for which the processes that it leaves running count as its work
    warmup_launches = 0

    def __init__(self, invocation: Invocation) -> None:
        self.invocation = invocation
        self.point, self.method = invocation.point, invocation.plan.method

    @abstractmethod
    def words(self, folders: Folders) -> list[str]:
        """Returns the command line of one launch, or of one rank."""

    @abstractmethod
    def read(self, usage: Usage, report: JobReport | None) -> Launch:
        """Returns the launch with its times, given that it has exited with 0."""

    @abstractmethod
    def command_line(self) -> list[str]:
        """Returns the words that the study itself gives, in which the name of a variable or a program may occur."""

    @abstractmethod
    def uses_lab_python(self) -> bool: ...

    def parent(self, folders: Folders) -> Parent | None:
        return None

    def starting_folder(self, folders: Folders) -> Path:
        return folders.work

    def takes_openmp_binding(self) -> bool:
        """Under OMP_PROC_BIND, each OpenMP runtime that Python loads would confine all threads to one CPU."""
        return False

    @cached_property
    def launcher(self) -> list[str]:
        """The words that start the ranks. There are none for a command that calls a launcher itself."""
        if not self.point.ranks or _LAUNCHERS.search(" ".join(self.command_line())):
            return []
        if self.method.launcher:
            return template.arguments(self.method.launcher, self.invocation.values)
        return mpi.default_launcher(self.point.ranks, self.point.nodes, self.invocation.program("mpiexec"))

    @cached_property
    def pinning_mode(self) -> str:
        return "none" if not self.point.pinned else "openmp" if self.takes_openmp_binding() else "process"

    @cached_property
    def overruled(self) -> tuple[str, ...]:
        """The inherited variables that would contradict the point's thread count or placement."""
        return THREAD_VARIABLES * bool(self.point.threads) + _PINNING_VARIABLES * self.point.pinned

    def variables(self, folders: Folders) -> dict[str, str]:
        """Returns all that is set for a launch. The study's own `env` has the last word."""
        point, variables = self.point, self._caches(folders)
        if point.threads:
            variables |= dict.fromkeys(THREAD_VARIABLES, str(point.threads))
        if point.gpus:
            variables["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"
            variables |= {} if point.ranks else {"CUDA_VISIBLE_DEVICES": point.gpus[0]}
        if "schedule" in point.values:
            variables["OMP_SCHEDULE"] = str(point.values["schedule"])
        if point.ranks:  # Open MPI 4 and 5 would bind each rank to a core of their own choice
            variables["OMPI_MCA_hwloc_base_binding_policy"] = "none"
            variables["PRTE_MCA_hwloc_default_binding_policy"] = "none"
            if point.oversubscribed:
                variables["OMPI_MCA_rmaps_base_oversubscribe"] = variables["SLURM_OVERCOMMIT"] = "1"
                variables["PRTE_MCA_rmaps_default_mapping_policy"] = ":oversubscribe"
        elif self.pinning_mode != "none":
            variables |= pinning(",".join(map(str, point.cpus[0])), self.pinning_mode == "openmp")
        return variables | self.invocation.study_variables

    def _caches(self, folders: Folders) -> dict[str, str]:
        """Numba's cache misses an edit to a function that another one calls, so each run gets an empty one."""
        return {"NUMBA_CACHE_DIR": str(folders.scratch / "numba")}


class Command(Workload):
    def __init__(self, invocation: Invocation, command: template.Template) -> None:
        super().__init__(invocation)
        self._command, self._words = command, invocation.words(command)
        self.linger = 0.0 if self.method.daemons else LINGER
        self.warmup_launches = self.method.sampling.warmup

    def words(self, folders: Folders) -> list[str]:
        return self._words

    def variables(self, folders: Folders) -> dict[str, str]:
        tools = Connectors.of(self.invocation).variables() if self.method.timers == "kokkos" else {}
        return super().variables(folders) | tools

    def read(self, usage: Usage, report: JobReport | None) -> Launch:
        figures = {
            "wall_time": usage["wall_time"],
            "cpu_time": usage["cpu_time"],
            "max_rss": usage["max_rss"],
        }
        return Launch(samples={name: [value] for name, value in figures.items()})

    def command_line(self) -> list[str]:
        return self._words

    def uses_lab_python(self) -> bool:
        return "python" in template.placeholders(self._command)

    def takes_openmp_binding(self) -> bool:
        program = self._words and self.invocation.program(self._words[0])
        if program and os.access(program, os.R_OK):
            with open(program, "rb") as stream:
                if (first_line := stream.readline(200)).startswith(b"#!") and b"python" in first_line:
                    return False
        return not _PYTHON.search(" ".join(self.command_line())) and sys.executable not in self._words


class Function(Workload):
    def __init__(self, invocation: Invocation, target: str) -> None:
        super().__init__(invocation)
        self._target, self._kernel = target, self.method.declaration

    @cached_property
    def _python(self) -> str:
        if not self.method.python:
            return sys.executable
        word = template.fill(self.method.python, self.invocation.values)
        return self.invocation.require_program([os.path.expanduser(word)], str(self.invocation.plan.folder))

    def _job(self, folders: Folders) -> str:
        method = self.method
        job: Job = {
            "arguments": reveal(self.point.arguments, self.invocation.secrets),
            "env": self.variables(folders),
            "folder": str(folders.work),
            "ranks": self.point.ranks or 1,
            "warmup": method.sampling.warmup,
            "launch_time": method.sampling.launch_time,
            "answers": str(folders.kept) if method.check and not method.check.regex else "",
            "report": str(folders.scratch / "report"),
        }
        return json.dumps(job)

    def words(self, folders: Folders) -> list[str]:
        """Other users can read a command line, so the job, which may hold secrets, travels in a file."""
        (job := folders.scratch / "job").write_text(self._job(folders))
        return [*child_command("worker", self._python), self._target, str(job)]

    def parent(self, folders: Folders) -> Parent | None:
        """Libraries read their thread count as they are imported, so points with other counts get other parents."""
        if self.point.ranks:
            return None
        if self._kernel and self._kernel.sets_own_threads:  # the BLAS behind its checks would go on spinning
            variables = _SERIAL_BLAS | self._caches(folders) | self.invocation.study_variables
            return Parent(self._python, self._target, variables, None, self._job(folders))
        return Parent(
            self._python, self._target, self.variables(folders), self.point.all_cpus, self._job(folders)
        )

    def starting_folder(self, folders: Folders) -> Path:
        """The function is imported in the config's folder, and its job then moves on."""
        return self.invocation.plan.folder

    def _caches(self, folders: Folders) -> dict[str, str]:
        return {} if self._kernel and self._kernel.caches_own_code else super()._caches(folders)

    def read(self, usage: Usage, report: JobReport | None) -> Launch:
        if not report:
            raise BadLaunch("failed", "the process ended before the function had been timed")
        values = report.get("values", {})
        samples = {"wall_time": report["seconds"], "max_rss": [report["max_rss"]], **report["regions"]}
        for name, (amount, _) in report["work"].items():
            samples[name] = [amount / seconds for seconds in report["seconds"] if seconds > 0]
        return Launch(
            samples=samples | {name: [value] for name, value in values.items()},
            units={name: unit for name, (_, unit) in report["work"].items()} | dict.fromkeys(values, VALUE),
            calls=report["calls"],
            answers=[Answer(**answer) for answer in report["answers"]],
            findings=report.get("findings"),
        )

    def command_line(self) -> list[str]:
        return [template.fill(self.method.python, self.invocation.values)] if self.method.python else []

    def uses_lab_python(self) -> bool:
        return not self.method.python


def workload_of(invocation: Invocation) -> Workload:
    method = invocation.plan.method
    command = method.command_at(invocation.point.labels)
    return (
        Command(invocation, command)
        if command
        else Function(invocation, method.target_at(invocation.point.labels))
    )
