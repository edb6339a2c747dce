"""A table on the GPU, and the nodes that are built from it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from perflab.kernels import cuda as gpu
from perflab.kernels.cuda import THREADS, blocks_for, cuda
from perflab.kernels.histogram import compressed, preparation, slots
from perflab.kernels.histogram.gpu import kernels
from perflab.kernels.histogram.inputs import misfit
from perflab.kernels.histogram.table import Table
from perflab.kernels.memory import Array

_BLOCK = 32 if gpu.SIMULATED else 1024
_SLOT_BYTES = 4 * kernels.WORDS
_DENSE = 0.3  # share of values present from which idle lanes cost less than the conflicts of compressed rows
_SHORTEST_PIECE = 4  # values of a row in a segment, on average
_ROWS_PER_BLOCK = 512  # that repay clearing and flushing its shared memory


class FixedPoint(NamedTuple):
    pairs: Any  # int64 [rows, 2], on the device
    exponents: Array  # each column was multiplied by two to this power


class DeviceTable:
    def __init__(self, table: Table) -> None:
        gpu.require_gpu()
        (self._rows, features), room = table.shape, gpu.shared_memory() // _SLOT_BYTES
        self._fixed: tuple[Any, ...]
        if table.dense is not None and table.entries > _DENSE * table.dense.size:
            width = min(kernels.WARP, 1 << (room // 256).bit_length() - 1)
            self.offsets, self._segments = (
                slots.separate(np.full(features, 256)).offsets,
                -(-features // width),
            )
            gpu.require_gpu_memory(self._rows * (self._segments * width + 16))
            panels = np.zeros((self._segments, self._rows, width), np.uint8)
            for number, panel in enumerate(panels):
                panel[:, : min(width, features - number * width)] = table.dense[:, number * width :][
                    :, :width
                ]
            self._kernel, self._fixed = kernels.dense, (cuda.to_device(panels), features, table.missing)
            self._shared = 256 * width * _SLOT_BYTES
        else:
            self.offsets = slots.separate(table.widths).offsets
            cuts = compressed.narrowed(
                self.offsets, np.array([0, features]), max(room, table.widths.max(initial=0))
            )
            in_shared = (
                table.widths.max(initial=0) <= room
                and (len(cuts) - 1) * _SHORTEST_PIECE * self._rows < table.entries
            )
            layout: Any = preparation.plain(table, cuts if in_shared else None).layout
            gpu.require_gpu_memory(layout.starts.nbytes + layout.slots.nbytes + 16 * self._rows)
            self._kernel, self._segments = (
                kernels.sparse if in_shared else kernels.scattered,
                len(layout.starts),
            )
            self._fixed = tuple(map(cuda.to_device, (layout.starts, layout.slots, layout.bounds)))
            self._shared = int(np.diff(layout.bounds).max()) * _SLOT_BYTES * in_shared
        self._sums, self._stream = (
            cuda.device_array((max(1, int(self.offsets[-1])), 2), np.int64),
            cuda.stream(),
        )

    def fixed_point(self, gradients: Array, count: int = 0) -> FixedPoint:
        """As many bits as let the sum of `count` rows, or of all, fit in 63."""
        largest = np.abs(gradients).max(axis=0, initial=0).astype(np.float64)
        if not np.isfinite(largest).all():
            raise ValueError("on a GPU, gradients must be finite")
        exponents = 62 - np.frexp(largest * max(count, self._rows))[1]
        return FixedPoint(
            cuda.to_device(np.rint(np.ldexp(gradients.astype(np.float64), exponents)).astype(np.int64)),
            exponents,
        )

    def node(self, gradients: FixedPoint, rows: Array | None) -> Callable[[], None]:
        """What queues the building of this node, whose rows are now on the device. They are known to be in range."""
        count = self._rows if rows is None else len(rows)
        ids = cuda.to_device(np.empty(0, np.uint32) if rows is None else np.array(rows))
        arguments = *self._fixed, gradients.pairs, ids, count, self._sums
        # Each multiprocessor holds one block at a time, so whole waves of them leave none idle.
        waves = 1 if self._segments == 1 else 4
        across = max(1, min(waves * gpu.multiprocessors() // self._segments, count // _ROWS_PER_BLOCK))
        kernel = gpu.with_shared_memory(self._kernel, arguments, self._shared)
        launch, clear = (
            kernel[(across, self._segments), _BLOCK, self._stream, self._shared],
            kernels.zero[blocks_for(len(self._sums)), THREADS, self._stream],
        )

        def build() -> None:
            clear(self._sums)
            launch(*arguments)

        return build

    def build(self, is_root: bool, gradients: Array, rows: Array, sums: Array) -> int:
        """From the host's arrays to the host's; the result is that of `misfit`."""
        if not (problem := misfit(gradients, rows, sums)):
            fixed = self.fixed_point(gradients, len(rows))
            build = self.node(fixed, None if is_root else rows)
            build()
            sums[...] = self.sums(fixed)
        return problem

    def repeatable(self, build: Callable[[], None]) -> Callable[[], None]:
        """The same, without Numba's cost for each launch."""
        if gpu.SIMULATED:
            return build
        build()
        graph = gpu.Graph(self._stream, build)
        return lambda keep_alive=build: graph.launch()  # type: ignore[misc]

    def sums(self, gradients: FixedPoint) -> Array:
        """Of the node that was built last."""
        self._stream.synchronize()
        return np.asarray(
            np.ldexp(self._sums.copy_to_host()[: self.offsets[-1]].astype(np.float64), -gradients.exponents)
        )
