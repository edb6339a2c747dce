"""Finds work that only the first launch does, because it leaves a file that tells the next one that it is done."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from perflab.files import read_json, write_json
from perflab.launch.child.uses import FILE, LISTING
from perflab.launch.trace import Trace
from perflab.prepare.places import is_inside, is_own

_CACHE = re.compile(
    r"(^|/)\.[^./][^/]*/|cache|(?<![a-z])jit(?![a-z])|torchinductor|(?<![a-z])lock/?$", re.IGNORECASE
)
_DRAFTS = (
    "0",
    ".tmp",
    ".new",
)  # endings of a file that is to replace another if it differs, as gfortran's modules do
_CODE = ".so", ".pyc", ".cubin", ".ptx"


class Markers:
    """The files that launches looked for and then wrote. They are kept on disk, so that a refusal lasts."""

    def __init__(self, cache: Path) -> None:
        self._path = cache / "markers.json"

    def _read(self) -> dict[str, list[object]]:
        """Returns each file's point and stamp, by its path."""
        with suppress(OSError, ValueError):
            return dict(read_json(self._path))
        return {}

    def note(self, paths: list[str], trace: Trace, point: str) -> None:
        """A folder counts only if the launch has put something into it."""
        if left := {p: [point, _stamp(p)] for p in paths if os.path.isfile(p) or _writes_below(trace, p)}:
            write_json(self._path, {p: it for p, it in self._read().items() if os.path.exists(p)} | left)

    def found(self, trace: Trace, point: str) -> Iterator[str]:
        """Yields those that a launch found as they were left, and did not write again."""
        known, used = self._read(), {path for _, path in trace.own_inputs}
        # What lies beside compiled code that the launch loads is a compiler's cache.
        loaded = {path for kind, path in trace.inputs if kind == FILE and path.endswith(_CODE)} & known.keys()
        for path in sorted(used & known.keys() - trace.written.keys()):
            owner, stamp = known[path]
            is_seen_in_passing = owner != point and (LISTING, os.path.dirname(path)) in trace.inputs
            is_compiled = any(
                path == os.path.dirname(c) or os.path.dirname(path) == os.path.dirname(c) for c in loaded
            )
            is_made_again = _writes_below(trace, path) or any(path + end in trace.written for end in _DRAFTS)
            if stamp == _stamp(path) and not (
                is_seen_in_passing or is_compiled or is_made_again or _is_passed_over(trace, path)
            ):
                yield path


def is_cache(name: str, is_folder: bool) -> bool:
    return bool(_CACHE.search(name + "/" * (is_folder or not is_own(name))))


def series(path: str) -> str:
    """Returns what a path has in common with those whose last name differs from its own only in numbers."""
    folder, name = os.path.split(path)
    return os.path.join(folder, re.sub(r"\d+", "#", name))


def _is_passed_over(trace: Trace, path: str) -> bool:
    """Tells whether the launch only found this name taken, and chose the next free one for its output."""
    new = (other for other in trace.own_created if trace.originals.get(other, b"") is None)
    return series(path) in map(series, new) and not any(
        kind == FILE and is_inside(other, path) for kind, other in trace.own_inputs
    )


def _writes_below(trace: Trace, folder: str) -> bool:
    return any(is_inside(path, folder) and os.path.isfile(path) for path in trace.written)


def _stamp(path: str) -> list[int]:
    with suppress(OSError):
        status = os.stat(path)
        return [status.st_ino, status.st_mtime_ns]
    return []
