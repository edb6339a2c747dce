"""Divides a node's cores among slots: one for each rank that a full node would have."""

from __future__ import annotations

from perflab.hardware.machine import Core, Site

Domain = tuple[int, int]  # a socket and a NUMA node


class Pool:
    """Cores that some slots share equally."""

    def __init__(self, cores: list[Core], slots: list[int]) -> None:
        self.cores, self.slots = cores, slots


def _domains(cores: list[Core]) -> dict[Domain, list[Core]]:
    domains: dict[Domain, list[Core]] = {}
    for core in cores:
        domains.setdefault((core.socket, core.node), []).append(core)
    return dict(sorted(domains.items()))


def without_gpus(cores: list[Core], ranks: int) -> list[Pool]:
    """The ranks divide the NUMA nodes, and then the cores."""
    domains = list(_domains(cores).values())
    if ranks <= len(domains):
        spans = (domains[len(domains) * k // ranks : len(domains) * (k + 1) // ranks] for k in range(ranks))
        return [Pool([core for domain in span for core in domain], [rank]) for rank, span in enumerate(spans)]
    counts = [1] * len(domains)
    for _ in range(ranks - len(domains)):  # each further rank goes where it gets most
        counts[max(range(len(domains)), key=lambda k: len(domains[k]) / (counts[k] + 1))] += 1
    slots = iter(range(ranks))
    return [
        Pool(domain, [next(slots) for _ in range(count)])
        for domain, count in zip(domains, counts, strict=True)
    ]


def near_gpus(
    cores: list[Core], used: list[Site], others: list[Site], each: int, spare_nodes: bool
) -> list[Pool]:
    """`each` slots for every used GPU, on its NUMA node. There must be a core for every slot."""
    domains = _domains(cores)
    pools = {domain: Pool(list(own), []) for domain, own in domains.items()}
    homes = _homes(list(domains), used)
    for gpu, home in enumerate(homes):
        pools[home].slots += range(gpu * each, (gpu + 1) * each)
    # A GPU that is merely hidden keeps its node, and its part of the spare ones, for whoever uses it.
    pinned = {
        domain for site in others if len(site.nodes) == 1 for domain in domains if domain[1] in site.nodes
    }
    for socket in {socket for socket, _ in domains} if spare_nodes else ():
        descending = [domain for domain in reversed(domains) if domain[0] == socket]
        takers = [domain for domain in descending if domain in {*homes, *pinned}]
        for turn, spare in enumerate(domain for domain in descending if takers and domain not in takers):
            pools[takers[turn % len(takers)]].cores += pools.pop(spare).cores
    for (socket, _), pool in pools.items():
        while len(pool.slots) > len(pool.cores):  # better a distant core than none
            roomy = (item for item in pools.items() if len(item[1].slots) < len(item[1].cores))
            _, other = max(
                roomy, key=lambda item: (item[0][0] == socket, len(item[1].cores) / (len(item[1].slots) + 1))
            )
            other.slots.append(pool.slots.pop())
    return [Pool(pool.cores, sorted(pool.slots)) for pool in pools.values() if pool.slots]


def _homes(domains: list[Domain], sites: list[Site]) -> list[Domain]:
    """GPUs that are equally near several domains are dealt over them."""
    candidates = [
        [
            domain
            for domain in domains
            if domain[1] in site.nodes and domain[0] in (site.sockets or domain[:1])
        ]
        or [domain for domain in domains if domain[0] in site.sockets]
        or domains
        for site in sites
    ]
    return [
        near[candidates[:k].count(near) * len(near) // candidates.count(near)]
        for k, near in enumerate(candidates)
    ]


def take(pool: Pool, place: int, threads: int | None, smt: bool, packed: bool) -> list[tuple[Core, int]]:
    """The CPUs of a pool's slot, each with its core. Fewer than `threads` if its share has no more."""
    size = len(pool.cores) // len(pool.slots)
    if packed and threads:
        size = min(size, threads)
    share = pool.cores[place * size : (place + 1) * size]
    chosen: list[tuple[Core, int]] = []
    for depth in range(
        max(len(core.cpus) for core in share) if smt else 1
    ):  # a core each, before any sibling
        level = [(core, core.cpus[depth]) for core in share if depth < len(core.cpus)]
        count = min(len(level), threads - len(chosen)) if threads else len(level)
        chosen += level[:count] if packed else [level[k * len(level) // count] for k in range(count)]
    return chosen
