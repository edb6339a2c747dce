"""Measures a study whose launches are not kept, for `perflab time` and `perflab.time`."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from perflab.lab import engine
from perflab.lab.measured import records_of
from perflab.plan.plan import Plan
from perflab.sampling.evidence import Evidence
from perflab.store.layout import Results


class Timed(NamedTuple):
    evidence: dict[str, Evidence]  # by point id
    units: dict[str, str]  # of what the launches reported


def time_plan(plan: Plan, in_turn: bool = False) -> Timed:
    """If the points cannot share rounds, `in_turn` finishes each, with its setup and cleanup, before the next."""
    parts = [plan]
    if in_turn:
        sampling = plan.method.sampling.model_copy(
            update={"budget": plan.method.sampling.budget / len(plan.points)}
        )
        alone = replace(plan, method=plan.method.model_copy(update={"sampling": sampling}))
        parts = [replace(alone, points=[replace(p, baseline=None, scaling_base=None)]) for p in plan.points]
    with tempfile.TemporaryDirectory(prefix="perflab-") as folder:
        results = Results(Path(folder))
        jobs = [engine.measure(engine.prepare(part, results), results, is_throwaway=True) for part in parts]
        records = records_of(plan, jobs, results)
        return Timed(records.final_evidence(), records.stored.units)
