"""Reduces the launches of a study to its summary, which has one row for each point and metric."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import get_type_hints

import pandas as pd

from perflab import stats
from perflab.analysis.metrics import Metrics, primary_metric
from perflab.analysis.requirements import objections
from perflab.analysis.samples import sample_table
from perflab.analysis.tables import DIRECTED, StudyTable, findings_from_json
from perflab.plan.plan import Plan
from perflab.sampling.evidence import Evidence, deciding_metrics, samples
from perflab.store.launch import BAD
from perflab.study.columns import OVERSUBSCRIBED, SUMMARY, Row
from perflab.study.names import describe
from perflab.timers.model import OWN

_MAX_INSPECTIONS = 100  # each can hold a picture, and all go into the metadata of summary.parquet
_BATCH = 10_000  # rows that are Python objects at one time, when they take several times their later memory
_UNPAIRED = "its launches and its baseline's are not of the same rounds, so the interval allows for drift"
_NO_INTERVAL = math.nan, math.nan


def summarize(
    plan: Plan,
    evidence: Mapping[str, Evidence],
    units: Mapping[str, str],
    bandwidth: Mapping[str, Mapping[int, float]],
    remarks: Mapping[str, str],
) -> StudyTable:
    """Returns the tables of a study, without touching a file.

    evidence: the launches of each point, by its id, in the order of the plan.
    units: the units of the rates, values and regions that launches reported.
    bandwidth: the calibrated bytes per second of one node, by the plan's part and by thread count.
    remarks: a further sentence for the `reason` of some points, by their ids.
    """
    method, metrics = plan.method, Metrics(plan, units, bandwidth)
    valid = {key: item for key, item in evidence.items() if item.used and not item.problem}
    maker = _RowMaker(plan, valid, metrics)
    rows = (row for key, item in evidence.items() for row in maker.rows(key, item, remarks.get(key, "")))
    batches = iter(lambda: list(itertools.islice(rows, _BATCH)), [])
    summary = pd.concat([_frame(batch, plan.axes) for batch in batches], ignore_index=True)
    sampled = sample_table(plan, evidence, metrics)
    inspected = ((key, found) for key, item in valid.items() if (found := item.used[-1].findings))
    measured = {name: metrics.quantities[name] for name in summary["metric"].unique()}
    table = StudyTable(
        name=plan.study,
        summary=summary,
        read_samples=lambda: sampled,
        axes=plan.axes,
        baseline=plan.baseline,
        scaling=method.scaling,
        precision=method.sampling.precision,
        quantities=metrics.quantities,
        unpermitted=0 if method.allow_failures else sum(map(_is_unexpectedly_bad, evidence.values())),
        placements=_widest_placements(plan),
        own_times={key: times for key, item in valid.items() if (times := _own_times(item))},
        inspections={key: findings_from_json(x) for key, x in itertools.islice(inspected, _MAX_INSPECTIONS)},
        config=plan.config,
        machines=[*plan.parts.values()] or [plan.machine],
        figures=plan.figures,
        primary=primary_metric(method, measured),
        is_profiled=method.profile,
    )
    return replace(table, objections=objections(plan, table)) if method.primary or method.require else table


def _frame(rows: list[Row], axes: list[str]) -> pd.DataFrame:
    types = {
        name: kind if kind in (int, float, bool) else "str" for name, kind in get_type_hints(Row).items()
    }
    labels = {axis: pd.array([row.labels[axis] for row in rows], "str") for axis in axes}
    columns = {name: pd.Series([getattr(row, name) for row in rows], dtype=types[name]) for name in SUMMARY}
    return pd.DataFrame(labels | columns)


class _RowMaker:
    """Makes the rows of each point. It compares points only with those in `valid`, which is by id."""

    def __init__(self, plan: Plan, valid: Mapping[str, Evidence], metrics: Metrics) -> None:
        self._method, self._valid, self._metrics = plan.method, valid, metrics
        self._efficiency_cpus = {
            part: {cpu for core in machine["hardware"]["cores"] if core["efficient"] for cpu in core["cpus"]}
            for part, machine in (plan.parts or {"": plan.machine}).items()
        }

    def rows(self, point_id: str, evidence: Evidence, remark: str) -> Iterator[Row]:
        point, problem, is_valid = evidence.point, evidence.problem, point_id in self._valid
        if is_valid:
            status, notes = self._status(evidence)
        else:
            status, notes = (
                (problem.status, [problem.reason]) if problem else ("skipped", ["not measured yet"])
            )
        shared = Row(
            point.labels,
            "wall_time",
            "s",
            status,
            _joined([*notes, remark]),
            failed_launches=evidence.failures,
            disturbed_launches=len(evidence.valid) - evidence.clean,
            point_id=point_id,
            point_workers=point.workers,
            scaling_base_id=point.scaling_base,
            baseline_id=point.baseline,
            uses_disturbed_launches=is_valid and len(evidence.used) > evidence.clean,
        )
        if not is_valid:
            yield shared
            return
        for metric, quantity in self._metrics.quantities.items():
            if medians := self._metrics.medians(evidence, metric):
                more: list[str] = []
                row = self._with_statistics(shared._replace(metric=metric, unit=quantity.unit), medians)
                row = self._with_ratio(self._with_speedup(row, evidence, more), evidence, more)
                if row.outlier_launches:
                    more.append(f"{row.outlier_launches} of the launches are outliers, and are kept")
                yield row._replace(reason=_joined([*notes, *more, remark])) if more else row

    def _status(self, evidence: Evidence) -> tuple[str, list[str]]:
        """Returns whether a valid point has converged, and the notes that hold for all of its metrics."""
        sampling, point, notes = self._method.sampling, evidence.point, []
        width, metric = max((evidence.width(metric), metric) for metric in deciding_metrics(self._method))
        if width > sampling.precision:
            reached = f"is known to ±{width:.1%}" if width < math.inf else "has no finite precision"
            short = (
                f"{metric} {reached} after {len(evidence.used)} launches, not ±{100 * sampling.precision:g}%"
            )
            notes.append(short if len(evidence.used) > 1 else "one launch gives no interval")
        elif (clean := evidence.clean) < sampling.min_launches:
            notes.append(f"only {clean} undisturbed launches of the {sampling.min_launches} asked for")
        status = "unconverged" if notes else "ok"
        if disturbed := len(evidence.valid) - evidence.clean:
            fate = "left out" if len(evidence.used) == evidence.clean else "had to be used"
            notes.append(f"{disturbed} launches were disturbed by foreign load, and {fate}")
        notes += [OVERSUBSCRIBED] * point.oversubscribed
        slow = self._efficiency_cpus[point.part]
        if slow and point.pinned and {cpu in slow for cpu in point.all_cpus} == {True, False}:
            notes.append("it ran on both performance and efficiency cores")
        if evidence.failures:
            notes.append(f"{evidence.failures} earlier launches failed or were wrong")
        return status, notes

    def _with_statistics(self, row: Row, medians: list[float]) -> Row:
        ordered = sorted(medians)
        low, high = stats.median_interval(ordered) or _NO_INTERVAL
        return row._replace(
            launches=len(ordered),
            median=stats.quantile(ordered, 0.5),
            ci_low=low,
            ci_high=high,
            q1=stats.quantile(ordered, 0.25),
            q3=stats.quantile(ordered, 0.75),
            min=ordered[0],
            max=ordered[-1],
            mean=math.fsum(ordered) / len(ordered),
            outlier_launches=sum(stats.outliers(ordered, self._method.sampling.precision)),
        )

    def _with_speedup(self, row: Row, evidence: Evidence, notes: list[str]) -> Row:
        """Fills in the speed-up and the efficiency, and adds remarks on them to `notes`."""
        quantity, is_weak = self._metrics.quantities[row.metric], self._method.scaling == "weak"
        if not row.scaling_base_id or quantity.better not in DIRECTED:
            return row
        if not quantity.ideal and is_weak and row.metric in self._method.metrics:
            notes.append(
                "it has no efficiency until the metric says `ideal: constant` or `ideal: proportional`"
            )
        if not quantity.ideal or not (base := self._valid.get(row.scaling_base_id)):
            return row
        if not (ratio := self._metrics.ratio(evidence, base, row.metric)) or ratio.value is None:
            return row
        growth = evidence.point.workers / base.point.workers
        is_constant = quantity.ideal == "constant" or (
            is_weak
            and quantity.is_rate
            and math.isclose(_work(evidence, row.metric), _work(base, row.metric))
        )
        gains = [(1 / x if quantity.better == "lower" else x) for x in (ratio.value, *(ratio.interval or ()))]
        speedup, *ends = (gain * (growth if is_constant else 1) for gain in gains)
        low, high = sorted(ends) or _NO_INTERVAL
        if is_superlinear := low > growth * (1 + 1e-9) > 1.001:
            gain = f"a speed-up of {speedup:.3g} in {row.metric} on {growth:g} times the threads"
            notes.append(f"superlinear: {gain}; suspect caches or load")
        notes += [_UNPAIRED] * bool(ratio.drift)
        row = row._replace(speedup=speedup, speedup_low=low, speedup_high=high)
        return row._replace(efficiency=speedup / growth, is_superlinear=is_superlinear)

    def _with_ratio(self, row: Row, evidence: Evidence, notes: list[str]) -> Row:
        """Fills in the ratio to the baseline and its verdict, and adds remarks on them to `notes`."""
        base = self._valid.get(row.baseline_id or "")
        if not base or not (ratio := self._metrics.ratio(evidence, base, row.metric)):
            return row
        low, high = ratio.interval or _NO_INTERVAL
        verdict = ratio.verdict(self._metrics.quantities[row.metric].better, self._method.sampling.precision)
        notes += [_UNPAIRED] * bool(ratio.drift)
        return row._replace(ratio=ratio.value or math.nan, ratio_low=low, ratio_high=high, verdict=verdict)


def _joined(notes: list[str]) -> str:
    return "; ".join(dict.fromkeys(filter(None, notes)))


def _work(evidence: Evidence, metric: str) -> float:
    """Returns the amount of work in one call, from which the rate was made."""
    launch = evidence.used[0]
    return samples(evidence.point, launch, metric)[0] * launch.samples["wall_time"][0]


def _is_unexpectedly_bad(evidence: Evidence) -> bool:
    status = evidence.problem.status if evidence.problem else "ok"
    return status in BAD and not (status == "wrong" and evidence.point.expect_wrong)


def _own_times(evidence: Evidence) -> dict[str, float]:
    """Returns each region's median time outside its nested regions, if the launches reported the nesting."""
    names = dict.fromkeys(name for launch in evidence.used for name in launch.samples if name.startswith(OWN))
    return {name.removeprefix(OWN): stats.median([*evidence.series(name).values()]) for name in names}


def _widest_placements(plan: Plan) -> dict[str, list[list[int]]]:
    """Returns the CPUs of the widest point of each binding, by a title.

    Bindings all look alike once they fill the machine, so each one's widest point that does not is added.
    """
    part = next(iter(plan.parts), "")
    pinned = [point for point in plan.points if point.pinned and point.cpus and point.part == part]
    pinned.sort(key=lambda point: point.workers)
    widest = {str(point.values.get("binding")): point for point in pinned}
    partial = {str(p.values.get("binding")): p for p in pinned if p.workers < plan.machine["cores"]}
    placements = {}
    for point in (*(partial.values() if len(widest) > 1 else ()), *widest.values()):
        shape = {name: point.values[name] for name in ("ranks", "threads", "binding") if name in point.values}
        placements[describe(shape)] = point.cpus[: point.ranks_per_node]
    return placements
