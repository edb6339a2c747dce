"""One call of Snakemake, as the Snakefile sees it: the studies, and what each rule needs for its wildcards."""

import fcntl
import gc
import json
import os
import re
import secrets
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from perflab.environment import save_thread_variables
from perflab.errors import LabError, log_to_terminal, suggest
from perflab.files import file_digest
from perflab.lab import calibration
from perflab.lab.freshness import require_passed
from perflab.launch.turns import wait_for
from perflab.store.layout import read_configs
from perflab.study.config import Definition
from perflab.study.figures import figures_of
from perflab.workflow.cluster import Allocation
from perflab.workflow.environments import environment_of, python_command
from perflab.workflow.jobs import WHOLE_MACHINE, Jobs, Part
from perflab.workflow.messages import errors_end_the_run, tidy_log
from perflab.workflow.requests import Requests

CONFIG_VARIABLE = "PERFLAB_CONFIG"  # by which `perflab run` keeps the file from Snakemake's own YAML reader
_DRAWING_RULES = "redraw", "figure", "report"
_SUBMISSION = "PERFLAB_SUBMISSION"


@dataclass(frozen=True)
class Submission:
    """What a cluster's jobs, which read the Snakefile again, could not find out for themselves."""

    run: str
    on_slurm: bool


class Lab:
    """Snakemake knows its targets only after it has read the Snakefile, so all that depends on them is lazy."""

    def __init__(self, workflow: Any) -> None:
        shipped = Path(str(workflow.current_basedir)).absolute().parent
        self.scripts, self._environments = shipped / "workflow" / "scripts", shipped / "envs"
        self._workflow, self._started = workflow, time.time()
        self._configs = [
            *filter(None, [os.environ.get(CONFIG_VARIABLE)]),
            *workflow.config_settings.configfiles,
        ]
        with errors_end_the_run():
            paths = [*map(Path, self._configs)] or [shipped / "config" / "config.yaml"]
            self.results, self._studies = read_configs(paths, workflow.config_settings.config.get("results"))
        self._in_conda = any(
            method.name == "CONDA" for method in workflow.deployment_settings.deployment_method
        )
        self.python = python_command(self._in_conda)
        if workflow.is_main_process:
            save_thread_variables()
        os.environ["PERFLAB_PARENT"] = str(os.getpid())
        workflow.register_resource("machine", WHOLE_MACHINE)
        log_to_terminal()
        tidy_log(workflow)

    @cached_property
    def _submission(self) -> Submission:
        workflow = self._workflow
        if not workflow.is_main_process and _SUBMISSION in os.environ:
            return Submission(**json.loads(os.environ[_SUBMISSION]))
        # A dry run hides its executor, but only a remote one is given default resources.
        on_slurm = workflow.non_local_exec or (
            workflow.dryrun and workflow.resource_settings.default_resources
        )
        submission = Submission(secrets.token_hex(6), bool(on_slurm))
        if on_slurm:
            os.environ[_SUBMISSION] = json.dumps(vars(submission))
            os.environ.setdefault("SBATCH_MEM_PER_NODE", "0")  # all of it, which the plugin cannot ask for
        return submission

    @cached_property
    def _jobs(self) -> Jobs:
        conda = file_digest(self._environments / "measure.yaml") if self._in_conda else ""
        return Jobs(self._studies, self._submission.on_slurm, conda)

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

    def _is_frozen(self, study: str) -> bool:
        """Tells whether a study is only being redrawn, and so must not be measured whatever has changed."""
        return self._redrawing and (
            self.results.summary(study).exists() or bool(self.results.manifests(study))
        )

    @cached_property
    def _reported(self) -> list[str]:
        return (self._redrawing and not self._configs and self.results.studies()) or list(self._studies)

    @cached_property
    def _requested(self) -> bool:
        """Writes the requests of all that has work to do, once and before Snakemake looks at any of them."""
        if not self._workflow.is_main_process:
            return False
        active = [study for study in self._studies if not self._is_frozen(study)]
        environments = self._environments if self._in_conda else None
        with errors_end_the_run():
            requests = Requests(self.results, self._jobs, self.cores(), environments)
            due = requests.due(active, self._reported)
            if not self._workflow.dryrun and self._wait_for_other_runs():
                due = requests.due(active, self._reported)
            for request in due:
                request.write()
        return True

    def _wait_for_other_runs(self) -> bool:
        """Snakemake's own lock would outlive a kill, and this one does not. The store is safe without it."""
        self.results.root.mkdir(parents=True, exist_ok=True)
        lock = os.open(self.results.root / ".lock", os.O_RDWR | os.O_CREAT, 0o666)
        try:
            return wait_for(lock, fcntl.LOCK_EX, f"waiting for another run on {self.results.root}")
        except OSError:  # a cluster's file system that has no locks
            return False

    def _definition(self, study: str) -> Definition:
        with errors_end_the_run():
            if study not in self._studies:
                raise LabError(f"the config has no study {study!r}; {suggest(study, self._studies)}")
        return self._studies[study]

    def _parts(self, study: str) -> dict[str, Part]:
        return self._jobs.parts(self._definition(study).name)

    @property
    def profiled_studies(self) -> str:
        """A regular expression for their names."""
        return "|".join(re.escape(name) for name, d in self._studies.items() if d.study.profile) or "(?!)"

    # The inputs of the rules.

    def request(self, pattern: Path) -> Callable[[Any], str]:
        def path(wildcards: Any) -> str:
            self._requested  # noqa: B018
            return str(pattern).format(**wildcards)

        return path

    def machines(self, wildcards: Any) -> list[Path]:
        return [self.results.machine(part.site) for part in self._parts(wildcards.study).values()]

    def plan(self, wildcards: Any) -> list[Path]:
        return [] if self._is_frozen(wildcards.study) else [self.results.plan(wildcards.study)]

    def measured(self, wildcards: Any) -> list[Path]:
        self._requested  # noqa: B018
        study = wildcards.study
        return (
            [] if self._is_frozen(study) else self._jobs.manifests(self.results, self._definition(study).name)
        )

    def calibrations(self, wildcards: Any) -> list[Path]:
        """Only a kernel with a roofline is held against the bandwidth, so other studies do not wait for it."""
        if self._is_frozen(wildcards.study) or not calibration.is_needed(
            self._definition(wildcards.study).study
        ):
            return []
        return [self.results.calibration(part.site) for part in self._parts(wildcards.study).values()]

    def tables(self, _: Any) -> list[Path]:
        results = self.results
        return [
            path
            for s in self._reported
            for path in (results.summary(s), results.summary(s, "csv"), results.samples(s))
        ]

    def figures_for_snakemakes_report(self, _: Any) -> list[Path]:
        """`report` draws the figures without naming them as outputs, but Snakemake's own report shows only outputs."""
        is_wanted = any(word.partition("=")[0] == "--report" for word in sys.argv)
        return [
            p
            for s in self._reported * is_wanted
            for p in self.results.figure(s, "*", "svg").parent.glob("*.svg")
        ]

    # The parameters of the rules.

    def cores(self, _: Any = None) -> int:
        """Returns how many a point may have on one node."""
        if self._submission.on_slurm:
            return WHOLE_MACHINE
        return int(self._workflow.resource_settings.cores or os.cpu_count() or 1)

    def results_folder(self, _: Any) -> Path:
        return self.results.root

    def run(self, _: Any) -> str:
        return self._submission.run

    def config(self, wildcards: Any) -> Path:
        return self._definition(wildcards.study).file

    def node_request(self, wildcards: Any) -> str:
        return json.dumps(self._jobs.request(wildcards.site))

    def node_types(self, wildcards: Any) -> str:
        return json.dumps(
            {part.node_type: place for place, part in enumerate(self._parts(wildcards.study).values())}
        )

    def kernel(self, wildcards: Any) -> str:
        with errors_end_the_run():
            kernel = self._definition(wildcards.study).study.declaration
            if not kernel or not kernel.assembly:
                raise LabError(f"{wildcards.study} is no study of a kernel that lists its assembly")
        return kernel.name

    def figure_options(self, wildcards: Any) -> str:
        """Returns those of the config by study, as JSON. A study without any keeps those that it was reduced with."""
        studies = [wildcards.study] if "study" in wildcards.keys() else self._reported  # noqa: SIM118
        is_known = {s: s in self._studies and (self._configs or not self._is_frozen(s)) for s in studies}
        return json.dumps({s: figures_of(self._studies[s].study) if is_known[s] else None for s in studies})

    def environment(self, wildcards: Any) -> str:
        return str(environment_of(self._definition(wildcards.study), self._environments))

    def on_a_node(self, alone: bool = True) -> dict[str, Callable[[Any], Any]]:
        """Returns the resources of a rule that runs where the measurements do.

        Those that no study sets are left to Snakemake's --default-resources.
        """

        def value(name: str) -> Callable[[Any], Any]:
            def of(wildcards: Any) -> Any:
                if not self._submission.on_slurm:
                    return None
                study = wildcards.get("study")
                allocation = (
                    self._parts(study)[wildcards.part].allocation
                    if study
                    else self._jobs.sites[wildcards.site]
                )
                return allocation.resources()[name]

            return of

        possible = (
            Allocation(d.study.slurm).of_type("".join(d.study.given("node_type")))
            for d in self._studies.values()
        )
        names = {
            name
            for allocation in possible
            for name, given in allocation.resources().items()
            if given is not None
        }
        return {name: value(name) for name in sorted(names)} | {
            "mem_mb": lambda _: 0,  # Snakemake's default of a gigabyte would be the limit of a cluster's job
            "machine": lambda _: WHOLE_MACHINE if alone and not self._submission.on_slurm else 1,
        }

    def finish(self) -> None:
        """Says where the report is, and fails the run if a point is bad or a requirement is not met."""

        def is_new(path: Path) -> bool:
            return path.exists() and path.stat().st_mtime >= self._started

        for thread in threading.enumerate():  # the scheduler's timer would keep Snakemake for up to a second
            if isinstance(thread, threading.Timer):
                thread.cancel()
        gc.freeze()  # or it would look through all its objects again as it exits
        studies = [s for s in self._studies if not self._is_frozen(s) and is_new(self.results.receipt(s))]
        if is_new(self.results.report):
            print(f"\nFigures and tables: {self.results.report}", flush=True)
        with errors_end_the_run():
            require_passed(self.results, studies)
