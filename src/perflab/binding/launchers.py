"""Which rank this process is, under Open MPI, Hydra or Slurm."""

from __future__ import annotations

from perflab.binding.request import NO_LAUNCHER, NO_LOCAL_SIZE, BindError, number
from perflab.hardware.frozen import NamedTuple

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

OPEN_MPI = tuple(f"OMPI_COMM_WORLD_{name}" for name in ("RANK", "SIZE", "LOCAL_RANK", "LOCAL_SIZE"))
# Slurm comes last: its variables are also there, and the same for all ranks, under an mpiexec in a batch job.
_LAUNCHERS = (
    OPEN_MPI,
    ("PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"),
    ("SLURM_PROCID", "SLURM_NTASKS", "SLURM_LOCALID", ""),
)


class Rank(NamedTuple):
    rank: int
    size: int
    local_rank: int
    local_size: int


def this_rank(env: Mapping[str, str]) -> Rank:
    if not (names := next((names for names in _LAUNCHERS if env.get(names[2])), None)):
        raise BindError(NO_LAUNCHER, "no local rank is set: start this under Open MPI, Hydra or srun")
    rank, size, local_rank, local_size = (number(env, name, least=0) for name in names)
    if not names[3]:
        local_size = _tasks_on_this_node(env, size or 0)
    local_rank, local_size = local_rank or 0, local_size or number(env, "LSUB_NTASKS_PER_NODE")
    if not local_size or local_rank >= local_size:
        found = (
            f"local rank {local_rank} is not among {local_size}"
            if local_size
            else f"{names[3] or 'it'} is not set"
        )
        raise BindError(NO_LOCAL_SIZE, f"cannot tell how many ranks this node has: {found}")
    return Rank(local_rank if rank is None else rank, size or local_size, local_rank, local_size)


def _tasks_on_this_node(env: Mapping[str, str], tasks: int) -> int | None:
    """From a list such as `2(x3),1`: two tasks on each of three nodes, and then one."""
    name = next((n for n in ("SLURM_STEP_TASKS_PER_NODE", "SLURM_TASKS_PER_NODE") if env.get(n)), None)
    if not name:
        nodes = number(env, "SLURM_NNODES")
        return -(-tasks // nodes) if nodes else None
    node = number(env, "SLURM_NODEID", least=0) or 0
    for group in env[name].split(","):
        count, _, repeats = group.rstrip(")").partition("(x")
        if (node := node - (number({name: repeats}, name, code=NO_LOCAL_SIZE) or 1)) < 0:
            return number({name: count}, name, code=NO_LOCAL_SIZE)
    return None
