"""The planner's invariants, on generated machines and on recordings of real ones."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perflab.binding.planner import plan_node
from perflab.binding.request import BindError, Request
from perflab.hardware.hwloc import read_xml
from perflab.hardware.machine import Core, Gpu, Machine, Nic, Site, core_order


@st.composite
def machines(draw):
    sockets, nodes, size, smt = (draw(st.integers(1, top)) for top in (3, 3, 6, 2))
    domains = [(socket, 7 * (socket * nodes + k)) for socket in range(sockets) for k in range(nodes)]
    numbers = iter(draw(st.permutations(range(len(domains) * size * smt))))
    slow = draw(st.integers(0, size - 1)) if len(domains) == 1 else 0
    cores = [
        Core(tuple(sorted(next(numbers) for _ in range(smt))), *domain, k < slow)
        for domain in domains
        for k in range(size)
    ]
    allowed = draw(st.just(cores) | st.lists(st.sampled_from(cores), min_size=1, unique=True))

    def sites(kind):
        for k, (socket, node) in enumerate(draw(st.lists(st.sampled_from(domains), max_size=4))):
            yield (
                k,
                Site(
                    f"{kind}{k}",
                    (f"host{node}", f"switch{node}.{draw(st.integers(0, 1))}"),
                    (socket,),
                    (node,),
                ),
            )

    return Machine(
        tuple(sorted(allowed, key=core_order)),
        tuple(node for _, node in domains if draw(st.integers(0, 5))),
        tuple(Gpu("nvidia", k, "", site) for k, site in sites("gpu")),
        tuple(Nic(f"mlx5_{k}", 1, "infiniband", draw(st.booleans()), site) for k, site in sites("nic")),
    )


def requests(most_ranks):
    return st.builds(
        lambda **fields: Request(**fields),
        ranks=st.integers(1, most_ranks),
        threads=st.none() | st.integers(1, 4),
        smt=st.booleans(),
        packed=st.booleans(),
        spare_nodes=st.booleans(),
        ranks_per_gpu=st.none() | st.integers(1, 3),
        gpu_limit=st.sampled_from([None, None, None, 0]),
    )


def check(machine, request):
    gpus = [] if request.gpu_limit == 0 else [gpu for gpu in machine.gpus if gpu.number is not None]
    each = request.ranks_per_gpu or 1
    slots = len(gpus) * each or request.ranks
    try:
        plan = plan_node(machine, request)
    except BindError as error:
        assert (
            request.ranks > slots or slots > len(machine.cores) or (error.code == 108 and request.threads > 1)
        )
        return
    core_of = {cpu: core for core in machine.cores for cpu in core.cpus}
    shares = [{core_of[cpu] for cpu in placement.cpus} for placement in plan.placements]
    assert len(shares) == request.ranks and all(shares) and sum(map(len, shares)) == len(set().union(*shares))
    if len({core.efficient for share in shares for core in share}) > 1:
        assert any("mixed" in warning for warning in plan.warnings)
    active = [nic for nic in machine.nics if nic.active]
    for rank, (placement, share) in enumerate(zip(plan.placements, shares, strict=True)):
        assert len(set(placement.cpus)) == len(placement.cpus) == (request.threads or len(placement.cpus))
        assert request.smt or len(share) == len(placement.cpus)
        assert set(placement.memory) == {core.node for core in share} & set(machine.memory_nodes)
        assert placement.nic in (active or [None]) and bool(placement.gpu) == bool(gpus)
        if not gpus:
            continue
        site = gpus[rank // each].site
        assert placement.gpu.site == site
        rivals = each * sum(gpu.site.sockets == site.sockets for gpu in gpus)
        if rivals <= sum(core.socket in site.sockets and not core.efficient for core in machine.cores):
            assert {core.socket for core in share} <= set(site.sockets)
        for near in (lambda s: s.bridges[:2], lambda s: s.nodes, lambda s: s.sockets):
            if any(near(nic.site) == near(site) for nic in active):
                assert near(placement.nic.site) == near(site)


@settings(max_examples=600)
@given(machines(), requests(6))
@pytest.mark.slow
def test_invariants_hold_on_generated_machines(machine, request_):
    check(machine, request_)


def test_invariants_hold_on_real_machines(conformance):
    real = [read_xml(str(path)) for path in sorted(conformance.glob("binding/real/*.xml"))]
    assert len(real) == 15
    for machine in real:
        for ranks in range(1, 18):
            check(machine, Request(ranks))
            check(machine, Request(ranks, gpu_limit=0))
        for each in (2, 3):
            for smt in (False, True):
                check(machine, Request(4, 2, smt, not smt, ranks_per_gpu=each))


def test_spare_nodes_are_dealt_in_descending_order_but_not_those_of_hidden_gpus():
    cores = tuple(Core((cpu,), 0, cpu // 2) for cpu in range(8))
    gpus = tuple(Gpu("nvidia", k, "", Site(str(k), (), (0,), (node,))) for k, node in enumerate((3, 1)))
    machine = Machine(cores, (0, 1, 2, 3), gpus)
    assert [(p.cpus, p.memory) for p in plan_node(machine, Request(2)).placements] == [
        ((6, 7, 4, 5), (3, 2)),
        ((2, 3, 0, 1), (1, 0)),
    ]
    only_second = Request(1, visible=(("CUDA_VISIBLE_DEVICES", "1"),))
    assert plan_node(machine, only_second).placements[0].cpus == (2, 3, 0, 1)


@pytest.mark.parametrize(
    ("vendor", "preset", "tokens"),
    [
        ("nvidia", {"CUDA_VISIBLE_DEVICES": "3,1"}, [("3", 3), ("1", 1)]),
        (
            "nvidia",
            {"CUDA_VISIBLE_DEVICES": "GPU-2ab,MIG-GPU-0abc/1/0"},
            [("GPU-2ab", 2), ("MIG-GPU-0abc/1/0", 0)],
        ),
        ("amd", {"ROCR_VISIBLE_DEVICES": "1,2,3", "HIP_VISIBLE_DEVICES": "2,0"}, [("3", 3), ("1", 1)]),
        ("nvidia", {"CUDA_VISIBLE_DEVICES": "2,-1,1"}, [("2", 2)]),
    ],
)
def test_gpus_are_chosen_within_a_preset(vendor, preset, tokens):
    gpus = tuple(Gpu(vendor, k, f"GPU-{k}abc", Site(str(k), (), (0,), (k,))) for k in range(4))
    machine = Machine(tuple(Core((k,), 0, k) for k in range(4)), (), gpus)
    plan = plan_node(machine, Request(len(tokens), visible=tuple(preset.items())))
    assert [(p.gpu.token, *p.cpus) for p in plan.placements] == tokens
