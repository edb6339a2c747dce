"""The real rounds, stopping rule, store and summary, on launches that take no time."""

import random
from unittest import mock

from perflab.analysis.summary import Summary
from perflab.analysis.writing import write_tables
from perflab.hardware.processor import this_machine
from perflab.hardware.record import detect
from perflab.plan.plan import make_plan
from perflab.prepare.builds import Build
from perflab.prepare.prepare import Prepared, Setup
from perflab.sampling.records import Records
from perflab.sampling.rounds import run_rounds
from perflab.sampling.stopping import WHOLE
from perflab.store.store import Launch, Writer
from perflab.study.config import read_config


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
    return list(Summary(records_of(bench), 2).rows())


def reduce_simulated(bench, launch, cores):
    """Writes the tables of a study on a machine with so many cores."""
    machine = this_machine()
    machine = machine._replace(
        cores=tuple(machine.cores[0]._replace(cpus=(cpu,)) for cpu in range(cores)), cpu_quota=None
    )
    with mock.patch("perflab.hardware.record.this_machine", lambda: machine):
        simulate(bench, launch)
        records = records_of(bench)
    names = {name for history in records.histories for made in history for name in made.samples}
    records.stored.units |= {name: "s" for name in sorted(names) if name.startswith(("region:", "thread:"))}
    write_tables(Summary(records, cores), records.plan, bench.results)
