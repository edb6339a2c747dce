"""The public face of the histogram kernel."""

import threading
from dataclasses import dataclass

import numpy as np

from perflab.hardware.processor import this_machine
from perflab.kernels.arguments import array, one_of, whole
from perflab.kernels.histogram import panels
from perflab.kernels.histogram.baseline import build_plainly
from perflab.kernels.histogram.compressed import CompressedRows, compress
from perflab.kernels.histogram.index import InvertedIndex, invert, tile_rows
from perflab.kernels.histogram.survey import NO_MISSING, Table, count_bins
from perflab.kernels.histogram.tuned import build_alone, build_together
from perflab.kernels.jit import borrowing
from perflab.kernels.memory import CACHE_LINE, Array, read_only, zeros
from perflab.kernels.threads import parse_schedule, run_on

VARIANTS = "tuned", "baseline"
_DENSE = 0.6  # share of values present from which summing the missing ones beats skipping them
_GRAIN = 20_000  # updates that repay waking one more thread
_BLOCK = 256  # rows in a work item, several times the distance of a prefetch


@dataclass(frozen=True)
class Prepared:
    """A table in the layouts that a variant reads."""

    variant: str
    shape: tuple[int, int]
    entries: int
    offsets: Array
    unused: Array  # slots that collect missing values
    layout: panels.Panels | CompressedRows
    index: InvertedIndex | None
    tile: int


def prepare(bins: Array, missing: int | None, variant: str, root_index: bool, threads: int) -> Prepared:
    bins = read_only(array("bins", bins, np.uint8, 2))
    if len(bins) > 2**32:
        raise ValueError(f"row ids have 32 bits, which is too few for {len(bins)} rows")
    missing = NO_MISSING if missing is None else whole("missing", missing, least=0)
    if missing > 255:
        raise ValueError(f"missing must be a uint8 value or None, not {missing}")
    tuned = one_of("variant", variant, VARIANTS) == "tuned"
    widths, entries = count_bins(bins, missing)
    dense = tuned and entries > _DENSE * bins.size
    offsets = np.cumsum(np.r_[0, np.full_like(widths, panels.STRIDE) if dense else widths], dtype=np.int64)
    table, tile = Table(bins, missing, offsets, entries), tile_rows(this_machine())
    return Prepared(
        variant=variant,
        shape=(bins.shape[0], bins.shape[1]),
        entries=entries,
        offsets=offsets,
        unused=offsets[:-1] + missing if dense and entries < bins.size else offsets[:0],
        layout=panels.to_panels(table) if dense else compress(table, narrow=tuned),
        index=invert(table, tile, threads) if tuned and root_index and entries else None,
        tile=tile,
    )


class HistogramBuilder:
    """Sums float32 (gradient, hessian) pairs in float64, per feature and bin, over any rows of a table.

    `bins` is uint8 `[rows, features]`, and is not read again after this call. With `root_index`, building
    the node of all rows is faster, for two to three more bytes per value and a slower preparation.
    """

    def __init__(
        self,
        bins: Array | Prepared,
        missing: int | None = 255,
        threads: int = 1,
        variant: str = "tuned",
        schedule: str = "static",
        root_index: bool = True,
    ) -> None:
        self.threads, self._schedule = whole("threads", threads), parse_schedule(schedule)
        table = (
            bins if isinstance(bins, Prepared) else prepare(bins, missing, variant, root_index, self.threads)
        )
        self._table, self.offsets = table, read_only(table.offsets)
        self._shape = int(table.offsets[-1]), 2
        line = CACHE_LINE // 16
        self._private = zeros((self.threads, -(-self._shape[0] // line) * line, 2), np.float64)
        self._tiles = zeros((self.threads, 2 * table.tile + 2), np.float64)
        segments = max(len(layout.bounds) for layout in (table.layout, table.index) if layout)
        self._ledger = zeros((1 + self.threads, segments + CACHE_LINE // 8), np.int64)
        self._per_row = table.entries / max(1, table.shape[0])
        # A thread that joins a segment also has to zero and reduce it.
        self._grain = _GRAIN + int(np.diff(table.layout.bounds).max())
        self._lock = threading.Lock()

    def build(self, gradients: Array, rows: Array, out: Array | None = None) -> Array:
        """float64 `[slots, 2]`, with a bin's sums at `offsets[feature] + bin`.

        `rows` may be in any order, and a row counts as often as it is listed.
        """
        table, count = self._table, self._table.shape[0]
        gradients, rows = array("gradients", gradients, np.float32, 2), array("rows", rows, np.uint32, 1)
        if gradients.shape != (count, 2):
            raise ValueError(f"gradients must have the shape {count, 2}, not {gradients.shape}")
        sums = np.empty(self._shape) if out is None else array("out", out, np.float64, 2)
        if out is not None and not (out.shape == self._shape and out.flags.carray):
            raise ValueError(f"out must be writable, C-contiguous and of the shape {self._shape}")
        highest, is_root, overlap = _inspect(gradients, rows, sums)
        if highest >= count:
            raise IndexError(f"row id {highest} is out of range: the table has {count} rows")
        if overlap:
            raise ValueError("out must not share memory with gradients or rows")
        with self._lock:
            if table.variant == "baseline" and isinstance(table.layout, CompressedRows):
                run_on(
                    self.threads,
                    build_plainly,
                    table.layout,
                    gradients,
                    rows,
                    self._schedule,
                    sums,
                    self._private,
                )
                return sums
            layout, block = (table.index, table.tile) if is_root and table.index else (table.layout, _BLOCK)
            team = min(self.threads, int(len(rows) * self._per_row) // self._grain)
            if team > 1:
                work = block, self._schedule, team, sums, self._private, self._tiles, self._ledger
                run_on(team, build_together, layout, gradients, rows, *work)
            else:
                build_alone(layout, gradients, rows, sums, self._tiles)
        if len(table.unused):
            sums[table.unused] = 0
        return sums


@borrowing
def _overlap(one: Array, other: Array) -> bool:
    start, end = one.ctypes.data, one.ctypes.data + one.nbytes
    return bool(max(start, other.ctypes.data) < min(end, other.ctypes.data + other.nbytes))


@borrowing
def _inspect(gradients: Array, rows: Array, sums: Array) -> tuple[int, bool, bool]:
    """The highest row id; whether the rows are all rows, in order; whether the sums overlap an input."""
    highest = disorder = np.uint32(0)
    for i in range(len(rows)):
        highest, disorder = max(highest, rows[i]), np.uint32(disorder | (rows[i] ^ np.uint32(i)))
    is_root = bool(len(rows) == len(gradients) and disorder == 0)
    return (
        int(np.int64(highest)) if len(rows) else -1,
        is_root,
        _overlap(sums, gradients) or _overlap(sums, rows),
    )
