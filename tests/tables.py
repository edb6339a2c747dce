"""Makes a study's tables from made-up launches, in this process and without a store."""

import functools
import tempfile
import textwrap
from dataclasses import replace
from pathlib import Path
from unittest import mock

from perflab.analysis.summary import summarize
from perflab.hardware.processor import this_machine
from perflab.hardware.record import detect
from perflab.plan.planning import make_plan
from perflab.sampling.evidence import assess
from perflab.store.launch import Launch
from perflab.study.config import read_config

# Six launches with these factors have the median 1 and the interval [0.99, 1.01].
SPREAD = 0.99, 1.0, 1.01, 1.0, 0.995, 1.005


@functools.cache
def machine_record(cores):
    machine = this_machine()
    core = machine.cores[0]._replace(efficient=False)
    machine = machine._replace(
        cores=tuple(core._replace(cpus=(cpu,)) for cpu in range(cores)), cpu_quota=None
    )
    with mock.patch("perflab.hardware.record.this_machine", lambda: machine):
        return detect()


def plan_of(study, cores=8):
    """Plans one study, named `s`, on a machine with so many cores."""
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "study.yaml")
        config.write_text(f"studies:\n  s:\n{textwrap.indent(textwrap.dedent(study), '    ')}\n")
        return make_plan(read_config(config)[1][0], {"": machine_record(cores)})


def launch_of(made):
    """Takes a Launch, a wall time, or the value or samples of each metric."""
    if isinstance(made, Launch):
        return made
    values = made if isinstance(made, dict) else {"wall_time": made}
    return Launch(samples={name: x if isinstance(x, list) else [float(x)] for name, x in values.items()})


def evidence_of(plan, launch, rounds=6):
    """Calls `launch` with the number of each round, from 0, and each point's values by name."""
    histories = {
        point.id: [replace(launch_of(launch(n, **_typed(point.labels))), round=n) for n in range(rounds)]
        for point in plan.points
    }
    return assess(plan, histories, None)


def _typed(labels):
    return {axis: int(label) if label.isdecimal() else label for axis, label in labels.items()}


def table_of(study, launch, rounds=6, cores=8, units=None, bandwidth=None, remarks=None):
    """Returns the StudyTable of a study. Regions and threads need no entry in `units`."""
    plan = plan_of(study, cores)
    evidence = evidence_of(plan, launch, rounds)
    names = (name for item in evidence.values() for made in item.valid for name in made.samples)
    timers = {name: "s" for name in names if name.startswith(("region:", "thread:"))}
    return summarize(plan, evidence, (units or {}) | timers, {"": bandwidth or {}}, remarks or {})


def scaled_table(racy):
    """Returns a study on 36 cores, whose variant `old` stops scaling, and whose variant named `racy` is wrong."""

    def launch(n, variant, threads):
        if variant == racy and threads > 1:
            return Launch("wrong", "<img src=x onerror=alert(2)>")
        parts = {"region:sum": 2 / threads, "region:reduce": 0.03 * (threads - 1) * (variant == "old") + 1e-4}
        parts = {name: seconds * SPREAD[(n + threads) % 6] ** 0.05 for name, seconds in parts.items()}
        return {"wall_time": sum(parts.values()), **parts}

    grid = f"{{variant: [old, new, '{racy}'], threads: all}}"
    return table_of(f"command: x\ngrid: {grid}\nbaseline: {{variant: old}}", launch, cores=36)
