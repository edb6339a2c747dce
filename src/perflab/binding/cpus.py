"""Placements for work that uses no GPU."""

from perflab.hardware.machine import Core, Machine

POLICIES = "compact", "spread", "none"


def place(machine: Machine, ranks: int, threads: int, policy: str) -> list[list[int]]:
    """Each rank's CPUs, in thread order. There must be `ranks * threads` of them.

    Threads get a core each while there are enough, and only then share cores.
    """
    if policy == "none":
        return [machine.cpus] * ranks
    cores = _choose(machine, min(ranks * threads, len(machine.cores)), policy)
    slots = sorted((depth, k, cpu) for k, core in enumerate(cores) for depth, cpu in enumerate(core.cpus))
    cpus = [cpu for _, cpu in sorted((k, cpu) for _, k, cpu in slots[: ranks * threads])]
    return [cpus[rank * threads : (rank + 1) * threads] for rank in range(ranks)]


def _choose(machine: Machine, count: int, policy: str) -> list[Core]:
    if policy == "compact":
        return list(machine.cores[:count])
    domains: dict[tuple[int, int], list[Core]] = {}
    for core in machine.cores:
        domains.setdefault((core.socket, core.node), []).append(core)
    # Cores are dealt to the sockets in turn, and within a socket to its NUMA nodes.
    turns = sorted(
        (depth, sum(other[0] == domain[0] and other < domain for other in domains), domain)
        for domain, cores in domains.items()
        for depth in range(len(cores))
    )
    dealt = [domain for *_, domain in turns[:count]]
    return [
        cores[k * len(cores) // share]  # far apart, to share as few caches as possible
        for domain, cores in domains.items()
        for share in [dealt.count(domain)]
        for k in range(share)
    ]
