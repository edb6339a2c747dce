"""Gives each GPU, or each rank without one, its nearest working NIC."""

from __future__ import annotations

from perflab.binding.request import Request
from perflab.hardware.machine import Machine, Nic, Site, nic_order


def choose_nics(machine: Machine, request: Request, users: list[Site]) -> list[Nic | None]:
    active = [nic for nic in machine.nics if nic.active]
    nics = [
        nic for nic in active if nic.fabric != "ethernet"
    ] or active  # beside a fabric, Ethernet is for service
    if request.nic_count is not None:  # binder.sh's way to name NICs that cannot be seen
        unseen = (
            Nic(f"mlx5_{k}", 1, "infiniband", True, Site("", (), (), ()))
            for k in range(min(request.nic_count, 256))
        )
        nics = nics[: request.nic_count] if machine.nics else list(unseen)
    if not nics:
        return [None] * len(users)
    dealt = _deal(nics, users)
    used = sorted(set(dealt), key=nic_order)
    if request.nic_limit and request.nic_limit < len(used):
        dealt = _deal([used[k * len(used) // request.nic_limit] for k in range(request.nic_limit)], users)
    return [*dealt]


def _nearness(one: Site, other: Site) -> tuple[int, bool, bool]:
    """PCI bridges in common, then the NUMA node, then the socket."""
    shared = sum(a == b for a, b in zip(one.bridges, other.bridges, strict=False))
    return shared, bool({*one.nodes} & {*other.nodes}), bool({*one.sockets} & {*other.sockets})


def _deal(nics: list[Nic], users: list[Site]) -> list[Nic]:
    """Equally near NICs take turns. Users that are closest to a NIC choose first."""
    load, dealt = dict.fromkeys(nics, 0), {}
    closest = [max(_nearness(user, nic.site) for nic in nics) for user in users]
    for k in sorted(range(len(users)), key=lambda k: closest[k][1:], reverse=True):
        dealt[k] = min(
            (nic for nic in nics if _nearness(users[k], nic.site) == closest[k]), key=load.__getitem__
        )
        load[dealt[k]] += 1
    return [dealt[k] for k in range(len(users))]
