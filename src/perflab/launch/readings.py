"""Reads a launch's metrics, timers and answer from what it printed and wrote.

Those texts are kept in the store, so a metric that is added or corrected later is read without a new launch.
"""

import functools
import glob
import gzip
import hashlib
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from perflab import stats
from perflab.environment import Scrubber
from perflab.files import digest, replacing, stamp
from perflab.launch.child.answer import Parts
from perflab.launch.invocation import Invocation
from perflab.launch.numbers import LARGEST
from perflab.launch.outcome import BadLaunch
from perflab.launch.output import MAX_KEPT, Output
from perflab.launch.searching import find_answer, find_metric, find_timers
from perflab.plan.plan import Point
from perflab.store.answer import Answer
from perflab.store.launch import Launch
from perflab.study import template, units
from perflab.study.expressions import CONSTANTS, Expression
from perflab.study.names import listed
from perflab.study.schema import Method
from perflab.timers.model import REGION, THREAD

OUTPUT = (
    "output"  # the name under which the standard output and error are kept; a file's is `file:<its template>`
)
_CHECK = ""  # stands for the check among the names of the metrics
_TICK = 2_000_000_000  # nanoseconds within which two writes may give a file the same dates
_COMPARED = 64 << 10  # bytes at the end of an old file that tell whether it was appended to or replaced
_expression = functools.cache(Expression)


class _NotKept(Exception):
    """The store lacks the text that a metric is now read from."""


class Texts(ABC):
    """What one launch printed, and the files that it wrote."""

    @abstractmethod
    def of(self, file: str | None) -> Output: ...

    def doubt(self, file: str | None) -> None:
        """Is called when something was not found in a text."""
        return


class NewTexts(Texts):
    def __init__(self, invocation: Invocation, folder: Path, output: Output, scratch: Path) -> None:
        """Call this before the launch, so that a file of an earlier one is not taken for its own."""
        method, self._scratch = invocation.plan.method, scratch
        files = {*(metric.file for metric in method.metrics.values()), method.check and method.check.file}
        self._folder = folder
        self._patterns = {file: template.fill(file, invocation.values) for file in files if file}
        self._before = {path: _aged_stamp(path) for file in self._patterns for path in self._matches(file)}
        self._ends = {path: (size := path.stat().st_size, _before(path, size)) for path in self._before}
        self._texts: dict[str | None, Output] = {None: output}

    def of(self, file: str | None) -> Output:
        if file and file not in self._texts:
            written = [path for path in self._matches(file) if stamp(path) != self._before.get(path)]
            if len(written) != 1:
                names = listed(sorted(path.name for path in written))
                pattern = self._patterns[file]
                raise BadLaunch(
                    "failed",
                    f"it wrote several of {pattern}: {names}" if written else f"it did not write {pattern}",
                )
            self._texts[file] = Output(self._texts[None].scrub, self._scratch)
            self._texts[file].feed_file(written[0], self._start(written[0]))
        return self._texts[file]

    def _start(self, path: Path) -> int:
        """Returns where the launch's own part of a file begins, which is later in a log that it appended to."""
        size, end = self._ends.get(path, (0, b""))
        return size if path.stat().st_size > size and _before(path, size) == end else 0

    def _matches(self, file: str) -> list[Path]:
        """A star stands for any part of a name, as some programs put the time or their process's id into it."""
        pattern = "*".join(map(glob.escape, self._patterns[file].split("*")))
        paths = (self._folder / name for name in glob.glob(pattern, root_dir=self._folder))
        return [path for path in paths if path.is_file()]

    def keep(self, launch: Launch, folder: Path) -> None:
        """Writes the end of each text to a file that is named by its digest, so equal texts share one."""
        for unread in self._patterns if launch.readings is not None else ():
            with suppress(BadLaunch):
                self.of(unread)
        for file, text in self._texts.items():
            end = text.end(MAX_KEPT)
            content = (end.partition("\n")[2] if text.size > MAX_KEPT else end).encode()
            launch.files[_name(file)] = name = f"{hashlib.sha256(content).hexdigest()[:32]}.gz"
            launch.cut += [_name(file)] * (text.size > MAX_KEPT)
            if not (folder / name).exists():
                with replacing(folder / name) as scratch:
                    scratch.write_bytes(gzip.compress(content, compresslevel=3, mtime=0))

    def close(self) -> None:
        for text in self._texts.values():
            text.close()


class _KeptTexts(Texts):
    def __init__(self, launch: Launch, folder: Path) -> None:
        self._launch, self._folder = launch, folder

    def of(self, file: str | None) -> Output:
        text = Output(Scrubber({}), self._folder)
        try:
            text.feed(gzip.decompress((self._folder / self._launch.files[_name(file)]).read_bytes()))
        except (KeyError, OSError, EOFError):
            raise _NotKept from None
        return text

    def doubt(self, file: str | None) -> None:
        if _name(file) in self._launch.cut:
            raise _NotKept


