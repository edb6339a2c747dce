"""Every launch ever made, one JSON line each, in append-only files. docs/format.md describes them."""

import json
import os
import secrets
import time
from collections.abc import Collection
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from perflab import __version__
from perflab.errors import LabError
from perflab.files import digest
from perflab.store.answer import Answer

FORMAT = 3
VALUE = "found"  # in place of the unit of what a workload found, which is neither a time nor a rate
_SYNC_INTERVAL = 5.0  # seconds of launches that a power cut may cost; a kill costs none
Context = dict[str, Any]


@dataclass(slots=True)
class Launch:
    status: str = "ok"  # or wrong, failed, timeout, misplaced, skipped
    reason: str = ""
    output: str = ""  # its end, where it may explain a bad launch
    samples: dict[str, list[float]] = field(default_factory=dict)
    calls: int = 1  # behind each sample
    answers: list[Answer] = field(default_factory=list)  # the distinct ones, those of its warm-up included
    exhibit: dict[str, Any] | None = None  # the curves and picture of its Findings
    cpus: list[int] = field(default_factory=list)  # on which it was seen to be allowed
    foreign_load: float | None = None  # CPUs' worth
    disturbed: bool = False
    started: float = 0.0
    elapsed: float = 0.0
    round: int = 0
    seed: int = 0
    run: int = 0  # its run's place in the store; not stored
    erratic: bool = False  # some of its answers were judged right and some wrong; not stored

    @property
    def round_id(self) -> tuple[int, int]:
        """Two stores that are copied into one have rounds of the same number, but not of the same seed."""
        return self.round, self.seed


@dataclass
class Stored:
    """The content of a study's store."""

    runs: int = 0
    shared_runs: dict[str, int] = field(
        default_factory=dict
    )  # those of several jobs, by the name in their files
    last_round: int = 0
    last_seed: int = 0
    last_plan: str = ""  # what the run of that round was measuring
    interrupted: bool = False  # in the middle of that round
    launches: dict[tuple[str, str], list[Launch]] = field(default_factory=dict)  # by point and context
    parts: dict[str, dict[str, Any]] = field(default_factory=dict)  # behind each point's digest
    contexts: dict[str, Context] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)  # of the rates that functions report
    outputs: set[str] = field(default_factory=set)  # files that the workload was seen to write
    budgets: dict[tuple[str, str], float] = field(default_factory=dict)  # the largest that a point outlasted
    seen: set[object] = field(default_factory=set)

    def run_of(self, name: str | None) -> int:
        """The number of the run to which a new file belongs."""
        return self.shared_runs.get(name or "", self.runs + 1)


def without(context: Context, outputs: Collection[str]) -> Context:
    return context | {
        "files": {name: value for name, value in context["files"].items() if name not in outputs}
    }


def listing(folder: Path) -> dict[str, int]:
    """Each file's size, which changes with every append."""
    return {path.name: path.stat().st_size for path in sorted(folder.glob("[!.]*.jsonl"))}


def read_store(folder: Path) -> Stored:
    stored = Stored()
    for name in listing(folder):
        with (folder / name).open("rb") as lines:
            plan, run = "", 0
            for number, line in enumerate(lines, 1):
                try:
                    record = json.loads(line)
                    if number == 1:
                        plan, run = _read_header(record, folder / name), stored.run_of(record.get("run"))
                        stored.runs = max(stored.runs, run)
                        stored.shared_runs |= {record["run"]: run} if record.get("run") else {}
                    else:
                        _absorb(stored, record, plan, run)
                except (ValueError, KeyError, TypeError, AttributeError):
                    if line.endswith(b"\n") and line.strip():  # otherwise a kill or a full disk cut it short
                        raise LabError(
                            f"{folder / name}: line {number} is damaged; repair or remove it"
                        ) from None
    return stored


def _read_header(record: dict[str, Any], path: Path) -> str:
    if record["format"] > FORMAT:
        raise LabError(
            f"{path}: format {record['format']} needs a later perflab; this one reads up to {FORMAT}"
        )
    return str(record["plan"])


def _absorb(stored: Stored, record: dict[str, Any], plan: str, run: int) -> None:
    if "budget" in record:
        stored.interrupted = False
        for point, context in record["open"]:
            stored.budgets[point, context] = max(record["budget"], stored.budgets.get((point, context), 0))
        return
    key = record.pop("point"), record.pop("context")
    if parts := record.pop("point_parts", None):
        stored.parts[key[0]] = parts
    if parts := record.pop("context_parts", None):
        stored.contexts[key[1]] = parts
    stored.units |= record.pop("units", {})
    stored.outputs.update(record.pop("wrote", ()))
    ends_round = record.pop("ends_round", False)
    text = record.pop("answer", None)  # of formats 1 and 2
    answers = [Answer(**answer) for answer in record.pop("answers", ())] if text is None else [Answer(text)]
    launch = Launch(**record, answers=answers, run=run)
    if (identity := (key, launch.round_id, launch.started)) in stored.seen:  # a file that was copied twice
        return
    stored.seen.add(identity)
    stored.launches.setdefault(key, []).append(launch)
    if launch.round >= stored.last_round:
        stored.last_round, stored.last_plan, stored.interrupted = launch.round, plan, not ends_round
        stored.last_seed = launch.seed


class Writer:
    """Appends to a file of its own, so no lock is needed. The file appears with its first line."""

    def __init__(
        self,
        folder: Path,
        stored: Stored,
        keys: Collection[tuple[str, str]],
        machine: object,
        shared_run: str = "",
    ) -> None:
        self.plan, self.run = digest(sorted(point for point, _ in keys)), stored.run_of(shared_run)
        self.shared_run = shared_run
        last = max((int(name[:6]) for name in listing(folder) if name[:6].isdecimal()), default=0)
        when = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        self._path = folder / f"{last + 1:06}-{when}-{secrets.token_hex(3)}.jsonl"
        self._header = {"format": FORMAT, "perflab": __version__, "plan": self.plan, "machine": machine}
        self._header |= {"run": shared_run} if shared_run else {}
        self._file: int | None = None
        self._synced = time.monotonic()
        self._explained: set[str] = set()

    def add_launch(
        self, launch: Launch, key: tuple[str, str], parts: tuple[object, object], **more: object
    ) -> None:
        """The parts behind a digest are written with its first launch in each file."""
        record: dict[str, object] = {}
        for name, value, explanation in zip(("point", "context"), key, parts, strict=True):
            record[name] = value
            if value not in self._explained:
                self._explained.add(value)
                more[f"{name}_parts"] = explanation
        record |= {
            name: getattr(launch, name)
            for name in Launch.__slots__
            if name not in ("run", "erratic", "exhibit", "answers")
        }
        more["answers"] = [asdict(a) if a.structure else {"text": a.text} for a in launch.answers]
        more["exhibit"] = launch.exhibit
        self._append(record | {name: value for name, value in more.items() if value})

    def add_budget(self, seconds: float, still_open: list[tuple[str, str]]) -> None:
        self._append({"budget": seconds, "open": still_open})

    def _append(self, record: object) -> None:
        if self._file is None:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._file = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND, 0o666)
            self._append(self._header)
        line = json.dumps(record, separators=(",", ":")).encode() + b"\n"
        while line:
            line = line[os.write(self._file, line) :]
        if time.monotonic() - self._synced > _SYNC_INTERVAL:
            os.fsync(self._file)
            self._synced = time.monotonic()

    def close(self) -> None:
        if self._file is not None:
            os.fsync(self._file)
            os.close(self._file)
