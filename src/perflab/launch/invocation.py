"""A point together with its build: all that is needed to fill in a study's templates."""

import os
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from perflab.environment import exported_environment
from perflab.errors import LabError
from perflab.launch.outcome import BadLaunch
from perflab.launch.turns import INSIDE_A_TURN
from perflab.plan.plan import Plan, Point
from perflab.study import template
from perflab.study.config import read_config
from perflab.study.secrets import KNOWN, reveal, secrets_of
from perflab.study.values import Text

_LABS_OWN = "PERFLAB_CONFIG", "PERFLAB_PARENT", "PERFLAB_SUBMISSION", "PERFLAB_CPUS", "PERFLAB_SAMPLES"


def inherited_environment() -> dict[str, str]:
    """Returns the user's variables, without those by which the lab talks to itself."""
    users = {name: value for name, value in exported_environment().items() if name not in _LABS_OWN}
    return users | {INSIDE_A_TURN: "1"}


def search_path(folder: Path, path: str | None) -> list[str]:
    """Returns the folders of PATH, and then that of the lab's Python, where an MPI from a wheel has its launcher."""
    places = [*(path or os.environ.get("PATH", os.defpath)).split(":"), os.path.dirname(sys.executable)]
    return [os.path.normpath(os.path.join(folder, place)) for place in places]


def _secrets(plan: Plan) -> dict[str, str]:
    if not KNOWN.keys() >= {*plan.secrets}:
        for definition in read_config(Path(plan.config))[1]:
            secrets_of(definition.study)
    if not KNOWN.keys() >= {*plan.secrets}:
        raise LabError(f"{plan.config} no longer has the secrets with which {plan.study} was planned")
    return {marker: KNOWN[marker] for marker in plan.secrets}


@dataclass(frozen=True)
class Invocation:
    plan: Plan
    point: Point
    exe: str = ""  # the path that {exe} stands for

    @property
    def secrets(self) -> dict[str, str]:
        """A plan holds only their markers, so the values come from the config."""
        return _secrets(self.plan) if self.plan.secrets else {}

    @property
    def values(self) -> Mapping[str, Text]:
        return {
            "here": str(self.plan.folder),
            **reveal(self.point.values, self.secrets),
            "exe": self.exe,
            "python": sys.executable,
        }

    @property
    def study_variables(self) -> dict[str, str]:
        env: dict[str, str] = reveal(self.plan.method.env, self.secrets)
        return {name: template.fill(text, self.values) for name, text in env.items()}

    def words(self, command: template.Template) -> list[str]:
        return template.arguments(command, self.values, self.plan.method.shell)

    def hook(self, key: str) -> list[str]:
        """Returns the words of `setup`, `before`, `after` or `cleanup`, if the point has that hook."""
        command = self.plan.method.command_at(self.point.labels, key)
        return self.words(command) if command else []

    def program(self, word: str, folder: str = "") -> str | None:
        """Returns the file that a command's first word stands for. A path may be in `folder` or beside the config."""
        if "/" in word:
            paths = (os.path.join(place, word) for place in (folder or self.plan.folder, self.plan.folder))
            return next(filter(os.path.isfile, paths), None)
        return shutil.which(
            word, path=":".join(search_path(self.plan.folder, self.study_variables.get("PATH")))
        )

    def require_program(self, words: list[str], folder: str) -> str:
        word = words[0] if words else ""
        if word and (program := self.program(word, folder)):
            return program
        hint = f"; write ./{word} for the file beside the config" * (self.plan.folder / word).is_file()
        if not hint and "/" in word and self.plan.method.build:
            hint = "; the build did not make it, although it exited with 0"
        raise BadLaunch("failed", f"there is no program {word!r}{hint}")
