"""The real rounds, stopping rule, store and summary, on launches that take no time."""

import random
from unittest import mock

from perflab.hardware.record import detect
from perflab.plan.plan import make_plan
from perflab.prepare.builds import Build
from perflab.prepare.prepare import Prepared, Setup
from perflab.sampling.records import Records
from perflab.sampling.rounds import run_rounds
from perflab.sampling.stopping import WHOLE
from perflab.store.store import Launch, Writer
from perflab.study.config import read_config
from perflab.workflow.steps import summarized


def records_of(bench):
    plan = make_plan(read_config(bench.config)[1][0], {"": detect()})
    prepared = Prepared({"": Setup({"files": {}}, Build(""), {}, {})}, [""] * len(plan.points), {})
    return Records(plan, prepared, bench.results.store("s"))


def simulate(bench, seconds, shard=WHOLE, seed=0):
    """`seconds` gives a launch's time, or the Launch itself, from its point's labels."""
    records = records_of(bench)
    writer = Writer(bench.results.store("s"), records.stored, records.keys, {}, "shared" * (shard != WHOLE))

    def launching(index, _):
        made = seconds(records.plan.points[index].labels)
        return made if isinstance(made, Launch) else Launch(samples={"wall_time": [float(made)]}), {}

    try:
        with mock.patch("secrets.randbits", random.Random(f"{writer.run} {shard.index} {seed}").getrandbits):
            run_rounds(records, 99, writer, launching, lambda: None, shard)
    finally:
        writer.close()
    return summarized(records_of(bench), 2, {}).summary.to_dict("records")
