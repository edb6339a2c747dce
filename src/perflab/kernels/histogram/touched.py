"""A small node's histogram as a list of the slots that its rows touch, so that no other slot is even zeroed.

The sums are made in a histogram that is all zeros between calls, and each one is zeroed again as it is taken out.
"""

import numba
import numpy as np

from perflab.kernels.histogram.compressed import CompressedRows
from perflab.kernels.histogram.panels import STRIDE, Panels
from perflab.kernels.histogram.preparation import Prepared
from perflab.kernels.histogram.slots import finish, finished_slots
from perflab.kernels.jit import jit
from perflab.kernels.memory import Array, zeros


class TouchedSlots:
    def __init__(self, table: Prepared) -> None:
        self._layout, self._steps = table.layout, table.slots.steps
        self._finished = finished_slots(table.slots)
        self._zeros = zeros((int(table.slots.offsets[-1]), 2), np.float64)

    def build(self, gradients: Array, rows: Array) -> tuple[Array, Array]:
        """The rows are known to be in range."""
        if isinstance(self._layout, Panels):
            slots, owners = _panel_entries(self._layout, rows)
        else:
            slots, owners = _compressed_entries(self._layout, rows)
        candidates = np.sort(np.concatenate([slots, self._finished]))
        return _sum(slots, owners, gradients, self._steps, candidates, self._zeros)


@jit
def _panel_entries(layout: Panels, rows: Array) -> tuple[Array, Array]:
    """Returns the slot and the row of each update."""
    count, at = len(rows) * (layout.bounds[-1] // STRIDE), 0
    slots, owners = np.empty(count, np.uint32), np.empty(count, np.uint32)
    for segment in range(len(layout.bins)):
        low, high = layout.bounds[segment], layout.bounds[segment + 1]
        for row in rows:
            for feature, value in enumerate(layout.bins[segment, row, (low - high) // STRIDE :]):
                slots[at], owners[at], at = low + feature * STRIDE + value, row, at + 1
    return slots, owners


@jit
def _compressed_entries(layout: CompressedRows, rows: Array) -> tuple[Array, Array]:
    count, at = 0, 0
    for starts in layout.starts:
        for row in rows:
            count += starts[row + 1] - starts[row]
    slots, owners = np.empty(count, np.uint32), np.empty(count, np.uint32)
    for segment, starts in enumerate(layout.starts):
        for row in rows:
            for slot in layout.slots[starts[row] : starts[row + 1]]:
                slots[at], owners[at], at = layout.bounds[segment] + slot, row, at + 1
    return slots, owners


@jit
def _sum(
    slots: Array, owners: Array, gradients: Array, steps: Array, candidates: Array, sums: Array
) -> tuple[Array, Array]:
    for i, slot in enumerate(slots):
        sums[slot, 0] += gradients[owners[i], 0]
        sums[slot, 1] += gradients[owners[i], 1]
    finish(steps, sums, numba.int64(0), len(sums))
    found, pairs, count = np.empty(len(candidates), np.uint32), np.empty((len(candidates), 2)), 0
    for slot in candidates:
        found[count], pairs[count, 0], pairs[count, 1] = slot, sums[slot, 0], sums[slot, 1]
        count += (sums[slot, 0] != 0) | (sums[slot, 1] != 0)
        sums[slot, 0] = sums[slot, 1] = 0.0
    return found[:count], pairs[:count]
