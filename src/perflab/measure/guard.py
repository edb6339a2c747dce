"""Notices files that change while a study is measured, and tells a workload's outputs from edits."""

import os
from pathlib import Path

from perflab.errors import LabError
from perflab.files import file_digest, stamp
from perflab.measure.identity.dependencies import spellings
from perflab.measure.identity.keys import named_words
from perflab.measure.invocation import Invocation
from perflab.measure.prepare import Prepared, Setup


class Guard:
    def __init__(self, prepared: Prepared, outputs: set[str]) -> None:
        self._stamps, self.outputs = dict(prepared.watched), outputs
        self._absent: dict[int, list[str]] = {}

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

    def created(self, index: int, invocation: Invocation) -> list[str]:
        """The words of a point that named no file, and now do."""
        folder = invocation.plan.folder
        if index not in self._absent:
            words = (spelling for word in named_words(invocation) for spelling in spellings(word))
            paths = {os.path.normpath(os.path.join(folder, word)) for word in words}
            self._absent[index] = [path for path in paths if self._stamps.get(path, True) is None]
        names = (os.path.relpath(path, folder) for path in self._absent[index] if os.path.isfile(path))
        return [name for name in names if name not in self.outputs]


def edited(name: str) -> LabError:
    return LabError(f"{name} changed while it was being measured; run again to measure it as it is now")
