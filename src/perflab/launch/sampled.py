"""Gives a sampled launch its profile, from the files that its recorders left."""

import re
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from perflab.launch.child.messages import Usage
from perflab.launch.workloads import Workload
from perflab.plan.plan import Point
from perflab.profiling.profile import LaunchProfile
from perflab.store.launch import Launch

# Foreign load looks like imbalance, so a profile tolerates less of it than a time does.
TOLERATED = 0.025  # of the time of one core
_SHORT = (
    0.4  # seconds; up to twice as much is tolerated of a short launch, from which its launcher takes some
)


def cores_per_node(point: Point) -> int:
    """A program that chooses its own number of threads is held against all the CPUs that it may use."""
    return min(point.workers_per_node, len(point.all_cpus)) if point.threads else len(point.all_cpus)


def with_profile(launch: Launch, workload: Workload, scratch: Path, usages: Sequence[Usage]) -> Launch:
    """`usages` are those of the ranks that had a recorder each, or the one of the whole launch."""
    from perflab.profiling.reduction import Recording, reduce_recordings  # only now, as it needs NumPy

    point, own_launcher = workload.point, "" if workload.launcher else " ".join(workload.command_line())
    if own_launcher and (point.nodes > 1 or re.search(r"\bsrun\s", own_launcher)):
        reason = "the ranks that its own launcher starts cannot be sampled; move that to `launcher`"
        return replace(launch, profile=LaunchProfile(obstacle=reason))
    each, recordings = len(usages) // point.nodes, []
    for first in range(0, len(usages), each):
        ranks = usages[first : first + each]
        folders = [scratch / f"samples-{rank}" for rank in range(first, first + each)]
        start, end = min(r["start"] for r in ranks), max(r["start"] + r["wall_time"] for r in ranks)
        recordings.append(Recording(folders, start, end))
    calls = launch.calls * len(launch.samples["wall_time"])
    profile = reduce_recordings(recordings, cores_per_node(point), point.ranks_per_node, calls)
    limit = TOLERATED * (1 + min(1.0, _SHORT / (launch.calls * sum(launch.samples["wall_time"]))))
    return replace(launch, profile=profile, disturbed=launch.disturbed or profile.taken > limit)


def remove_recordings(scratch: Path) -> None:
    for folder in scratch.glob("samples-*"):
        shutil.rmtree(folder, ignore_errors=True)
