"""Reads a Machine from /sys and /proc."""

import functools
import os
from collections.abc import Collection
from pathlib import Path

from perflab.hardware.cgroup import cpu_quota, memory_limit, read
from perflab.hardware.machine import Cache, Core, Machine, parse_list

CPU_FOLDER = "sys/devices/system/cpu"
# Some virtual machines describe no caches. Nothing that runs a lab has smaller ones than these.
_ASSUMED_CACHES = Cache(1, 32 << 10, 1), Cache(2, 512 << 10, 1)


@functools.cache
def this_machine() -> Machine:
    return read_machine(Path("/"), os.sched_getaffinity(0))


def read_machine(root: Path, allowed: Collection[int]) -> Machine:
    """The machine whose /sys and /proc lie under `root`, cut down to the `allowed` CPUs."""
    folder = root / CPU_FOLDER
    online = parse_list(read(folder / "online")) or allowed
    cores = _cores(root, set(allowed) & set(online))
    info = _fields(root / "proc/cpuinfo")
    memory = int(_fields(root / "proc/meminfo")["MemTotal"].split()[0]) << 10
    return Machine(
        model=_model(info),
        architecture=os.uname().machine,
        vector_bits=_vector_bits(info.get("flags", "").split()),
        cores=cores,
        caches=_caches(folder / f"cpu{cores[0].cpus[0]}") or _ASSUMED_CACHES,
        memory=min(memory, memory_limit(root) or memory),
        cpu_quota=cpu_quota(root),
    )


def _fields(path: Path) -> dict[str, str]:
    """The first paragraph of `name: value` lines. Reading on would make the kernel visit every CPU."""
    fields = {}
    with path.open() as lines:
        for line in lines:
            if not line.strip():
                break
            name, _, value = line.partition(":")
            fields[name.strip()] = value.strip()
    return fields


def _model(info: dict[str, str]) -> str:
    if "CPU part" in info:
        return f"Arm implementer {info['CPU implementer']} part {info['CPU part']}"
    name = info.get("model name") or info.get("cpu", "unknown CPU")
    # Hypervisors give one name to several generations.
    return f"{name} (family {info['cpu family']}, model {info['model']})" if "cpu family" in info else name


def _vector_bits(flags: Collection[str]) -> int:
    return 512 if "avx512f" in flags else 256 if "avx" in flags else 128


def _siblings(cpu: Path) -> list[int]:
    return parse_list(read(cpu / "topology/thread_siblings_list"))


def _cores(root: Path, usable: set[int]) -> tuple[Core, ...]:
    nodes = {
        cpu: int(node.name.removeprefix("node"))
        for node in root.glob("sys/devices/system/node/node[0-9]*")
        for cpu in parse_list(read(node / "cpulist"))
    }
    cores = set()
    for cpu in usable:
        folder = root / CPU_FOLDER / f"cpu{cpu}"
        threads = tuple(sorted(usable & {cpu, *_siblings(folder)}))
        cores.add(Core(threads, int(read(folder / "topology/physical_package_id") or 0), nodes.get(cpu, 0)))
    return tuple(sorted(cores, key=lambda core: (core.socket, core.node, core.cpus)))


def _caches(cpu: Path) -> tuple[Cache, ...]:
    smt = max(1, len(_siblings(cpu)))
    caches = []
    for index in cpu.glob("cache/index*"):
        size = read(index / "size")
        if size and read(index / "type") != "Instruction":
            sharers = len(parse_list(read(index / "shared_cpu_list"))) // smt
            caches.append(Cache(int(read(index / "level")), int(size.rstrip("K")) << 10, max(1, sharers)))
    return tuple(sorted(caches, key=lambda cache: cache.level))
