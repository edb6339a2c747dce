"""The variables and the report line that tell a program, and its user, about a placement."""

from __future__ import annotations

from perflab.binding.launchers import OPEN_MPI, Rank
from perflab.binding.planner import Placement
from perflab.binding.request import flag, number

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping


def commas(numbers: Iterable[int]) -> str:
    return ",".join(map(str, numbers))


def exports(env: Mapping[str, str], rank: Rank, placement: Placement) -> dict[str, str | None]:
    """None unsets a variable."""
    gpu, nic = placement.gpu, placement.nic
    changes: dict[str, str | None] = dict(zip(OPEN_MPI, map(str, rank), strict=True))
    if gpu and env.get("GPU_BINDING") != "unset":
        is_amd = gpu.vendor == "amd"  # HIP's and CUDA's variables would count within ROCr's choice
        changes |= dict.fromkeys(
            ["CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"], None if is_amd else gpu.token
        )
        if is_amd:
            changes["ROCR_VISIBLE_DEVICES"] = gpu.token
        elif not env.get("CUDA_DEVICE_ORDER"):  # by itself CUDA counts from the fastest
            changes["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"
    if nic and nic.fabric == "slingshot":
        changes["FI_CXI_DEVICE_NAME"] = nic.name
    elif nic:
        changes |= {"OMPI_MCA_btl_openib_if_include": nic.name, "UCX_NET_DEVICES": f"{nic.name}:{nic.port}"}
    if forced := env.get("FORCE_UCX_NET_DEVICES"):
        changes["UCX_NET_DEVICES"] = None if forced == "unset" else forced
    if env.get("OMP_NUM_THREADS"):
        changes["OMP_PROC_BIND"] = env.get("OMP_PROC_BIND") or "true"
    if flag(env, "GOMP_PIN"):
        changes["GOMP_CPU_AFFINITY"] = commas(placement.cpus)
    changes["ENABLE_MPS"] = env.get("ENABLE_MPS") or (
        "true" if (number(env, "MPI_PER_GPU") or 1) > 1 else "false"
    )
    return changes


def wanted_memory(env: Mapping[str, str], placement: Placement) -> tuple[int, ...]:
    switches = [flag(env, name, default=True) for name in ("USE_NUMACTL", "USE_MEMORY_BINDING")]
    return placement.memory if all(switches) else ()


def report_line(
    env: Mapping[str, str], rank: Rank, host: str, placement: Placement, memory: tuple[int, ...]
) -> str:
    """`env` is the program's."""
    gpu = placement.gpu.token if placement.gpu and env.get("GPU_BINDING") != "unset" else ""
    where = f"GPU={gpu} cores={commas(placement.cpus)} membind={commas(memory) or '<off>'}"
    return f"MPI Rank {rank.rank} host {host} {where} UCX_NET_DEVICES={env.get('UCX_NET_DEVICES', '')}"
