"""Reads a Machine from /sys and /proc. `root` is the folder that holds them: empty for this machine."""

from __future__ import annotations

import os

from perflab.hardware.attributes import entries, fields, read
from perflab.hardware.devices import read_devices
from perflab.hardware.machine import NO_NODE, Core, Machine, core_order, parse_list, slow_cpus

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection

CPUS = "/sys/devices/system/cpu"
_NODES = "/sys/devices/system/node"


def cpuset_cpus() -> set[int]:
    """All that this process could bind itself to. A launcher may have narrowed its mask before it started."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, parse_list(read(f"{CPUS}/possible")) or before)
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, before)
    return allowed


def read_topology(root: str, allowed: Collection[int] = (), allowed_nodes: Collection[int] = ()) -> Machine:
    """Cores, memory nodes and devices, cut down to what is allowed; nothing given allows all."""
    online = set(parse_list(read(f"{root}{CPUS}/online")) or allowed)
    node_cpus = {
        int(name[4:]): parse_list(read(f"{root}{_NODES}/{name}/cpulist"))
        for name in entries(root + _NODES)
        if name[:4] == "node" and name[4:].isdigit()
    } or {0: sorted(online)}
    cores = _cores(root, online, {cpu: node for node, cpus in node_cpus.items() for cpu in cpus})
    with_memory = read(f"{root}{_NODES}/has_memory")
    allowed_nodes = allowed_nodes or parse_list(
        fields(read(f"{root}/proc/self/status")).get("Mems_allowed_list", "")
    )
    # A node without CPUs is a GPU's memory, HBM or an expander: never a place for a rank's heap.
    memory = (
        {core.node for core in cores}
        & {*(parse_list(with_memory) or node_cpus)}
        & {*(allowed_nodes or node_cpus)}
    )
    usable = (
        core._replace(cpus=tuple(cpu for cpu in core.cpus if cpu in (allowed or online))) for core in cores
    )
    kept = tuple(sorted((core for core in usable if core.cpus), key=core_order))
    return Machine(kept, tuple(sorted(memory)), *read_devices(root, cores))


def _cores(root: str, online: set[int], nodes: dict[int, int]) -> list[Core]:
    cores, speeds, seen = [], {}, set()
    speed_files = [
        f for f in ("cpu_capacity", "cpufreq/cpuinfo_max_freq") if read(f"{root}{CPUS}/cpu{min(online)}/{f}")
    ]
    for cpu in sorted(online):
        if cpu not in seen:
            folder = f"{root}{CPUS}/cpu{cpu}"
            threads = online & {cpu, *parse_list(read(f"{folder}/topology/thread_siblings_list"))}
            seen |= threads
            socket = int(read(f"{folder}/topology/physical_package_id") or 0)
            cores.append(Core(tuple(sorted(threads)), socket, nodes.get(cpu, NO_NODE)))
            speeds[cpu] = [int(read(f"{folder}/{name}") or 0) for name in speed_files]
    slow = set(parse_list(read(f"{root}/sys/devices/cpu_atom/cpus")))
    for place in range(len(speed_files)):
        slow = slow or slow_cpus({cpu: speed[place] for cpu, speed in speeds.items() if speed[place]})
    return [core._replace(efficient=core.cpus[0] in slow) for core in cores]
