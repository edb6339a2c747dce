"""Every launch in a study's store as a table, without the config."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from perflab import stats
from perflab.errors import LabError, suggest
from perflab.hardware.machine import format_list
from perflab.store.launch import Launch
from perflab.store.layout import Results
from perflab.store.reading import listing, read_store


def launches(results: str | Path, study: str) -> pd.DataFrame:
    """Returns one row for every launch that was ever stored, in the order of their making.

    A row has the point's values, the launch's median of each metric, and the columns that docs/format.md lists.
    A value or a metric whose name is taken gets the prefix `value:` or `metric:`.
    """
    layout = Results(Path(results))
    if not listing(layout.store(study)):
        raise LabError(
            f"{results} has no launches of a study {study!r}; {suggest(study, layout.stored_studies())}"
        )
    stored = read_store(layout.store(study))
    found = [
        (point, context, launch)
        for point, contexts in stored.launches.items()
        for context, some in contexts.items()
        for launch in some
    ]
    found.sort(key=lambda item: (item[2].started, item[2].round))
    parts = (stored.points.get(point, {}) for point, _, _ in found)
    values = pd.DataFrame([part.get("values", {}) | part.get("labels", {}) for part in parts])
    values = values.map(lambda value: " ".join(value) if isinstance(value, list) else value)
    facts = pd.DataFrame([_facts(*item, layout.kept(study)) for item in found])
    metrics = pd.DataFrame(
        [{n: stats.median(v) for n, v in launch.samples.items() if v} for *_, launch in found]
    )
    metrics = metrics.rename(columns=lambda name: f"metric:{name}" if name in facts else name)
    values = values.rename(columns=lambda name: f"value:{name}" if name in facts or name in metrics else name)
    return pd.concat([values, metrics, facts], axis=1)


def _facts(point: str, context: str, launch: Launch, kept: Path) -> dict[str, Any]:
    assert launch.origin
    files = launch.files | dict(zip(["answer"], launch.answer_files, strict=False))
    return {
        "kind": launch.kind,
        "status": launch.status,
        "reason": launch.reason,
        "run": launch.origin.run,
        "round": launch.round,
        "seed": launch.seed,
        "started": pd.Timestamp(launch.started, unit="s", tz="UTC"),
        "elapsed": launch.elapsed,
        "machine": launch.origin.machine.get("host"),
        "cpu_model": launch.origin.machine.get("model"),
        "commit": launch.origin.commit,
        "dirty": launch.origin.dirty,
        "cpus": format_list(launch.cpus),
        "foreign_load": launch.foreign_load,
        "disturbed": launch.disturbed,
        "calls": launch.calls,
        "samples": launch.samples,
        "answer": launch.answers[-1].text if launch.answers else None,
        "findings": launch.findings,
        "profile": launch.profile and asdict(launch.profile),
        "output": launch.output,
        "files": {name: str(kept / file) for name, file in files.items()},
        "point": point,
        "context": context,
        "format": launch.origin.format,
    }
