"""waLBerla's four ways to exchange ghost layers between GPUs.

GPUPackInfo_Baseline: whole slices are copied to pinned host memory, one after the other.
GPUPackInfo_Streams: the same copies are all queued, and waited for once.
UniformGPUScheme_Baseline: a kernel packs the populations that cross into a buffer on the device.
UniformGPUScheme_Memcpy: copies within the device pack them.
The device's buffer goes to MPI as it is if that is CUDA-aware, and otherwise through the host.
"""

from contextlib import nullcontext
from typing import Any

import numpy as np

from perflab.kernels.cuda import THREADS, Pitched, blocks_for, copy_box, cuda
from perflab.kernels.stencil.exchange import Exchange, Message
from perflab.kernels.stencil.gpu import kernels
from perflab.kernels.stencil.layout import Layout
from perflab.kernels.stencil.setup import GPU_SCHEMES, Setup


class GpuExchange(Exchange):
    def __init__(
        self, setup: Setup, layout: Layout, stream: Any, sends: list[Message], receives: list[Message]
    ) -> None:
        self._layout, self._stream = layout, stream
        self._on_host, self._by_kernel = (
            setup.scheme in GPU_SCHEMES[:2],
            setup.scheme in (None, GPU_SCHEMES[2]),
        )
        self._remote = any(message.peer != setup.block.rank for message in sends)
        self.needs_host = self._on_host or self._remote
        super().__init__(setup, sends, receives)
        self._lists = (
            [[*map(cuda.to_device, _elements(runs))] for runs in self.runs]
            if self._by_kernel and self.size
            else []
        )

    def timed(self, name: str) -> Any:
        return nullcontext()

    def _allocate(self) -> Any:
        size, precision = max(1, self.size), self._setup.precision
        self._buffer = (
            cuda.pinned_array(size, precision) if self._on_host else cuda.device_array(size, precision)
        )
        staged = self._remote and not self._on_host and not self._setup.cuda_aware_mpi
        return cuda.pinned_array(size, precision) if staged else self._buffer

    def _pack(self, field: Any, team: int) -> None:
        if self._lists:
            places, positions = self._lists[0]
            kernels.move[blocks_for(len(places)), THREADS, self._stream](
                field, places, self._buffer, positions
            )
        else:
            self._copy(field, self.outgoing, packing=True)
        if self.wire is not self._buffer:
            self._buffer[: self.sent].copy_to_host(self.wire[: self.sent], self._stream)
        if self.needs_host:
            self._stream.synchronize()

    def _unpack(self, field: Any, team: int) -> None:
        if self.wire is not self._buffer:
            self._buffer[self.sent :].copy_to_device(self.wire[self.sent :], self._stream)
        if self._lists:
            places, positions = self._lists[1]
            kernels.move[blocks_for(len(places)), THREADS, self._stream](
                self._buffer, positions, field, places
            )
        else:
            self._copy(field, self.incoming, packing=False)

    def _copy(self, field: Any, placed: list[tuple[Message, int]], packing: bool) -> None:
        layout = self._layout
        row, plane = (int(layout.offsets[axis][2] - layout.offsets[axis][1]) for axis in (1, 2))
        for message, start in placed:
            for box, slot, frame, position in message.pieces:
                corner = int(layout.places(tuple(cells[:1] for cells in box), slot)[0])
                (x, y, z), nx, ny = (
                    (a.start - b.start for a, b in zip(box, frame, strict=True)),
                    len(frame[0]),
                    len(frame[1]),
                )
                ends = (
                    Pitched(field, corner, row, plane),
                    Pitched(self._buffer, start + position + (z * ny + y) * nx + x, nx, nx * ny),
                )
                copy_box(ends[not packing], ends[packing], [*map(len, box)], self._stream)
                if self._setup.scheme == GPU_SCHEMES[0]:
                    self._stream.synchronize()


def _elements(runs: Any) -> list[Any]:
    """The place in the field, and the position in the buffer, of each."""
    lengths = runs[:, 2]
    within = np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    return [np.repeat(runs[:, column], lengths) + within for column in (0, 1)]
