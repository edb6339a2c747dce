"""The files that set the rules going.

Snakemake judges by dates, and cannot know what a result depends on. So each study has a request: a short text that
says why it has to run. It is rewritten when there is work to do, and is otherwise older than the results.
"""

import itertools
import logging
import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from perflab import lab
from perflab.files import digest, file_digest, read_if_there, replacing
from perflab.hardware.record import detect
from perflab.lab import calibration
from perflab.lab.freshness import reasons_to_run
from perflab.launch.invocation import inherited_environment
from perflab.prepare.variables import lasting
from perflab.report.contents import missing_figures
from perflab.store.layout import Results
from perflab.store.ownership import REQUEST_MARK, require_own_files
from perflab.study.names import listed
from perflab.workflow.environments import environment_of
from perflab.workflow.jobs import Jobs

_MAX_REASONS = 20


@dataclass(frozen=True)
class Request:
    path: Path
    subject: str
    reasons: list[str]
    facts: str = ""  # a line that a later run compares, to see whether it would ask for the same
    is_announced: bool = False

    def write(self) -> None:
        when = datetime.now(UTC).isoformat(sep=" ", timespec="milliseconds")
        lines = [
            f"At {when}, {self.subject} was due because:",
            *(f"- {reason}" for reason in self.reasons),
            "",
        ]
        with replacing(self.path) as scratch:
            text = "\n".join([*lines, *filter(None, [self.facts]), REQUEST_MARK, ""])
            scratch.write_text(text, encoding="utf-8", errors="backslashreplace")
        if self.is_announced:
            logging.getLogger("perflab").info(f"{self.subject} is due: {listed(self.reasons)}")


def _request(
    path: Path, subject: str, reasons: Iterable[str], facts: str = "", otherwise: str = ""
) -> Request:
    """`otherwise` is the reason if there is no other, but the facts are not those of the last request."""
    unique: dict[str, None] = {}
    for reason in itertools.takewhile(lambda _: len(unique) < _MAX_REASONS, filter(None, reasons)):
        unique[reason] = None
    if not unique and not path.exists():
        unique["there was no request"] = None
    elif not unique and facts and facts not in path.read_text(encoding="utf-8").splitlines():
        unique[otherwise] = None
    return Request(path, subject, [*unique], facts, is_announced=bool(path.name == "request.txt"))


@dataclass(frozen=True)
class Requests:
    results: Results
    jobs: Jobs
    cores: int
    environments: Path | None  # the folder of the conda environments, if they are used

    def due(self, studies: list[str], reported: list[str]) -> list[Request]:
        """Returns the requests to write. A mistake in a study ends the run here, before anything has started."""
        require_own_files(self.results, studies)
        machines = {site: self._expected_machine(site) for site in self.jobs.sites}
        requests = [
            request for site in machines if studies for request in self._of_machine(site, machines[site])
        ]
        requests += [self._of_study(study, machines) for study in studies]
        missing = (
            f"{path} is missing" for study in reported for path in missing_figures(self.results, study)
        )
        facts = f"It shows the studies {', '.join(reported)}."
        requests.append(
            _request(
                self.results.shared_request("report"), "the report", missing, facts, "it showed other studies"
            )
        )
        return [request for request in requests if request.reasons]

    def _expected_machine(self, site: str) -> dict[str, Any]:
        """Returns what `detect` would write, as far as that can be told from here. It is empty if it cannot."""
        stored, request = read_if_there(self.results.machine(site)), self.jobs.request(site)
        kept = stored if stored.get("request") == request else {}
        if "slurm" in request:
            return kept
        # Under conda, these are the environment's to tell.
        theirs = {name: kept[name] for name in ("software", "gpu_details") if name in kept}
        return detect() | theirs | ({"request": request} if request else {})

    def _of_machine(self, site: str, machine: dict[str, Any]) -> Iterator[Request]:
        results = self.results
        is_recorded = machine and read_if_there(results.machine(site)) == machine
        reasons = [] if is_recorded else ["this machine has not been recorded as it is now"]
        yield _request(results.shared_request(f"machine{site}"), "the machine's record", reasons)
        reasons = [calibration.reason_to_repeat(results, site, machine, self.cores)]
        request = _request(results.shared_request(f"calibration{site}"), "the calibration", reasons)
        if (
            results.calibration(site).exists() or not request.path.exists()
        ):  # otherwise it is still unanswered
            yield request

    def _of_study(self, study: str, machines: dict[str, dict[str, Any]]) -> Request:
        definition, parts = self.jobs.studies[study], self.jobs.parts(study).values()
        definition.check_files()
        records = {part.node_type: machines[part.site] for part in parts}
        manifests = self.jobs.manifests(self.results, study)
        reasons = reasons_to_run(definition, self.results, [*records.values()], manifests, self.cores)
        request = _request(
            self.results.request(study),
            study,
            reasons,
            self._surroundings(study),
            "its jobs would get other variables or another environment",
        )
        if request.reasons and all(records.values()):
            lab.plan(definition, records)
        for part in parts if request.reasons and self.jobs.on_slurm else ():
            part.allocation.require_possible(f"{definition.file}: studies.{study}")
        return request

    def _surroundings(self, study: str) -> str:
        """On a cluster or under conda, only a job can tell which variables matter, so any change asks one."""
        if not self.jobs.on_slurm and not self.environments:
            return ""
        file = self.environments and environment_of(self.jobs.studies[study], self.environments)
        found = (
            lasting(inherited_environment()),
            os.environ.get("PATH"),
            sys.prefix,
            file and file_digest(file),
        )
        return f"Its jobs' variables and environment have the digest {digest(found)}."
