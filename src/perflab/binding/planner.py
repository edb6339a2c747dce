"""The plan of a whole node. It is a pure function, so every rank arrives at the same one."""

from __future__ import annotations

from perflab.binding import shares
from perflab.binding.gpus import Choice, choose_gpus
from perflab.binding.nics import choose_nics
from perflab.binding.request import TOO_FEW_CORES, TOO_FEW_CORES_IF_FULL, TOO_MANY_THREADS, BindError, Request
from perflab.hardware.frozen import NamedTuple
from perflab.hardware.machine import Core, Machine, Nic, Site

POLICIES = "compact", "spread", "none"


class Placement(NamedTuple):
    cpus: tuple[int, ...]
    memory: tuple[int, ...]  # NUMA nodes; empty if its cores have none of their own
    gpu: Choice | None
    nic: Nic | None


class NodePlan(NamedTuple):
    placements: list[Placement]  # by local rank
    warnings: list[str]


def plan_node(machine: Machine, request: Request) -> NodePlan:
    warnings: list[str] = []
    gpus, each = choose_gpus(machine, request, warnings), request.ranks_per_gpu or 1
    sites = [gpu.site for gpu in gpus if gpu.site]
    if len(sites) < len(gpus):
        unknown = next(gpu.token for gpu in gpus if not gpu.site)
        warnings.append(f"cannot tell where {unknown} is, so cores are shared out as if there were no GPUs")
        sites = []
    slots = len(sites) * each or request.ranks
    cores = _usable_cores(machine, request, slots, warnings)
    if sites:
        others = [gpu.site for gpu in machine.gpus if gpu.site not in sites]
        pools = shares.near_gpus(cores, sites, others, each, request.spare_nodes)
    else:
        pools = (
            shares.without_gpus(cores, slots) if request.by_node else [shares.Pool(cores, list(range(slots)))]
        )
    seats = {slot: (pool, place) for pool in pools for place, slot in enumerate(pool.slots)}
    taken = [
        shares.take(*seats[rank], request.threads, request.smt, request.packed)
        for rank in range(request.ranks)
    ]
    if request.threads and (fewest := min(map(len, taken))) < request.threads:
        hint = (
            ""
            if request.smt or machine.cpus == sorted(c.cpus[0] for c in machine.cores)
            else ", or LS_HYPERTHREAD=true"
        )
        problem = f"{request.threads} threads for each rank, but a share has {fewest} CPUs"
        raise BindError(
            TOO_MANY_THREADS, f"oversubscription: {problem}; export OMP_NUM_THREADS={fewest}{hint}"
        )
    own = [Site("", (), (cpus[0][0].socket,), (cpus[0][0].node,)) for cpus in taken]
    nics, placements = choose_nics(machine, request, sites or own), []
    for rank, cpus in enumerate(taken):
        gpu = gpus[rank // each] if gpus else None
        if sites and (near := sites[rank // each].sockets) and cpus[0][0].socket not in near:
            warnings.append(f"the GPU's socket has no core left for rank {rank}, which runs on another")
        memory = dict.fromkeys(core.node for core, _ in cpus if core.node in machine.memory_nodes)
        placements.append(
            Placement(
                tuple(cpu for _, cpu in cpus), tuple(memory), gpu, nics[rank // each if sites else rank]
            )
        )
    return NodePlan(placements, warnings)


def _usable_cores(machine: Machine, request: Request, slots: int, warnings: list[str]) -> list[Core]:
    nodes = machine.nodes[: request.node_limit]
    cores = [core for core in machine.cores if not request.node_limit or core.node in nodes]
    if slots > len(cores):
        if request.gpu_limit is None and slots > max(request.ranks, request.world_size):
            way_out = "say how many GPUs the job uses with LS_NGPUS"
            raise BindError(
                TOO_FEW_CORES_IF_FULL,
                f"a full node would have {slots} ranks on {len(cores)} cores; {way_out}",
            )
        raise BindError(TOO_FEW_CORES, f"there are {len(cores)} cores for {slots} ranks on this node")
    fast = [core for core in cores if not core.efficient]
    if not 0 < len(fast) < len(cores):
        return cores
    if slots * (request.threads or 1) <= len(fast):
        warnings.append(
            f"the {len(cores) - len(fast)} efficiency cores stay idle; ask for more threads to use them"
        )
        return fast
    warnings.append("performance and efficiency cores are mixed, as there are too few of the first")
    return cores


def place_with_gpus(
    machine: Machine, ranks: int, threads: int, visible: tuple[tuple[str, str], ...]
) -> list[Placement]:
    """A GPU for each rank of a study's point, and CPUs near it."""
    return plan_node(machine, Request(ranks, threads, packed=True, visible=visible)).placements


def place(machine: Machine, ranks: int, threads: int, policy: str) -> list[list[int]]:
    """Each rank's CPUs for a study's point that uses no GPU; empty if the machine cannot give them."""
    if ranks * threads > machine.usable_cpus:
        return []
    if policy == "none":
        return [machine.cpus] * ranks
    smt = threads > len(machine.cores) // ranks
    # NUMA nodes of unequal size, or a rank count that they do not divide, may leave no even spread.
    for by_node in (True, False) if policy == "spread" else (False,):
        request = Request(ranks, threads, smt, packed=policy == "compact", by_node=by_node, gpu_limit=0)
        try:
            return [list(placement.cpus) for placement in plan_node(machine, request).placements]
        except BindError:
            continue
    return []
