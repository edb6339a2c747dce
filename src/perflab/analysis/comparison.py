"""Compares two runs of a study, point by point and metric by metric."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from perflab import stats
from perflab.analysis.metrics import quantities
from perflab.analysis.tables import StudyTable
from perflab.errors import LabError
from perflab.plan.plan import Plan
from perflab.sampling.evidence import Evidence
from perflab.store.layout import Results
from perflab.study.columns import Row

# What an operating system adds to these metrics, or rounds off, differs by this much from one hour to the next.
_RESOLUTION = {"cpu_time": 2e-3, "max_rss": 1e6}


@dataclass(frozen=True)
class Change:
    """How one metric of one point differs between two runs. `old` and `new` are medians, or NaN."""

    study: str
    labels: dict[str, str]
    metric: str
    unit: str
    old: float = math.nan
    new: float = math.nan
    ratio: stats.Ratio | None = None
    verdict: str = "inconclusive"
    note: str = ""
    better: str | None = "lower"
    tolerance: float = 0.0  # how far from 1 a ratio may lie and still be the same


def shared_studies(old: Results, new: Results) -> list[str]:
    """Returns the studies that both folders have, and fails if there is none."""
    for results in (old, new):
        if not results.studies():
            raise LabError(f"{results.root} is not a results folder: it has no study with a summary.parquet")
    if not (shared := [study for study in new.studies() if study in old.studies()]):
        raise LabError(f"no study is in both: {', '.join(old.studies())} against {', '.join(new.studies())}")
    return shared


def _launch_medians(table: StudyTable) -> dict[tuple[str, str], list[float]]:
    """Returns the medians of the launches behind each row, by point id and metric."""
    used = table.samples[table.samples["launch_used"]]
    medians = used.groupby(["point_id", "metric", "launch_round"])["sample_value"].median()
    series: dict[tuple[str, str], list[float]] = {}
    for (point_id, metric, _), median in medians.items():
        series.setdefault((point_id, metric), []).append(median)
    return series


def without_figures(study: str, labels: dict[str, str], old: Row | None, new: Row | None) -> Change:
    """Returns the change of a point that one side lacks or could not measure. Turning bad is a regression."""
    was, now = (row.status if row else "absent" for row in (old, new))
    verdict = "worse" if old and new and old.launches and now != "skipped" else "inconclusive"
    reason = next((row.reason for row in (new, old) if row and not row.launches), "")
    before, after = (row.median if row else math.nan for row in (old, new))
    note = f"was {was}, is {now}{': ' * bool(reason)}{reason}"
    return Change(study, labels, "wall_time", "s", before, after, verdict=verdict, note=note)


def stored_changes(old: StudyTable, new: StudyTable, drift: float) -> Iterator[Change]:
    """Compares runs that were made at different times, and may differ by the share `drift` without a cause."""
    old_rows, new_rows = ({(r.point_id, m): r for m in t.metrics for r in t.rows(m)} for t in (old, new))
    old_medians, new_medians = _launch_medians(old), _launch_medians(new)
    for point_id in dict.fromkeys(row.point_id for row in (*new.rows(), *old.rows())):
        was, now = old_rows.get((point_id, "wall_time")), new_rows.get((point_id, "wall_time"))
        if not (was and now and was.launches and now.launches):
            yield without_figures(new.name, (new if now else old).wall_time(point_id).labels, was, now)
            continue
        for metric in new.metrics:
            if not (was := old_rows.get(key := (point_id, metric))) or not (now := new_rows.get(key)):
                continue
            change = Change(new.name, now.labels, metric, now.unit, was.median, now.median)
            if was.unit != now.unit:
                yield replace(change, note=f"the unit changed from {was.unit!r}")
                continue
            floor = _RESOLUTION.get(metric, 0) / (
                min(was.median, now.median) or max(was.median, now.median) or 1
            )
            ratio = stats.unpaired_ratio(new_medians[key], old_medians[key], drift + floor)
            # The interval includes the drift, so `same` has to leave room for it.
            tolerance = max(new.precision, drift) + drift
            yield replace(change, ratio=ratio, better=new.quantities[metric].better, tolerance=tolerance)


def paired_changes(
    plan: Plan, labels: dict[str, str], old: Evidence, new: Evidence, units: Mapping[str, str]
) -> Iterator[Change]:
    """Compares two versions of a point that were launched in the same rounds."""

    def median(side: Evidence, metric: str) -> float:
        return stats.median([*side.series(metric).values()])

    def row(side: Evidence) -> Row:
        if side.problem:
            return Row(labels, "wall_time", "s", side.problem.status, side.problem.reason)
        return Row(labels, "wall_time", "s", "ok", "", len(side.used), median(side, "wall_time"))

    if old.problem or new.problem:
        yield without_figures(plan.study, labels, row(old), row(new))
    for metric, quantity in quantities(plan, units).items():
        if ratio := new.ratio_to(old, metric):
            change = Change(
                plan.study, labels, metric, quantity.unit, median(old, metric), median(new, metric), ratio
            )
            yield replace(change, better=quantity.better, tolerance=plan.method.sampling.precision)


def judge(changes: list[Change]) -> list[Change]:
    """Gives the changes their verdicts, with Holm's correction for the number of comparisons."""
    corrected = iter(stats.holm([change.ratio.p_value for change in changes if change.ratio]))
    return [
        replace(c, verdict=c.ratio.verdict(c.better, c.tolerance, next(corrected))) if c.ratio else c
        for c in changes
    ]


def require_judged(studies: list[str], changes: list[Change]) -> None:
    """Fails if a regression could not have been found, so that finding none means that one was looked for."""
    for study in studies:
        if not any(change.ratio for change in changes if change.study == study):
            raise LabError(f"{study}: no point has figures in both runs, so nothing was compared")
    for change in changes:
        if change.verdict == "changed" and not change.better:
            raise LabError(
                f"{change.study}: {change.metric} changed, and nothing says which way is better; "
                "give the metric `better` and run the study again, which measures nothing"
            )
