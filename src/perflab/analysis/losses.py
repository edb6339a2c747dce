"""Where the time of each point's cores goes, from its profiles and from those of the same point on the fewest cores."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from perflab import stats
from perflab.plan.plan import Plan
from perflab.profiling.profile import CAUSES, INFLATION, MPI, RUNTIME, WORK, LaunchProfile, Timeline
from perflab.sampling.evidence import Evidence
from perflab.sampling.stopping import FEWEST_PROFILES
from perflab.store.launch import Launch

OTHERS = "[others]"  # the functions that are too small to be listed
_LIBRARIES = {RUNTIME: "[threading runtime]", MPI: "[MPI]"}
_SMALLEST = 0.002  # the share at which a function is listed
_MOST_TAKEN = 0.08  # of a core's time; a profile from which other programs took more is never used


class Share(NamedTuple):
    """A row of losses.csv."""

    cause: str
    function: str
    share: float
    share_low: float
    share_high: float


class Cost(NamedTuple):
    """A row of functions.csv."""

    function: str
    source: str
    core_seconds: float  # in which cores ran it
    seconds: float  # of the wall time, with the waits that it caused
    speedup: float
    speedup_low: float
    speedup_high: float
    instructions_per_cycle: float
    cache_misses_per_1000_instructions: float


@dataclass(frozen=True)
class Losses:
    """What the profiles of one point show. If they show nothing, the remark says why."""

    remark: str = ""
    cores: int = 0
    launches: int = 0
    shares: list[Share] = field(default_factory=list)
    costs: list[Cost] = field(default_factory=list)
    timeline: Timeline | None = None  # of its most typical launch

    def total(self, cause: str) -> float:
        return sum(row.share for row in self.shares if row.cause == cause)

    @staticmethod
    def from_json(record: dict[str, Any]) -> "Losses":
        shares, costs = [Share(*row) for row in record["shares"]], [Cost(*row) for row in record["costs"]]
        timeline = record["timeline"] and Timeline(**record["timeline"])
        return Losses(record["remark"], record["cores"], record["launches"], shares, costs, timeline)


def losses_of(plan: Plan, evidence: Mapping[str, Evidence], denial: str) -> dict[str, Losses]:
    """Returns the losses of each valid point by its id. `denial` is why the machine refused to sample, if it did."""
    valid = {name: item for name, item in evidence.items() if plan.method.profile and item.used}
    usable = {name: _usable(item, denial) for name, item in valid.items()}
    found = {}
    for name, (launches, remark) in usable.items():
        base = valid[name].point.scaling_base or name
        bases, base_remark = usable.get(base, ([], "the point with the fewest cores has no valid launch"))
        if launches and bases:
            pairs = [_pair(launch, bases) for launch in launches]
            found[name] = _losses(pairs, plan.method.scaling == "weak", remark or base_remark)
        else:
            found[name] = Losses(base_remark if launches else remark)
    return found


def _usable(evidence: Evidence, denial: str) -> tuple[list[Launch], str]:
    """Returns the launches to go by, and what is to be said about them."""
    taken = [(x.profile.taken, x) for x in evidence.profiled if x.profile and not x.profile.obstacle]
    if len(clean := [launch for _, launch in taken if not launch.disturbed]) >= FEWEST_PROFILES:
        return clean, ""
    best = sorted(taken, key=lambda item: item[0])[:FEWEST_PROFILES]
    if len(best) < FEWEST_PROFILES:
        obstacles = (x.profile.obstacle for x in reversed(evidence.profiled) if x.profile)
        return [], denial or next(obstacles, "") or "it has too few profiled launches"
    if best[-1][0] > _MOST_TAKEN:
        return [], "other programs kept taking its cores, which would look like imbalance"
    return [
        x for _, x in best
    ], f"other programs took up to {best[-1][0]:.0%} of a core, which looks like imbalance"


def _pair(launch: Launch, bases: list[Launch]) -> tuple[LaunchProfile, LaunchProfile]:
    """Returns a launch's profile with that of its base in the same round, or else nearest in time."""
    base = min(
        bases, key=lambda other: (other.round_id != launch.round_id, abs(other.started - launch.started))
    )
    assert launch.profile and base.profile
    return launch.profile, base.profile


