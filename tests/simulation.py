"""The real rounds, stopping rule, store and summary, on launches that take no time."""

import random
from unittest import mock

from perflab.analysis.summary import Summary
from perflab.hardware.record import detect
from perflab.measure.builds import Build
from perflab.measure.plan import make_plan
from perflab.measure.prepare import Prepared, Setup
from perflab.measure.records import Records
from perflab.measure.rounds import run_rounds
from perflab.measure.store import Launch, Writer
from perflab.study.config import read_config


def records_of(bench):
    plan = make_plan(read_config(bench.config)[1][0], detect())
    prepared = Prepared({"": Setup({"files": {}}, Build(""), {}, {})}, [""] * len(plan.points), {})
    return Records(plan, prepared, bench.results.store("s"))


def simulate(bench, seconds):
    """`seconds` gives a launch's time, or the Launch itself, from its point's labels."""
    records = records_of(bench)
    writer = Writer(bench.results.store("s"), records.stored, records.keys, {})

    def launching(index, _):
        made = seconds(records.plan.points[index].labels)
        return made if isinstance(made, Launch) else Launch(samples={"wall_time": [float(made)]}), {}

    try:
        with mock.patch("secrets.randbits", random.Random(writer.run).getrandbits):
            run_rounds(records, 2, writer, launching, lambda: None)
    finally:
        writer.close()
    return list(Summary(records_of(bench), 2).rows())
