"""How the studies are cut into jobs: by node type and shard on a cluster, and not at all on one machine."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from perflab.store.layout import Results, suffix
from perflab.study.config import Definition
from perflab.workflow.cluster import Allocation

WHOLE_MACHINE = 1_000_000  # units of the resource `machine`, of which a job that is not timed takes one


@dataclass(frozen=True)
class Part:
    """A study's points of one node type, and the jobs that measure them."""

    node_type: str
    site: str
    allocation: Allocation
    shards: list[str]


@dataclass(frozen=True)
class Jobs:
    """The jobs of all studies in one call of Snakemake."""

    studies: dict[str, Definition]
    on_slurm: bool
    conda: str  # a digest of the environment that detects the machine, if conda is used

    def parts(self, study: str) -> dict[str, Part]:
        """Returns a study's parts by name. The first study's site has the empty name, and so machine.json."""
        first = next(iter(self._allocations(next(iter(self.studies))).values())).site
        count = self.studies[study].study.shards if self.on_slurm else 1
        shards = [f".{index}" for index in range(count)] if count > 1 else [""]
        return {
            suffix(name): Part(
                name,
                (allocation.site or "-default") if self.on_slurm and allocation.site != first else "",
                allocation,
                shards,
            )
            for name, allocation in self._allocations(study).items()
        }

    def manifests(self, results: Results, study: str) -> list[Path]:
        parts = self.parts(study).items()
        return [results.manifest(study, name, shard) for name, part in parts for shard in part.shards]

    def _allocations(self, name: str) -> dict[str, Allocation]:
        study = self.studies[name].study
        whole = Allocation(study.slurm, max(int(text or 1) for text in study.given("nodes")))
        return {
            node_type: whole.of_type(node_type)
            for node_type in (study.given("node_type") if self.on_slurm else [""])
        }

    @cached_property
    def sites(self) -> dict[str, Allocation]:
        """One node of each, with the account and the time of the first study that uses it."""
        parts = (part for study in reversed(self.studies) for part in self.parts(study).values())
        return {part.site: replace(part.allocation, nodes=1) for part in parts}

    def request(self, site: str) -> dict[str, Any]:
        """Returns what a machine's record must have been made for, beyond being this machine's."""
        return ({"slurm": self.sites[site].hardware} if self.on_slurm else {}) | (
            {"conda": self.conda} if self.conda else {}
        )
