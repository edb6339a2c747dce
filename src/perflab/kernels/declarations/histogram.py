"""The declaration of `kernel: histogram`."""

from perflab.declaration import DefaultFigure, Kernel, Quantity

KERNEL = Kernel(
    name="histogram",
    function="perflab.kernels.histogram.case:case",
    parameters=(
        *("variant", "data", "rows", "features", "workload", "node_fraction", "tree_nodes", "batch"),
        *("subtraction", "schedule", "root_index", "threads", "device", "delimiter", "header", "skip_lines"),
        *("decimal", "thousands", "empty_rows", "ignore_columns", "weights", "zero_based"),
    ),
    metrics={
        "updates_per_second": Quantity("updates/s", "higher", "proportional", is_rate=True, title="rate")
    },
    figures=(DefaultFigure("threads", parameter="threads"),),
    assembly="perflab.kernels.histogram.assembly:hot_loops",
    sets_own_threads=True,
    caches_own_code=True,
)
