"""Charges the idle time of one node's cores to the functions that the other cores run meanwhile.

At each instant, the idle cores are shared out among the working ones. That is exact for phases that outlast a few
samples. But the cores are not sampled at the same moment, so a shorter phase would be blamed for waits that belong
to its neighbours. Wherever the cores change function from one sample to the next, the blame is therefore held
within bounds that need no common moment. All amounts are counted in instants of one core.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from perflab.profiling.cores import ASLEEP, Mask
from perflab.profiling.locating import NOWHERE
from perflab.profiling.names import Role
from perflab.profiling.records import Integers

Amounts = NDArray[np.float64]  # by code
_FEWEST_PAIRS = 4
# Instants on each side of a change that are in doubt. Short phases that repeat in step with the samples look longer.
_REACH = 8


class Grid(NamedTuple):
    """The role and the code of each core (a row) at each instant (a column)."""

    role: NDArray[np.int8]
    code: NDArray[np.int32]


class Company(NamedTuple):
    """What the other cores did at the very moments of working samples."""

    code: NDArray[np.int32]  # of every working sample
    running: Integers  # how many cores ran the launch at its moment
    paired_code: NDArray[np.int32]  # of each that another core's sample happened to coincide with
    partner_waits: Mask


class Blame(NamedTuple):
    work: Amounts
    idle: Amounts  # while the code ran on other cores
    runtime: Amounts  # while no core worked, by the code that called the runtime
    mpi: float
    blocked: float
    is_blocked: Mask  # at each instant


def blame(grid: Grid, company: Company, size: int, cores: int, ranks: int) -> Blame:
    """`size` counts the codes. The grid has more rows than the launch has `cores` if its threads may move."""
    works = grid.role == Role.WORK
    working, running = works.sum(0), (grid.role != ASLEEP).sum(0)
    in_mpi = (grid.role == Role.MPI).sum(0)

    def by_code(mask: Mask, weights: NDArray[np.floating]) -> Amounts:
        amounts = np.zeros(size)
        for codes, chosen in zip(grid.code, mask, strict=True):
            amounts += np.bincount(codes[chosen], weights[chosen], size)
        return amounts

    sharers = np.maximum(working, 1)
    work = by_code(works, np.minimum(1, cores / sharers))
    idle = by_code(works, np.maximum(0, cores - working) / sharers)

    # Nobody works. If some sleep and that goes on, those that spin are waiting for them.
    is_stalled = working == 0
    goes_on = is_stalled & (running < cores) & (in_mpi < ranks)
    is_long = np.convolve(np.convolve(goes_on, [1, 1, 1])[1:-1] == 3, [1, 1, 1])[1:-1] > 0
    is_blocked = (running == 0) | is_long
    spins = is_stalled & ~is_blocked
    mpi_share = np.where(in_mpi >= ranks, 1, in_mpi / np.maximum(running, 1)) * spins
    each_spinner = cores * (spins - mpi_share) / np.maximum(running - in_mpi, 1)
    runtime, mpi = by_code(grid.role == Role.RUNTIME, each_spinner), cores * float(mpi_share.sum())

    # What spinning cores lost together comes last. It takes what the functions are relieved of, or gives to them.
    least, most = _bounds(grid, company, work, cores)
    amounts = np.append(idle, spinning := runtime.sum() + mpi)
    doubt = np.append((cores - 1) * _changes(grid, size), float(cores * np.count_nonzero(np.diff(spins))))
    amounts = _held_within(amounts, np.append(least, 0), np.append(most, np.inf), _REACH * doubt)
    if (change := amounts[-1] - spinning) < 0:
        runtime, mpi = runtime * amounts[-1] / spinning, mpi * amounts[-1] / spinning
    elif waiting := int((grid.role > Role.WORK).sum()):
        mpi += change * in_mpi.sum() / waiting
        runtime[NOWHERE] += change * (1 - in_mpi.sum() / waiting)
    else:
        amounts *= idle.sum() / max(amounts[:-1].sum(), 1e-9)
    return Blame(work, amounts[:-1], runtime, mpi, cores * float(is_blocked.sum()), is_blocked)


def _changes(grid: Grid, size: int) -> Amounts:
    """Counts how often a core enters or leaves each function between two instants."""
    counts = np.zeros(size + 1)
    for role, code in zip(*grid, strict=True):
        row = np.where(role == Role.WORK, code, size)
        edges = np.flatnonzero(row[1:] != row[:-1])
        counts += np.bincount(row[edges], minlength=size + 1) + np.bincount(
            row[edges + 1], minlength=size + 1
        )
    return counts[:-1]


def _bounds(grid: Grid, company: Company, work: Amounts, cores: int) -> tuple[Amounts, Amounts]:
    """Returns the least and the most idle time that each function can have caused."""
    # The others wait at least until the core that spends longest in it is done, unless that is sampling noise.
    rows = (np.bincount(c[r == Role.WORK], minlength=len(work)) for r, c in zip(*grid, strict=True))
    longest = np.max([*rows], 0)
    noise = np.sqrt(work / cores) * (1 + np.sqrt(2 * np.log(cores)))
    is_uneven = (longest - work / cores > noise) | (longest >= work)
    least = np.where(is_uneven, cores * longest - work, 0)

    def mean(codes: NDArray[np.int32], values: NDArray[np.generic]) -> Amounts:
        return np.bincount(codes, values, len(work)) / np.maximum(1, np.bincount(codes, minlength=len(work)))

    # It is known how many cores sleep at each sample, and the pairs tell what share of the others spins. That loses
    # least if as many spin all the time, and most if all of them spin for a part of the time.
    pairs, spinning = (
        np.bincount(company.paired_code, minlength=len(work)),
        mean(company.paired_code, company.partner_waits),
    )
    others, is_known = np.clip(company.running, 1, cores) - 1, pairs >= _FEWEST_PAIRS
    evenly = mean(company.code, cores / (1 + others * (1 - (spinning * is_known)[company.code])) - 1)
    none_spins = mean(company.code, cores / (1 + others) - 1)
    spinning = np.where(is_known, np.minimum(1, spinning + (1 - 2 / cores) / np.maximum(pairs, 1)), 1)
    spinning *= (grid.role > Role.WORK).any()
    most = np.where(
        np.bincount(company.code, minlength=len(work)),
        none_spins + spinning * (cores - 1 - none_spins),
        cores,
    )
    return np.maximum(np.where(is_known & (least > 2 * work * most), 0, least), work * evenly), work * most


def _held_within(amounts: Amounts, least: Amounts, most: Amounts, doubt: Amounts) -> Amounts:
    """Moves each amount towards its bounds by no more than its doubt, and keeps the sum. The last takes any surplus."""
    lowest = np.clip(least, amounts - doubt, amounts + doubt)
    held = np.clip(amounts, lowest, np.maximum(lowest, most))
    if (lack := held.sum() - amounts.sum()) <= 0:
        held[-1] -= lack
        return held
    spare, raised = np.maximum(0, held - lowest), np.maximum(0, held - amounts)
    paid = min(lack, spare.sum())
    result: Amounts = held - spare * paid / max(spare.sum(), 1e-9) - raised * (lack - paid) / raised.sum()
    return result
