"""From a table to the layouts that a variant reads."""

from dataclasses import dataclass

import numpy as np

from perflab.hardware.processor import this_machine
from perflab.kernels.histogram import compressed, index, panels, slots
from perflab.kernels.histogram.table import Table
from perflab.kernels.memory import Array

_DENSE = 0.6  # updates per cell from which summing the missing values beats skipping them
_SHORTEST_CHAIN = 2  # rows per tile and slot, on average, from which gathering them pays


@dataclass(frozen=True)
class Prepared:
    rows: int
    updates: int  # that the node of all rows takes in `layout`
    slots: slots.Slots
    layout: panels.Panels | compressed.CompressedRows
    index: index.InvertedIndex | None
    tile: int


def plain(table: Table, cuts: Array | None = None) -> Prepared:
    """Without bundles. Without `cuts`, one list of 32-bit slots per row, as the original algorithm has it."""
    plan, features = slots.separate(table.widths), np.array([0, table.shape[1]]) if cuts is None else cuts
    layout = compressed.allocate(
        plan.offsets, table.counts, table.shape[0], features, narrow=cuts is not None
    )
    return _filled(table, plan, layout, with_index=False)


def tuned(table: Table, root_index: bool, threads: int) -> Prepared:
    rows, features = table.shape
    plan = slots.bundled(table, np.array([0]))
    updates = slots.updates(table, plan)
    layout: panels.Panels | compressed.CompressedRows
    if table.dense is not None and updates.sum() > _DENSE * rows * features:
        plan = slots.separate(np.full(features, panels.STRIDE))
        plan = plan._replace(unused=plan.offsets[:-1][table.counts < rows] + table.missing)
        layout = panels.to_panels(table.dense, plan.offsets)
    else:
        cuts = compressed.cuts(plan.offsets, updates, rows, threads)
        plan = slots.bundled(table, cuts)  # so that the thread that sums a segment can also fold it
        layout = compressed.allocate(plan.offsets, slots.updates(table, plan), rows, cuts, narrow=True)
    return _filled(table, plan, layout, root_index)


def _filled(
    table: Table, plan: slots.Slots, layout: panels.Panels | compressed.CompressedRows, with_index: bool
) -> Prepared:
    rows, size, count = table.shape[0], index.tile_rows(this_machine()), int(plan.offsets[-1])
    updates, inverted = int(slots.updates(table, plan).sum()), []
    with_index = with_index and updates * min(size, rows) > _SHORTEST_CHAIN * count * rows
    if with_index or isinstance(layout, compressed.CompressedRows):
        for number, entries in enumerate(table.tiles(size)):
            tile = slots.encode(entries, plan)
            if isinstance(layout, compressed.CompressedRows):
                compressed.append(layout, number * size, tile)
            if with_index:
                inverted.append(index.invert(tile, count, size))
    return Prepared(rows, updates, plan, layout, index.join(inverted, count) if inverted else None, size)
