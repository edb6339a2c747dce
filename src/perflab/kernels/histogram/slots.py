"""Which slot of the histogram each value is added to.

Features with few bins that are present in the same rows form a bundle, and cost one update together: their
bins are the digits of one joint bin. The joint histogram lies in the slots of the bundle's widest feature, its
host, and is folded into the members' own when a node is complete. Folding only adds, so nothing cancels.
"""

from typing import NamedTuple

import numpy as np

from perflab.kernels.histogram.pairs import add, clear
from perflab.kernels.histogram.table import Entries, Table
from perflab.kernels.jit import borrowing, jit, reassociating
from perflab.kernels.memory import Array

_JOINT_BINS = 256
_ROWS_PER_JOINT_BIN = 1000  # so that a bundle repays its folding in nodes down to 0.1% of the rows


class Slots(NamedTuple):
    offsets: Array  # the first slot of each feature, then the number of slots
    hosts: Array  # of each feature's bundle; itself if it has none
    scales: Array  # what each feature's bin is worth in the joint bin
    folds: Array  # per guest, outermost digit first: its host's first slot, its scale, width and first slot
    unused: Array  # slots that collect missing values


class SlotRows(NamedTuple):
    starts: Array  # of each row, and of the end
    slots: Array


def separate(widths: Array) -> Slots:
    """Without bundles."""
    none = np.empty((0, 4), np.int64)
    return Slots(_offsets(widths), np.arange(len(widths)), np.ones_like(widths), none, none[:, 0].copy())


def bundled(table: Table, cuts: Array) -> Slots:
    """The widest feature that is left takes in the narrowest ones that fit. No bundle crosses one of the `cuts`."""
    widths, (_, hosts, scales, _, unused) = table.widths.copy(), separate(table.widths)
    room = np.minimum(_JOINT_BINS, table.counts // _ROWS_PER_JOINT_BIN)
    alike: dict[tuple[int, int], list[int]] = {}
    for feature in sorted(np.flatnonzero((widths > 0) & (widths <= room)).tolist(), key=widths.__getitem__):
        alike.setdefault((table.patterns[feature], int(cuts.searchsorted(feature, "right"))), []).append(
            feature
        )
    guests = []
    for features in alike.values():
        taken = 0
        while taken < len(features):
            host = features.pop()
            while taken < len(features) and widths[host] * widths[guest := features[taken]] <= room[host]:
                hosts[guest], scales[guest] = host, widths[host]
                widths[host] *= widths[guest]
                guests.append(guest)
                taken += 1
    offsets, order = _offsets(widths), np.array(guests[::-1], np.int64)
    folds = np.stack([offsets[hosts[order]], scales[order], widths[order], offsets[order]], axis=1)
    return Slots(offsets, hosts, scales, folds, unused)


def updates(table: Table, slots: Slots) -> Array:
    """How many the whole table makes in the slots of each feature."""
    return np.where(slots.hosts == np.arange(len(slots.hosts)), table.counts, 0)


def _offsets(widths: Array) -> Array:
    if widths.sum() >= 2**32:
        raise ValueError(f"slot numbers have 32 bits, which is too few for {widths.sum()} bins")
    return np.cumsum(np.r_[0, widths], dtype=np.int64)


@jit
def encode(entries: Entries, plan: Slots) -> SlotRows:
    starts = np.zeros(len(entries.starts), np.int64)
    slots = np.empty(entries.starts[-1] - entries.starts[0] + 1, np.uint32)
    joint, end = np.zeros(len(plan.hosts), np.int64), np.uint64(0)
    for row in range(len(starts) - 1):
        low, high = entries.starts[row], entries.starts[row + 1]
        features, bins = entries.features[low:high], entries.bins[low:high]
        for at, feature in enumerate(features):
            joint[np.uint64(plan.hosts[feature])] += plan.scales[feature] * bins[at]
        for feature in features:
            slots[end], joint[feature] = plan.offsets[feature] + joint[feature], 0
            end += np.uint64(plan.hosts[feature] == feature)
        starts[row + 1] = end
    return SlotRows(starts, slots[:end])


@reassociating
def _total(source: Array, total: Array) -> None:
    gradient = hessian = 0.0
    pairs = source.flat
    for i in range(len(source)):
        gradient, hessian = gradient + pairs[2 * i], hessian + pairs[2 * i + 1]
    total[0], total[1] = gradient, hessian


@borrowing
def finish(folds: Array, unused: Array, sums: Array, low: int, high: int) -> None:
    """Turns the sums of the slots from `low` to `high` into those of the features' own bins."""
    for fold in range(len(folds)):
        host, scale, width, guest = folds[fold, 0], folds[fold, 1], folds[fold, 2], folds[fold, 3]
        if not low <= host < high:
            continue
        for digit in range(width):
            part = sums[host + digit * scale : host + (digit + 1) * scale]
            _total(part, sums[guest + digit])
            if digit:
                add(sums[host : host + scale], part)
        clear(sums[host + scale : host + width * scale])
    for slot in unused:
        if low <= slot < high:
            sums[slot, 0] = sums[slot, 1] = 0.0
