"""The record of what measured: hardware, its tuning, and software."""

import os
import platform
from collections.abc import Mapping
from importlib import metadata
from typing import Any

from perflab import __version__
from perflab.hardware.attributes import read
from perflab.hardware.machine import Machine, format_list, to_json
from perflab.hardware.processor import this_machine
from perflab.hardware.sysfs import CPUS

_LIBRARIES = "numpy", "numba", "llvmlite", "scipy", "snakemake", "mpi4py", "numba-cuda"


def detect() -> dict[str, Any]:
    """The content of machine.json."""
    machine = this_machine()
    return {
        "host": platform.node(),
        **machine.facts(),
        "hardware": to_json(machine),
        **({"gpu_details": nvidia_details()} if any(gpu.vendor == "nvidia" for gpu in machine.gpus) else {}),
        **(
            {"visible_gpus": os.environ["CUDA_VISIBLE_DEVICES"]}
            if machine.gpus and "CUDA_VISIBLE_DEVICES" in os.environ
            else {}
        ),
        **({"nodes": int(nodes)} if (nodes := os.environ.get("SLURM_JOB_NUM_NODES", "1")) != "1" else {}),
        "tuning": read_tuning("", machine),
        "software": {
            "perflab": __version__,
            "python": platform.python_version(),
            "linux": platform.release(),
            "libc": os.confstr("CS_GNU_LIBC_VERSION"),
            **{
                name: found.version
                for name in _LIBRARIES
                for found in [*metadata.distributions(name=name)][:1]
            },
        },
    }


def nvidia_details() -> list[dict[str, Any]]:
    """Empty without nvidia-ml-py or a driver. Clocks are the highest that each GPU allows, in MHz."""
    try:
        import pynvml as nvml
    except ImportError:
        return []
    try:
        nvml.nvmlInit()
        return [
            {
                "name": nvml.nvmlDeviceGetName(gpu),
                "driver": nvml.nvmlSystemGetDriverVersion(),
                "memory": nvml.nvmlDeviceGetMemoryInfo(gpu).total,
                "sm_clock": nvml.nvmlDeviceGetMaxClockInfo(gpu, nvml.NVML_CLOCK_SM),
                "memory_clock": nvml.nvmlDeviceGetMaxClockInfo(gpu, nvml.NVML_CLOCK_MEM),
            }
            for gpu in map(nvml.nvmlDeviceGetHandleByIndex, range(nvml.nvmlDeviceGetCount()))
        ]
    except nvml.NVMLError:
        return []


def read_tuning(root: str, machine: Machine) -> dict[str, str]:
    """The settings that change a timing without changing the hardware."""
    folder = root + CPUS
    governors = {read(f"{folder}/cpu{cpu}/cpufreq/scaling_governor") for cpu in machine.cpus} - {""}
    no_turbo, boost = read(f"{folder}/intel_pstate/no_turbo"), read(f"{folder}/cpufreq/boost")
    huge_pages = read(f"{root}/sys/kernel/mm/transparent_hugepage/enabled")
    tuning = {
        "governor": ",".join(sorted(governors)),
        "turbo": {"0": "on", "1": "off"}.get(no_turbo) or {"1": "on", "0": "off"}.get(boost),
        "smt": {"1": "on", "0": "off"}.get(read(f"{folder}/smt/active")),
        "huge_pages": huge_pages.partition("[")[2].partition("]")[0],
    }
    return {name: value or "unavailable" for name, value in tuning.items()}


def machine_class(record: Mapping[str, Any]) -> dict[str, Any]:
    """What two machines must share for their launches to be pooled.

    The CPU count is not part of it, as a point's placement is in its key; nor is the size of the memory.
    """
    names = "model", "vector_bits", "l1", "l2", "l3"
    return {name: record[name] for name in names} | dict(record["tuning"])


def advice(record: Mapping[str, Any]) -> list[str]:
    tuning = record["tuning"]
    notes = []
    if tuning["governor"] == "unavailable":
        notes.append("Clock settings are hidden, as in most virtual machines: speed can drift between runs.")
    elif tuning["governor"] != "performance":
        notes.append(
            f"The CPU governor is {tuning['governor']}, so clocks follow the load: "
            "`cpupower frequency-set -g performance` steadies them."
        )
    if tuning["turbo"] == "on":
        notes.append("Turbo is on: few threads run at a higher clock than many, which lowers speed-ups.")
    if tuning["smt"] == "on":
        notes.append("SMT is on: threads get a core each while cores last; keep other work off the siblings.")
    return notes


def describe(record: Mapping[str, Any]) -> dict[str, str]:
    """The record in words, for the terminal and the report."""
    machine = Machine.from_json(record["hardware"])
    quota = "" if machine.cpu_quota is None else f", limited by the cgroup to {machine.cpu_quota:g}"
    slow = sum(core.efficient for core in machine.cores)
    kinds = f", {slow} of them efficiency cores," if slow else ""
    gpus = (
        f"{gpu.vendor} {'hidden' if gpu.number is None else gpu.number} at {gpu.site.address}"
        for gpu in machine.gpus
    )
    models = dict.fromkeys(
        f"{gpu['name']} with {gpu['memory'] / 2**30:.0f} GiB, "
        f"up to {gpu['sm_clock']} and {gpu['memory_clock']} MHz, driver {gpu['driver']}"
        for gpu in record.get("gpu_details", ())
    )
    nics = (f"{nic.name}:{nic.port} {'up' if nic.active else 'down'}" for nic in machine.nics)
    return {
        "CPU": f"{machine.model}, {machine.architecture}, {machine.vector_bits}-bit vectors",
        "Usable": f"{len(machine.cores)} cores{kinds} on CPUs {format_list(machine.cpus)}{quota}",
        "Sockets": format_list(machine.sockets),
        "NUMA nodes": format_list(machine.nodes),
        "Caches": ", ".join(
            f"L{cache.level} {cache.size >> 10} KiB per {cache.cores} core{'s' * (cache.cores > 1)}"
            for cache in machine.caches
        ),
        "Memory": f"{machine.memory / 2**30:.1f} GiB",
        "GPUs": ", ".join([*gpus, *models]) or "none",
        "NICs": ", ".join(nics) or "none",
        "Tuning": ", ".join(f"{name.replace('_', ' ')} {value}" for name, value in record["tuning"].items()),
        "Software": ", ".join(f"{name} {version}" for name, version in record["software"].items()),
    }
