"""The declaration of `kernel: stencil`."""

from perflab.declaration import DefaultFigure, Kernel, Quantity, Roofline
from perflab.kernels.declarations import stencil_sizing as sizing

KERNEL = Kernel(
    name="stencil",
    function="perflab.kernels.stencil.case:case",
    parameters=(
        *("variant", "cells", "steps", "stencil", "collision", "precision", "streaming", "case", "omega"),
        *("speed", "reynolds", "validate", "decomposition", "strategy", "scheme", "inner_outer_split"),
        *("halo_depth", "threads", "ranks", "nodes", "device", "gpu_block", "cuda_aware_mpi"),
    ),
    metrics={
        "mlups": Quantity("MLUPS", "higher", "proportional", is_rate=True, title="rate"),
        "mlups_per_rank": Quantity(
            "MLUPS", "higher", is_rate=True, title="rate per rank", figure="weak_scaling"
        ),
        "mlups_per_core": Quantity("MLUPS", "higher", is_rate=True),
        "memory_traffic": Quantity("B/s", "higher", "proportional", is_rate=True),
        "copy_bandwidth": Quantity("B/s", "neither"),
        "hidden_share": Quantity(
            "",
            "higher",
            title="communication hidden",
            figure="overlap",
            x="inner_outer_split",
            finding="At most {value:.0%} of the communication is hidden, at {point}.",
        ),
        "error": Quantity("", "lower"),
    },
    sizing=(sizing.side_length_to_fill_memory, sizing.calculate_time_steps, sizing.scaled_time_steps),
    figures=(
        DefaultFigure("roofline"),
        DefaultFigure("overlap", parameter="strategy"),
        DefaultFigure("heatmap", axes=2),
        DefaultFigure("validation", parameter="case"),
        DefaultFigure("flow", parameter="case"),
    ),
    assembly="perflab.kernels.stencil.assembly:hot_loops",
    mpi_values={"scheme": ("datatypes",)},
    roofline=Roofline(traffic="memory_traffic", device_bandwidth="copy_bandwidth"),
    sets_own_threads=True,
    caches_own_code=True,
)
