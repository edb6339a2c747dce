"""The rest of a Machine, which binding does not wait for: its model, vectors, caches and limits."""

import functools
import itertools
import os
from collections.abc import Collection

from perflab.hardware.attributes import entries, fields, read
from perflab.hardware.cgroup import cpu_quota, memory_limit
from perflab.hardware.machine import Cache, Machine, parse_list
from perflab.hardware.sysfs import CPUS, read_topology

# Some virtual machines describe no caches. Nothing that runs a lab has smaller ones than these.
_ASSUMED_CACHES = Cache(1, 32 << 10, 1), Cache(2, 512 << 10, 1)


@functools.cache
def this_machine() -> Machine:
    """Cut down to this process's affinity."""
    return read_machine("", os.sched_getaffinity(0))


def available_memory() -> int:
    """The bytes that can be taken now without swapping."""
    return min(this_machine().memory, int(fields(read("/proc/meminfo"))["MemAvailable"].split()[0]) << 10)


def cpu_info(root: str = "") -> dict[str, str]:
    """Of the first CPU. Reading on would make the kernel visit every one."""
    with open(f"{root}/proc/cpuinfo") as lines:
        return fields("".join(itertools.takewhile(str.strip, lines)))


def read_machine(root: str, allowed: Collection[int]) -> Machine:
    machine, info = read_topology(root, allowed), cpu_info(root)
    memory = int(fields(read(f"{root}/proc/meminfo"))["MemTotal"].split()[0]) << 10
    flags = info.get("flags", "").split()
    return machine._replace(
        model=_model(info),
        architecture=os.uname().machine,
        vector_bits=512 if "avx512f" in flags else 256 if "avx" in flags else 128,
        caches=_caches(f"{root}{CPUS}/cpu{machine.cores[0].cpus[0]}") or _ASSUMED_CACHES,
        memory=min(memory, memory_limit(root) or memory),
        cpu_quota=cpu_quota(root),
    )


def _model(info: dict[str, str]) -> str:
    if "CPU part" in info:
        return f"Arm implementer {info['CPU implementer']} part {info['CPU part']}"
    name = info.get("model name") or info.get("cpu", "unknown CPU")
    # Hypervisors give one name to several generations.
    return f"{name} (family {info['cpu family']}, model {info['model']})" if "cpu family" in info else name


def _caches(cpu: str) -> tuple[Cache, ...]:
    smt = max(1, len(parse_list(read(f"{cpu}/topology/thread_siblings_list"))))
    caches = []
    for index in (f"{cpu}/cache/{name}" for name in entries(f"{cpu}/cache")):
        size = read(f"{index}/size")
        if size and read(f"{index}/type") != "Instruction":
            sharers = len(parse_list(read(f"{index}/shared_cpu_list"))) // smt
            caches.append(Cache(int(read(f"{index}/level")), int(size.rstrip("K")) << 10, max(1, sharers)))
    return tuple(sorted(caches))
