"""Which slot of the histogram each value is added to. Two devices save updates.

Features with few bins that are present in the same rows form a bundle, and cost one update together: their
bins are the digits of one joint bin. The joint histogram lies in the slots of the bundle's widest feature, its
host, and is folded into the members' own when a node is complete.

A feature's mode, its most frequent bin, need not be added to at all. Its sums are the node's total less the
feature's other slots, which include a spare one for its missing values. The total comes from a feature of the same
segment that leaves nothing out.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from perflab.kernels.histogram.pairs import add, clear
from perflab.kernels.histogram.table import Entries, Table
from perflab.kernels.histogram.team import unlocked
from perflab.kernels.jit import borrowing, reassociating
from perflab.kernels.memory import Array

SINKS = 16  # enough for an addition to one to be complete before the next to the same one begins
_JOINT_BINS = 256
_ROWS_PER_JOINT_BIN = 1000  # so that a bundle repays its folding in nodes down to 0.1% of the rows
_ROWS_PER_SKIPPED_BIN = 25  # so that a skipped mode repays adding up the other bins in nodes down to about 1%
_NOWHERE = 2**32 - 1  # in place of a slot
_FOLD, _FILL, _CLEAR = range(3)


class Slots(NamedTuple):
    """The arrays have an element for each feature, unless they say otherwise."""

    offsets: Array  # the first slot, and after the last feature the number of slots
    widths: Array  # the bins, which for a host are the joint ones
    hosts: Array  # of its bundle; itself if it has none
    scales: Array  # what its bin is worth in the joint bin
    absent: Array  # the slot of its missing values
    skipped: Array  # the slot that gets no updates
    updates: Array  # about how many the whole table makes in its slots
    steps: Array  # what `finish` does, in order: each step's kind, its first slot, and four arguments


class SlotRows(NamedTuple):
    starts: Array  # of each row, and of the end
    slots: Array


def separate(widths: Array) -> Slots:
    """Returns a plan without bundles, in which every value that is present is added."""
    nowhere, own = np.full(len(widths), _NOWHERE), np.arange(len(widths))
    steps = np.empty((0, 6), np.int64)
    return Slots(
        _offsets(widths), widths, own, np.ones_like(own), nowhere, nowhere, np.zeros_like(own), steps
    )


def strided(table: Table, stride: int) -> Slots:
    """Returns a plan in which every feature has `stride` slots, and the slot of the missing bin is cleared."""
    plan = separate(table.widths)._replace(offsets=_offsets(np.full(table.shape[1], stride)))
    missing = plan.offsets[:-1][table.counts < table.shape[0]] + table.missing
    return plan._replace(updates=table.counts, steps=_steps(_CLEAR, missing, missing + 1))


def planned(table: Table, cuts: Array, skip_modes: bool) -> Slots:
    """Returns a plan with bundles, in which no feature depends on one beyond the `cuts`.

    Each segment between two cuts ends with SINKS slots that may be added to, and are cleared afterwards.
    """
    plan = _bundled(table, cuts)
    ends = plan.offsets[cuts[1:][cuts[1:] > 0]]
    plan = plan._replace(steps=np.concatenate([plan.steps, _steps(_CLEAR, ends - SINKS, ends)]))
    return without_modes(table, plan, cuts) if skip_modes else plan


def _bundled(table: Table, cuts: Array) -> Slots:
    """The widest feature that is left takes in the narrowest ones that fit."""
    plan = separate(table.widths.copy())
    widths, hosts, scales = plan.widths, plan.hosts, plan.scales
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
    is_host = hosts == np.arange(len(hosts))
    # A feature with missing values has a spare slot if it may come to skip its mode, or to give a segment's total.
    spare = is_host & (table.counts > 0) & (table.counts < table.shape[0]) & table.mode_shares.any()
    sinks = SINKS * np.isin(np.arange(len(hosts)) + 1, cuts)
    offsets, order = (
        _offsets(widths + spare + sinks),
        np.array(guests[::-1], np.int64),
    )  # the outermost digit first
    folds = _steps(_FOLD, offsets[hosts[order]], scales[order], widths[order], offsets[order])
    return plan._replace(offsets=offsets, updates=table.counts * is_host, steps=folds)


def without_modes(table: Table, plan: Slots, cuts: Array) -> Slots:
    """Leaves out the modes that are frequent enough to repay finding their sums afterwards."""
    if table.dense is None:
        return plan
    rows, firsts = table.shape[0], plan.offsets[:-1]
    ends = firsts + plan.widths + (table.counts < rows)  # with the spare slot, of those features that get one
    # The members of a bundle are taken to be independent, which matters only for the estimate.
    modes, shares = firsts.copy(), np.ones(len(firsts))
    np.add.at(modes, plan.hosts, plan.scales * table.modes)
    np.multiply.at(shares, plan.hosts, table.mode_shares)
    left = rows - (shares * table.counts).astype(np.int64)
    skips = plan.updates - left > np.maximum(rows // 8, _ROWS_PER_SKIPPED_BIN * plan.widths)
    updates, totals = np.where(skips, left, plan.updates), np.arange(len(firsts))
    for low, high in pairwise(cuts):
        if skips[low:high].any():  # The total comes from the feature that is nearest to having every row.
            totals[low:high] = whole = low + (updates[low:high] + skips[low:high]).argmax()
            skips[whole], updates[whole] = False, rows
    fills = np.flatnonzero(skips)
    spares = np.union1d(fills, totals[fills])
    spares = spares[table.counts[spares] < rows]
    absent = plan.absent.copy()
    absent[spares] = ends[spares] - 1
    steps = (
        _steps(_FILL, firsts[fills], ends[fills], modes[fills], firsts[totals[fills]], ends[totals[fills]]),
        _steps(_CLEAR, absent[spares], ends[spares]),
        plan.steps,
    )
    skipped = np.where(skips, modes, _NOWHERE)
    return plan._replace(absent=absent, skipped=skipped, updates=updates, steps=np.concatenate(steps))


def _steps(kind: int, *columns: Array) -> Array:
    steps = np.zeros((len(columns[0]), 6), np.int64)
    steps[:, 0], steps[:, 1 : 1 + len(columns)] = kind, np.transpose(columns)
    return steps


def finished_slots(plan: Slots) -> Array:
    """Returns the slots that `finish` can give a sum to, though no row was added to them."""
    kinds, firsts, second, third, fourth, _ = plan.steps.T
    folds = kinds == _FOLD
    starts = np.r_[firsts[folds], fourth[folds], third[kinds == _FILL]]
    lengths = np.r_[second[folds], third[folds], np.ones(np.count_nonzero(kinds == _FILL), np.int64)]
    within = np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    return np.unique(np.repeat(starts, lengths) + within).astype(np.uint32)


def _offsets(widths: Array) -> Array:
    if widths.sum() >= _NOWHERE:
        raise ValueError(f"slot numbers have 32 bits, which is too few for {widths.sum()} bins")
    return np.cumsum(np.r_[0, widths], dtype=np.int64)


def encode(table: Table, tile: Array | Entries, plan: Slots) -> SlotRows:
    """Lists the slots that each row of one of the table's tiles adds to, in ascending order."""
    return (
        _encode_entries(tile, plan) if isinstance(tile, Entries) else _encode_dense(tile, table.missing, plan)
    )


