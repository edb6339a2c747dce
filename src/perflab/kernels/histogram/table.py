"""A table of bins, dense or sparse, and a first look at its features."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from perflab.kernels.arguments import array, whole
from perflab.kernels.jit import jit
from perflab.kernels.memory import Array, read_only

MISSING = 255  # in the tables that the lab makes, which so have 255 bins for values
_NO_MISSING = -1
_SAMPLE = 1000  # rows, which give the share of a bin to within about 3%


class Entries(NamedTuple):
    """The values present in some rows."""

    starts: Array  # of each row, and of the end
    features: Array
    bins: Array


class Table:
    def __init__(self, bins: Any, missing: int | None) -> None:
        """`bins` is a NumPy array, or a SciPy sparse matrix, in which what is not stored is missing too."""
        self.missing = _NO_MISSING if missing is None else whole("missing", missing, least=0)
        if self.missing > 255:
            raise ValueError(f"missing must be a uint8 value or None, not {missing}")
        self.dense = None if hasattr(bins, "tocsr") else read_only(array("bins", bins, np.uint8, 2))
        self.shape: tuple[int, int] = bins.shape
        if self.shape[0] > 2**32:
            raise ValueError(f"row ids have 32 bits, which is too few for {self.shape[0]} rows")
        # Per feature: its highest bin plus one, how many rows have it, and a hash of which rows do.
        self.widths, self.counts, self.patterns = np.zeros((3, self.shape[-1]), np.int64)
        if self.dense is None:
            self._sparse = _sparse_entries(bins, self.missing)
            _survey_entries(self._sparse, self.widths, self.counts, self.patterns)
        else:
            _survey_dense(self.dense, self.missing, self.widths, self.counts, self.patterns)
        self.entries = int(self.counts.sum())
        self.cells = (
            self.entries if self.dense is None else self.dense.size
        )  # that a pass over the table reads
        # Per feature of a dense table: its most frequent bin, and that bin's share of its values.
        self.modes, self.mode_shares = np.zeros(self.shape[1], np.int64), np.zeros(self.shape[1])
        if self.dense is not None and self.dense.size:
            sample = np.random.default_rng(0).choice(
                self.shape[0], min(self.shape[0], _SAMPLE), replace=False
            )
            _find_modes(
                np.ascontiguousarray(self.dense[sample].T), self.missing, self.modes, self.mode_shares
            )

    def tiles(self, size: int) -> Iterator[Array | Entries]:
        """Yields `size` rows at a time, so that no pass needs a second copy of the table. There is always a tile."""
        for first in range(0, max(1, self.shape[0]), size):
            if self.dense is None:
                yield self._sparse._replace(starts=self._sparse.starts[first : first + size + 1])
            else:
                yield self.dense[first : first + size]


def _sparse_entries(matrix: Any, missing: int) -> Entries:
    if matrix.dtype not in (np.uint8, np.uint16) or matrix.ndim != 2:
        raise TypeError(
            f"a sparse matrix of bins must be 2-D uint8 or uint16, not {matrix.dtype}; to_bins() bins raw values"
        )
    rows = matrix.tocsr(copy=True)
    rows.check_format()
    rows.sum_duplicates()
    kept = rows.data != missing if matrix.dtype == np.uint8 else np.ones(rows.nnz, bool)
    starts = rows.indptr - np.searchsorted(np.flatnonzero(~kept), rows.indptr)
    return Entries(starts, rows.indices[kept].astype(np.uint32), rows.data[kept].astype(np.uint16))


@jit
def _mixed(row: int) -> int:
    """SplitMix64's finaliser: sums of these over two different sets of rows agree once in 2⁶⁴."""
    bits = np.uint64(row + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return int(np.int64(bits ^ (bits >> np.uint64(31))))


@jit
def _survey_dense(bins: Array, missing: int, widths: Array, counts: Array, patterns: Array) -> None:
    for row in range(len(bins)):
        mark = _mixed(row)
        for feature in range(bins.shape[1]):
            present = bins[row, feature] != missing
            widths[feature] = max(widths[feature], bins[row, feature] + 1 if present else 0)
            counts[feature] += present
            patterns[feature] += mark if present else 0


@jit
def _survey_entries(entries: Entries, widths: Array, counts: Array, patterns: Array) -> None:
    for row in range(len(entries.starts) - 1):
        mark = _mixed(row)
        for at in range(entries.starts[row], entries.starts[row + 1]):
            feature = entries.features[at]
            widths[feature] = max(widths[feature], entries.bins[at] + 1)
            counts[feature] += 1
            patterns[feature] += mark


@jit
def _find_modes(columns: Array, missing: int, modes: Array, shares: Array) -> None:
    """A bin with under an eighth of the rows is not worth skipping, and its share is left at zero."""
    for feature, column in enumerate(columns):
        counts, mode, present = np.zeros(256, np.int64), 0, 0
        for value in column:
            counts[value] += value != missing
        for value in range(256):
            mode, present = value if counts[value] > counts[mode] else mode, present + counts[value]
        if 8 * counts[mode] > len(column):
            modes[feature], shares[feature] = mode, counts[mode] / present
