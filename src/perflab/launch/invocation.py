"""From a point to the words and the environment that start it."""

import functools
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from perflab.environment import THREAD_VARIABLES, exported_environment
from perflab.errors import LabError
from perflab.launch import mpi
from perflab.launch.child.rank import pinning
from perflab.launch.turns import INSIDE_A_TURN
from perflab.plan.plan import Plan, Point
from perflab.study import template
from perflab.study.config import read_config
from perflab.study.secrets import reveal, secrets_of
from perflab.study.values import Text

_PINNING_VARIABLES = "OMP_PLACES", "OMP_PROC_BIND", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"
_LAUNCHERS = "mpiexec", "mpirun", "srun"
_PYTHON = re.compile(r"(python|pypy)[\d.]*t?")


def inherited_environment() -> dict[str, str]:
    """Returns the user's variables, without those by which the lab talks to itself."""
    own = "PERFLAB_CONFIG", "PERFLAB_PARENT", "PERFLAB_INVOCATION", "PERFLAB_CPUS"
    return {name: value for name, value in exported_environment().items() if name not in own} | {
        INSIDE_A_TURN: "1"
    }


def overruled_variables(point: Point) -> tuple[str, ...]:
    """Names the inherited variables that would contradict the point's thread count or placement."""
    return THREAD_VARIABLES * bool(point.threads) + _PINNING_VARIABLES * point.pinned


@functools.cache
def _secrets(config: str, study: str) -> dict[str, str]:
    definitions = read_config(Path(config))[1]
    return {
        marker: text for d in definitions if d.name == study for marker, text in secrets_of(d.study).items()
    }


def is_python(word: str) -> bool:
    return bool(_PYTHON.fullmatch(os.path.basename(word)))


def runs_python(program: str) -> bool:
    """Whether it is a script whose first line names Python."""
    with open(program, "rb") as stream:
        start = stream.readline(200)
    return start.startswith(b"#!") and b"python" in start


@functools.cache
def find_program(word: str, folder: Path, search: str | None) -> str | None:
    """On PATH, and then beside the lab's Python, where an MPI from a wheel keeps its launcher."""
    if "/" in word:
        return str(folder / word) if (folder / word).is_file() else None
    places = [*(search or os.environ.get("PATH", os.defpath)).split(":"), os.path.dirname(sys.executable)]
    return shutil.which(word, path=":".join(str(folder / place) for place in places))


@dataclass(frozen=True)
class Invocation:
    """A point of a plan, with the executable that was built for it."""

    plan: Plan
    point: Point
    exe: str = ""
    numba_cache: str = (
        ""  # one for each version of the code: Numba misses an edit to a function that another calls
    )

    @property
    def values(self) -> Mapping[str, Text]:
        return {**reveal(self.point.values, self.secrets), "exe": self.exe, "python": sys.executable}

    @property
    def secrets(self) -> dict[str, str]:
        """A plan holds only markers, so their values come from the config."""
        plan = self.plan
        if plan.secrets and not {*plan.secrets} <= _secrets(plan.config, plan.study).keys():
            _secrets.cache_clear()
            if not {*plan.secrets} <= _secrets(plan.config, plan.study).keys():
                raise LabError(f"{plan.config} no longer has the secrets with which {plan.study} was planned")
        return {marker: _secrets(plan.config, plan.study)[marker] for marker in plan.secrets}

    def overruled(self) -> tuple[str, ...]:
        return overruled_variables(self.point)

    def words(self, command: template.Template) -> list[str]:
        return template.arguments(command, self.values, self.plan.method.shell)

    def mentioned(self, command: template.Template | None) -> list[str]:
        return template.mentioned(command, self.values, self.plan.method.shell) if command else []

    @property
    def study_variables(self) -> dict[str, str]:
        env: dict[str, str] = reveal(self.plan.method.env, self.secrets)
        return {name: template.fill(text, self.values) for name, text in env.items()}

    def program(self, word: str) -> str | None:
        return find_program(word, self.plan.folder, self.study_variables.get("PATH"))

    def ask(self, words: list[str]) -> subprocess.CompletedProcess[str]:
        """Runs a short query where, and with the variables with which, the workload would run."""
        env = inherited_environment() | {n: v for n, v in self.study_variables.items() if "\0" not in v}
        return subprocess.run(
            words, cwd=self.plan.folder, env=env, input="", capture_output=True, text=True, errors="replace"
        )

    def launcher(self) -> list[str]:
        """Empty without ranks, and for a command that calls a launcher itself."""
        method = self.plan.method
        if not self.point.ranks or any(
            os.path.basename(w) in _LAUNCHERS for w in self.mentioned(method.command)
        ):
            return []
        if method.launcher:
            return template.arguments(method.launcher, self.values)
        return mpi.default_launcher(self.point.ranks, self.point.nodes, self.program("mpiexec"))

    def pinning_mode(self) -> str:
        """Under OMP_PROC_BIND, each OpenMP runtime that Python loads would confine all threads to one CPU."""
        if not self.point.pinned:
            return "none"
        words = self.mentioned(self.plan.method.command)
        if not words or any(map(is_python, words)) or _is_python_script(self.program(words[0])):
            return "process"
        return "openmp"

    def variables(self) -> dict[str, str]:
        """All that is set for the launch. The study's own `env` has the last word."""
        point = self.point
        variables: dict[str, str] = {}
        if self.numba_cache:
            variables["NUMBA_CACHE_DIR"] = self.numba_cache
        if point.threads:
            variables |= dict.fromkeys(THREAD_VARIABLES, str(point.threads))
        if point.gpus:
            variables |= {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"} | (
                {} if point.ranks else {"CUDA_VISIBLE_DEVICES": point.gpus[0]}
            )
        if "schedule" in point.values:
            variables["OMP_SCHEDULE"] = str(point.values["schedule"])
        if point.ranks:  # Open MPI 4 and 5 would bind each rank to a core of their own choice
            variables["OMPI_MCA_hwloc_base_binding_policy"] = "none"
            variables["PRTE_MCA_hwloc_default_binding_policy"] = "none"
        elif (mode := self.pinning_mode()) != "none":
            variables |= pinning(",".join(map(str, point.cpus[0])), mode == "openmp")
        return variables | self.study_variables


@functools.cache
def _is_python_script(program: str | None) -> bool:
    return program is not None and os.access(program, os.R_OK) and runs_python(program)
