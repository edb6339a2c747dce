import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perflab.hardware.machine import Cache, Machine, format_list, parse_list, to_json
from perflab.hardware.processor import read_machine
from perflab.hardware.record import advice, read_tuning

CPU = "sys/devices/system/cpu"


def lay_out(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")


@pytest.fixture
def root(tmp_path):
    """Two sockets of two cores with two threads each, numbered round-robin."""
    files = {
        "proc/cpuinfo": "model name : Test CPU\nflags : sse avx avx2\n",
        "proc/meminfo": "MemTotal: 1000000 kB",
        f"{CPU}/online": "0-7",
        "sys/devices/system/node/node0/cpulist": "0,2,4,6",
        "sys/devices/system/node/node8/cpulist": "1,3,5,7",
    }
    for cpu in range(8):
        files[f"{CPU}/cpu{cpu}/topology/physical_package_id"] = cpu % 2
        files[f"{CPU}/cpu{cpu}/topology/thread_siblings_list"] = f"{cpu % 4},{cpu % 4 + 4}"
        for index, cache in enumerate(
            [(1, "32K", "Data", "0,4"), (1, "64K", "Instruction", "0,4"), (2, "2048K", "Unified", "0,2,4,6")]
        ):
            for name, value in zip(("level", "size", "type", "shared_cpu_list"), cache, strict=True):
                files[f"{CPU}/cpu{cpu}/cache/index{index}/{name}"] = value
    lay_out(tmp_path, files)
    return tmp_path


def test_cores_come_by_socket_whatever_their_numbers(root):
    machine = read_machine(str(root), range(8))
    assert [(core.cpus, core.node) for core in machine.cores] == [
        ((0, 4), 0),
        ((2, 6), 0),
        ((1, 5), 8),
        ((3, 7), 8),
    ]
    assert machine.caches == (Cache(1, 32 << 10, 1), Cache(2, 2 << 20, 2))
    assert (machine.vector_bits, machine.usable_cores, machine.memory) == (256, 4, 1_024_000_000)


def test_only_the_affinity_mask_counts(root):
    machine = read_machine(str(root), {0, 4, 5})
    assert (machine.cpus, machine.usable_cores) == ([0, 4, 5], 2)


@pytest.mark.parametrize(
    "files",
    [
        {
            "proc/self/cgroup": "0::/job/step",
            "sys/fs/cgroup/job/cpu.max": "250000 100000",
            "sys/fs/cgroup/job/memory.max": 5000,
            "sys/fs/cgroup/job/step/cpu.max": "max 100000",
            "sys/fs/cgroup/job/step/memory.max": "max",
        },
        {
            "proc/self/cgroup": "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc",
            "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": 250000,
            "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": 100000,
            "sys/fs/cgroup/memory/memory.limit_in_bytes": 5000,
        },
    ],
)
def test_the_tightest_cgroup_limits_cores_and_memory(root, files):
    lay_out(root, files)
    machine = read_machine(str(root), range(8))
    assert (machine.usable_cores, machine.memory) == (2, 5000)


def test_tuning_is_recorded_with_advice(root):
    files = {"cpu0/cpufreq/scaling_governor": "powersave", "intel_pstate/no_turbo": 0, "smt/active": 1}
    lay_out(root / CPU, files)
    tuning = read_tuning(str(root), read_machine(str(root), range(8)))
    assert tuning == {"governor": "powersave", "turbo": "on", "smt": "on", "huge_pages": "unavailable"}
    assert [note.split()[0] for note in advice({"tuning": tuning})] == ["The", "Turbo", "SMT"]


@given(st.sets(st.integers(0, 40)))
def test_cpu_lists_read_back(numbers):
    assert parse_list(format_list(numbers)) == sorted(numbers)


def test_gpus_and_nics_are_found_with_their_places_and_states(root):
    devices = {
        "01": ("0x030200", "0x10de", 0),
        "02": ("0x030200", "0x10de", 1),
        "03": ("0x020700", "0x15b3", 1),
    }
    devices["04"] = ("0x030000", "0x1002", 0)  # a server's VGA chip
    (root / "sys/bus/pci/devices").mkdir(parents=True)
    for bus, (kind, vendor, socket) in devices.items():
        folder, cpus = root / f"sys/devices/pci0000:{socket}0/0000:{bus}:00.0", ["0,2,4,6", "1,3,5,7"][socket]
        lay_out(folder, {"class": kind, "vendor": vendor, "local_cpulist": cpus})
        (root / "sys/bus/pci/devices" / folder.name).symlink_to(folder)
    for minor in (0, 1):
        information = f"GPU UUID: \t GPU-{minor}\nDevice Minor: \t {minor}"
        lay_out(root, {f"proc/driver/nvidia/gpus/0000:0{minor + 1}:00.0/information": information})
    lay_out(root, {"dev/nvidia1": ""})  # a container that was given only the second
    lay_out(root / "sys/class/infiniband/mlx5_0/ports", {"1/state": "1: DOWN", "2/state": "4: ACTIVE"})
    (root / "sys/class/infiniband/mlx5_0/device").symlink_to(root / "sys/bus/pci/devices/0000:03:00.0")
    machine = read_machine(str(root), range(8))
    assert [(gpu.number, gpu.uuid, gpu.site.nodes) for gpu in machine.gpus] == [
        (None, "GPU-0", (0,)),
        (0, "GPU-1", (8,)),
    ]
    assert [(nic.port, nic.active, nic.site.bridges) for nic in machine.nics] == [
        (1, False, ("pci0000:10",)),
        (2, True, ("pci0000:10",)),
    ]
    assert Machine.from_json(json.loads(json.dumps(to_json(machine)))) == machine
