"""What is asked of the planner, and how binder.sh's variables ask it."""

from __future__ import annotations

from perflab.hardware.frozen import NamedTuple

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

# The exit codes are binder.sh's.
BAD_INPUT, NO_LAUNCHER, NO_LOCAL_SIZE, NO_SUCH_GPUS = 2, 101, 102, 103
SHARING_NOT_ASKED_FOR, TOO_MANY_RANKS, BAD_STRIDE = 104, 105, 106
TOO_MANY_THREADS, TOO_FEW_CORES, TOO_FEW_CORES_IF_FULL = 108, 112, 114
_VISIBILITY = "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"


class BindError(Exception):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


class Request(NamedTuple):
    ranks: int  # on this node
    threads: int | None = None  # of each rank; None for its whole share
    smt: bool = False
    packed: bool = False  # threads take adjacent cores, instead of being spread over the share
    by_node: bool = True  # without GPUs, ranks first divide the NUMA nodes
    spare_nodes: bool = True  # GPU-less NUMA nodes work for the GPUs of their socket
    node_limit: int | None = None
    ranks_per_gpu: int | None = None
    gpu_limit: int | None = None
    gpu_stride: int = 1
    visible: tuple[tuple[str, str], ...] = ()  # the preset variables that choose GPUs
    nic_count: int | None = None
    nic_limit: int | None = None
    world_size: int = 0


def flag(env: Mapping[str, str], name: str, default: bool = False) -> bool:
    text = env.get(name, "").strip().lower()
    if text not in ("", "1", "true", "yes", "on", "0", "false", "no", "off"):
        raise BindError(BAD_INPUT, f"{name}={env[name]} is neither true nor false")
    return text in ("1", "true", "yes", "on") if text else default


def number(env: Mapping[str, str], *names: str, least: int = 1, code: int = BAD_INPUT) -> int | None:
    """The value of the first of these variables that is set."""
    for name in names:
        if text := env.get(name, "").strip():
            if not (text.isdecimal() and len(text) < 8 and int(text) >= least):
                raise BindError(code, f"{name}={text} is not a whole number from {least} to 9999999")
            return int(text)
    return None


def openmp_threads(env: Mapping[str, str]) -> int | None:
    """A list is one count for each level of nesting."""
    threads = None
    for level in env.get("OMP_NUM_THREADS", "").split(","):
        if count := number({"OMP_NUM_THREADS": level}, "OMP_NUM_THREADS"):
            threads = count * (threads or 1)
    return threads


def from_environment(env: Mapping[str, str], ranks: int, world_size: int) -> Request:
    threads = openmp_threads(env)
    return Request(
        ranks=ranks,
        threads=number(env, "NCORES_PER_MPI") or threads,
        smt=flag(env, "LS_HYPERTHREAD"),
        packed=env.get("CORE_ORDER") == "sequential",
        spare_nodes=not flag(env, "DISABLE_HALF_NUMAS"),
        node_limit=number(env, "NCPU_SOCKETS", "LS_FORCE_NSOCKETS"),
        ranks_per_gpu=number(env, "MPI_PER_GPU", code=TOO_MANY_RANKS),
        gpu_limit=number(env, "LS_NGPUS", least=0),
        gpu_stride=number(env, "LS_PCI", code=BAD_STRIDE) or 1,
        visible=tuple((name, env[name]) for name in _VISIBILITY if name in env),
        nic_count=number(env, "NB_NICS", least=0),
        nic_limit=number(env, "NB_NICS_PER_NODE", "NICS_PER_NODE"),
        world_size=world_size,
    )
