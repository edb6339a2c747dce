"""From a table to the layouts that a variant reads. They do not depend on the number of threads."""

from dataclasses import dataclass, replace

import numpy as np

from perflab.kernels.histogram import compressed, index, panels, slots
from perflab.kernels.histogram.sizes import Caches, these_caches
from perflab.kernels.histogram.table import Table
from perflab.kernels.histogram.team import each, spread
from perflab.kernels.memory import Array

# Layouts are compared by their accesses to memory, of which scattering a value takes a load and a store.
_UPDATE = 2
_INVERSION = 32  # accesses to list one value, count it, and write and copy its place in the index


@dataclass(frozen=True)
class Root:
    """The root's index. Its slots are where the layout's are, but it may leave out others."""

    slots: slots.Slots
    layout: index.InvertedIndex
    tile: int


@dataclass(frozen=True)
class Prepared:
    rows: int
    updates: int  # that the node of all rows takes in `layout`
    slots: slots.Slots
    layout: panels.Panels | compressed.CompressedRows
    index: Root | None = None

    def spread(self, threads: int) -> "Prepared":
        """Returns a copy whose large arrays lie near the threads that will read them."""
        old, root = self.layout, self.index
        layout: panels.Panels | compressed.CompressedRows
        if isinstance(old, panels.Panels):
            layout = old._replace(bins=spread(old.bins, threads))
        else:
            layout = old._replace(starts=spread(old.starts, threads), slots=spread(old.slots, threads))
        if root:
            root = replace(root, layout=root.layout._replace(stream=spread(root.layout.stream, threads)))
        return replace(self, layout=layout, index=root)


def plain(table: Table, cuts: Array | None = None) -> Prepared:
    """Without bundles. Without `cuts`, one list of 32-bit slots per row, as the original algorithm has it."""
    plan, features = slots.separate(table.widths), np.array([0, table.shape[1]]) if cuts is None else cuts
    layout = _compressed(table, plan, plan.offsets[features], these_caches(), narrow=cuts is not None)
    return Prepared(table.shape[0], table.entries, plan, layout)


def tuned(table: Table, root_index: bool | None, trees: int, skip_modes: bool, threads: int) -> Prepared:
    """If `root_index` is None, there is an index only if the roots of so many `trees` will repay making it."""
    (rows, features), caches = table.shape, these_caches()
    draft = slots.planned(table, np.array([0, features]), skip_modes)
    cuts = compressed.cuts(draft.offsets, draft.updates, rows, caches)
    # What compressed rows cost, in updates. A panel's update is cheaper by a third, as its slot is nearly fixed.
    work = draft.updates.sum() + rows * (len(cuts) - 1) * compressed.ROW_PIECE // 2
    layout: panels.Panels | compressed.CompressedRows
    if table.dense is not None and table.dense.size and table.dense.size < 1.5 * work:
        plan = slots.strided(table, panels.STRIDE)
        root_plan = slots.without_modes(table, plan, np.array([0, features])) if skip_modes else plan
        layout = panels.to_panels(table.dense, panels.cuts(features, caches), caches)
        updates = work = table.dense.size
    else:
        # Planned again within the cuts, so that the thread that sums a segment can also finish it.
        plan = root_plan = slots.planned(table, cuts, skip_modes)
        layout = _compressed(table, plan, plan.offsets[cuts], caches, threads, padded=True)
        updates = int(plan.updates.sum())
    entries, count = int(root_plan.updates.sum()), int(plan.offsets[-1])
    used = int(np.minimum(np.diff(plan.offsets), draft.widths)[root_plan.updates > 0].sum())
    shape = index.shape_for(entries / max(1, rows * used), caches)
    saving = _UPDATE * work - index.accesses(entries, used, rows, shape)
    cost = 0 if root_index else _INVERSION * entries
    if root_index is False or not entries or saving * trees <= cost:
        return Prepared(rows, updates, plan, layout)
    tiles = each(
        lambda tile: index.invert(slots.encode(table, tile, root_plan), count, shape),
        table.tiles(shape.tile),
        threads,
    )
    root = Root(root_plan, index.join(tiles, count, shape, caches), shape.tile)
    return Prepared(rows, updates, plan, layout, root)


def _compressed(
    table: Table,
    plan: slots.Slots,
    bounds: Array,
    caches: Caches,
    threads: int = 1,
    narrow: bool = True,
    padded: bool = False,
) -> compressed.CompressedRows:
    # A tile's slots fit in L2, unless there are so many features that setting out for each tile would cost more.
    size = max(caches.l2 // 4, 4 * table.shape[1]) * table.shape[0] // max(1, table.cells)
    tiles = each(
        lambda tile: compressed.compress(slots.encode(table, tile, plan), bounds, narrow),
        table.tiles(max(1, size)),
        threads,
    )
    return compressed.join(tiles, bounds, caches, padded)
