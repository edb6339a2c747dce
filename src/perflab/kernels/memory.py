"""Arrays for kernels."""

import math
import mmap
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
CACHE_LINE = 64
_HUGE_PAGE = 2 << 20


def zeros(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Aligned to a cache line and, if large, to huge pages that nothing has touched yet."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < _HUGE_PAGE // 4:
        raw, alignment = np.zeros(size + CACHE_LINE, np.uint8), CACHE_LINE
    else:
        try:
            pages = mmap.mmap(-1, size + 2 * _HUGE_PAGE, flags=mmap.MAP_PRIVATE)
        except (OSError, OverflowError):
            raise MemoryError(f"cannot allocate {size / 2**30:.1f} GiB") from None
        with suppress(OSError):  # a kernel built without huge pages
            pages.madvise(mmap.MADV_HUGEPAGE)
        raw, alignment = np.frombuffer(pages, np.uint8), _HUGE_PAGE
    return raw[-raw.ctypes.data % alignment :][:size].view(dtype).reshape(shape)


def read_only(array: Array) -> Array:
    """Numba compiles a function again for read-only arrays, so inputs are always passed as such."""
    view = array.view()
    view.flags.writeable = False
    return view
