"""The public face of the histogram kernel."""

import math
import threading
from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from perflab.kernels.arguments import Unsuitable, array, is_cuda, one_of, whole
from perflab.kernels.histogram import original, phases, preparation
from perflab.kernels.histogram.batch import build_batch
from perflab.kernels.histogram.inputs import counts_up, misfit, refuse
from perflab.kernels.histogram.preparation import Prepared
from perflab.kernels.histogram.table import Table
from perflab.kernels.histogram.tuned import Workspace, build_alone, build_together
from perflab.kernels.jit import entry_point
from perflab.kernels.memory import CACHE_LINE, Array, read_only, zeros
from perflab.kernels.threads import on_team, parse_schedule, run_on

VARIANTS = "tuned", *original.VARIANTS
_FLOAT32, _UINT32, _FLOAT64 = map(np.dtype, (np.float32, np.uint32, np.float64))
_GRAIN = 12_000  # updates that repay one more thread
_BLOCK = 256  # rows in a work item, several times the distance of a prefetch


def prepare(bins: Any, missing: int | None, variant: str, root_index: bool, threads: int) -> Prepared:
    table = Table(bins, missing)
    return preparation.tuned(table, root_index, threads) if variant == "tuned" else preparation.plain(table)


class HistogramBuilder:
    """Sums float32 (gradient, hessian) pairs in float64, per feature and bin, over any rows of a table.

    `bins` is uint8 `[rows, features]`, dense or a SciPy sparse matrix, and is not read again after this call. With
    `root_index`, the node of all rows is faster, for two to three more bytes per value and a slower preparation.
    """

    def __init__(
        self,
        bins: Any,
        missing: int | None = 255,
        threads: int = 1,
        variant: str = "tuned",
        schedule: str = "static",
        root_index: bool = True,
        device: str = "cpu",
    ) -> None:
        self.threads, self._schedule = whole("threads", threads), parse_schedule(schedule)
        self._original = original.VARIANTS.get(one_of("variant", variant, VARIANTS))
        self._lock, self._on_gpu = threading.Lock(), None
        self._kernels: dict[tuple[bool, int], Callable[..., int]] = {}
        if is_cuda(device):
            from perflab.kernels.histogram.gpu.table import DeviceTable

            if self._original:
                raise Unsuitable(f"the variant {variant} runs on the CPU only")
            self._on_gpu, self.threads = DeviceTable(Table(bins, missing)), 1
            offsets, self._rows = self._on_gpu.offsets, bins.shape[0]
        else:
            self._table = (
                bins
                if isinstance(bins, Prepared)
                else prepare(bins, missing, variant, root_index, self.threads)
            )
            offsets, self._rows = self._table.slots.offsets, self._table.rows
        self.offsets, self._shape = read_only(offsets), (int(offsets[-1]), 2)
        self._usual = (self._rows, 2), (8, 4), (4,), self._shape, (16, 8)
        self._least_rows = [-math.inf]  # for each size of team
        if not self._on_gpu:
            self._make_room()

    def _make_room(self) -> None:
        table, line = self._table, CACHE_LINE // 16
        segments = max(len(layout.bounds) for layout in (table.layout, table.index) if layout)
        self._space = Workspace(
            table.slots.folds,
            table.slots.unused,
            private=zeros((self.threads, -(-self._shape[0] // line) * line, 2), np.float64),
            tiles=zeros((self.threads, 2 * table.tile + 2), np.float64),
            ledger=zeros((1 + self.threads, segments + CACHE_LINE // 8), np.int64),
            tally=phases.new_tally(self.threads),
        )
        self._per_row = max(1.0, table.updates / max(1, table.rows))
        self._least_rows += map(self._rows_for, range(2, self.threads + 1))

    def build(self, gradients: Array, rows: Array | None = None, out: Array | None = None) -> Array:
        """float64 `[slots, 2]`, with a bin's sums at `offsets[feature] + bin`.

        `rows` may be in any order, and a row counts as often as it is listed. Without them, all rows count once.
        """
        # After a large node this code is out of the caches, and every call in it costs a small node about 1 µs.
        ids: Any = rows
        sums: Any = out
        if not (
            type(gradients) is type(ids) is type(sums) is np.ndarray
            and gradients.dtype is _FLOAT32
            and ids.dtype is _UINT32
            and sums.dtype is _FLOAT64
            and (gradients.shape, gradients.strides, ids.strides, sums.shape, sums.strides) == self._usual
            and sums.flags.writeable
        ):
            gradients, sums = self._gradients(gradients), self._sums(out, self._shape)
            ids = self._all_rows if rows is None else array("rows", rows, np.uint32, 1)
        is_root = rows is None or (len(ids) == len(gradients) and counts_up(ids))
        with self._lock:
            team = bisect_right(self._least_rows, len(ids))
            kernel = self._kernels.get((is_root, team)) or self._kernel(is_root, team, gradients, ids, sums)
            if problem := kernel(gradients, ids, sums):
                refuse(problem, gradients, ids)
        return sums  # type: ignore[no-any-return]

    def build_batch(self, gradients: Array, nodes: Sequence[Array], out: Array | None = None) -> Array:
        """`[nodes, slots, 2]`, as `build` would give for each array of rows. Threads share the batch, not each node."""
        gradients, sums = self._gradients(gradients), self._sums(out, (len(nodes), *self._shape))
        nodes = [array("rows", rows, np.uint32, 1) for rows in nodes]
        if any(np.may_share_memory(sums, given) for given in (gradients, *nodes)):
            raise ValueError("out must not share memory with gradients or rows")
        if self._original or self.threads == 1 or len(nodes) < 2:
            for rows, part in zip(nodes, sums, strict=True):
                self.build(gradients, rows, part)
            return sums
        rows, ends = np.concatenate(nodes), np.cumsum([0, *map(len, nodes)])
        refuse(misfit(gradients, rows, sums), gradients, rows)
        zeroing = 1 + int(self._shape[0] / self._per_row)  # clearing a slot takes about as long as an update
        with self._lock:
            work: Any = self._table.layout, self._space, gradients, rows, ends, sums, zeroing, self.threads
            run_on(self.threads, build_batch, *work)
        return sums

    def build_children(
        self, gradients: Array, parent: Array, left: Array, right: Array, spare: Array | None = None
    ) -> tuple[Array, Array]:
        """The sums of the two nodes into which that of `parent` was split.

        Only the smaller is built. The other is the difference, and so has the parent's rounding errors. With a
        `spare` array nothing is allocated: the smaller child's sums go there, and the other's replace the parent's.
        """
        if array("parent", parent, np.float64, 2).shape != self._shape:
            raise ValueError(f"parent must have the shape {self._shape}, not {parent.shape}")
        if spare is not None and np.may_share_memory(spare, parent):
            raise ValueError("spare must not share memory with parent")
        built = self.build(gradients, min(left, right, key=len), spare)
        other = np.subtract(parent, built, out=None if spare is None else parent)
        return (built, other) if len(left) <= len(right) else (other, built)

    def seconds(self) -> dict[str, float]:
        """Of all calls so far: zeroing, accumulating, reducing and waiting, and each thread's busy and waiting time."""
        return {} if self._on_gpu else phases.seconds(self._space.tally)

    @cached_property
    def _all_rows(self) -> Array:
        return np.arange(self._rows, dtype=np.uint32)

    def _rows_for(self, team: int) -> float:
        """How large a node must be to repay so many threads.

        Threads with segments of their own also share the zeroing. One that joins a segment adds to it.
        """
        bounds = self._table.layout.bounds
        if team < len(bounds):
            return (team * _GRAIN - self._shape[0]) / self._per_row
        return team * (_GRAIN + int(np.diff(bounds).max(initial=0))) / self._per_row

    def _kernel(self, is_root: bool, team: int, *node: Array) -> Callable[..., int]:
        """What builds such nodes, given their gradients, rows and sums."""
        if self._on_gpu:
            return partial(self._on_gpu.build, is_root)
        table, space = self._table, self._space
        layout, block = (table.index, table.tile) if is_root and table.index else (table.layout, _BLOCK)
        kernel: Callable[..., int]
        if self._original:
            plain: Any = self._original, layout, self._schedule, space.private, space.tally
            kernel = partial(original.build, *plain)
        elif team > 1:
            fixed = layout, space, is_root, block, self._schedule, team
            kernel = partial(entry_point(build_together, *fixed, *node), *fixed)
        else:
            kernel = partial(entry_point(build_alone, layout, space, is_root, *node), layout, space, is_root)
        # Every thread enters a region even if fewer work: OpenMP would end the others, and their pinning.
        self._kernels[is_root, team] = on_team(self.threads, kernel) if self._original or team > 1 else kernel
        return self._kernels[is_root, team]

    def _gradients(self, gradients: Array) -> Array:
        gradients = array("gradients", gradients, np.float32, 2)
        if gradients.shape != (self._rows, 2):
            raise ValueError(f"gradients must have the shape {self._rows, 2}, not {gradients.shape}")
        return gradients

    def _sums(self, out: Array | None, shape: tuple[int, ...]) -> Array:
        if out is None:
            return zeros(shape, np.float64) if len(shape) > 2 else np.empty(shape)
        if not (array("out", out, np.float64, len(shape)).shape == shape and out.flags.carray):
            raise ValueError(f"out must be writable, C-contiguous and of the shape {shape}")
        return out
