"""Sums in 64-bit fixed point, whose additions are exact, and so give the same bits in any order.

A block sums a segment's slots in shared memory, where only 32-bit additions are atomic in hardware. So it keeps four
planes of words: the low and the high of the gradients, and of the hessians.
"""

from typing import Any

import numba
import numpy as np

from perflab.kernels.cuda import SIMULATED, cuda

WARP, WORDS = 32, 4


def _add_word_pair(words: Any, at: int, plane: int, value: int) -> None:
    low = np.uint32(value)
    old = cuda.atomic.add(words, at, low)
    high = np.uint32((value >> 32) + (np.uint32(old + low) < low))
    if high:
        cuda.atomic.add(words, at + plane, high)


def _clear_words(words: Any, plane: int) -> None:
    for i in range(cuda.threadIdx.x, WORDS * plane, cuda.blockDim.x):
        words[i] = 0
    cuda.syncthreads()


def _flush_words(words: Any, at: int, plane: int, sums: Any, slot: int) -> None:
    for column in range(2):
        low = at + 2 * column * plane
        total = np.int64(np.uint64(words[low + plane]) << np.uint64(32) | np.uint64(words[low]))
        if total:
            cuda.atomic.add(sums, (slot, column), total)


_add, _clear, _flush = (
    cuda.jit(device=True)(function) for function in (_add_word_pair, _clear_words, _flush_words)
)


def _dense(bins: Any, features: int, missing: int, pairs: Any, rows: Any, count: int, sums: Any) -> None:
    """`bins` is `[panel, row, lane]`. A lane has a feature, and so a bank of the shared memory to itself.

    Without `rows`, the first `count` are summed.
    """
    words, width, panel = cuda.shared.array(0, numba.uint32), bins.shape[2], cuda.blockIdx.y
    plane, lane, together = 256 * width, cuda.threadIdx.x % width, cuda.blockDim.x // width
    _clear(words, plane)
    if panel * width + lane < features:
        for i in range(
            cuda.blockIdx.x * together + cuda.threadIdx.x // width, count, cuda.gridDim.x * together
        ):
            row = np.uint32(rows[i] if len(rows) else i)
            value = np.int32(bins[panel, row, lane])
            if value != missing:
                _add(words, value * width + lane, plane, pairs[row, 0])
                _add(words, value * width + lane + 2 * plane, plane, pairs[row, 1])
    cuda.syncthreads()
    for at in range(cuda.threadIdx.x, plane, cuda.blockDim.x):
        _flush(words, at, plane, sums, (panel * width + lane) * 256 + at // width)


def _sparse(starts: Any, slots: Any, bounds: Any, pairs: Any, rows: Any, count: int, sums: Any) -> None:
    """A warp takes a row of one segment."""
    words, segment, warps = cuda.shared.array(0, numba.uint32), cuda.blockIdx.y, cuda.blockDim.x // WARP
    plane = bounds[segment + 1] - bounds[segment]
    _clear(words, plane)
    for i in range(cuda.blockIdx.x * warps + cuda.threadIdx.x // WARP, count, cuda.gridDim.x * warps):
        row = np.int64(rows[i] if len(rows) else i)
        for entry in range(starts[segment, row] + cuda.threadIdx.x % WARP, starts[segment, row + 1], WARP):
            _add(words, np.int64(slots[entry]), plane, pairs[row, 0])
            _add(words, np.int64(slots[entry]) + 2 * plane, plane, pairs[row, 1])
    cuda.syncthreads()
    for at in range(cuda.threadIdx.x, plane, cuda.blockDim.x):
        _flush(words, at, plane, sums, bounds[segment] + at)


def _scattered(starts: Any, slots: Any, bounds: Any, pairs: Any, rows: Any, count: int, sums: Any) -> None:
    """For rows so short, in so many slots, that they are best added to the result itself."""
    for i in range(cuda.grid(1) // WARP, count, cuda.gridsize(1) // WARP):
        row = np.int64(rows[i] if len(rows) else i)
        for entry in range(starts[0, row] + cuda.threadIdx.x % WARP, starts[0, row + 1], WARP):
            for column in range(2):
                cuda.atomic.add(sums, (slots[entry], column), pairs[row, column])


def _zero(sums: Any) -> None:
    for slot in range(cuda.grid(1), len(sums), cuda.gridsize(1)):
        sums[slot, 0] = sums[slot, 1] = 0


_OPTIONS = {} if SIMULATED else {"max_registers": 64}  # which lets a block have 1,024 threads
dense, sparse, scattered, zero = (
    cuda.jit(**_OPTIONS)(kernel) for kernel in (_dense, _sparse, _scattered, _zero)
)
