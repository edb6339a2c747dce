"""Launches a study's points in rounds, and appends the launches to the store."""

from pathlib import Path

from perflab.workflow.job import run_job
from perflab import lab
from perflab.plan.plan import Plan
from perflab.prepare.prepare import Prepared
from perflab.sampling.stopping import Shard
from perflab.store.layout import Results
from perflab.workflow.cluster import require_same_nodes


def measure(
    plan: Path, prepared: Path, part: str, shard: str, run: str, cores: int, results: Results, measured: Path
) -> None:
    own = Plan.read(plan).of(part)
    require_same_nodes(own.machine, max(point.nodes for point in own.points))
    share = Shard(int(shard[1:]), own.shards) if shard else Shard()
    lab.measure(Prepared.read(prepared, own, results), results, cores, share, run + part).write(measured)


run_job(measure, alone=True)
