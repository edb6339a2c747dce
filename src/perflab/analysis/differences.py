"""What differs between two runs besides their results, and whether a run has finished."""

from collections.abc import Iterator, Mapping
from typing import Any

from perflab.analysis.comparison import point_key
from perflab.analysis.tables import read_table
from perflab.errors import LabError
from perflab.files import read_json
from perflab.hardware.record import machine_class
from perflab.store.layout import Results
from perflab.store.store import listing
from perflab.study.names import describe

_SETTINGS = "command", "function", "kernel", "build", "launcher", "scaling", "epoch"


def require_finished(results: Results) -> None:
    """A run that was stopped leaves the summary of the run before it. Summaries that were copied alone pass."""
    for study in sorted(path.parent.name for path in results.root.glob("*/plan.json")):
        plan, store = read_json(results.plan(study)), listing(results.store(study))
        manifests = [read_json(path) for path in results.manifests(study)]
        is_finished = (
            manifests
            and all(results.prepared(study, part).exists() for part in plan.get("parts") or [""])
            and results.summary(study).exists()
            and (not store or store in [manifest["store"] for manifest in manifests])
        )
        reduced = read_table(results, study).reduced if is_finished else {}
        if not is_finished or (
            reduced and store and reduced != {"plan": plan["fingerprint"], "store": store}
        ):
            raise LabError(f"the run of {study} in {results.root} is unfinished; run it again to its end")


def differences(old: Results, new: Results, study: str) -> Iterator[str]:
    """Yields a sentence for each parameter, setting, metric and property of the machine that differs."""
    tables = read_table(old, study), read_table(new, study)
    machines = [
        machine_class(m) | {name: m[name] for name in ("host", "cores")} | m["software"]
        for m in (table.machine for table in tables)
    ]
    yield from _changed("the machine's", *machines)
    metrics = [{row["metric"]: row["unit"] for row in table.rows} for table in tables]
    if all(table.valid("wall_time") for table in tables):
        for name in sorted(metrics[0].keys() ^ metrics[1].keys()):
            yield f"only the {'old' if name in metrics[0] else 'new'} run has the metric {name}"
    if not (old.plan(study).exists() and new.plan(study).exists()):
        yield "a plan.json is missing, so the parameters cannot be compared"
        return
    plans = read_json(old.plan(study)), read_json(new.plan(study))
    methods = [plan["method"] for plan in plans]
    yield from _changed("the", *({key: method.get(key) for key in _SETTINGS} for method in methods))
    yield from _changed("the variable", *(method["env"] for method in methods))
    for name in methods[0]["metrics"].keys() & methods[1]["metrics"].keys():
        yield from _changed(f"the metric {name}'s", *(method["metrics"][name] for method in methods))
    points = [{point_key(p["labels"]): p for p in plan["points"]} for plan in plans]
    places: dict[str, list[str]] = {}
    for key, point in points[1].items():
        for sentence in (
            _changed("the value", points[0][key]["values"], point["values"]) if key in points[0] else ()
        ):
            places.setdefault(sentence, []).append(describe(point["labels"]))
    for sentence, where in places.items():
        yield sentence if len(where) > 1 or len(points[1]) == 1 else f"{sentence} at {where[0]}"


def _changed(what: str, old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    for name in dict.fromkeys([*old, *new]):
        if old.get(name) != new.get(name):
            was, now = (side.get(name) or "nothing" for side in (old, new))
            yield f"{what} {name} changed from {was} to {now}"
