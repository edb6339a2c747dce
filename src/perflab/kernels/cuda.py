"""What both kernels need of a GPU. Importing this skips the point if numba-cuda is not installed."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.lib.stride_tricks import as_strided

from perflab.case import Case
from perflab.kernels.arguments import Unsuitable, from_extra

with from_extra("cuda"):
    import numba_cuda  # noqa: F401  # Numba's own CUDA target is deprecated, and lacks what is used here
    from cuda.bindings import driver
from numba import cuda as cuda

SIMULATED = bool(numba.config.ENABLE_CUDASIM)
THREADS = 32 if SIMULATED else 256  # in a block of a kernel that walks a list; the simulator starts them all
_COPIED = 1 << 30  # bytes: far beyond any cache


def require_gpu() -> None:
    if not cuda.is_available():
        raise Unsuitable("there is no CUDA GPU, or no driver for it")


def require_gpu_memory(needed: int) -> None:
    if needed > (free := cuda.current_context().get_memory_info().free):
        raise MemoryError(f"it needs {needed / 2**30:.1f} GiB, and the GPU has {free / 2**30:.1f} free")


def blocks_for(items: int) -> int:
    return max(1, min(-(-items // THREADS), 1 if SIMULATED else 2**16))


def _checked(result: Sequence[Any]) -> Any:
    if result[0] != driver.CUresult.CUDA_SUCCESS:
        raise RuntimeError(f"the CUDA driver answered {result[0].name}")
    return result[-1]


class Graph:
    """Whatever `launches` puts on the stream, for the price of one launch. From Numba each costs about 26 µs."""

    def __init__(self, stream: Any, launches: Callable[[], None]) -> None:
        self._stream = driver.CUstream(int(stream))
        _checked(
            driver.cuStreamBeginCapture(
                self._stream, driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
            )
        )
        try:
            launches()
        finally:
            graph = _checked(driver.cuStreamEndCapture(self._stream))
        self._executable = _checked(driver.cuGraphInstantiate(graph, 0))
        _checked(driver.cuGraphDestroy(graph))

    def launch(self) -> None:
        _checked(driver.cuGraphLaunch(self._executable, self._stream))


def after(later: Any, earlier: Any) -> None:
    """Makes one stream wait for all that is on another so far."""
    event = cuda.event()
    event.record(earlier)
    event.wait(later)


class Pitched(NamedTuple):
    """A box in a flat array, on the device or in pinned memory."""

    array: Any
    start: int
    row: int  # elements from one row to the next
    plane: int


def copy_box(source: Pitched, target: Pitched, size: Sequence[int], stream: Any) -> None:
    """`size` is in elements, rows and planes."""
    itemsize = source.array.dtype.itemsize
    if SIMULATED:
        old, new = (
            as_strided(
                getattr(side.array, "_ary", side.array)[side.start :],
                size[::-1],
                np.multiply((side.plane, side.row, 1), itemsize),
            )
            for side in (source, target)
        )
        new[...] = old
        return
    _checked(driver.cuMemcpy3DAsync(describe_copy(source, target, size), driver.CUstream(int(stream))))


def describe_copy(source: Pitched, target: Pitched, size: Sequence[int]) -> Any:
    copy, itemsize = driver.CUDA_MEMCPY3D(), source.array.dtype.itemsize
    for prefix, side in (("src", source), ("dst", target)):
        first = (
            side.array.ctypes.data
            if isinstance(side.array, np.ndarray)
            else side.array.__cuda_array_interface__["data"][0]
        )
        setattr(copy, f"{prefix}MemoryType", driver.CUmemorytype.CU_MEMORYTYPE_UNIFIED)
        setattr(copy, f"{prefix}Device", first + side.start * itemsize)
        setattr(copy, f"{prefix}Pitch", side.row * itemsize)
        setattr(copy, f"{prefix}Height", side.plane // side.row)
    copy.WidthInBytes, copy.Height, copy.Depth = size[0] * itemsize, size[1], size[2]
    return copy


def largest_block(kernel: Any, arguments: Sequence[Any]) -> int:
    """The threads that a block of this kernel can have, given the registers that each takes."""
    return 1024 if SIMULATED else int(kernel.specialize(*arguments).get_max_threads_per_block())


def shared_memory() -> int:
    """The bytes that a block can have if it asks."""
    return 48 << 10 if SIMULATED else int(cuda.get_current_device().MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)


def multiprocessors() -> int:
    return 2 if SIMULATED else int(cuda.get_current_device().MULTIPROCESSOR_COUNT)


def with_shared_memory(kernel: Any, arguments: Sequence[Any], size: int) -> Any:
    """The kernel for such arguments, allowed more than the usual 48 KiB. Numba has no call for that."""
    if SIMULATED:
        return kernel
    specialised = kernel.specialize(*arguments)
    handle = next(iter(specialised.overloads.values()))._codelibrary.get_cufunc().handle
    attribute = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    _checked(
        driver.cuKernelSetAttribute(
            attribute, size, driver.CUkernel(int(handle)), _checked(driver.cuCtxGetDevice())
        )
    )
    return specialised


class _Clock:
    """The device's own time, between events on the default stream, which waits for all others."""

    def __init__(self) -> None:
        self._events, self._seconds = [cuda.event(), cuda.event()], 0.0
        self._events[1].record()

    def __call__(self) -> float:
        self._events.reverse()
        last, now = self._events
        now.record()
        now.synchronize()
        self._seconds += last.elapsed_time(now) / 1e3
        return self._seconds


def on_device_clock(case: Case) -> Case:
    return case if SIMULATED else replace(case, clock=_Clock())


@functools.cache
def copy_bandwidth() -> float:
    """Bytes read and written per second by a copy within the device: the median of five. 0 in the simulator."""
    if SIMULATED:
        return 0.0
    size = min(_COPIED, cuda.current_context().get_memory_info().free // 4)
    source, target = (cuda.device_array(size, np.uint8) for _ in range(2))
    clock, times, stream = _Clock(), [], cuda.stream()
    for _ in range(5):
        start = clock()
        for _ in range(10):
            target.copy_to_device(source, stream)
        times.append((clock() - start) / 10)
    del source, target
    cuda.current_context().deallocations.clear()
    return float(2 * size / np.median(times))
