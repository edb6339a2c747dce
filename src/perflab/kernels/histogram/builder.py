"""The public face of the histogram kernel."""

import math
import threading
from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from perflab.kernels.arguments import Unsuitable, array, flag, is_cuda, one_of, whole
from perflab.kernels.histogram import index, original, phases, preparation
from perflab.kernels.histogram.batch import build_batch
from perflab.kernels.histogram.frozen import Frozen
from perflab.kernels.histogram.inputs import counts_up, misfit, refuse, row_ids
from perflab.kernels.histogram.preparation import Prepared
from perflab.kernels.histogram.sizes import these_caches
from perflab.kernels.histogram.table import Table
from perflab.kernels.histogram.team import subtract
from perflab.kernels.histogram.touched import TouchedSlots
from perflab.kernels.histogram.tuned import Job, Layout, Workspace, build_alone, build_together
from perflab.kernels.jit import entry_point
from perflab.kernels.memory import CACHE_LINE, Array, read_only, zeros
from perflab.kernels.threads import on_team, parse_schedule, run_on

VARIANTS = "tuned", *original.VARIANTS
_FLOAT32, _UINT32, _FLOAT64 = map(np.dtype, (np.float32, np.uint32, np.float64))
_BLOCK = 256  # rows in a work item, which is the unit of a schedule's chunk size
_GRADIENT_BYTES = 8
_TREES = 100  # as many as XGBoost, LightGBM and scikit-learn grow by default


def prepare(
    bins: Any,
    missing: int | None,
    variant: str,
    root_index: bool | None,
    threads: int,
    trees: int = _TREES,
    skip_modes: bool = True,
) -> Prepared:
    """Returns the table as a variant reads it. More threads make the same table sooner."""
    table = Table(bins, missing)
    if variant != "tuned":
        return preparation.plain(table)
    return preparation.tuned(table, root_index, trees, skip_modes, threads)


