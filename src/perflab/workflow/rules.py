"""The inputs, the command and the resources of each rule, from its wildcards."""

import json
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

from perflab.errors import LabError
from perflab.study.figures import figures_of
from perflab.study.names import ALWAYS
from perflab.workflow.cluster import Allocation
from perflab.workflow.environments import environment_of, python_command
from perflab.workflow.freshness import read_if_there
from perflab.workflow.jobs import Part
from perflab.workflow.lab import WHOLE_MACHINE, Lab, errors_end_the_run

Inputs = list[Path | str]


class Rules:
    def __init__(self, lab: Lab) -> None:
        self._lab, self._results = lab, lab.results

    def _parts(self, study: str) -> dict[str, Part]:
        return self._lab.jobs.parts(self._lab.definition(study).name)

    def detect_inputs(self, wildcards: Any) -> Inputs:
        return [self._lab.signal("detect", wildcards.site)]

    def calibrate_inputs(self, wildcards: Any) -> Inputs:
        return [self._results.machine(wildcards.site), self._lab.signal("calibrate", wildcards.site)]

    def plan_inputs(self, wildcards: Any) -> Inputs:
        machines = [self._results.machine(part.site) for part in self._parts(wildcards.study).values()]
        return [*machines, self._lab.signal("plan", wildcards.study)]

    def prepare_inputs(self, wildcards: Any) -> Inputs:
        return [self._results.plan(wildcards.study), self._lab.signal("prepare", wildcards.study)]

    def measure_inputs(self, wildcards: Any) -> Inputs:
        """Only the kernels are held against the bandwidth, so other studies do not wait for it."""
        study, results = wildcards.study, self._results
        inputs: Inputs = [
            results.plan(study),
            results.prepared(study, wildcards.part),
            self._lab.signal("measure", study),
        ]
        if self._lab.definition(study).study.kernel:
            inputs.append(results.calibration(self._parts(study)[wildcards.part].site))
        return inputs

    def reduce_inputs(self, wildcards: Any) -> Inputs:
        study, results = wildcards.study, self._results
        if self._lab.frozen(study):
            return []
        parts = self._parts(study)
        manifests = [
            results.manifest(study, name, shard) for name, part in parts.items() for shard in part.shards
        ]
        return [results.plan(study), *(results.prepared(study, name) for name in parts), *manifests]

    def report_inputs(self, _: Any) -> Inputs:
        results, files = self._results, list[Path | str]([self._lab.signal("report")])
        for study in self._lab.reported:
            files += [results.summary(study), results.summary(study, "csv"), results.samples(study)]
            if self._lab.frozen(study):
                names = read_if_there(results.plan(study)).get("figures", ALWAYS)
            else:
                names = figures_of(self._lab.definition(study).study)
            files += [results.figure(study, name, ending) for name in names for ending in ("png", "svg")]
        return files

    def command(self, step: str) -> Callable[[Any], str]:
        """All but the log, which comes last."""

        def of(wildcards: Any) -> str:
            words = ["-m", "perflab.workflow", step, self._results.root, *self._arguments(step, wildcards)]
            return f"{python_command(self._lab.in_conda)} {shlex.join(map(str, words))}"

        return of

    def _arguments(self, step: str, wildcards: Any) -> list[object]:
        lab, study = self._lab, wildcards.get("study")
        match step:
            case "detect":
                return [wildcards.site, json.dumps(lab.jobs.request(wildcards.site))]
            case "calibrate":
                return [lab.cores, wildcards.site]
            case "plan":
                return [
                    study,
                    lab.definition(study).file,
                    json.dumps({p.node_type: p.site for p in self._parts(study).values()}),
                ]
            case "prepare":
                return [study, lab.cores, lab.invocation.surroundings[study], wildcards.part]
            case "measure":
                site = self._parts(study)[wildcards.part].site
                return [study, lab.cores, site, wildcards.part, wildcards.shard, lab.invocation.name]
            case "figure":
                known = lab.studies.get(study) if lab.has_config or not lab.frozen(study) else None
                return [
                    study,
                    wildcards.figure,
                    json.dumps(known and figures_of(known.study).get(wildcards.figure, {})),
                ]
        return [study] if study else [*lab.reported]

    def assembly_command(self, wildcards: Any) -> str:
        with errors_end_the_run():
            kernel = self._lab.definition(wildcards.study).study.declaration
            if not kernel or not kernel.assembly:
                raise LabError(f"{wildcards.study} is no study of a kernel that lists its assembly")
        return f"{python_command(self._lab.in_conda)} -m perflab.kernels.assembly {kernel.name} {wildcards.variant}"

    def environment(self, wildcards: Any) -> str:
        return str(environment_of(self._lab.definition(wildcards.study), self._lab.environments))

    def on_a_node(self, alone: bool = True) -> dict[str, Callable[[Any], Any]]:
        """The resources of a rule that runs where the measurements do.

        Those that no study sets are left to Snakemake's --default-resources.
        """
        lab = self._lab

        def value(name: str) -> Callable[[Any], Any]:
            def of(wildcards: Any) -> Any:
                if not lab.invocation.on_slurm:
                    return None
                study = wildcards.get("study")
                allocation = (
                    self._parts(study)[wildcards.part].allocation if study else lab.jobs.sites[wildcards.site]
                )
                return allocation.resources()[name]

            return of

        possible = (
            Allocation(d.study.slurm).of_type("".join(d.study.given("node_type")))
            for d in lab.studies.values()
        )
        names = {
            name
            for allocation in possible
            for name, given in allocation.resources().items()
            if given is not None
        }
        resources = {name: value(name) for name in sorted(names)}
        # Snakemake's default of a gigabyte would be the limit of a cluster's job.
        return resources | {
            "mem_mb": lambda _: 0,
            "machine": lambda _: WHOLE_MACHINE if alone and not lab.invocation.on_slurm else 1,
        }