@unlocked
def _encode_entries(entries: Entries, plan: Slots) -> SlotRows:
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


@unlocked
def _encode_dense(bins: Array, missing: int, plan: Slots) -> SlotRows:
    starts, slots = np.zeros(len(bins) + 1, np.int64), np.empty(bins.size + 1, np.uint32)
    own, guests, count = np.empty(bins.shape[1], np.int64), np.empty(bins.shape[1], np.uint32), 0
    for feature in range(len(own)):
        guests[count] = feature
        count += plan.hosts[feature] != feature
    offsets, absent, skipped, end = plan.offsets, plan.absent, plan.skipped, np.uint64(0)
    for row in range(len(bins)):
        values = bins[row]
        for feature in range(len(own)):
            present, spare = offsets[feature] + values[feature], absent[feature]
            own[feature] = spare if values[feature] == missing else present
        for guest in guests[:count]:
            own[np.uint64(plan.hosts[guest])] += (
                plan.scales[guest] * values[guest] * (values[guest] != missing)
            )
            own[guest] = _NOWHERE
        for feature in range(len(own)):
            slot = own[feature]
            slots[end] = slot  # It is overwritten if it is left out, which saves a branch.
            end += np.uint64((slot != skipped[feature]) & (slot != _NOWHERE))
        starts[row + 1] = end
    return SlotRows(starts, slots[:end])


@reassociating
def _total(source: Array) -> tuple[float, float]:
    gradient = hessian = 0.0
    pairs = source.flat
    for i in range(len(source)):
        gradient, hessian = gradient + pairs[2 * i], hessian + pairs[2 * i + 1]
    return gradient, hessian


@borrowing
def _fold(sums: Array, host: int, scale: int, width: int, guest: int) -> None:
    for digit in range(width):
        part = sums[host + digit * scale : host + (digit + 1) * scale]
        sums[guest + digit, 0], sums[guest + digit, 1] = _total(part)
        if digit:
            add(sums[host : host + scale], part)
    clear(sums[host + scale : host + width * scale])


@borrowing
def finish(steps: Array, sums: Array, low: int, high: int) -> None:
    """Turns the sums of the slots from `low` to `high` into those of the features' own bins."""
    totalled, gradient, hessian = -1, 0.0, 0.0
    for k in range(len(steps)):
        kind, first = steps[k, 0], steps[k, 1]
        if not low <= first < high:
            continue
        if kind == _CLEAR:
            for slot in range(first, steps[k, 2]):
                sums[slot, 0] = sums[slot, 1] = 0.0
        elif kind == _FOLD:
            _fold(sums, first, steps[k, 2], steps[k, 3], steps[k, 4])
        else:
            if steps[k, 4] != totalled:
                totalled, (gradient, hessian) = steps[k, 4], _total(sums[steps[k, 4] : steps[k, 5]])
            others = _total(sums[first : steps[k, 2]])
            sums[steps[k, 3], 0], sums[steps[k, 3], 1] = gradient - others[0], hessian - others[1]
