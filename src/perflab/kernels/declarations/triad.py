"""The declaration of `kernel: triad`."""

from perflab.declaration import Kernel, Quantity

KERNEL = Kernel(
    name="triad",
    function="perflab.kernels.triad.case:case",
    parameters=("bytes", "threads"),
    metrics={"bandwidth": Quantity("B/s", "higher", "proportional", is_rate=True)},
    bandwidth_metric="bandwidth",
    sets_own_threads=True,
    caches_own_code=True,
)
