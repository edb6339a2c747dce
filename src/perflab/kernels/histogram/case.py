"""`kernel: histogram`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from perflab.case import Case, Skip
from perflab.kernels.arguments import flag, is_cuda, one_of, whole
from perflab.kernels.cache import cached
from perflab.kernels.histogram import peers
from perflab.kernels.histogram.builder import VARIANTS, HistogramBuilder, prepare
from perflab.kernels.histogram.reading.options import ReadOptions
from perflab.kernels.histogram.sizes import these_caches
from perflab.kernels.histogram.table import MISSING
from perflab.kernels.histogram.workloads import Source, Workload
from perflab.kernels.jit import load_compiler
from perflab.kernels.memory import Array, zeros
from perflab.kernels.threads import pin_team, start_numba_team

load_compiler()


def case(
    variant: str = "tuned",
    data: str = "dense",
    rows: int | None = None,
    features: int | None = None,
    workload: str | None = None,
    node_fraction: float | None = None,
    tree_nodes: int | None = None,
    batch: int = 1,
    subtraction: bool = False,
    schedule: str = "static",
    root_index: bool = True,
    threads: int = 1,
    device: str = "cpu",
    delimiter: str | None = None,
    header: bool | None = None,
    skip_lines: int | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    empty_rows: str | None = None,
    ignore_columns: Sequence[str | int] | None = None,
    weights: bool | None = None,
    zero_based: bool | None = None,
) -> Case:
    """Builds one node, or all of a tree. A smaller node comes straight after the root, not after itself."""
    if is_cuda(device):
        from perflab.kernels.cuda import require_gpu

        require_gpu()
    one_of("variant", variant, [*VARIANTS, *peers.VARIANTS])
    batch, subtraction = whole("batch", batch), flag("subtraction", subtraction)
    options = ReadOptions(
        delimiter, header, skip_lines, decimal, thousands, empty_rows, ignore_columns, weights, zero_based
    )
    source = Source(str(data), rows, features, options)
    usual = "tree" if source.is_record and node_fraction is None else "node"
    if one_of("workload", usual if workload is None else workload, ["node", "tree"]) == "node":
        load = source.node(1.0 if node_fraction is None else node_fraction)
    elif node_fraction is not None:
        raise ValueError("node_fraction is the size of a single node, and a tree has nodes of all sizes")
    else:
        load = source.tree(None if tree_nodes is None else whole("tree_nodes", tree_nodes))
    if subtraction and (batch > 1 or source.is_record):
        raise Skip("subtraction takes one split at a time, of a tree that was grown here")
    work = {"updates": load.updates}
    if is_cuda(device):
        from perflab.kernels.histogram.gpu.case import gpu_case

        if variant not in ("tuned", "xgboost") or batch > 1 or subtraction:
            raise Skip("on a GPU there are only tuned and xgboost, without batches and subtraction")
        return replace(
            gpu_case(source.bins(), load)
            if variant == "tuned"
            else peers.xgboost_case(source, load, threads, "cuda"),
            work=work,
        )
    if variant in peers.VARIANTS:
        if batch > 1 or subtraction:
            raise Skip("the peers are timed without batches and subtraction")
        return replace(peers.VARIANTS[variant](source, load, threads), work=work)

    pin_team(lambda: start_numba_team(threads))
    indexed = flag("root_index", root_index) and variant == "tuned"
    name = "table", source.name, variant == "tuned", indexed, these_caches()[:2]
    table = cached(lambda: prepare(source.bins(), MISSING, variant, indexed, threads=1), *name)
    builder = HistogramBuilder(table, threads=threads, variant=variant, schedule=schedule)
    timed = _one_node(builder, load) if len(load.nodes) == 1 else _tree(builder, load, batch, subtraction)
    return replace(timed, work=work, parts=builder.seconds)


def _one_node(builder: HistogramBuilder, load: Workload) -> Case:
    (gradients, rows), sums = load.nodes[0], zeros((int(builder.offsets[-1]), 2), np.float64)
    wanted = None if load.begins_at_root else rows
    return Case(
        run=lambda: builder.build(gradients, wanted, sums),
        reset=None if wanted is None else lambda: builder.build(gradients, None, sums),
        check=lambda: load.checker(builder.offsets)(0, sums),
    )


def _tree(builder: HistogramBuilder, load: Workload, batch: int, subtraction: bool) -> Case:
    buffers = zeros((min(batch, len(load.nodes)), int(builder.offsets[-1]), 2), np.float64)
    batches: list[tuple[Array, list[Array]]] = []
    for number, (gradients, rows) in enumerate(load.nodes):
        if number < 2 or len(batches[-1][1]) == batch or batches[-1][0] is not gradients:
            batches.append((gradients, []))
        batches[-1][1].append(rows)

    def separately() -> Iterator[Array]:
        for gradients, row_sets in batches:
            if len(row_sets) == 1:
                yield builder.build(gradients, row_sets[0], buffers[0])
            else:
                yield from builder.build_batch(gradients, row_sets, buffers[: len(row_sets)])

    def spare() -> Array:
        return pool.pop() if pool else np.empty_like(buffers[0])

    def by_subtraction() -> Iterator[Array]:
        """Keeps a node's sums until it is split, as a trainer would."""
        (gradients, rows), *others = load.nodes
        kept = {0: builder.build(gradients, rows, spare())}
        yield kept[0]
        for left in range(1, len(others), 2):
            children = others[left - 1][1], others[left][1]
            pair = builder.build_children(gradients, kept.pop(parents[left]), *children, spare())
            yield from pair
            for node, sums in enumerate(pair, left):
                if node in split:
                    kept[node] = sums
                else:
                    pool.append(sums)
        if len(others) % 2:
            yield builder.build(*others[-1], buffers[0])
        pool.extend(kept.values())

    pool: list[Array] = []
    parents = load.parents() if subtraction else []
    split, replay = {*parents}, by_subtraction if subtraction else separately

    def check() -> None:
        require = load.checker(builder.offsets)
        for number, sums in enumerate(replay()):
            require(number, sums)

    return Case(run=lambda: sum(1 for _ in replay()), check=check)
