from unittest import mock

from bench import two_cores
from hypothesis import given
from hypothesis import strategies as st

from perflab.binding.planner import place
from perflab.hardware.machine import Core, Gpu, Machine, Site
from perflab.hardware.processor import this_machine
from perflab.study.grid import thread_counts


def machine(sockets, nodes, cores, smt):
    total = sockets * nodes * cores
    made = (Core(tuple(range(k, total * smt, total)), k // (nodes * cores), k // cores) for k in range(total))
    return Machine(tuple(made))


def test_compact_fills_a_socket_and_spread_uses_both():
    xeon = machine(2, 1, 18, 2)
    assert place(xeon, 1, 4, "compact") == [[0, 1, 2, 3]]
    assert place(xeon, 1, 4, "spread") == [[0, 9, 18, 27]]
    assert place(xeon, 2, 2, "spread") == [[0, 9], [18, 27]]
    assert place(machine(2, 4, 8, 1), 1, 2, "spread") == [[0, 32]]


def test_auto_is_powers_of_two_socket_boundaries_and_all_cores():
    assert thread_counts("auto", machine(2, 1, 18, 2)) == [1, 2, 4, 8, 16, 18, 32, 36]
    assert thread_counts("all", machine(1, 1, 3, 2)) == [1, 2, 3]


@given(
    st.tuples(*[st.integers(1, 4)] * 4),
    st.integers(1, 8),
    st.integers(1, 16),
    st.sampled_from(["compact", "spread"]),
)
def test_no_cpu_is_given_twice_and_no_core_while_another_is_free(shape, ranks, threads, policy):
    node = machine(*shape)
    ranks = min(ranks, len(node.cores))
    threads = min(threads, len(node.cores) // ranks * shape[3])
    cpus = [cpu for rank in place(node, ranks, threads, policy) for cpu in rank]
    assert len(set(cpus)) == len(cpus) == ranks * threads and set(cpus) <= set(node.cpus)
    assert len({cpu % len(node.cores) for cpu in cpus}) >= ranks * min(threads, len(node.cores) // ranks)


@two_cores
def test_each_rank_of_a_cuda_point_sees_a_gpu_of_its_own_and_too_many_ranks_are_skipped(bench):
    real = this_machine()
    site = Site("", (), (real.cores[0].socket,), (real.cores[0].node,))
    gpus = tuple(
        Gpu("nvidia", number, f"GPU-{number}", site._replace(address=str(number))) for number in range(2)
    )
    bench.write("gpu.sh", '#!/bin/sh\necho "$1 $CUDA_VISIBLE_DEVICES $CUDA_DEVICE_ORDER" >> launched.log\n')
    bench.study("command: ./gpu.sh {ranks}\nparams: {device: cuda}\ngrid: {ranks: [1, 2, 3]}")
    with mock.patch("perflab.hardware.record.this_machine", lambda: real._replace(gpus=gpus)):
        summary = bench.measure(cores=3)
    assert bench.launched() == {"1 0 PCI_BUS_ID": 4, "2 0 PCI_BUS_ID": 4, "2 1 PCI_BUS_ID": 4}
    assert summary.status[2] == "skipped" and "needs 3 GPUs" in summary.reason[2]
