"""What functions are called in their source, and which of them belong to a threading runtime or to MPI."""

import ctypes
import os
import re
from enum import IntEnum


class Role(IntEnum):
    """What a thread is doing when it is in a function. Of the frames below the program's own, the highest counts."""

    WORK = 0
    HELPER = 1  # the C library, whose time is its caller's
    RUNTIME = 2
    MPI = 3
    CLOCK = 4  # a runtime's clock, which is a helper whatever it calls
    CHILD = 5  # waiting for another process, which is no reason for being blocked


_LIBRARIES = {
    Role.HELPER: r"\[vdso\]|(libc|libpthread|librt|ld)(-[\w.-]+)?\.so",
    Role.RUNTIME: r"lib(gomp|omp|iomp5|nvomp|craymp|tbb)[.-]|(omppool|tbbpool|workqueue)\.cpython",
    Role.MPI: r"mca_\w+\.so|libmpi(ch)?(fort|cxx)?[.-]"
    r"|libmpi_(mpifh|usempi\w*|cxx|abi|ibm\w*|cray|gnu\w*|intel|nvidia|gtl\w*)[.-]"
    r"|lib(open-(pal|rte)|mca_\w+|pmi[2x]?|fabric|\w+-fi|uc[cmpst]|uct_\w+|psm2|ibverbs|mlx\d|cxi|hcoll|xpmem)[.-]",
}
_SYMBOLS = {
    Role.CLOCK: r"(omp_get_wtime|P?MPI_Wtime|p?mpi_wtime)_*(@|$)",
    Role.CHILD: r"_*(wait[34]?|waitpid|waitid|sigsuspend)(@|$)",
    Role.RUNTIME: r"_*(GI_+)?(pthread_(mutex|spin|rwlock|cond|barrier|(\w*)join)|sem_(\w*wait|post)|lll_lock|futex_"
    r"|sched_yield$|syscall$|mtx_(un)?lock$|cnd_|GOMP_|gomp_|kmpc?_|blas_thread_server$|exec_blas_async_wait$"
    r"|ZN3tbb6detail2r1)",
    Role.MPI: r"P?MPI[DRLC]?[A-Z]*_[A-Z][a-z]|MPIDI_|MPL_|(ompi|opal|mca_(pml|btl|coll))_",
}
_PYTHON = re.compile(r"(lib)?python[\d.]*[a-z]?(\.so.*)?$")
_LAMBDA = re.compile(r"::(\{lambda|\$_\d)")
ANONYMOUS_REGION = re.compile(r"\.omp_(outlined|task_entry)")  # as Clang before 17 names a parallel region


def role_of(path: str, symbol: str) -> Role:
    """A program that is linked statically has only the names of its functions to go by."""
    library = os.path.basename(path)
    by_library = next((role for role, name in _LIBRARIES.items() if re.match(name, library)), Role.WORK)
    by_symbol = next((role for role, name in _SYMBOLS.items() if re.match(name, symbol)), Role.WORK)
    if by_symbol == Role.CHILD and by_library != Role.HELPER:
        return by_library
    return max(by_library, by_symbol)


def library_name(path: str) -> str:
    return os.path.basename(path).removesuffix(" (deleted)")


def is_interpreter(path: str) -> bool:
    """Python's own functions say nothing about the program that it runs, so it is charged as a whole."""
    return bool(_PYTHON.match(os.path.basename(path)))


def _demangled(symbol: str) -> str:
    demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    demangle.restype = ctypes.c_void_p
    if not (text := demangle(os.fsencode(symbol), None, None, None)):
        return symbol
    name = os.fsdecode(ctypes.string_at(text))
    ctypes.CDLL(None).free(ctypes.c_void_p(text))
    return name


def _name_before(text: str) -> str:
    """Returns the qualified name with which a text ends, without its parameters and what precedes it."""
    text = re.sub(r"\[abi:\w+\]|\(anonymous namespace\)::", "", text)
    text = re.sub(r"\)( const| volatile| &&?)+$", ")", text)
    # The signs of an operator's name are no brackets.
    plain = re.sub(r"(?<=operator)(\(\)|[-<>=,]+| \w+)", lambda match: "_" * len(match[0]), text)
    depth, end = 0, len(text)
    for place in reversed(range(len(plain))):
        sign = plain[place]
        depth += (sign in ")>}") - (sign in "(<{")
        if depth < 0 or (not depth and sign in " ,"):
            return text[place + 1 : end]
        if not depth and sign == "(" and end == len(text) and plain.endswith(")"):
            end = place
    return text[:end]


def function_name(symbol: str, is_fortran: bool = False) -> str:
    """Returns the name in the source. A parallel region, a clone and a lambda go by the function that holds them."""
    name = symbol.partition("@")[0].partition(".")[0] or symbol
    if name.startswith("_Z"):
        name = _demangled(name)
        return _name_before(name[: found.start()] if (found := _LAMBDA.search(name)) else name) or name
    if in_module := re.fullmatch(r"__(\w+)_MOD_(\w+)|(\w+)_mp_(\w+)_|_QM([a-z\d_]+)P([a-z\d_]+)", name):
        return "::".join(filter(None, in_module.groups()))
    return name.rstrip("_") if is_fortran and re.fullmatch(r"[a-z]\w*_|MAIN__?", name) else name