def _losses(pairs: list[tuple[LaunchProfile, LaunchProfile]], is_weak: bool, remark: str) -> Losses:
    growth = pairs[0][0].cores / pairs[0][1].cores if is_weak else 1.0  # of the work
    odd = stats.outliers([math.log(own.total / base.total) for own, base in pairs], 0.0)
    pairs = [pair for pair, is_odd in zip(pairs, odd, strict=True) if not is_odd]
    each = [_shares(own, base, growth) for own, base in pairs]
    sizes: dict[str, float] = Counter()  # type: ignore[assignment]
    for (_, function), share in (item for shares in each for item in shares.items()):
        sizes[function] += abs(share) / len(each)
    listed = sorted(
        (name for name, size in sizes.items() if name and size >= _SMALLEST), key=lambda n: -sizes[n]
    )
    series: dict[tuple[str, str], list[float]] = {}
    for place, shares in enumerate(each):
        for (cause, function), share in shares.items():
            name = function if not function or sizes[function] >= _SMALLEST else OTHERS
            series.setdefault((cause, name), [0.0] * len(each))[place] += share
    rows = [_share(cause, function, values) for (cause, function), values in series.items() if any(values)]
    typical = sorted((own for own, _ in pairs), key=lambda own: own.total)[len(pairs) // 2]
    return Losses(
        remark,
        typical.cores,
        len(pairs),
        sorted(rows, key=lambda row: (CAUSES.index(row.cause), -row.share)),
        [_cost(function, pairs, growth) for function in listed if function not in _LIBRARIES.values()],
        typical.timeline,
    )


def _shares(own: LaunchProfile, base: LaunchProfile, growth: float) -> dict[tuple[str, str], float]:
    """Splits the time in each function into what it costs at the base, and what it costs beyond that."""
    seconds = {
        (cause, name): x for cause, some in own.seconds.items() for name, x in some.items() if cause != WORK
    }
    for name in own.seconds[WORK].keys() | base.seconds[WORK].keys():
        seconds[WORK, name] = growth * base.seconds[WORK].get(name, 0.0)
        seconds[INFLATION, name] = own.seconds[WORK].get(name, 0.0) - seconds[WORK, name]
    # One core waits for no other, so what it spends in the runtime or in MPI is work, like MPI's start-up.
    for cause, name in _LIBRARIES.items() if base.cores == 1 else ():
        whole, alone = (sum(profile.seconds.get(cause, {}).values()) for profile in (own, base))
        seconds[WORK, name] = min(whole, growth * alone)
        seconds |= {
            (cause, f): x * (1 - seconds[WORK, name] / whole) for f, x in own.seconds.get(cause, {}).items()
        }
    total = own.total
    return {key: amount / total for key, amount in seconds.items()}


def _share(cause: str, function: str, values: list[float]) -> Share:
    mean, low, high = stats.mean_interval(values)
    return Share(cause, function, mean, low if cause == INFLATION else max(0.0, low), high)


def _cost(function: str, pairs: list[tuple[LaunchProfile, LaunchProfile]], growth: float) -> Cost:
    def seconds(profile: LaunchProfile) -> float:
        return sum(some.get(function, 0.0) for some in profile.seconds.values()) / profile.cores

    def events(counter: str) -> float:
        return sum(own.counters.get(counter, {}).get(function, 0.0) for own, _ in pairs) or math.nan

    speedup = stats.paired_ratio([(growth * seconds(base), seconds(own)) for own, base in pairs])
    return Cost(
        function,
        max(own.lines.get(function, "") for own, _ in pairs),
        sum(own.seconds[WORK].get(function, 0.0) for own, _ in pairs) / len(pairs),
        sum(seconds(own) for own, _ in pairs) / len(pairs),
        speedup.value or math.nan,
        *(speedup.interval or (math.nan, math.nan)),
        events("instructions") / events("cycles"),
        1000 * events("cache_misses") / events("instructions"),
    )
