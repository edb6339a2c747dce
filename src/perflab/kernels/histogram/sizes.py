"""The sizes that the layouts take from the machine's caches."""

import mmap
from typing import NamedTuple

from perflab.hardware.processor import this_machine
from perflab.kernels.histogram.pairs import PAIR_BYTES
from perflab.kernels.jit import borrowing
from perflab.kernels.memory import CACHE_LINE

_PAGE = mmap.PAGESIZE


class Caches(NamedTuple):
    """The bytes of each level that one core has to itself."""

    l1: int
    l2: int
    l3: int  # or L2 again, if that is the last level

    @property
    def segment_slots(self) -> int:
        """The sums that are being added to get half of L2, and the rows that pass through get the rest."""
        return self.l2 // 2 // PAIR_BYTES

    @property
    def grain(self) -> int:
        """The updates that repay one more thread: enough to use each line of the L1 that it must fill 16 times."""
        return 16 * self.l1 // CACHE_LINE

    def rows_ahead(self, lines_per_row: float) -> int:
        """Returns how many rows ahead to prefetch, so that those on their way fill an eighth of L1.

        More would push the sums out of L1, and would often be pushed out themselves before their turn.
        """
        return max(2, round(self.l1 / 8 / CACHE_LINE / lines_per_row))

    @property
    def entries_ahead(self) -> int:
        """The same distance for a stream of 16-bit numbers."""
        return self.rows_ahead(2 / CACHE_LINE)


def these_caches() -> Caches:
    machine = this_machine()
    return Caches(*(machine.cache(level).size // machine.cache(level).cores for level in (1, 2, 3)))


@borrowing
def lie_apart(rows: int, size: int) -> bool:
    """Tells whether so many rows of an array of `size` bytes mostly have a page each.

    Such rows are prefetched in bursts. A prefetch waits for its page to be looked up, and only prefetches that are
    close together in the program wait at the same time.
    """
    return rows * _PAGE < size
