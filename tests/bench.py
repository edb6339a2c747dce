"""A folder in which a test writes studies and runs them, through Snakemake or in this process."""

import gzip
import json
import os
import shutil
import subprocess
import sys
import textwrap
import time
from collections import Counter
from pathlib import Path
from unittest import mock

import pandas as pd
import pytest

import perflab
from perflab import lab
from perflab.analysis.tables import read_table
from perflab.files import write_json
from perflab.hardware.record import detect
from perflab.launch import load
from perflab.report.figures.drawing import draw_figures
from perflab.report.page import write_report
from perflab.store.layout import Results
from perflab.study.config import read_config

ROOT = Path(__file__).parent.parent
two_cores = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
THREE = "sampling: {min_launches: 3, max_launches: 3}"  # and a warm-up, which is observed


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.01)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


class Bench:
    def __init__(self, folder):
        folder.mkdir(parents=True)
        self.folder, self.config, self.results = folder, folder / "study.yaml", Results(folder / "results")

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        if text.lstrip().startswith("#!"):
            path.chmod(0o755)
        return path

    def study(self, text, sampling=THREE):
        """One study, named `s`."""
        body = textwrap.dedent(text) + ("" if "sampling:" in text else f"\n{sampling}")
        self.config.write_text(f"studies:\n  s:\n{textwrap.indent(body, '    ')}\n")

    def as_checkout(self):
        for name in ("Snakefile", "workflow", "profiles", "slurm", "config", "envs"):
            (self.folder / name).symlink_to(ROOT / name)

    def counter(self):
        """A program that notes its arguments, for `launched`."""
        self.write("count.sh", '#!/bin/sh\necho "$*" >> launched.log\necho "time=1 answer=42"\n')

    def launched(self):
        """What was noted since the last look."""
        log = self.folder / "launched.log"
        lines = log.read_text().splitlines() if log.exists() else []
        log.unlink(missing_ok=True)
        return Counter(lines)

    @property
    def definition(self):
        return read_config(self.config)[1][0]

    def measure(self, cores=2, judge_load=False):
        """Runs the study in this process. Counts of launches must not depend on what else the machine does."""
        quiet = {} if judge_load else {"TOLERATED": 1e9, "WINDOW": 0.0}
        if self.definition.study.kernel:
            write_json(
                self.results.calibration(), {"bandwidth": {"1": 1e10}, "cores": 99, "machine": detect()}
            )
        with mock.patch.dict(vars(load), quiet):
            lab.run(self.definition, self.results, cores=cores)
        return self.summary()

    def report(self, *figures):
        """Draws these figures, or else the study's own, and writes the report."""
        table = read_table(self.results, "s")
        drawn = draw_figures(table, self.results, {name: {} for name in figures} or table.figures)
        write_report(self.results, [table], {"s": drawn})
        return drawn

    def launches_after(self, change=lambda: None):
        """Returns how many launches are stored when the study is measured after a change."""
        before = len(self.stored())
        change()
        self.measure()
        return len(self.stored()) - before

    def summary(self, metric="wall_time", study="s"):
        table = perflab.load(self.results.root, study)
        return table[table.metric == metric].reset_index(drop=True)

    def work(self, rate, study="s"):
        """Of one call of each point: a sample of the rate times that of the time."""
        samples = pd.read_parquet(self.results.samples(study))
        firsts = samples.drop_duplicates(list(samples.columns[: samples.columns.get_loc("metric") + 1]))
        rates, times = (firsts[firsts.metric == name].sample_value.to_numpy() for name in (rate, "wall_time"))
        return pytest.approx(list(rates * times))

    def stored(self, study="s", observed=False):
        """Returns the lines of the store's launches. Those that were only observed and went well are left out."""
        files = sorted(self.results.store(study).glob("*.jsonl"))
        lines = (line for path in files for line in path.read_text().splitlines(keepends=True))
        records = (
            record for record in (json.loads(x) for x in lines if x.endswith("\n")) if "point" in record
        )
        return [r for r in records if observed or r["kind"] == "timed" or r["status"] != "ok"]

    def all_written(self):
        """All that the results folder holds, as far as it can be searched for a secret."""
        files = (path for path in self.results.root.rglob("*") if path.is_file())
        return b"".join((gzip.decompress if p.suffix == ".gz" else bytes)(p.read_bytes()) for p in files)

    def start(self, *words, **options):
        command = [Path(sys.executable).with_name(words[0]), *map(str, words[1:])]
        return subprocess.Popen(
            command, cwd=self.folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
        )

    def call(self, *words, expect=0, **options):
        with self.start(*words, **options) as process:
            output = process.communicate(timeout=600)[0]
        assert process.returncode == expect, output
        assert expect or "Traceback" not in output, output
        return output

    def run(self, *arguments, **options):
        return self.call("perflab", "run", self.config.name, *arguments, **options)


def application(bench, more="", axis="ranks"):
    """Writes a study of launch/application.py, and returns a function that checks its results."""
    shutil.copy(ROOT / "tests/launch/application.py", bench.folder)
    bench.write("deck.in", "cells={cells}\n")
    bench.write("title.txt", "A test\n")
    bench.study(rf"""
        command: "{{python}} {{here}}/application.py"
        setup: sh -c 'echo mesh of {{cells}} > mesh-{{cells}}'
        before: sh -c 'test ! -e once && touch once'
        files: {{input/deck.in: {{template: deck.in}}, mesh.bin: {{link: "mesh-{{cells}}"}}}}
        stdin: title.txt
        exit_codes: [3]
        grid: {{cells: {{from: 12, to: 12}}, {axis}: [1, 2]}}
        metrics:
          lookups: {{regex: 'Lookups/s: (\S+)', unit: 1/s}}
          energy: {{regex: 'Energy (\S+)', file: app.log, better: neither}}
          iterations: {{json: solver.iterations, file: out.json, better: neither}}
          each: {{derive: energy / iterations, better: neither}}
          region:hydro: {{regex: 'Hydro +(\S+)', file: app.log, unit: ms}}
          region:halo: {{regex: 'Halo +(\S+)', file: app.log, unit: ms}}
        check: {{regex: 'Title: (.*)', expected: A test}}
        {more}
    """)

    def verify():
        expected = {
            "lookups": [12534, 24534],
            "energy": [12, 12],
            "each": [4, 4],
            "region:hydro": [0.3, 0.15],
        }
        assert {name: list(bench.summary(name)["median"]) for name in expected} == expected

    return verify
