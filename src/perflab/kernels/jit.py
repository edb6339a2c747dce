"""How kernels are compiled, and where the compiled code is kept."""

import ctypes
import os
import stat
import tempfile
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import llvmlite.binding
import numba
from numba.core.registry import cpu_target

from perflab.files import digest
from perflab.kernels.compiled_code import claim
from perflab.kernels.intrinsics import native_body
from perflab.kernels.sources import sources_digest

Function = TypeVar("Function", bound=Callable[..., Any])


def _can_write(folder: Path) -> bool:
    try:
        folder.mkdir(0o775, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


def home_cache() -> Path | None:
    """Returns the user's cache folder for perflab, or None if it cannot be written or is not the user's own.

    Loading compiled code runs it, so nobody else may be able to put any there, even where HOME is /tmp.
    """
    bases = os.environ.get("XDG_CACHE_HOME", ""), os.path.expanduser("~/.cache")
    folder = next((Path(base, "perflab") for base in bases if os.path.isabs(base)), None)
    if not folder or not _can_write(folder):
        return None
    status = folder.stat()
    is_own = status.st_uid == os.geteuid() and not status.st_mode & stat.S_IWOTH
    return folder if is_own and folder.parent.stat().st_uid in (0, os.geteuid()) else None


@cache
def _cache_folder(sources: str) -> str:
    """Returns where the code of these sources is kept, or empty text if each process has to compile anew."""
    base = numba.config.CACHE_DIR or home_cache()
    if not base or not _can_write(folder := Path(base, sources)):
        return ""
    if not numba.config.CACHE_DIR:  # A folder that the user has named is the user's to clean.
        claim(folder)
    return str(folder)


def sve_bits() -> int:
    """Returns the width of this thread's SVE vectors, which Linux knows and LLVM does not, or 0 without SVE."""
    answer = ctypes.CDLL(None).prctl(_PR_SVE_GET_VL, 0, 0, 0, 0) if os.uname().machine == "aarch64" else -1
    return 8 * (answer & 0xFFFF) if answer > 0 else 0


_PR_SVE_GET_VL = 51
_SVE_BITS = sve_bits()
if _SVE_BITS > 128:  # Unless it is promised a width, LLVM splits every vector into NEON's 128 bits.
    llvmlite.binding.set_option("perflab", f"-aarch64-sve-vector-bits-min={_SVE_BITS}")

_ONLY_PRANGE = {"numpy": False, "setitem": False, "reduction": False, "fusion": False}

# A parallel region costs about 1 µs with OpenMP, and 50 µs or more with Numba's own work queue.
if "NUMBA_THREADING_LAYER_PRIORITY" not in os.environ:
    numba.config.THREADING_LAYER_PRIORITY = ["omp", "tbb", "workqueue"]


def _compiled(function: Function, compiler: Any = numba.njit, file: str = "", **options: object) -> Function:
    """Compiles with the cache of the kernel that `file` belongs to, which by default is the function's own."""
    sources = sources_digest(file or function.__code__.co_filename)
    # Numba tells CPUs apart by their names and features, which do not include SVE's width.
    folder = _cache_folder(digest([sources, _SVE_BITS]) if _SVE_BITS else sources)
    users, numba.config.CACHE_DIR = numba.config.CACHE_DIR, folder
    try:
        return cast(Function, compiler(cache=bool(folder), error_model="numpy", **options)(function))
    finally:
        numba.config.CACHE_DIR = users


def jit(function: Function) -> Function:
    return _compiled(function, no_cfunc_wrapper=True)


def borrowing(function: Function) -> Function:
    """For hot code that allocates nothing: without reference counts, which are atomic and shared by threads."""
    return _compiled(function, no_cfunc_wrapper=True, _nrt=False)


def inlined(function: Function) -> Function:
    """Like `borrowing`, and always becomes part of its caller, so that its arguments are never copied."""
    return _compiled(function, no_cfunc_wrapper=True, _nrt=False, forceinline=True)


def reassociating(function: Function) -> Function:
    """Like `borrowing`, and may add in any order, which lets it sum in vectors."""
    return _compiled(function, no_cfunc_wrapper=True, _nrt=False, fastmath={"reassoc"})


def parallel(function: Function) -> Function:
    return _compiled(function, no_cfunc_wrapper=True, parallel=dict(_ONLY_PRANGE))


def parallel_borrowing(function: Function) -> Function:
    return _compiled(function, no_cfunc_wrapper=True, parallel=dict(_ONLY_PRANGE), _nrt=False)


def concurrent(function: Function) -> Function:
    """Like `parallel_borrowing`, and lets other Python threads run meanwhile."""
    return _compiled(function, no_cfunc_wrapper=True, parallel=dict(_ONLY_PRANGE), _nrt=False, nogil=True)


def _native(arguments: Any) -> None:
    _body(arguments)  # type: ignore[name-defined]  # noqa: F821


def native(name: str, emit: Callable[[Any, Iterator[Any]], None]) -> Any:
    """A function that `emit(builder, arguments)` writes, for `call_native` to call at its `address`.

    Code that calls it so is compiled once for all such functions, and they are not optimised anew with each caller.
    `name` must say everything that the code depends on.
    """
    function = FunctionType(_native.__code__, {"__name__": __name__, "_body": native_body(emit)}, name)
    function.__qualname__ = name
    signature = numba.void(numba.types.CPointer(numba.int64))
    return _compiled(function, partial(numba.cfunc, signature), emit.__code__.co_filename)


def entry_point(function: Any, *arguments: Any) -> Callable[..., Any]:
    """The code for arguments of these types. A call of it skips finding their types, and so does not check them."""
    return cast(Callable[..., Any], function.compile(tuple(map(numba.typeof, arguments))))


def vector_bits() -> int:
    """The widest vectors of the CPU that Numba compiles for, which NUMBA_CPU_NAME can make another."""
    _, _, features = cpu_target.target_context.codegen().magic_tuple()
    enabled = features.split(",")
    if "+sve" in enabled:
        return min(_SVE_BITS or 128, 512)  # The kernels' vectors are at most a cache line.
    return 512 if "+avx512f" in enabled else 256 if "+avx" in enabled else 128


def load_compiler() -> None:
    """Does now what Numba would do on the first call of any kernel. Starts no threads."""
    cpu_target.target_context.refresh()
