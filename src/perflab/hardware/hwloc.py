"""Reads a Machine from the XML of hwloc 1, 2 or 3, as `lstopo FILE.xml` writes it."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element, ParseError, parse

from perflab.hardware.machine import (
    NO_NODE,
    Core,
    Gpu,
    Machine,
    Nic,
    Site,
    core_order,
    gpu_vendor,
    nic_order,
    slow_cpus,
)

_MAX_CPUS = 1 << 16
_SLINGSHOT = (0x17DB, 0x0501), (0x1590, 0x0371)
# The names that runtimes give a GPU. The first that is there gives its number; CUDA's own order can vary.
_RUNTIMES = {"nvidia": (r"nvml(\d+)", r"cuda(\d+)"), "amd": (r"rsmi(\d+)", r"opencl\d+d(\d+)")}
Path = tuple[Element, ...]  # an object's ancestors, and itself last


def read_xml(path: str) -> Machine:
    """Raises ValueError, with the cause, for a file that is not a whole topology."""
    try:
        root = parse(path).getroot()
    except ParseError as error:
        raise ValueError(f"it is cut off, or is not XML: {error}") from None
    if root.tag != "topology" or (top := root.find("object")) is None:
        raise ValueError(f"it is not an hwloc topology: its root element is <{root.tag:.40}>")
    if (version := root.get("version", "1"))[:2].rstrip(".") not in ("1", "2", "3"):
        raise ValueError(f"hwloc's XML of version {version:.10} is not known; versions 1 to 3 are")
    try:
        return _Topology(root, top).machine()
    except (KeyError, IndexError, ValueError, RecursionError) as error:
        raise ValueError(f"it is not a valid hwloc topology ({type(error).__name__}: {error})") from None


def _walk(path: Path) -> Iterator[Path]:
    yield path
    for child in path[-1].findall("object"):
        yield from _walk((*path, child))


def _bits(text: str) -> set[int]:
    """32-bit words from the highest down, in which an empty one is zero and `0xf...f` is all that follow."""
    words = text.split(",")[::-1]
    endless = (
        set(range(32 * (len(words) - 1), _MAX_CPUS)) if words[-1] == "0xf...f" and words.pop() else set()
    )
    values = (int(word or "0", 16) for word in words)
    return endless | {
        32 * k + bit for k, word in enumerate(values) if word for bit in range(32) if word >> bit & 1
    }


def _info(element: Element) -> dict[str, str]:
    return {info.get("name", ""): info.get("value", "") for info in element.findall("info")}


def _numbered(devices: list[Element], runtime: str) -> list[tuple[int, Element]]:
    """The devices that this runtime has named, in the order of its numbers."""
    matches = ((re.fullmatch(runtime, device.get("name", "")), device) for device in devices)
    return sorted(((int(match[1]), device) for match, device in matches if match), key=lambda pair: pair[0])


def _uuid(devices: list[Element]) -> str:
    uuids = (info.get("NVIDIAUUID") or info.get("AMDUUID") for info in map(_info, devices))
    return next((f"GPU-{uuid.removeprefix('GPU-')}" for uuid in uuids if uuid), "")


class _Topology:
    def __init__(self, root: Element, top: Element) -> None:
        self._root, self._top = root, top
        self._paths: dict[str, list[Path]] = {}
        for path in _walk((top,)):
            self._paths.setdefault(path[-1].attrib["type"].replace("Socket", "Package"), []).append(path)
        # In hwloc 2, a GPU's memory and HBM are nodes with the same CPUs as ordinary memory.
        self._host_nodes = [n for n in self._all("NUMANode") if n.get("subtype", "DRAM") in ("DRAM", "SPM")]
        self._host_nodes += [n for n in self._all("NUMANode") if n.get("subtype") in ("HBM", "MCDRAM")]
        self._node_of: dict[int, int] = {}
        for node in sorted(
            self._host_nodes, key=lambda n: ("subtype" in n.attrib, len(_bits(n.get("cpuset", ""))))
        ):
            self._node_of = (
                dict.fromkeys(_bits(node.get("cpuset", "")), int(node.attrib["os_index"])) | self._node_of
            )
        self._socket_of = {
            cpu: int(package.get("os_index", number))
            for number, package in enumerate(self._all("Package"))
            for cpu in _bits(package.get("cpuset", ""))
        }

    def _all(self, kind: str) -> list[Element]:
        return [path[-1] for path in self._paths.get(kind, ())]

    def _allowed(self, *attributes: str) -> set[int]:
        limits = (_bits(self._top.attrib[name]) for name in attributes if name in self._top.attrib)
        return set(range(_MAX_CPUS)).intersection(*limits)

    def machine(self) -> Machine:
        if not (cores := self._cores()):
            raise ValueError("it has no usable CPU")
        sized = [node for node in self._host_nodes if int(node.get("local_memory", 0))] or self._host_nodes
        memory = {int(node.attrib["os_index"]) for node in sized} & {*self._node_of.values()}
        memory = memory & self._allowed("allowed_nodeset") if self._host_nodes else {0}
        models = (_info(package).get("CPUModel", "") for package in self._all("Package"))
        return Machine(cores, tuple(sorted(memory)), self._gpus(), self._nics(), next(models, ""))

    def _cores(self) -> tuple[Core, ...]:
        allowed, slow = self._allowed("allowed_cpuset", "online_cpuset"), self._slow_cpus()
        threads: dict[Element, list[int]] = {}
        for path in self._paths.get("PU", ()):
            if (cpu := int(path[-1].attrib["os_index"])) in allowed:
                threads.setdefault(next((e for e in path if e.get("type") == "Core"), path[-1]), []).append(
                    cpu
                )
        absent = NO_NODE if self._host_nodes else 0
        cores = (
            Core(
                tuple(cpus),
                self._socket_of.get(cpus[0], 0),
                self._node_of.get(cpus[0], absent),
                cpus[0] in slow,
            )
            for cpus in map(sorted, threads.values())
        )
        return tuple(sorted(cores, key=core_order))

    def _slow_cpus(self) -> set[int]:
        kinds = {
            cpu: _info(kind) for kind in self._root.findall("cpukind") for cpu in _bits(kind.attrib["cpuset"])
        }
        slow = {cpu for cpu, info in kinds.items() if info.get("CoreType") in ("IntelAtom", "IntelLowPower")}
        for name in ("LinuxCapacity", "FrequencyMaxMHz"):
            slow = slow or slow_cpus({cpu: int(info[name]) for cpu, info in kinds.items() if name in info})
        return slow

    def _site(self, path: Path) -> Site:
        anchor = next(element for element in reversed(path) if "cpuset" in element.attrib)
        local = _bits(anchor.attrib["cpuset"])
        bridges = (e.get("pci_busid") or e.get("bridge_pci", "") for e in path if e.get("type") == "Bridge")
        sockets, nodes = (
            sorted({of[cpu] for cpu in local & of.keys()}) for of in (self._socket_of, self._node_of)
        )
        address = next((e.attrib["pci_busid"] for e in reversed(path) if e.get("type") == "PCIDev"), "")
        return Site(address, tuple(bridges), tuple(sockets), tuple(nodes))

    def _pci_devices(self) -> Iterator[tuple[Path, int, int, int]]:
        """With class, vendor and model, by address."""
        for path in sorted(self._paths.get("PCIDev", ()), key=lambda path: path[-1].attrib["pci_busid"]):
            pci_class, identity, *_ = path[-1].attrib["pci_type"].split()
            vendor, model = identity.strip("[]").split(":")
            yield path, int(pci_class, 16), int(vendor, 16), int(model, 16)

    def _cards(self) -> dict[Path, tuple[str, list[Element]]]:
        """Each card's vendor, and the devices that stand for it or for its partitions."""
        cards = {}
        for path, pci_class, vendor_id, _ in self._pci_devices():
            devices = path[-1].findall("object")
            computes = any(device.get("name", "").startswith(("rsmi", "opencl")) for device in devices)
            if vendor := gpu_vendor(pci_class, vendor_id, computes):
                cards[path] = vendor, devices
        # Older releases of hwloc put every partition but a card's first on one of the card's ancestors. A file
        # may also leave out the PCI devices altogether.
        paths = {path[-1]: path for path in self._paths.get("OSDev", ())}
        card: Path = ()
        for _, device in _numbered(list(paths), _RUNTIMES["amd"][0]):
            if (parent := paths[device][:-1]) in cards:
                card = parent
            elif parent[-1] in card:
                cards[card][1].append(device)
            else:
                cards[paths[device]] = "amd", [device]
        return cards

    def _gpus(self) -> tuple[Gpu, ...]:
        gpus, cards = [], self._cards()
        for path, (vendor, devices) in cards.items():
            site = self._site(path)
            # One runtime numbers all GPUs of a vendor, as two runtimes may count differently.
            every = [device for other, own in cards.values() if other == vendor for device in own]
            runtime = next((name for name in _RUNTIMES[vendor] if _numbered(every, name)), "(?!)")
            numbered = _numbered(devices, runtime)
            if vendor == "amd" and numbered:
                for partition, (number, device) in enumerate(numbered):
                    gpus.append(Gpu(vendor, number, _uuid([device]), site.of_partition(partition)))
            else:
                gpus.append(Gpu(vendor, numbered[0][0] if numbered else None, _uuid(devices), site))
        # If a runtime numbered some, the others were hidden from it. If none did, the PCI order stands in.
        for vendor in {gpu.vendor for gpu in gpus} - {gpu.vendor for gpu in gpus if gpu.number is not None}:
            for number, place in enumerate(k for k, gpu in enumerate(gpus) if gpu.vendor == vendor):
                gpus[place] = gpus[place]._replace(number=number)
        return tuple(sorted(gpus, key=lambda gpu: (gpu.number is None, gpu.number or 0)))

    def _nics(self) -> tuple[Nic, ...]:
        nics = []
        version_3 = self._root.get("version", "")[:1] == "3"
        for path in self._paths.get("OSDev", ()):
            kind, info = int(path[-1].attrib["osdev_type"]), _info(path[-1])
            if kind & 32 if version_3 else kind == 3:  # OpenFabrics: version 3 has a bit for each kind
                on_ethernet = path[-2].get("pci_type", "").startswith("0200")
                states = {
                    int(key[4:-5]): state for key, state in info.items() if key[:4] + key[-5:] == "PortState"
                }
                for port, state in (states or {1: "4"}).items():
                    fabric = "ethernet" if on_ethernet else "infiniband"
                    nics.append(
                        Nic(path[-1].attrib["name"], port, fabric, state in ("4", "5"), self._site(path))
                    )
        cassinis = [path for path, _, *identity in self._pci_devices() if tuple(identity) in _SLINGSHOT]
        for place, path in enumerate(cassinis):
            names = (device.get("name", "") for device in path[-1].findall("object"))
            number = next((name[3:] for name in names if name[:3] in ("cxi", "hsn", "hsi")), place)
            nics.append(Nic(f"cxi{number}", 1, "slingshot", True, self._site(path)))
        return tuple(sorted(nics, key=nic_order))
