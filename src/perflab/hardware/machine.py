"""The part of a computer that this process may use."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Core:
    cpus: tuple[int, ...]  # its usable hardware threads
    socket: int
    node: int


@dataclass(frozen=True)
class Cache:
    level: int
    size: int  # bytes in one instance
    cores: int  # physical cores that share one instance


@dataclass(frozen=True)
class Machine:
    model: str
    architecture: str
    vector_bits: int
    cores: tuple[Core, ...]  # by socket, NUMA node and first CPU
    caches: tuple[Cache, ...]
    memory: int  # bytes, within the cgroup's limit
    cpu_quota: float | None  # CPUs' worth of time that the cgroup grants

    @property
    def cpus(self) -> list[int]:
        return sorted(cpu for core in self.cores for cpu in core.cpus)

    @property
    def sockets(self) -> list[int]:
        return sorted({core.socket for core in self.cores})

    @property
    def nodes(self) -> list[int]:
        return sorted({core.node for core in self.cores})

    @property
    def usable_cpus(self) -> int:
        """How many threads can run at once without being throttled."""
        granted = len(self.cpus) if self.cpu_quota is None else max(1, int(self.cpu_quota))
        return min(len(self.cpus), granted)

    @property
    def usable_cores(self) -> int:
        return min(len(self.cores), self.usable_cpus)

    def cache(self, level: int) -> Cache:
        """That level, or the last one if there are fewer."""
        return [cache for cache in self.caches if cache.level <= level][-1]

    def facts(self) -> dict[str, Any]:
        """What a study's expressions see as `machine`."""
        return {
            "model": self.model,
            "cores": self.usable_cores,
            "cpus": self.usable_cpus,
            "sockets": len(self.sockets),
            "numa_nodes": len(self.nodes),
            "smt": max(len(core.cpus) for core in self.cores),
            "memory": self.memory,
            "vector_bits": self.vector_bits,
            **{f"l{level}": self.cache(level).size for level in (1, 2, 3)},
        }

    @staticmethod
    def from_json(record: Mapping[str, Any]) -> "Machine":
        cores = tuple(Core(tuple(core["cpus"]), core["socket"], core["node"]) for core in record["cores"])
        caches = tuple(Cache(**cache) for cache in record["caches"])
        return Machine(**{**record, "cores": cores, "caches": caches})


def parse_list(text: str) -> list[int]:
    """The kernel's list format: `0-3,8`."""
    spans = (part.partition("-") for part in text.strip().split(",") if part)
    return [number for first, _, last in spans for number in range(int(first), int(last or first) + 1)]


def format_list(numbers: Iterable[int]) -> str:
    spans: list[list[int]] = []
    for number in sorted(numbers):
        if spans and spans[-1][1] == number - 1:
            spans[-1][1] = number
        else:
            spans.append([number, number])
    return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in spans)
