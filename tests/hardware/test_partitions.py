"""AMD cards that are split into several GPUs: two sockets of three cores, with one card of three partitions each."""

import pytest

from perflab.binding.planner import plan_node
from perflab.binding.request import Request
from perflab.hardware.hwloc import read_xml
from perflab.hardware.sysfs import read_topology


def placed(machine, ranks, **request):
    plan = plan_node(machine, Request(ranks, **request))
    assert not plan.warnings and len({p.gpu.site for p in plan.placements}) == ranks
    return [(int(p.gpu.token), *p.memory) for p in plan.placements]


def mock_sysfs(root, shift, hidden=()):
    """The driver counts the card of the second socket first, and the nodes' numbers pass from 9 to 10."""
    files = {"sys/devices/system/cpu/online": "0-5"}
    for socket, cpus in enumerate(["0-2", "3-5"]):
        files[f"sys/devices/system/node/node{socket}/cpulist"] = cpus
        files[f"sys/class/kfd/kfd/topology/nodes/{socket}/properties"] = "cpu_cores_count 3\nsimd_count 0"
        for function, kind in enumerate(["0x120000", "0x040300"]):  # the second is the card's audio device
            for name, text in {"class": kind, "vendor": "0x1002", "local_cpulist": cpus}.items():
                files[f"sys/bus/pci/devices/000{socket}:c2:00.{function}/{name}"] = text
        for cpu in range(3 * socket, 3 * socket + 3):
            files[f"sys/devices/system/cpu/cpu{cpu}/topology/physical_package_id"] = socket
    for gpu in range(6):
        properties = {
            "simd_count": 304,
            "domain": 1 - gpu // 3,
            "location_id": 0xC200 | gpu % 3 << shift,
            "drm_render_minor": 128 + gpu,
            "unique_id": gpu // 3,
        }
        # The kernel refuses to show the properties of a GPU that the cgroup denies.
        text = "" if gpu in hidden else "\n".join(f"{name} {value}" for name, value in properties.items())
        files[f"sys/class/kfd/kfd/topology/nodes/{gpu + 8}/properties"] = text
        files[f"dev/dri/renderD{128 + gpu}"] = ""
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    return str(root)


@pytest.mark.parametrize("shift", [0, 28])
def test_each_partition_in_sysfs_is_a_gpu_with_the_runtimes_number(tmp_path, shift):
    machine = read_topology(mock_sysfs(tmp_path, shift))
    assert placed(machine, 6) == [(0, 1), (1, 1), (2, 1), (3, 0), (4, 0), (5, 0)]
    assert placed(machine, 2, visible=(("ROCR_VISIBLE_DEVICES", "4,2"),)) == [(4, 0), (2, 1)]


def test_partitions_of_other_jobs_are_not_counted(tmp_path):
    root = mock_sysfs(tmp_path, 0, hidden=(0, 1))
    (tmp_path / "dev/dri/renderD131").unlink()
    assert placed(read_topology(root), 3) == [(0, 1), (1, 0), (2, 0)]


@pytest.mark.parametrize(
    "layout",
    [
        "<card>{0}{1}{2}</object>",
        "<card>{2}{0}{1}</object>",
        "<card>{0}</object>{1}{2}",
        "{0}{1}{2}",
    ],
)
def test_each_partition_in_hwlocs_xml_is_a_gpu_wherever_it_is_attached(tmp_path, layout):
    text = '<topology version="2.0"><object type="Machine" cpuset="0x3f">'
    for socket in 0, 1:
        own, place = range(3 * socket, 3 * socket + 3), f'os_index="{socket}" cpuset="{7 << 3 * socket:#x}"'
        text += f'<object type="Package" {place}><object type="NUMANode" {place}/>'
        text += "".join(f'<object type="PU" os_index="{cpu}" cpuset="{1 << cpu:#x}"/>' for cpu in own)
        devices = (f'<object type="OSDev" name="rsmi{gpu}" osdev_type="1"/>' for gpu in own)
        card = f'<object type="PCIDev" pci_busid="000{socket}:02:00.0" pci_type="1200 [1002:74a0]">'
        text += layout.format(*devices).replace("<card>", card) + "</object>"
    (tmp_path / "node.xml").write_text(f"{text}</object></topology>")
    plan = plan_node(read_xml(str(tmp_path / "node.xml")), Request(6))
    assert [(p.gpu.token, *p.cpus) for p in plan.placements] == [(str(rank), rank) for rank in range(6)]
