"""The part of a computer that this process may use."""

from __future__ import annotations

from perflab.hardware.frozen import NamedTuple

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from typing import Any

NO_NODE = -1


class Core(NamedTuple):
    cpus: tuple[int, ...]  # its usable hardware threads
    socket: int
    node: int
    efficient: bool = False  # one of a hybrid processor's slow cores


class Cache(NamedTuple):
    level: int
    size: int  # bytes in one instance
    cores: int  # physical cores that share one instance


class Site(NamedTuple):
    """Where a PCI device is. It may be near several sockets and nodes, or, if that is unknown, near none."""

    address: str
    bridges: tuple[str, ...]  # from the host bridge down
    sockets: tuple[int, ...]
    nodes: tuple[int, ...]

    def of_partition(self, index: int) -> Site:
        """A partition is where its card is. As in AMD's tools, its index stands in the address as a PCI function."""
        device, dot, function = self.address.rpartition(".")
        return self._replace(address=f"{device}.{int(function) + index}") if dot else self


class Gpu(NamedTuple):
    """A whole card, or one partition of a card that is split into several GPUs."""

    vendor: str  # nvidia or amd
    number: int | None  # as its runtime counts; None if this process cannot use it
    uuid: str
    site: Site


class Nic(NamedTuple):
    name: str
    port: int
    fabric: str  # infiniband, which includes Omni-Path; ethernet; or slingshot
    active: bool
    site: Site


class Machine(NamedTuple):
    cores: tuple[Core, ...]  # in `core_order`
    memory_nodes: tuple[int, ...] = ()  # those with host memory that may be used
    gpus: tuple[Gpu, ...] = ()
    nics: tuple[Nic, ...] = ()
    model: str = ""
    architecture: str = ""
    vector_bits: int = 128
    caches: tuple[Cache, ...] = ()
    memory: int = 0  # bytes, within the cgroup's limit
    cpu_quota: float | None = None  # CPUs' worth of time that the cgroup grants

    @property
    def cpus(self) -> list[int]:
        return sorted(cpu for core in self.cores for cpu in core.cpus)

    @property
    def sockets(self) -> list[int]:
        return sorted({core.socket for core in self.cores})

    @property
    def nodes(self) -> list[int]:
        """Those with cores."""
        return sorted({core.node for core in self.cores} - {NO_NODE})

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
            "gpus": sum(gpu.number is not None for gpu in self.gpus),
            "memory": self.memory,
            "vector_bits": self.vector_bits,
            **{f"l{level}": self.cache(level).size for level in (1, 2, 3)},
        }

    @staticmethod
    def from_json(record: Mapping[str, Any]) -> Machine:
        def rebuilt(kind: Any, fields: Mapping[str, Any]) -> Any:
            values = {
                name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()
            }
            return kind(**values | ({"site": rebuilt(Site, fields["site"])} if "site" in fields else {}))

        parts = {"cores": Core, "caches": Cache, "gpus": Gpu, "nics": Nic}
        lists = {name: [rebuilt(kind, item) for item in record[name]] for name, kind in parts.items()}
        machine: Machine = rebuilt(Machine, {**record, **lists})
        return machine


def to_json(value: Any) -> Any:
    if hasattr(value, "_fields"):
        return {name: to_json(field) for name, field in value._asdict().items()}
    return [to_json(item) for item in value] if isinstance(value, tuple) else value


def core_order(core: Core) -> tuple[bool, int, int, tuple[int, ...]]:
    return core.efficient, core.socket, core.node, core.cpus


def slow_cpus(speeds: Mapping[int, int]) -> set[int]:
    """From each CPU's capacity or highest clock. Favoured cores of one kind differ by less than 15%."""
    fastest = max(speeds.values(), default=0)
    return {cpu for cpu, speed in speeds.items() if speed < 0.85 * fastest}


def gpu_vendor(pci_class: int, vendor: int, computes: bool) -> str | None:
    """A server's VGA chip may be AMD's too, so such a card counts only if a compute runtime knows it."""
    if vendor == 0x10DE and pci_class in (0x0300, 0x0302):
        return "nvidia"
    is_accelerator = pci_class in (0x0380, 0x1200) or (pci_class in (0x0300, 0x0302) and computes)
    return "amd" if vendor == 0x1002 and is_accelerator else None


def nic_order(nic: Nic) -> tuple[str, int, int]:
    """mlx5_2 comes before mlx5_10."""
    stem = nic.name.rstrip("0123456789")
    return stem, int(nic.name[len(stem) :] or 0), nic.port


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