class HistogramBuilder:
    """Sums float32 (gradient, hessian) pairs in float64, per feature and bin, over any rows of a table.

    `bins` is uint8 `[rows, features]`, dense or a SciPy sparse matrix, and is not read again after this call.

    An index makes the node of all rows faster, for two to three more bytes per value and a slower preparation. By
    default there is one if the roots of so many `trees` will repay it; `root_index` overrules that. With
    `skip_modes`, a very frequent bin may get its sums as the node's total less the feature's other bins.

    A builder on the CPU can be pickled. Under a static schedule, the copy's sums are the same to the last bit.
    """

    def __init__(
        self,
        bins: Any,
        missing: int | None = 255,
        threads: int = 1,
        variant: str = "tuned",
        schedule: str = "static",
        root_index: bool | None = None,
        device: str = "cpu",
        trees: int = _TREES,
        skip_modes: bool = True,
    ) -> None:
        self.threads, self._schedule = whole("threads", threads), parse_schedule(schedule)
        self._original = original.VARIANTS.get(one_of("variant", variant, VARIANTS))
        root_index = None if root_index is None else bool(root_index)
        trees, skip_modes = whole("trees", trees), flag("skip_modes", skip_modes)
        self._on_gpu, self._grain = None, these_caches().grain
        if is_cuda(device):
            from perflab.kernels.histogram.gpu.table import DeviceTable

            if self._original:
                raise Unsuitable(f"the variant {variant} runs on the CPU only")
            self._on_gpu, self.threads = DeviceTable(Table(bins, missing)), 1
            self._start(self._on_gpu.offsets, bins.shape[0])
            return
        if not isinstance(bins, Prepared):
            bins = prepare(bins, missing, variant, root_index, self.threads, trees, skip_modes)
        self._adopt(bins.spread(self.threads) if self.threads > 1 else bins, phases.new_tally(self.threads))

    def __getstate__(self) -> tuple[Any, ...]:
        if self._on_gpu:
            raise TypeError("a builder on a GPU cannot be pickled; pickle its bins instead")
        return self.threads, self._schedule, self._original, self._grain, self._table, self._space.tally

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.threads, self._schedule, self._original, self._grain, table, spent = state
        self._on_gpu, tally = None, phases.new_tally(self.threads)
        tally[:] = spent
        self._adopt(table.spread(self.threads), tally)

    def _start(self, offsets: Array, rows: int) -> None:
        self._lock, self._rows = threading.Lock(), rows
        self._kernels: dict[tuple[bool, int], Callable[..., int]] = {}
        self._jobs: dict[tuple[bool, int], Frozen] = {}  # which the kernels point to
        self.offsets, self._shape = read_only(offsets), (int(offsets[-1]), 2)
        self._usual = (rows, 2), (8, 4), (4,), self._shape, (16, 8)
        self._least_rows = [-math.inf]  # for each size of team

    def _adopt(self, table: Prepared, tally: Array) -> None:
        self._start(table.slots.offsets, table.rows)
        self._table, line, root = table, CACHE_LINE // 16, table.index
        segments = max(len(table.layout.bounds), len(root.layout.bounds) if root else 0)
        # A node's gradients are gathered if each segment would fetch them from memory again, a line for each row.
        refetched = len(table.layout.bounds) > 2 and table.rows * _GRADIENT_BYTES > these_caches().l3
        scattered = table.rows * _GRADIENT_BYTES // CACHE_LINE if refetched else 0
        self._space = Workspace(
            table.slots.steps,
            pace=np.empty(0, np.int64),
            private=zeros((self.threads, -(-self._shape[0] // line) * line, 2), np.float64),
            tiles=zeros((self.threads, 2 * root.tile + 2 if root else 0), np.float64),
            gathered=zeros((self.threads, scattered, 2), np.float32),
            ledger=zeros((1 + self.threads, segments + CACHE_LINE // 8), np.int64),
            tally=tally,
        )
        self._per_row = max(1.0, table.updates / max(1, table.rows))
        self._least_rows += map(self._rows_for, range(2, self.threads + 1))

    @property
    def has_root_index(self) -> bool:
        return not self._on_gpu and self._table.index is not None

    def build(self, gradients: Array, rows: Array | None = None, out: Array | None = None) -> Array:
        """float64 `[slots, 2]`, with a bin's sums at `offsets[feature] + bin`.

        `rows` may be of any integer type and in any order, and a row counts as often as it is listed.
        Without them, all rows count once.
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
            ids = self._all_rows if rows is None else row_ids(rows, self._rows)
        is_root = rows is None or (len(ids) == len(gradients) and counts_up(ids))
        with self._lock:
            team = bisect_right(self._least_rows, len(ids))
            kernel = self._kernels.get((is_root, team)) or self._kernel(is_root, team, gradients, ids, sums)
            if problem := kernel(gradients, ids, sums):
                refuse(problem, gradients, ids)
        return sums  # type: ignore[no-any-return]

    def build_sparse(self, gradients: Array, rows: Array) -> tuple[Array, Array]:
        """Returns the slots whose sums are not zero, in ascending order, and their float64 `[slots, 2]` sums.

        It takes one thread and does not zero a whole histogram, which pays if a node has far fewer values than slots.
        """
        gradients, rows = self._gradients(gradients), row_ids(rows, self._rows)
        if self._on_gpu or self._original:
            raise Unsuitable("only the tuned variant on the CPU lists the slots of a node")
        refuse(misfit(gradients, rows, np.empty((0, 2))), gradients, rows)
        with self._lock:
            return self._touched.build(gradients, rows)

    def build_batch(self, gradients: Array, nodes: Sequence[Array], out: Array | None = None) -> Array:
        """`[nodes, slots, 2]`, as `build` would give for each array of rows. Threads share the batch, not each node."""
        gradients, sums = self._gradients(gradients), self._sums(out, (len(nodes), *self._shape))
        nodes = [row_ids(rows, self._rows) for rows in nodes]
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
        other = np.empty(self._shape) if spare is None else parent
        if self.threads > 1 and len(parent) > self.threads * self._grain and parent.flags.carray:
            with self._lock:
                run_on(self.threads, subtract, parent, built, other, self.threads)
        else:
            np.subtract(parent, built, out=other)
        return (built, other) if len(left) <= len(right) else (other, built)

    def seconds(self) -> dict[str, float]:
        """Of all calls so far: zeroing, accumulating, reducing and waiting, and each thread's busy and waiting time."""
        return {} if self._on_gpu else phases.seconds(self._space.tally)

    @cached_property
    def _touched(self) -> TouchedSlots:
        return TouchedSlots(self._table)

    @cached_property
    def _all_rows(self) -> Array:
        return np.arange(self._rows, dtype=np.uint32)

    def _rows_for(self, team: int) -> float:
        """How large a node must be to repay so many threads.

        Threads with segments of their own also share the zeroing. One that joins a segment has to zero and reduce
        a copy, which goes through memory in order and so counts as half an update for each slot.
        """
        bounds = self._table.layout.bounds
        if team < len(bounds):
            return (team * self._grain - self._shape[0]) / self._per_row
        return team * (self._grain + int(np.diff(bounds).max(initial=0)) / 2) / self._per_row

    def _kernel(self, is_root: bool, team: int, *node: Array) -> Callable[..., int]:
        """What builds such nodes, given their gradients, rows and sums."""
        if self._on_gpu:
            return partial(self._on_gpu.build, is_root)
        table, space = self._table, self._space
        layout: Layout = table.layout
        block = _BLOCK
        if is_root and (root := table.index):
            layout, block = root.layout, root.tile
            space = space._replace(steps=root.slots.steps, pace=index.pace(root.layout))
        kernel: Callable[..., int]
        if self._original:
            plain: Any = self._original, layout, self._schedule, space.private, space.tally
            kernel = partial(original.build, *plain)
        else:
            schedule = self._schedule if team > 1 else parse_schedule("static")
            job = Frozen(Job(layout, space, is_root, block, schedule, team, self._grain))
            self._jobs[is_root, team] = job
            fixed = job.kind, job.address
            kernel = partial(entry_point(build_together if team > 1 else build_alone, *fixed, *node), *fixed)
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
