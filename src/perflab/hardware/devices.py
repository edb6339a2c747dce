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


def _known_to_drivers(root: str) -> dict[str, tuple[str, str]]:
    """Each GPU's UUID and device file, by PCI address, in the order in which its runtime counts."""
    known = {}
    for address in entries(root + _NVIDIA):
        info = fields(read(f"{root}{_NVIDIA}/{address}/information"))
        known[address.lower()] = info.get("GPU UUID", ""), f"{root}/dev/nvidia{info.get('Device Minor', '')}"
    for node in sorted(entries(root + _AMD), key=int):
        info = fields(read(f"{root}{_AMD}/{node}/properties"), " ")
        if int(info.get("simd_count", 0)):
            place = int(info["location_id"])
            address = f"{int(info.get('domain', 0)):04x}:{place >> 8:02x}:{place >> 3 & 31:02x}.{place & 7}"
            uuid = f"GPU-{int(info['unique_id']):016x}" if "unique_id" in info else ""
            known[address] = uuid, f"{root}/dev/dri/renderD{info['drm_render_minor']}"
    return known


def _gpus(root: str, cores: list[Core]) -> tuple[Gpu, ...]:
    known, found = _known_to_drivers(root), {}
    for address in entries(root + _PCI):
        pci_class = int(read(f"{root}{_PCI}/{address}/class") or "0", 16) >> 8
        if pci_class >> 8 in (0x03, 0x12):
            vendor_id = int(read(f"{root}{_PCI}/{address}/vendor") or "0", 16)
            if vendor := gpu_vendor(pci_class, vendor_id, address in known):
                found[address] = vendor
    # A job's cgroup closes the device files of other jobs' GPUs, and the runtime then does not count them.
    # A driver that has made no files yet hides nothing, and without a driver there is only the PCI order.
    driven = {vendor for address, vendor in found.items() if address in known}
    with_files = {
        vendor for address, vendor in found.items() if address in known and os.path.exists(known[address][1])
    }
    gpus: list[Gpu] = []
    for address in [
        *(address for address in known if address in found),
        *sorted(found.keys() - known.keys()),
    ]:
        vendor, (uuid, file) = found[address], known.get(address, ("", ""))
        usable = (
            os.access(file, os.R_OK) if vendor in with_files else address in known or vendor not in driven
        )
        number = sum(gpu.vendor == vendor and gpu.number is not None for gpu in gpus) if usable else None
        gpus.append(Gpu(vendor, number, uuid, _site(f"{root}{_PCI}/{address}", cores)))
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
