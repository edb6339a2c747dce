"""One row per point and metric, and one per sample."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from perflab import stats
from perflab.analysis.metrics import available_bandwidth, quantities
from perflab.hardware.machine import format_list
from perflab.sampling.evidence import Evidence, deciding_metrics, samples
from perflab.sampling.records import Records, count_bad
from perflab.study import columns
from perflab.study.names import describe
from perflab.timers.model import OWN

Row = dict[str, Any]
_MAX_EXHIBITS = 100


class Summary:
    def __init__(
        self, records: Records, cores: int, bandwidth: Mapping[str, Mapping[int, float]] | None = None
    ) -> None:
        self._bandwidth = bandwidth or {}
        self._records, self._method = records, records.plan.method
        self._evidence = records.weigh()
        self._setbacks = records.setbacks(self._evidence, cores)
        self._slow_cpus = {
            part: {cpu for core in machine["hardware"]["cores"] if core["efficient"] for cpu in core["cpus"]}
            for part, machine in (records.plan.parts or {"": records.plan.machine}).items()
        }
        self.quantities = quantities(records.plan, records.stored.units)

    def _source(self, evidence: Evidence, metric: str) -> tuple[str, float]:
        """Returns the stored metric behind this one, and the factor that turns it into this one."""
        roofline = self._method.declaration.roofline if self._method.declaration else None
        if metric != columns.ROOFLINE_SHARE or not roofline:
            return metric, 1.0
        available = available_bandwidth(evidence, roofline, self._bandwidth.get(evidence.point.part, {}))
        return (roofline.traffic, 1 / available) if available else (metric, 1.0)

    def unpermitted(self) -> int:
        """How many points are bad without the study allowing it."""
        return 0 if self._method.allow_failures else count_bad(self._records.plan, self._setbacks)

    def rows(self) -> Iterator[Row]:
        for index, evidence in enumerate(self._evidence):
            common = evidence.point.labels | {
                "failed_launches": evidence.failures,
                "disturbed_launches": len(evidence.valid) - evidence.clean,
            }
            if setback := self._setbacks[index]:
                verdict = {
                    "status": setback.status,
                    "reason": setback.reason,
                    "launches": 0,
                    "outlier_launches": 0,
                }
                yield common | {"metric": "wall_time", "unit": "s"} | verdict
                continue
            status, notes = self._convergence(evidence)
            for metric, quantity in self.quantities.items():
                source, factor = self._source(evidence, metric)
                if values := [value * factor for value in evidence.series(source).values()]:
                    row = (
                        common | {"metric": metric, "unit": quantity.unit, "status": status} | _spread(values)
                    )
                    row["outlier_launches"] = sum(stats.outliers(values, self._method.sampling.precision))
                    more = [
                        *self._scaling(evidence, metric, row),
                        *self._against_baseline(evidence, metric, row),
                    ]
                    if row["outlier_launches"]:
                        more.append(f"{row['outlier_launches']} of the launches are outliers, and are kept")
                    yield row | {"reason": "; ".join(dict.fromkeys([*notes, *more]))}

    def _convergence(self, evidence: Evidence) -> tuple[str, list[str]]:
        sampling, notes = self._method.sampling, []
        width, metric = max((evidence.width(metric), metric) for metric in deciding_metrics(self._method))
        if width > sampling.precision:
            reached = (
                f"{metric} is known to ±{width:.1%}"
                if width < math.inf
                else f"{metric} has no finite precision"
            )
            short = f"{reached} after {len(evidence.used)} launches, not ±{100 * sampling.precision:g}%"
            notes.append(short if len(evidence.used) > 1 else "one launch gives no interval")
        elif evidence.clean < sampling.min_launches:
            notes.append(
                f"only {evidence.clean} undisturbed launches of the {sampling.min_launches} asked for"
            )
        status = "unconverged" if notes else "ok"
        if disturbed := len(evidence.valid) - evidence.clean:
            fate = "left out" if len(evidence.used) == evidence.clean else "had to be used"
            notes.append(f"{disturbed} launches were disturbed by foreign load, and {fate}")
        if evidence.point.pinned and 0 < len(
            self._slow_cpus[evidence.point.part] & {*evidence.point.all_cpus}
        ) < len(evidence.point.all_cpus):
            notes.append("it ran on both performance and efficiency cores")
        if evidence.failures:
            notes.append(f"{evidence.failures} earlier launches failed or were wrong")
        return status, notes

    def _scaling(self, evidence: Evidence, metric: str, row: Row) -> Iterator[str]:
        """Fills in the speed-up and the efficiency, and yields remarks on them."""
        quantity = self.quantities[metric]
        if evidence.point.scaling_base is None or quantity.better not in ("lower", "higher"):
            return
        base, is_weak = self._evidence[evidence.point.scaling_base], self._method.scaling == "weak"
        if not quantity.ideal and is_weak and metric in self._method.metrics:
            yield "it has no efficiency until the metric says `ideal: constant` or `ideal: proportional`"
        if not quantity.ideal or not (ratio := evidence.ratio_to(base, metric)) or ratio.value is None:
            return
        growth = evidence.point.workers / base.point.workers
        is_constant = quantity.ideal == "constant" or (
            is_weak and quantity.is_rate and math.isclose(_work(evidence, metric), _work(base, metric))
        )
        gains = [(1 / x if quantity.better == "lower" else x) for x in (ratio.value, *(ratio.interval or ()))]
        speedup, *ends = (gain * (growth if is_constant else 1) for gain in gains)
        low, high = sorted(ends) or (None, None)
        row.update(speedup=speedup, speedup_low=low, speedup_high=high, efficiency=speedup / growth)
        if low and low > growth * (1 + 1e-9) > 1.001:
            yield f"superlinear: a speed-up of {speedup:.3g} on {growth:g} times the threads; suspect caches or load"
        yield from _if_unpaired(ratio)

    def _against_baseline(self, evidence: Evidence, metric: str, row: Row) -> Iterator[str]:
        if evidence.point.baseline is None:
            return
        base = self._evidence[evidence.point.baseline]
        source, factor = self._source(evidence, metric)
        base_source, base_factor = self._source(base, metric)
        if source == base_source and (ratio := evidence.ratio_to(base, source)):
            ratio = replace(ratio, centre=ratio.centre + math.log(factor / base_factor))
            low, high = ratio.interval or (None, None)
            verdict = ratio.verdict(self.quantities[metric].better, self._method.sampling.precision)
            row.update(ratio=ratio.value, ratio_low=low, ratio_high=high, verdict=verdict)
            yield from _if_unpaired(ratio)

    def own_times(self) -> dict[str, dict[str, float]]:
        """By point and region: the median time outside nested regions, where the nesting is known."""
        times: dict[str, dict[str, float]] = {}
        for evidence in self._evidence:
            for name in dict.fromkeys(
                n for launch in evidence.used for n in launch.samples if n.startswith(OWN)
            ):
                own = times.setdefault(describe(evidence.point.labels), {})
                own[name.removeprefix(OWN)] = stats.median(list(evidence.series(name).values()))
        return times

    def exhibits(self) -> dict[str, dict[str, Any]]:
        """By point, those of its last launch."""
        shown = (evidence for evidence in self._evidence if evidence.used and evidence.used[-1].exhibit)
        return {
            describe(e.point.labels): e.used[-1].exhibit or {} for e in itertools.islice(shown, _MAX_EXHIBITS)
        }

    def sample_columns(self) -> dict[str, list[Any]]:
        """Of every valid launch, disturbed or not. `point` is the index of a sample's point."""
        table: dict[str, list[Any]] = {name: [] for name in ("point", *columns.SAMPLES)}
        every_round = sorted({launch.round_id for history in self._records.histories for launch in history})
        rounds = {round_id: number for number, round_id in enumerate(every_round, 1)}
        for index, evidence in enumerate(self._evidence):
            used = {id(launch) for launch in evidence.used}
            launches = [] if self._setbacks[index] else evidence.valid
            cpus = [format_list(launch.cpus) for launch in launches]
            for metric, quantity in self.quantities.items():
                source, factor = self._source(evidence, metric)
                series = evidence.series(source)
                flags = (
                    stats.outliers(list(series.values()), self._method.sampling.precision) if series else []
                )
                outlying = {number for number, flag in zip(series, flags, strict=True) if flag}
                for launch, where in zip(launches, cpus, strict=True):
                    facts = (
                        rounds[launch.round_id],
                        where,
                        launch.foreign_load,
                        launch.disturbed,
                        launch.round_id in outlying,
                    )
                    for value in samples(evidence.point, launch, source):
                        cells = (
                            index,
                            metric,
                            quantity.unit,
                            *facts,
                            id(launch) in used,
                            launch.calls,
                            value * factor,
                        )
                        for column, cell in zip(table.values(), cells, strict=True):
                            column.append(cell)
        return table


def _work(evidence: Evidence, metric: str) -> float:
    """Returns the amount of work in one call, which the rate was made from."""
    launch = evidence.used[0]
    return samples(evidence.point, launch, metric)[0] * launch.samples["wall_time"][0]


def _if_unpaired(ratio: stats.Ratio) -> list[str]:
    return (
        ["its launches and its baseline's are not of the same rounds, so the interval allows for drift"]
        if ratio.drift
        else []
    )


def _spread(values: list[float]) -> Row:
    ordered = sorted(values)
    low, high = stats.median_interval(ordered) or (None, None)
    shares = {"median": 0.5, "q1": 0.25, "q3": 0.75, "min": 0.0, "max": 1.0}
    spread = {name: stats.quantile(ordered, share) for name, share in shares.items()}
    return spread | {
        "launches": len(values),
        "ci_low": low,
        "ci_high": high,
        "mean": math.fsum(values) / len(values),
    }
