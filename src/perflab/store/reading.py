"""Reads a study's store, in any format that perflab has written. docs/format.md describes the files."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from perflab.errors import LabError
from perflab.profiling.profile import LaunchProfile
from perflab.store.answer import Answer
from perflab.store.context import Context, Group
from perflab.store.launch import FORMAT, Header, Launch


@dataclass
class Stored:
    """The content of a study's store."""

    runs: dict[str, int] = field(default_factory=dict)  # the number of each, by its name
    launches: dict[str, dict[str, list[Launch]]] = field(default_factory=dict)  # by point key and context
    points: dict[str, dict[str, Any]] = field(default_factory=dict)  # what went into each point key
    contexts: dict[str, Context] = field(default_factory=dict)
    groups: dict[str, Group] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)  # of the rates and regions that launches reported
    outputs: set[str] = field(default_factory=set)  # the files that the workload was seen to write
    budgets: dict[tuple[str, str], float] = field(default_factory=dict)  # the largest that each key outlasted
    last_round: tuple[int, int] = (0, 0)  # its number and its seed
    interrupted_plan: str = ""  # what the run was measuring if it stopped in the middle of that round

    def run_number(self, name: str) -> int:
        return self.runs.get(name, len(self.runs) + 1)


def listing(folder: Path) -> dict[str, int]:
    """Returns each file's size, which changes with every append."""
    return {path.name: path.stat().st_size for path in sorted(folder.glob("[!.]*.jsonl"))}


def read_store(folder: Path) -> Stored:
    stored = Stored()
    seen: set[object] = set()
    for name in listing(folder):
        with (folder / name).open("rb") as lines:
            for number, line in enumerate(lines, 1):
                try:
                    if number == 1:
                        header = _header(json.loads(line), folder / name)
                        stored.runs[header.run] = stored.run_number(header.run)
                    else:
                        _add_line(stored, json.loads(line), header, seen)
                except (ValueError, KeyError, TypeError, AttributeError, UnboundLocalError):
                    if line.endswith(b"\n") and line.strip():  # otherwise a kill or a full disk cut it short
                        problem = f"line {number} is damaged; repair or remove it"
                        raise LabError(f"{folder / name}: {problem}") from None
    return stored


def _header(record: dict[str, Any], path: Path) -> Header:
    if record["format"] > FORMAT:
        raise LabError(
            f"{path}: format {record['format']} needs a later perflab; this one reads up to {FORMAT}"
        )
    return Header(**{"run": path.stem, **record})


def _add_line(stored: Stored, record: dict[str, Any], header: Header, seen: set[object]) -> None:
    if "budget" in record:
        stored.interrupted_plan = ""
        for key in map(tuple, record["open"]):
            stored.budgets[key] = max(record["budget"], stored.budgets.get(key, 0))
        return
    point, context = record.pop("point"), record.pop("context")
    stored.groups |= record.pop("groups", {})
    if parts := record.pop("point_parts", None):
        stored.points[point] = parts
    if parts := record.pop("context_parts", None):
        stored.contexts[context] = Context.from_json(parts, stored.groups)
    stored.units |= record.pop("units", {})
    stored.outputs.update(record.pop("wrote", ()))
    ends_round = record.pop("ends_round", False)
    if header.format < 3:
        text, record["findings"] = record.pop("answer", None), record.pop("exhibit", None)
        record["answers"] = [] if text is None else [{"text": text}]
    if "profile" in record:
        record["profile"] = LaunchProfile.from_json(record["profile"])
    answers = [Answer(**answer) for answer in record.pop("answers", ())]
    launch = Launch(**record, answers=answers, run=stored.runs[header.run], origin=header)
    if (identity := (point, launch.round_id, launch.started, launch.kind, launch.status)) in seen:
        return  # its file has been copied under a second name
    seen.add(identity)
    stored.launches.setdefault(point, {}).setdefault(context, []).append(launch)
    if launch.round >= stored.last_round[0]:
        stored.last_round, stored.interrupted_plan = launch.round_id, "" if ends_round else header.plan
