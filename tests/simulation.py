"""The real rounds, stopping rule, store and summary, on launches that take no time."""

import random
from contextlib import closing
from unittest import mock

from perflab import lab
from perflab.analysis.summary import summarize
from perflab.sampling.records import Records
from perflab.sampling.rounds import Made, Rounds
from perflab.sampling.stopping import WHOLE
from perflab.store.context import Context, Dependencies
from perflab.store.launch import Header, Launch
from perflab.store.writing import Writer

CONTEXT = Context({}, Dependencies())


def records_of(bench):
    return Records(
        lab.plan(bench.definition), bench.results.store("s"), bench.results.kept("s"), lambda *_: True, {}
    )


def simulate(bench, seconds, shard=WHOLE, seed=0):
    """`seconds` gives a launch's time, or the Launch itself, from its point's labels."""
    records = records_of(bench)
    run = f"{seed} {len(records.stored.runs)}" if shard == WHOLE else "shared"

    def launching(record, _):
        made = seconds(record.point.labels)
        yield Made(
            made if isinstance(made, Launch) else Launch(samples={"wall_time": [float(made)]}), CONTEXT
        )

    with (
        closing(Writer(bench.results.store("s"), Header(run, "plan", {}))) as writer,
        mock.patch("secrets.randbits", random.Random(f"{run} {shard}").getrandbits),
    ):
        Rounds(records, writer, launching, shard).run()
    return summarize(records.plan, records_of(bench).final_evidence(), {}, {}, {}).summary.to_dict("records")
