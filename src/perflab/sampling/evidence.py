"""What the launches of a point add up to. The stopping rule and the summary both ask here."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from perflab import stats
from perflab.plan.plan import Plan, Point
from perflab.sampling.answers import Judge, Reference
from perflab.store.answer import Answer
from perflab.store.launch import BAD, Launch
from perflab.study.columns import BUILT_IN_METRICS
from perflab.study.schema import Method
from perflab.timers.model import REGION

DRIFT = 0.05  # allowed between launches that share no round
_ENOUGH = 3  # undisturbed launches to do without the others, and shared rounds to pair
Series = dict[tuple[int, int], float]


@dataclass(slots=True)
class Evidence:
    """A point's launches, sorted by whether they count."""

    point: Point
    valid: list[Launch]  # all that ended well and gave the right answer
    used: list[Launch]  # those behind the statistics
    clean: int  # how many of the valid were undisturbed
    failures: int
    problem: Launch | None  # the bad or skipped launch that decides the status
    final: bool  # another try would not change the problem
    profiled: list[Launch] = field(default_factory=list)  # that ended well and gave the right answer
    _series: dict[str, Series] = field(default_factory=dict)

    def series(self, metric: str) -> Series:
        """Returns each used launch's median, by round."""
        if metric not in self._series:
            medians = ((launch.round_id, samples(self.point, launch, metric)) for launch in self.used)
            self._series[metric] = {r: v[0] if len(v) == 1 else stats.median(v) for r, v in medians if v}
        return self._series[metric]

    def width(self, metric: str) -> float:
        return stats.relative_width(list(self.series(metric).values()))

    def paired_ratio_to(self, base: "Evidence", metric: str) -> stats.Ratio | None:
        """Compares the launches of the rounds that both points were in. Returns None if there are too few."""
        tops, bottoms = self.series(metric), base.series(metric)
        pairs = [(value, bottoms[number]) for number, value in tops.items() if number in bottoms]
        is_enough = pairs and len(pairs) >= min(_ENOUGH, len(tops), len(bottoms))
        return stats.paired_ratio(pairs) if is_enough else None

    def ratio_to(self, base: "Evidence", metric: str) -> stats.Ratio | None:
        """Returns the ratio that is shown beside the two medians, and so must not contradict them.

        Pairing leaves out the launches that have no partner. If those tell another story, all launches behind
        the medians are compared instead, as runs at different times are.
        """
        tops, bottoms = self.series(metric), base.series(metric)
        if not tops or not bottoms:
            return None
        if base is self:
            return stats.UNITY if min(tops.values()) > 0 else None
        ratio = self.paired_ratio_to(base, metric)
        if ratio and (tops.keys() == bottoms.keys() or _pairs_stand_for_all(ratio, tops, bottoms)):
            return ratio
        return stats.unpaired_ratio(list(tops.values()), list(bottoms.values()), DRIFT)


def _pairs_stand_for_all(ratio: stats.Ratio, tops: Series, bottoms: Series) -> bool:
    shared = tops.keys() & bottoms.keys()
    top, bottom = (stats.median(list(side.values())) for side in (tops, bottoms))
    paired_top, paired_bottom = (
        stats.median([side[number] for number in shared]) for side in (tops, bottoms)
    )
    points_elsewhere = abs(ratio.centre) > ratio.reach and (ratio.centre > 0) != (top > bottom)
    return math.isclose(top * paired_bottom, bottom * paired_top, rel_tol=DRIFT) and not points_elsewhere


def samples(point: Point, launch: Launch, metric: str) -> list[float]:
    if metric in point.work:
        return [point.work[metric] / seconds for seconds in launch.samples["wall_time"] if seconds > 0]
    return launch.samples.get(metric, [])


def deciding_metrics(method: Method) -> list[str]:
    """Returns the metrics that must reach the precision.

    Rates follow the wall time, and a region may be tiny, so it counts only as the primary.
    """
    own = (name for name, metric in method.metrics.items() if not metric.work and not name.startswith(REGION))
    primary = method.primary or ""
    return ["wall_time", *own, *[primary] * (primary in BUILT_IN_METRICS or primary.startswith(REGION))]


def assess(plan: Plan, histories: Mapping[str, Sequence[Launch]], judge: Judge | None) -> dict[str, Evidence]:
    """Returns each point's evidence by its id, given all its launches in the order of their making."""
    if judge:
        references = judge.references(
            plan, {name: _latest_answer(history) for name, history in histories.items()}
        )
        histories = {
            name: [_judged(judge, x, references[name]) for x in some] for name, some in histories.items()
        }
    return {point.id: _evidence(plan.method, point, histories[point.id]) for point in plan.points}


def _latest_answer(history: Sequence[Launch]) -> Answer | None:
    """Returns the answer of the first timed launch of the latest run."""
    latest = (x for x in history if x.run == history[-1].run and x.status == "ok" and x.kind == "timed")
    return next((launch.answers[-1] for launch in latest if launch.answers), None)


def _judged(judge: Judge, launch: Launch, reference: Reference | None) -> Launch:
    """Answers are judged when they are read, so a changed tolerance needs no new launch."""
    if launch.status != "ok" or not reference:
        return launch
    objections = [judge.objection(answer, reference) for answer in launch.answers]
    if not any(objections):
        return launch
    erratic = not all(objections)
    reason = next(filter(None, objections)) + "; another call or its warm-up was right" * erratic
    return replace(launch, status="wrong", reason=reason, erratic=erratic)


def _evidence(method: Method, point: Point, launches: Sequence[Launch]) -> Evidence:
    valid = [launch for launch in launches if launch.status == "ok" and launch.kind == "timed"]
    # The very first launches may have been too early to be judged, and then share the fate of the next.
    early = next((place for place, launch in enumerate(valid) if launch.foreign_load is not None), 0)
    if early and valid[early].disturbed:
        valid[:early] = [replace(launch, disturbed=True) for launch in valid[:early]]
    problems = [launch for launch in launches if launch.status != "ok"]
    # Right and wrong answers in one run are a race, which later luck must not hide.
    good_runs = {launch.run for launch in launches if launch.status == "ok"} if problems else set()
    erratic = next((x for x in problems if x.status == "wrong" and (x.run in good_runs or x.erratic)), None)
    problem = erratic or next((x for x in problems if x.run == launches[-1].run), None)
    clean = [launch for launch in valid if not launch.disturbed]
    used = clean if len(clean) >= min(_ENOUGH, method.sampling.min_launches) else valid
    final = bool(erratic or (problem and problem.status == "wrong" and point.expect_wrong))
    failures = len({launch.round_id for launch in problems if launch.status in BAD})
    profiled = [launch for launch in launches if launch.profile and launch.status == "ok"]
    return Evidence(point, valid, [] if problem else used, len(clean), failures, problem, final, profiled)
