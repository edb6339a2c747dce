"""Notices files that change while a study is measured, and tells a workload's outputs from edits."""

import os
from pathlib import Path

from perflab.errors import LabError
from perflab.files import file_digest, stamp
from perflab.launch.invocation import Invocation
from perflab.prepare.identity.dependencies import spellings
from perflab.prepare.identity.keys import named_words
from perflab.prepare.prepare import Prepared, Setup


class Guard:
    def __init__(self, prepared: Prepared, outputs: set[str]) -> None:
        self._stamps, self.outputs = dict(prepared.watched), outputs
        self._absent: dict[int, dict[str, str]] = {}

    def _changed(self, path: str) -> bool:
        before, self._stamps[path] = self._stamps.get(path), stamp(path)
        return before != self._stamps[path]

    def require_same_code(self, setup: Setup) -> None:
        for name, path in setup.code.items():
            wanted = setup.context["files"][name]
            if self._changed(path) and not (self._stamps[path] and file_digest(Path(path)) == wanted):
                raise edited(name)

    def changed_data(self, setup: Setup) -> list[str]:
        return [name for name, path in setup.data.items() if name not in self.outputs and self._changed(path)]

    def absent(self, index: int, invocation: Invocation) -> dict[str, str]:
        """Returns by name the paths that a point's words spell, and that were no file when it was prepared."""
        folder = invocation.plan.folder
        if index not in self._absent:
            words = (spelling for word in named_words(invocation) for spelling in spellings(word))
            paths = {os.path.normpath(os.path.join(folder, word)) for word in words}
            self._absent[index] = {
                os.path.relpath(p, folder): p for p in paths if self._stamps.get(p, True) is None
            }
        return self._absent[index]

    def created(self, index: int, invocation: Invocation) -> list[str]:
        absent = self.absent(index, invocation)
        return [name for name, path in absent.items() if name not in self.outputs and os.path.isfile(path)]


def edited(name: str) -> LabError:
    return LabError(f"{name} changed while it was being measured; run again to measure it as it is now")


def overwritten(name: str) -> LabError:
    return LabError(
        f"{name} changed during a launch that had read it, so the next would measure other data; "
        "if the workload overwrites its input, restore the file and let the workload work on a copy"
    )


def contents(paths: dict[str, str]) -> dict[str, list[int]]:
    """Returns each file's size and the time of its last write."""
    return {name: (stamp(path) or [])[:2] for name, path in paths.items()}
