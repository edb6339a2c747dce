"""What the launches of a point add up to. The stopping rule and the summary both ask here."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from perflab import stats
from perflab.measure.answers import agree, references
from perflab.measure.plan import Plan, Point
from perflab.measure.store import Launch
from perflab.study.schema import Method

BAD = "wrong", "failed", "timeout", "misplaced"
DRIFT = 0.05  # allowed between launches that share no round
_ENOUGH = 3  # undisturbed launches to do without the others, and shared rounds to pair


@dataclass(slots=True)
class Evidence:
    point: Point
    valid: list[Launch]  # all that ended well and gave the right answer
    used: list[Launch]  # those behind the statistics
    clean: int  # how many of the valid were undisturbed
    failures: int
    setback: Launch | None  # the bad or skipped launch that decides the status
    final: bool  # another try would not change the setback
    _series: dict[str, dict[int, float]] = field(default_factory=dict)

    def series(self, metric: str) -> dict[int, float]:
        """Each used launch's median, by round."""
        if metric not in self._series:
            medians = ((launch.round, samples(self.point, launch, metric)) for launch in self.used)
            self._series[metric] = {r: v[0] if len(v) == 1 else stats.median(v) for r, v in medians if v}
        return self._series[metric]

    def width(self, metric: str) -> float:
        return stats.relative_width(list(self.series(metric).values()))

    def ratio_to(self, base: "Evidence", metric: str) -> stats.Ratio | None:
        if self.setback or base.setback:
            return None
        tops, bottoms = self.series(metric), base.series(metric)
        if base is self:
            return stats.UNITY if tops and min(tops.values()) > 0 else None
        pairs = [(value, bottoms[number]) for number, value in tops.items() if number in bottoms]
        # Node types count their rounds each for itself.
        if base.point.part == self.point.part and len(pairs) >= min(_ENOUGH, len(tops), len(bottoms)):
            return stats.paired_ratio(pairs)
        return stats.unpaired_ratio(list(tops.values()), list(bottoms.values()), DRIFT)


def samples(point: Point, launch: Launch, metric: str) -> list[float]:
    if metric in point.work:
        return [point.work[metric] / seconds for seconds in launch.samples["wall_time"] if seconds > 0]
    return launch.samples.get(metric, [])


def deciding_metrics(method: Method) -> list[str]:
    """Those that must reach the precision. Rates follow the wall time."""
    return ["wall_time", *(name for name, metric in method.metrics.items() if metric.regex)]


def weigh(plan: Plan, histories: Sequence[Sequence[Launch]]) -> list[Evidence]:
    """For every point, from all its launches in the order of their making."""
    latest = [next((x.answer for x in h if x.run == h[-1].run and x.status == "ok"), None) for h in histories]
    return [
        _weigh(plan.method, point, [_judged(plan.method, launch, reference) for launch in history])
        for point, history, reference in zip(plan.points, histories, references(plan, latest), strict=True)
    ]


def _judged(method: Method, launch: Launch, reference: tuple[str, str] | None) -> Launch:
    """Answers are judged when they are read, so a changed tolerance needs no new launch."""
    if launch.status != "ok" or not reference or not method.check or launch.answer is None:
        return launch
    if agree(launch.answer, reference[0], method.check):
        return launch
    return replace(
        launch,
        status="wrong",
        reason=f"the answer is {launch.answer:.80}, but {reference[0]:.80} {reference[1]}",
    )


def _weigh(method: Method, point: Point, launches: list[Launch]) -> Evidence:
    valid = [launch for launch in launches if launch.status == "ok"]
    setbacks = [launch for launch in launches if launch.status != "ok"]
    # Right and wrong answers in one run are a race, which later luck must not hide.
    good_runs = {launch.run for launch in valid} if setbacks else set()
    erratic = next((x for x in setbacks if x.status == "wrong" and x.run in good_runs), None)
    setback = erratic or next((x for x in setbacks if x.run == launches[-1].run), None)
    clean = [launch for launch in valid if not launch.disturbed]
    used = clean if len(clean) >= min(_ENOUGH, method.sampling.min_launches) else valid
    final = bool(erratic or (setback and setback.status == "wrong" and point.expect_wrong))
    failures = sum(launch.status in BAD for launch in setbacks)
    return Evidence(point, valid, [] if setback else used, len(clean), failures, setback, final)
