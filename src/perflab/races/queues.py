"""Shares out a work queue, which is an atomic counter that iterations keep coming back to.

Iterations run one after another here, so the first would take every item and nothing could conflict. Instead, an
iteration that comes back for more lets the next one begin. The last to begin still takes many items, and what it
touches for several of them may be its own, or may be shared. To find out, the function is run again with the
first hand-over placed between those items.
"""

from collections.abc import Hashable, Iterable

from perflab.races.findings import WRITE


class Queue:
    """Follows one run of a loop. Items are numbered from 1, in the order in which they are taken."""

    def __init__(self, splits: list[int]) -> None:
        """`splits` are the items after which the rounds so far have first handed over. The last is this round's."""
        self._splits, self._taken = [*splits], 0
        self._items: dict[int, int] = {}  # the item that each iteration works on
        self._worked: set[int] = set()  # the iterations that have written since they took it
        self._spans: dict[
            tuple[int, Hashable], tuple[int, int, bool]
        ] = {}  # first item, last item, any write
        self._returns = 0  # how often the first iteration has come back since the split

    def hands_over(self, iteration: int) -> bool:
        """Whether an iteration that is about to use an atomic should let the next one begin."""
        is_due = iteration in self._worked and self._taken >= self._splits[-1]
        self._returns += is_due and iteration == 0
        return is_due

    def take(self, iteration: int) -> None:
        if iteration in self._worked or iteration not in self._items:
            self._taken += 1
            self._items[iteration] = self._taken
            self._worked.discard(iteration)

    def note(self, iteration: int, verb: str, places: Iterable[Hashable]) -> None:
        if (item := self._items.get(iteration)) is None:
            return
        if verb == WRITE:
            self._worked.add(iteration)
        for place in places:
            first, _, written = self._spans.get((iteration, place), (item, item, False))
            self._spans[iteration, place] = first, item, written or verb == WRITE

    def next_split(self) -> int | None:
        """An item after which another round has to hand over, if there is one."""
        if self._returns != 1:  # the others did not take the first iteration's work, so this is no queue
            return None
        unsplit = (
            last - 1
            for first, last, written in self._spans.values()
            if written and first < last and not any(first <= split < last for split in self._splits)
        )
        return min(unsplit, default=None)
