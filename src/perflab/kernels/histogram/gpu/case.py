"""`kernel: histogram` with `device: cuda`."""

from typing import Any

import numpy as np

from perflab.case import Case, Skip
from perflab.kernels.cuda import on_device_clock
from perflab.kernels.histogram.gpu.table import DeviceTable
from perflab.kernels.histogram.table import MISSING, Table
from perflab.kernels.histogram.workloads import Workload


def gpu_case(bins: Any, load: Workload) -> Case:
    """As in training, the gradients are on the device in fixed point, and the rows too, before the clock starts."""
    if any(gradients is not load.nodes[0][0] for gradients, _ in load.nodes):
        raise Skip("the GPU replays one tree at a time")
    try:
        table = DeviceTable(Table(bins, MISSING))
    except MemoryError as error:
        raise Skip(str(error)) from None
    gradients = table.fixed_point(load.nodes[0][0], max(len(rows) for _, rows in load.nodes))
    nodes = [
        table.node(gradients, None if np.array_equal(rows, load.all_rows) else rows) for _, rows in load.nodes
    ]

    def build_all() -> None:
        for build in nodes:
            build()

    def check() -> None:
        require = load.checker(table.offsets)
        require(len(nodes) - 1, table.sums(gradients))
        for number, build in enumerate(nodes[:-1]):
            build()
            require(number, table.sums(gradients))

    root = None if load.begins_at_root else table.repeatable(table.node(gradients, None))
    return on_device_clock(Case(table.repeatable(build_all), root, check))
