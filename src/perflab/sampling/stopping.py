"""The stopping rule: which points need another launch."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from perflab.sampling.evidence import Evidence, deciding_metrics
from perflab.study.schema import Method


@dataclass(frozen=True)
class Shard:
    """One of the jobs that share a study. It makes the rounds that leave `index` when divided by `count`."""

    index: int = 0
    count: int = 1

    def next_round(self, last: int) -> int:
        return last + 1 + (self.index - last - 1) % self.count

    def has_room(self, evidence: Evidence, launches: int) -> bool:
        """Tells whether it is within its share of so many. Shards cannot see each other's launches in progress."""
        share = len(range(self.index, launches, self.count))
        own = [launch.disturbed for launch in evidence.valid if launch.round % self.count == self.index]
        return self.count == 1 or (own.count(False) < share and len(own) < 2 * share)


WHOLE = Shard()
FEWEST_PROFILES = 3  # that give a share its interval


def launches_wanted(
    method: Method, all_evidence: Mapping[str, Evidence], point: str, out_of_time: bool
) -> int:
    """Estimates how many more launches a point needs if it is going well. Returns 0 once it is done.

    It looks at the width of intervals and never at a verdict, which would be testing until it passes.
    """
    sampling, evidence = method.sampling, all_evidence[point]
    made = len(evidence.valid)
    if out_of_time or made < sampling.min_launches:
        return max(0, sampling.min_launches - made)
    # A disturbed launch is repeated, but a machine that is always busy must not hold up the run for ever.
    most = sampling.max_launches * (1 + sampling.repeat_disturbed)
    allowed = min(sampling.max_launches - evidence.clean, most - made)
    if allowed <= 0 or evidence.clean < sampling.min_launches:
        return max(0, min(allowed, sampling.min_launches - evidence.clean))
    width = 0.0
    for metric in deciding_metrics(method):
        ratios = (evidence.paired_ratio_to(all_evidence[base], metric) for base in evidence.point.bases)
        width = max(width, evidence.width(metric), *(r.reach for r in ratios if r))
    if width <= sampling.precision:
        return 0
    shortfall = min(width / (sampling.precision or 1e-9), 1e6)
    return min(allowed, math.ceil(evidence.clean * (shortfall**2 - 1)))


def profiles_lacking(method: Method, evidence: Evidence) -> int:
    """Returns how many more undisturbed profiles a point needs. One that cannot be sampled needs none."""
    if not method.profile or evidence.problem or not evidence.valid:
        return 0
    if evidence.profiled and (latest := evidence.profiled[-1].profile) and latest.obstacle:
        return 0
    clean = sum(not launch.disturbed for launch in evidence.profiled)
    return max(0, max(FEWEST_PROFILES, method.sampling.min_launches) - clean)


def wants_a_profile(method: Method, evidence: Evidence, run: int) -> bool:
    """A disturbed profile is repeated, but a machine that is always busy must not hold up the run for ever."""
    disturbed = sum(launch.run == run and launch.disturbed for launch in evidence.profiled)
    limit = 2 * max(FEWEST_PROFILES, method.sampling.min_launches)
    return profiles_lacking(method, evidence) > 0 and disturbed < limit