def _aged_stamp(path: Path) -> list[int] | None:
    """Dates a file back that was only just written, so that the next write is sure to change its stamp."""
    if (found := stamp(path)) and found[1] > (earlier := time.time_ns() - _TICK):
        with suppress(PermissionError):
            os.utime(path, ns=(earlier, earlier))
    return stamp(path)


def _before(path: Path, place: int) -> bytes:
    with path.open("rb") as stream:
        stream.seek(start := max(0, place - _COMPARED))
        return stream.read(place - start)


def _name(file: str | None) -> str:
    return f"file:{file}" if file else OUTPUT


def definitions(method: Method) -> dict[str, str]:
    """Returns a digest of how each metric is read, by its name. The check's has the empty name."""
    found: dict[str, tuple[object, ...]] = {
        name: (
            metric.regex,
            metric.json_path,
            metric.file,
            metric.decimal,
            name.startswith(REGION) and metric.unit,
        )
        for name, metric in method.metrics.items()
        if metric.is_read
    }
    if (check := method.check) and check.regex:
        found[_CHECK] = check.regex, None, check.file, None, check.expected is None and not check.same_across
    return {name: _digest(definition) for name, definition in found.items()}


_digest = functools.cache(digest)


def read_launch(launch: Launch, method: Method, texts: Texts, folder: Path) -> None:
    """Completes a launch that has ended well, or makes it a bad one. Large answers are written to the folder."""
    try:
        launch.samples |= find_timers(texts.of(None)) if method.timers == "teuchos" else {}
        _require_measurements(launch)
        launch.readings = definitions(method)
        _read(launch, method, texts, folder, launch.readings)
    except BadLaunch as bad:
        launch.status, launch.reason = bad.status, bad.reason
    launch.answers = [_without_secrets(answer, texts.of(None), folder) for answer in launch.answers]
    launch.units |= {name: "s" for name in launch.samples if name.startswith((REGION, THREAD))}


def read_again(launch: Launch, method: Method, wanted: dict[str, str], folder: Path) -> Launch | None:
    """Returns a stored launch as the `wanted` definitions read it, or None if too little of it was kept."""
    if launch.readings is None or launch.readings == wanted:
        return launch
    outdated = {
        name for name, old in launch.readings.items() if launch.status != "ok" or wanted.get(name) != old
    }
    again = replace(
        launch,
        status="ok",
        reason="",
        samples={name: values for name, values in launch.samples.items() if name not in outdated},
        answers=[] if _CHECK in outdated else launch.answers,
    )
    try:
        _read(
            again,
            method,
            _KeptTexts(launch, folder),
            folder,
            wanted.keys() - (launch.readings.keys() - outdated),
        )
    except BadLaunch as bad:
        again.status, again.reason = bad.status, bad.reason
    except _NotKept:
        return None
    return again


def _read(launch: Launch, method: Method, texts: Texts, folder: Path, names: Collection[str]) -> None:
    check, file = method.check, None
    try:
        if check and _CHECK in names:
            launch.answers = [
                find_answer(check, texts.of(file := check.file), method.sampling.timeout, folder)
            ]
        for name, metric in method.metrics.items():
            if name in names:
                value = find_metric(name, metric, texts.of(file := metric.file), method.sampling.timeout)
                launch.samples[name] = [value * _scale(name, method)]
    except BadLaunch:
        texts.doubt(file)
        raise
    _require_measurements(launch)


def _scale(name: str, method: Method) -> float:
    """A region is stored in seconds, like those of a function."""
    return units.seconds_in(method.metrics[name].unit) or 1.0 if name.startswith(REGION) else 1.0


def with_derived(launch: Launch, method: Method, point: Point) -> Launch:
    """Returns the launch with the metrics that are derived from its others. They are never stored."""
    derived = {name: metric.derive for name, metric in method.metrics.items() if metric.derive}
    if not derived or launch.status != "ok" or launch.kind != "timed":
        return launch
    names = (
        CONSTANTS
        | point.operands
        | {name: stats.median(values) for name, values in launch.samples.items() if values}
    )
    names |= {name: amount / names["wall_time"] for name, amount in point.work.items() if names["wall_time"]}
    launch = replace(launch, samples=dict(launch.samples))
    for name, text in derived.items():
        try:
            names[name] = float(_expression(text)(names))
            launch.samples[name] = [names[name] * _scale(name, method)]
            _require_measurements(launch)
        except (ValueError, TypeError, BadLaunch) as error:
            return replace(
                launch, status="failed", reason=f"cannot derive {name}: {getattr(error, 'reason', error)}"
            )
    return launch


def _require_measurements(launch: Launch) -> None:
    for name, values in launch.samples.items():
        if odd := [value for value in values if not abs(value) < LARGEST]:
            del launch.samples[name]
            raise BadLaunch("failed", f"the metric {name} is {odd[0]:g}, which cannot be a measurement")


def _without_secrets(answer: Answer, output: Output, folder: Path) -> Answer:
    """Answers are compared by their digests and numbers, so the text that is shown can lose a secret."""
    if (text := output.scrub(answer.text)) == answer.text:
        return answer
    return replace(answer, text=text) if answer.structure else Parts(answer.text).answer(text, folder)
