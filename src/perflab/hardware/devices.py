"""GPUs and network adapters, from /sys and /proc."""

from __future__ import annotations

import os

from perflab.hardware.attributes import entries, fields, read
from perflab.hardware.machine import NO_NODE, Core, Gpu, Nic, Site, gpu_vendor, nic_order, parse_list

_PCI = "/sys/bus/pci/devices"
_NVIDIA = "/proc/driver/nvidia/gpus"
_AMD = "/sys/class/kfd/kfd/topology/nodes"


def read_devices(root: str, cores: list[Core]) -> tuple[tuple[Gpu, ...], tuple[Nic, ...]]:
    return _gpus(root, cores), tuple(sorted(_nics(root, cores), key=nic_order))


def _site(device: str, cores: list[Core]) -> Site:
    path = [part for part in os.path.realpath(device).split("/") if ":" in part]
    local = set(parse_list(read(f"{device}/local_cpulist")))
    near = [core for core in cores if core.cpus[0] in local]
    sockets, nodes = {core.socket for core in near}, {core.node for core in near} - {NO_NODE}
    return Site("".join(path[-1:]), tuple(path[:-1]), tuple(sorted(sockets)), tuple(sorted(nodes)))


def _known_to_drivers(root: str, cards: dict[str, tuple[int, int]]) -> list[tuple[str, str, str]]:
    """Each GPU's card, UUID and device file, in the order in which its runtime counts."""
    known = []
    for address in entries(root + _NVIDIA):
        info = fields(read(f"{root}{_NVIDIA}/{address}/information"))
        file = f"{root}/dev/nvidia{info.get('Device Minor', '')}"
        known.append((address.lower(), info.get("GPU UUID", ""), file))
    for node in sorted(entries(root + _AMD), key=int):
        info = fields(read(f"{root}{_AMD}/{node}/properties"), " ")
        if int(info.get("simd_count", 0)):
            # Each partition of a card is a node. The driver adds its index to the card's PCI function, or in
            # some versions puts it above the 16 bits of the address.
            place = int(info["location_id"])
            device = f"{int(info.get('domain', 0)):04x}:{place >> 8 & 255:02x}:{place >> 3 & 31:02x}"
            addresses = (f"{device}.{function}" for function in range(place & 7, -1, -1))
            uuid = f"GPU-{int(info['unique_id']):016x}" if "unique_id" in info else ""
            file = f"{root}/dev/dri/renderD{info['drm_render_minor']}"
            known.append((next(filter(cards.__contains__, addresses), ""), uuid, file))
    return known


def _gpus(root: str, cores: list[Core]) -> tuple[Gpu, ...]:
    cards = {}  # the class and the vendor of each display controller and accelerator
    for address in entries(root + _PCI):
        pci_class = int(read(f"{root}{_PCI}/{address}/class") or "0", 16) >> 8
        if pci_class >> 8 in (0x03, 0x12):
            cards[address] = pci_class, int(read(f"{root}{_PCI}/{address}/vendor") or "0", 16)
    known = _known_to_drivers(root, cards)
    computing = {address for address, _, _ in known}
    found = {a: vendor for a, identity in cards.items() if (vendor := gpu_vendor(*identity, a in computing))}
    known = [entry for entry in known if entry[0] in found]
    # A job's cgroup closes the device files of other jobs' GPUs, and the runtime then does not count them.
    # A driver that has made no files yet hides nothing, and without a driver there is only the PCI order.
    driven = {found[address] for address, _, _ in known}
    with_files = {found[address] for address, _, file in known if os.path.exists(file)}
    gpus: list[Gpu] = []
    listed = [*known, *((address, "", "") for address in sorted(found.keys() - computing))]
    for place, (address, uuid, file) in enumerate(listed):
        vendor = found[address]
        usable = os.access(file, os.R_OK) if vendor in with_files else bool(file) or vendor not in driven
        number = sum(gpu.vendor == vendor and gpu.number is not None for gpu in gpus) if usable else None
        partition = sum(earlier[0] == address for earlier in listed[:place])
        site = _site(f"{root}{_PCI}/{address}", cores).of_partition(partition)
        gpus.append(Gpu(vendor, number, uuid, site))
    return tuple(gpus)


def _nics(root: str, cores: list[Core]) -> list[Nic]:
    nics = []
    for name in entries(f"{root}/sys/class/infiniband"):
        folder = f"{root}/sys/class/infiniband/{name}"
        for port in entries(f"{folder}/ports"):
            fabric = "ethernet" if read(f"{folder}/ports/{port}/link_layer") == "Ethernet" else "infiniband"
            active = read(f"{folder}/ports/{port}/state")[:1] in ("4", "5")
            nics.append(Nic(name, int(port), fabric, active, _site(f"{folder}/device", cores)))
    for name in entries(f"{root}/sys/class/cxi"):
        device = f"{root}/sys/class/cxi/{name}/device"
        active = all(read(f"{device}/net/{link}/operstate") != "down" for link in entries(f"{device}/net"))
        nics.append(Nic(name, 1, "slingshot", active, _site(device, cores)))
    return nics
