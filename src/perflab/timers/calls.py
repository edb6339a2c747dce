"""The calls of one timer on one thread: each of them while they fit, and a histogram from then on."""

import operator
import struct
from array import array
from collections import Counter
from typing import Any

BIN_SHIFT = (
    45  # a bin is the top bits of a float64: 128 to an octave, so its centre is within 0.4% of any member
)
_FOLD_BYTES = 1 << 18  # past the limit, calls are binned in batches of this size


def unpack(stamps: bytes | bytearray) -> list[float]:
    return array("d", bytes(stamps)).tolist()


def nanoseconds(stamps: list[float]) -> int:
    """Of all these calls together."""
    return round(1e9 * sum(map(operator.sub, stamps[1::2], stamps[::2])))


class Calls:
    __slots__ = "bins", "count", "high", "low", "stamps", "total"

    def __init__(self) -> None:
        self.stamps = (
            bytearray()
        )  # float64 seconds, which pack faster than integers: the start and the end of each call that is kept
        self.bins: Counter[int] = Counter()
        # In nanoseconds, of the calls that are not kept. Those of a timer for totals are in no bin either.
        self.count = self.total = self.high = 0
        self.low = 2**63

    def add(self, stamps: list[float] | bytes, limit: int, totals_only: bool) -> None:
        if totals_only:
            values = stamps if isinstance(stamps, list) else unpack(stamps)
            self.count, self.total = self.count + len(values) // 2, self.total + nanoseconds(values)
            return
        self.stamps += struct.pack(f"{len(stamps)}d", *stamps) if isinstance(stamps, list) else stamps
        if len(self.stamps) > (min(limit, _FOLD_BYTES) if self.bins else limit):
            durations, self.stamps = self.durations(), bytearray()
            self.add_binned(durations, None, int(durations.sum()), int(durations.min()), int(durations.max()))

    def durations(self) -> Any:
        """Of the calls that are kept, as a new array."""
        import numpy as np

        stamps = np.frombuffer(bytes(self.stamps), np.float64)
        return np.rint((stamps[1::2] - stamps[::2]) * 1e9).astype(np.int64)

    def add_binned(self, durations: Any, weights: Any, total: int, low: int, high: int) -> None:
        import numpy as np

        bins = np.maximum(durations, 1).astype(np.float64).view(np.int64) >> BIN_SHIFT
        first = int(bins.min())
        counts = np.bincount(bins - first, weights).astype(np.int64)
        (filled,) = counts.nonzero()
        bins = dict(zip((filled + first).tolist(), counts[filled].tolist(), strict=True))
        self.add_bins(bins, total, low, high)

    def add_bins(self, bins: dict[int, int], total: int, low: int, high: int) -> None:
        self.bins.update(bins)
        self.count, self.total = self.count + sum(bins.values()), self.total + total
        self.low, self.high = min(self.low, low), max(self.high, high)


def bin_of(duration: int) -> int:
    return int.from_bytes(struct.pack(">d", duration)) >> BIN_SHIFT


def bin_centres(bins: Any) -> Any:
    import numpy as np

    return (np.asarray(bins, np.int64) << BIN_SHIFT | 1 << BIN_SHIFT - 1).view(np.float64)
