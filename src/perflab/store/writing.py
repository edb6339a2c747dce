"""Appends launches to a study's store. Each job has a file of its own, so no lock is needed."""

import json
import os
import secrets
import time
from collections.abc import Collection, Mapping
from dataclasses import asdict
from pathlib import Path

from perflab.store.context import Context
from perflab.store.launch import Header, Launch
from perflab.store.reading import listing

_SYNC_INTERVAL = 5.0  # seconds of launches that a power cut may cost; a kill costs none
_ALWAYS = (
    "kind",
    "status",
    "reason",
    "samples",
    "readings",
    "calls",
    "cpus",
    "foreign_load",
    "disturbed",
    "started",
    "elapsed",
    "round",
    "seed",
)


class Writer:
    def __init__(self, folder: Path, header: Header) -> None:
        """The file appears with its first launch."""
        last = max((int(name[:6]) for name in listing(folder) if name[:6].isdecimal()), default=0)
        when = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        self._path = folder / f"{last + 1:06}-{when}-{secrets.token_hex(3)}.jsonl"
        self.header = header
        self._file: int | None = None
        self._synced = time.monotonic()
        self._explained: set[str] = set()

    def _is_new(self, name: str) -> bool:
        """What stands behind a digest, and a metric's unit, are written at their first use in each file."""
        is_new = name not in self._explained
        self._explained.add(name)
        return is_new

    def add_launch(
        self,
        launch: Launch,
        point: tuple[str, Mapping[str, object]],
        context: Context,
        wrote: Collection[str] = (),
        ends_round: bool = False,
    ) -> None:
        """`point` is the point's key with what went into it."""
        groups = context.dependencies.groups if context.dependencies else {}
        optional = {
            "output": launch.output if launch.status != "ok" else "",
            "answers": [asdict(a) if a.structure else {"text": a.text} for a in launch.answers],
            "files": launch.files,
            "cut": launch.cut,
            "exit_code": launch.exit_code,
            "system_time": round(launch.system_time, 6),
            "findings": launch.findings,
            "profile": launch.profile and asdict(launch.profile),
            "units": {name: unit for name, unit in launch.units.items() if self._is_new(f"unit {name}")},
            "wrote": sorted(name for name in wrote if self._is_new(f"output {name}")),
            "ends_round": ends_round,
            "point_parts": self._is_new(point[0]) and point[1],
            "context_parts": self._is_new(context.id) and context.to_json(),
            "groups": {name: group for name, group in groups.items() if self._is_new(name)},
        }
        record = {
            "point": point[0],
            "context": context.id,
            **{name: getattr(launch, name) for name in _ALWAYS},
        }
        self._append(record | {name: value for name, value in optional.items() if value})

    def add_budget(self, seconds: float, still_open: list[tuple[str, str]]) -> None:
        self._append({"budget": seconds, "open": still_open})

    def _append(self, record: object) -> None:
        if self._file is None:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._file = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND, 0o666)
            self._append({"format": self.header.format} | vars(self.header))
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
