"""How the studies are cut into jobs: by node type and shard on a cluster, and not at all on one machine."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from perflab.store.layout import suffix
from perflab.study.config import Definition
from perflab.workflow.cluster import Allocation


@dataclass(frozen=True)
class Part:
    node_type: str
    site: str
    allocation: Allocation
    shards: list[str]


@dataclass(frozen=True)
class Jobs:
    studies: dict[str, Definition]
    on_slurm: bool
    conda: str  # a digest of the environment that detects the machine, if conda is used

    def parts(self, study: str) -> dict[str, Part]:
        """By name. The first study's site has the empty name, and so machine.json."""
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
        """What a machine's record must have been made for, beyond being this machine's."""
        return ({"slurm": self.sites[site].hardware} if self.on_slurm else {}) | (
            {"conda": self.conda} if self.conda else {}
        )
