"""`kernel: histogram`."""

from dataclasses import replace

import numpy as np

from perflab.case import Case
from perflab.hardware.processor import this_machine
from perflab.kernels.arguments import on_cpu, one_of
from perflab.kernels.cache import cached
from perflab.kernels.histogram import peers
from perflab.kernels.histogram.builder import VARIANTS, HistogramBuilder, prepare
from perflab.kernels.histogram.reference import by_feature
from perflab.kernels.histogram.tables import MISSING
from perflab.kernels.histogram.workloads import Source, require_sums
from perflab.kernels.jit import load_compiler
from perflab.kernels.memory import zeros
from perflab.kernels.threads import pin_team, start_numba_team

load_compiler()


def case(
    variant: str = "tuned",
    data: str = "dense",
    rows: int | None = None,
    features: int | None = None,
    node_fraction: float = 1.0,
    schedule: str = "static",
    root_index: bool = True,
    threads: int = 1,
    device: str = "cpu",
) -> Case:
    """Builds one node. As in training, a smaller node comes straight after the root, not after itself."""
    on_cpu(device)
    one_of("variant", variant, [*VARIANTS, *peers.VARIANTS])
    if not isinstance(root_index, bool):
        raise TypeError(f"root_index must be true or false, not {root_index!r}")
    source = Source(str(data), rows, features)
    node = source.node(node_fraction)
    work = {"updates": node.updates}
    if variant in peers.VARIANTS:
        return replace(peers.VARIANTS[variant](source, node, threads), work=work)

    pin_team(lambda: start_numba_team(threads))
    name = "table", source.name, variant, root_index, this_machine().cache(1).size
    table = cached(lambda: prepare(source.bins(), MISSING, variant, root_index, threads), *name)
    builder = HistogramBuilder(table, threads=threads, schedule=schedule)
    sums = zeros((int(builder.offsets[-1]), 2), np.float64)

    def build_root() -> None:
        builder.build(node.gradients, node.all_rows, sums)

    return Case(
        run=lambda: builder.build(node.gradients, node.rows, sums),
        reset=None if node.is_root else build_root,
        check=lambda: require_sums(by_feature(sums, builder.offsets), node.expected),
        work=work,
    )
