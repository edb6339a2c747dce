from hypothesis import given
from hypothesis import strategies as st

from perflab.binding.planner import place
from perflab.hardware.machine import Core, Machine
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
