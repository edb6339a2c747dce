"""One invocation of Snakemake, as the Snakefile sees it."""

import fcntl
import json
import os
import re
import secrets
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from perflab.environment import save_thread_variables
from perflab.errors import LabError, log_to_terminal, one_line, suggest
from perflab.files import digest, file_digest
from perflab.launch.turns import wait_for
from perflab.plan.plan import make_plan
from perflab.prepare.identity.keys import surroundings
from perflab.store.layout import Results
from perflab.study.config import Definition, read_config
from perflab.workflow.environments import environment_of
from perflab.workflow.freshness import (
    expected_record,
    read_if_there,
    reported_studies,
    stale_machine_steps,
    stale_study_steps,
)
from perflab.workflow.jobs import Jobs
from perflab.workflow.messages import tidy_log
from perflab.workflow.ownership import require_own_files

CONFIG_VARIABLE = "PERFLAB_CONFIG"  # `perflab run` keeps the file from Snakemake's own YAML reader
WHOLE_MACHINE = 1_000_000  # units of the resource `machine`, of which a job that is not timed takes one
_DRAWING_RULES = "redraw", "figure", "report"
_INVOCATION = "PERFLAB_INVOCATION"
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
def errors_end_the_run() -> Iterator[None]:
    """Snakemake would wrap any exception in a traceback."""
    try:
        yield
    except (LabError, OSError) as error:
        sys.stdout.flush()
        print(one_line(error), file=sys.stderr, flush=True)
        os._exit(1)


@dataclass(frozen=True)
class Invocation:
    """What a cluster's jobs, which read the Snakefile again, could not find out for themselves."""

    name: str
    on_slurm: bool
    surroundings: dict[str, str]  # by study


class Lab:
    """Snakemake knows its targets only after the Snakefile is read, so all that depends on them is lazy."""

    def __init__(self, workflow: Any) -> None:
        shipped = Path(str(workflow.current_basedir)).absolute().parent
        default_config, self.environments = shipped / "config" / "config.yaml", shipped / "envs"
        self._workflow, self._started = workflow, time.time()
        self._given = [
            *filter(None, [os.environ.get(CONFIG_VARIABLE)]),
            *workflow.config_settings.configfiles,
        ]
        override = workflow.config_settings.config.get("results")
        with errors_end_the_run():
            self.results, self.studies = read_configs([*map(Path, self._given)] or [default_config], override)
        self.has_config = bool(self._given)
        self.in_conda = any(
            method.name == "CONDA" for method in workflow.deployment_settings.deployment_method
        )
        if workflow.is_main_process:
            save_thread_variables()
        else:
            os.environ["PERFLAB_PARENT"] = str(os.getpid())
        workflow.register_resource("machine", WHOLE_MACHINE)
        log_to_terminal()
        tidy_log(workflow)

    @cached_property
    def invocation(self) -> Invocation:
        workflow = self._workflow
        if not workflow.is_main_process and _INVOCATION in os.environ:
            return Invocation(**json.loads(os.environ[_INVOCATION]))
        # A dry run hides its executor, but only a remote one is given default resources.
        on_slurm = workflow.non_local_exec or (
            workflow.dryrun and bool(workflow.resource_settings.default_resources)
        )
        found = {}
        for study, definition in self.studies.items():
            found[study] = surroundings(definition.study, definition.folder)
            if self.in_conda and (file := environment_of(definition, self.environments)).is_file():
                found[study] += file_digest(file)
        invocation = Invocation(secrets.token_hex(6), bool(on_slurm), found)
        if on_slurm:
            os.environ[_INVOCATION] = json.dumps(vars(invocation))
            os.environ.setdefault(
                "SBATCH_MEM_PER_NODE", "0"
            )  # all of it, which the plugin has no way to ask for
        return invocation

    @cached_property
    def jobs(self) -> Jobs:
        return Jobs(
            self.studies,
            self.invocation.on_slurm,
            file_digest(self.environments / "measure.yaml") if self.in_conda else "",
        )

    @property
    def cores(self) -> int:
        """That a point may have on one node."""
        if self.invocation.on_slurm:
            return WHOLE_MACHINE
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

    def frozen(self, study: str) -> bool:
        """Whether a study is only being redrawn, and so must not be measured whatever has changed."""
        return self._redrawing and (
            self.results.summary(study).exists() or bool(self.results.manifests(study))
        )

    @cached_property
    def reported(self) -> list[str]:
        return (self._redrawing and not self._given and self.results.studies()) or list(self.studies)

    @cached_property
    def _stale(self) -> set[tuple[str, str]]:
        """Steps, each with its study or its site."""
        if not self._workflow.is_main_process:
            return set()
        with errors_end_the_run():
            require_own_files(self.results, self.studies)
            stale = self._find_stale_steps()
            if self._workflow.dryrun:
                return stale
            os.environ["PERFLAB_PARENT"] = str(os.getpid())
            return self._find_stale_steps() if self._wait_for_other_runs() else stale

    def _wait_for_other_runs(self) -> bool:
        """Snakemake's own lock would outlive a kill; this one does not. The store is safe without it."""
        self.results.root.mkdir(parents=True, exist_ok=True)
        lock = os.open(self.results.root / ".lock", os.O_RDWR | os.O_CREAT, 0o666)
        try:
            return wait_for(lock, fcntl.LOCK_EX, f"waiting for another run on {self.results.root}")
        except OSError:  # a cluster's file system that has no locks
            return False

    def _find_stale_steps(self) -> set[tuple[str, str]]:
        results, jobs = self.results, self.jobs
        machines = {
            site: expected_record(read_if_there(results.machine(site)), jobs.request(site))
            for site in jobs.sites
        }
        stale = {
            (step, site)
            for site, machine in machines.items()
            for step in stale_machine_steps(results, site, machine, self.cores)
        }
        if reported_studies(results) != self.reported:
            stale.add(("report", ""))
        for study, definition in self.studies.items():
            if self.frozen(study):
                continue
            definition.check_files()
            parts = jobs.parts(study)
            steps = stale_study_steps(
                results, definition, parts, machines, self.cores, self.invocation.surroundings[study]
            )
            stale |= {(step, study) for step in steps}
            # A mistake should end the run before anything has started.
            records = {part.node_type: machines[part.site] for part in parts.values()}
            if "plan" in steps and all(records.values()):
                make_plan(definition, records)
            for part in parts.values() if steps and jobs.on_slurm else ():
                part.allocation.require_possible(f"{definition.file}: studies.{study}")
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
        with errors_end_the_run():
            if study not in self.studies:
                raise LabError(f"the config has no study {study!r}; {suggest(study, self.studies)}")
        return self.studies[study]

    def finish(self) -> None:
        """Prints the summaries that this run made, and fails it if a point is bad."""
        from perflab.analysis.tables import read_table
        from perflab.report.terminal import print_study

        def is_new(path: Path) -> bool:
            return path.exists() and path.stat().st_mtime >= self._started

        studies = [s for s in self.studies if not self.frozen(s) and is_new(self.results.summary(s))]
        tables = [read_table(self.results, study) for study in studies]
        for table in tables:
            print_study(table)
        if is_new(self.results.report):
            print(f"\nFigures and tables: {self.results.report}", flush=True)
        with errors_end_the_run():
            if bad := [f"{table.unpermitted} in {table.name}" for table in tables if table.unpermitted]:
                raise LabError(f"there are bad points: {', '.join(bad)}")
