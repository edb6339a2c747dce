"""One invocation of Snakemake, as the Snakefile sees it."""

import fcntl
import os
import re
import shlex
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from perflab.errors import LabError, log_to_terminal, one_line, suggest
from perflab.files import digest
from perflab.hardware.record import detect
from perflab.measure.identity.keys import surroundings
from perflab.measure.layout import Results
from perflab.measure.plan import make_plan
from perflab.measure.turns import wait_for
from perflab.study.config import Definition, read_config
from perflab.workflow.freshness import reported_studies, stale_machine_steps, stale_study_steps
from perflab.workflow.steps import FIGURES

CONFIG_VARIABLE = "PERFLAB_CONFIG"  # `perflab run` keeps the file from Snakemake's own YAML reader
WHOLE_MACHINE = 1_000_000  # units of the resource `machine`, of which a job that is not timed takes one
_DRAWING_RULES = "redraw", "figure", "report"
_SIGNALS = Path(".snakemake/perflab")


def read_configs(paths: list[Path], override: object = None) -> tuple[Results, dict[str, Definition]]:
    studies: dict[str, Definition] = {}
    for path in paths:
        folder, definitions = read_config(path)
        for definition in definitions:
            if (other := studies.setdefault(definition.name, definition)) is not definition:
                raise LabError(
                    f"{path}: studies.{definition.name}: {other.file} has a study of this name too"
                )
    folder = Path(str(override)) if override else folder
    if re.search(r"[{}\n]", str(folder)):
        raise LabError(f"{paths[-1]}: results: Snakemake cannot name files with braces, as in {folder}")
    if folder.exists() and not folder.is_dir():
        raise LabError(f"{paths[-1]}: results: {folder} is a file, not a folder")
    return Results(folder), studies


@contextmanager
def _errors_end_the_run() -> Iterator[None]:
    """Snakemake would wrap any exception in a traceback."""
    try:
        yield
    except (LabError, OSError) as error:
        sys.stdout.flush()
        print(one_line(error), file=sys.stderr, flush=True)
        os._exit(1)


class Lab:
    """Snakemake knows its targets only after the Snakefile is read, so all that depends on them is lazy."""

    def __init__(self, workflow: Any, default_config: Path) -> None:
        self._workflow, self._started = workflow, time.time()
        self._given = [
            *filter(None, [os.environ.get(CONFIG_VARIABLE)]),
            *workflow.config_settings.configfiles,
        ]
        override = workflow.config_settings.config.get("results")
        with _errors_end_the_run():
            self.results, self.studies = read_configs([*map(Path, self._given)] or [default_config], override)
        self.figures, self.python = FIGURES, shlex.quote(sys.executable)
        workflow.register_resource("machine", WHOLE_MACHINE)
        log_to_terminal()

    @property
    def cores(self) -> int:
        return int(self._workflow.resource_settings.cores or os.cpu_count() or 1)

    @cached_property
    def _redrawing(self) -> bool:
        """Whether all that was asked for is figures, or that the report be made again."""
        settings = self._workflow.dag_settings
        wanted = [Path(target) for target in (*settings.targets, *settings.forcerun)]
        drawn = [
            *_DRAWING_RULES,
            *[self.results.report.name] * bool(settings.forcetargets or settings.forcerun),
        ]
        return bool(wanted) and all(path.parent.name == "figures" or path.name in drawn for path in wanted)

    def _frozen(self, study: str) -> bool:
        """Whether a study is only being redrawn, and so must not be measured whatever has changed."""
        return self._redrawing and (
            self.results.summary(study).exists() or self.results.manifest(study).exists()
        )

    @cached_property
    def reported(self) -> list[str]:
        return (self._redrawing and not self._given and self.results.studies()) or list(self.studies)

    @cached_property
    def _stale(self) -> set[tuple[str, str]]:
        """Steps, each with its study."""
        if not self._workflow.is_main_process:
            return set()
        with _errors_end_the_run():
            stale = self._find_stale_steps()
            if self._workflow.dryrun:
                return stale
            os.environ["PERFLAB_PARENT"] = str(os.getpid())
            # Snakemake's own lock would outlive a kill; this one does not.
            self.results.root.mkdir(parents=True, exist_ok=True)
            lock = os.open(self.results.root / ".lock", os.O_RDWR | os.O_CREAT, 0o666)
            waited = wait_for(lock, fcntl.LOCK_EX, f"waiting for another run on {self.results.root}")
            return self._find_stale_steps() if waited else stale

    def _find_stale_steps(self) -> set[tuple[str, str]]:
        machine = detect()
        stale = {(step, "") for step in stale_machine_steps(self.results, machine, self.cores)}
        if reported_studies(self.results) != self.reported:
            stale.add(("report", ""))
        for study, definition in self.studies.items():
            if not self._frozen(study):
                definition.check_files()
                steps = stale_study_steps(
                    self.results, definition, machine, self.cores, self.surroundings(study)
                )
                stale |= {(step, study) for step in steps}
                if (
                    "plan" in steps
                ):  # an error in an expression should end the run before anything has started
                    make_plan(definition, machine)
        return stale

    def signal(self, step: str, study: str = "") -> str:
        """An input that is newer than a step's outputs if they are stale, and else older than anything."""
        is_stale, path = (
            (step, study) in self._stale,
            _SIGNALS / digest([str(self.results.root), step, study]),
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        if is_stale or not path.exists():
            path.write_text(str(self._started))  # Snakemake overlooks a newer input that has its old content
        if not is_stale and self._workflow.is_main_process:
            os.utime(path, (1, 1))
        return str(path)

    def definition(self, study: str) -> Definition:
        with _errors_end_the_run():
            if study not in self.studies:
                raise LabError(f"the config has no study {study!r}; {suggest(study, self.studies)}")
        return self.studies[study]

    def surroundings(self, study: str) -> str:
        definition = self.definition(study)
        return surroundings(definition.study, definition.folder)

    def calibration(self, study: str) -> list[Path]:
        """Only the kernels are held against the bandwidth, so other studies do not wait for it."""
        return [self.results.calibration] if self.definition(study).study.kernel else []

    def measurements(self, study: str) -> list[Path]:
        results = self.results
        return (
            []
            if self._frozen(study)
            else [results.plan(study), results.prepared(study), results.manifest(study)]
        )

    def reported_files(self) -> list[Path]:
        results, files = self.results, []
        for study in self.reported:
            files += [results.summary(study), results.summary(study, "csv"), results.samples(study)]
            files += [results.figure(study, name, suffix) for name in FIGURES for suffix in ("png", "svg")]
        return files

    def finish(self) -> None:
        """Prints the summaries that this run made, and fails it if a point is bad."""
        from perflab.analysis.tables import read_table
        from perflab.analysis.terminal import print_study

        def is_new(path: Path) -> bool:
            return path.exists() and path.stat().st_mtime >= self._started

        studies = [s for s in self.studies if not self._frozen(s) and is_new(self.results.summary(s))]
        tables = [read_table(self.results, study) for study in studies]
        for table in tables:
            print_study(table)
        if is_new(self.results.report):
            print(f"\nFigures and tables: {self.results.report}", flush=True)
        with _errors_end_the_run():
            if bad := [f"{table.unpermitted} in {table.name}" for table in tables if table.unpermitted]:
                raise LabError(f"there are bad points: {', '.join(bad)}")
