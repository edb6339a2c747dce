"""What differs between two runs besides their results."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from perflab.analysis.tables import StudyTable
from perflab.files import read_json
from perflab.hardware.record import machine_class
from perflab.study.names import describe, point_id

_SETTINGS = "command", "function", "kernel", "build", "launcher", "scaling", "epoch"


def differences(tables: Sequence[StudyTable], plan_files: Sequence[Path]) -> Iterator[str]:
    """Yields a sentence for each parameter, setting, metric and property of the machine that differs.

    Both arguments hold that of the old run, and then that of the new one.
    """
    machines = [
        machine_class(m) | {name: m[name] for name in ("host", "cores")} | m["software"]
        for m in (table.machines[0] for table in tables)
    ]
    yield from _changed("the machine's", *machines)
    metrics = [{*table.metrics} for table in tables]
    if all(table.valid() for table in tables):
        for name in sorted(metrics[0] ^ metrics[1]):
            yield f"only the {'old' if name in metrics[0] else 'new'} run has the metric {name}"
    if not all(path.exists() for path in plan_files):
        yield "a plan.json is missing, so the parameters cannot be compared"
        return
    plans = [read_json(path) for path in plan_files]
    methods = [plan["method"] for plan in plans]
    yield from _changed("the", *({key: method.get(key) for key in _SETTINGS} for method in methods))
    yield from _changed("the variable", *(method["env"] for method in methods))
    for name in methods[0]["metrics"].keys() & methods[1]["metrics"].keys():
        yield from _changed(f"the metric {name}'s", *(method["metrics"][name] for method in methods))
    points = [{point_id(p["labels"]): p for p in plan["points"]} for plan in plans]
    places: dict[str, list[str]] = {}
    for key, point in points[1].items():
        for sentence in _changed("the value", points[0].get(key, point)["values"], point["values"]):
            places.setdefault(sentence, []).append(describe(point["labels"]))
    for sentence, where in places.items():
        yield sentence if len(where) > 1 or len(points[1]) == 1 else f"{sentence} at {where[0]}"


def _changed(what: str, old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    for name in dict.fromkeys([*old, *new]):
        if old.get(name) != new.get(name):
            was, now = (side.get(name) or "nothing" for side in (old, new))
            yield f"{what} {name} changed from {was} to {now}"
