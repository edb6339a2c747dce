"""What the histogram's benchmarks share: a pinned process for each contender, and the printing of tables."""

import multiprocessing
import os
import time
from unittest import mock

from llvmlite import binding

from perflab.hardware.processor import this_machine

PEERS = {
    "xgboost": "X",
    "lightgbm-row": "Lr",
    "lightgbm-col": "Lc",
    "sklearn": "S",
}  # and their marks in tables
_AVX2 = "+64bit,+sse2,+sse3,+ssse3,+sse4.1,+sse4.2,+popcnt,+cmov,+avx,+avx2,+fma,+bmi,+bmi2,+lzcnt,+movbe"
OURS = {"native": {}, "AVX2": {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": _AVX2}}
# Our kernel asks for huge pages and keeps its buffers. This gives the peers' malloc the same.
_MALLOC = "glibc.malloc.hugetlb=1:glibc.malloc.mmap_threshold=33554432:glibc.malloc.trim_threshold=1073741824"
_SETTLING = 0.02  # seconds in which the idle threads of the previous contender stop spinning


def our_names():
    """On a CPU with AVX-512, our side also runs held to AVX2."""
    return [*OURS] if binding.get_host_cpu_features().get("avx512f") else ["native"]


def thread_counts():
    return sorted({1, this_machine().usable_cores})


def markdown(header, rows):
    for cells in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(map(str, cells))} |")
    print()


def _serve(pipe, cpus, start, *arguments):
    # A team is pinned as it starts. A single thread is pinned only now, so that several can prepare at once.
    turn = start(*arguments)
    if len(cpus) == 1:
        os.sched_setaffinity(0, cpus)
    pipe.send(None)
    while pipe.recv():
        pipe.send(turn())


class Contender:
    """A process that calls `start(name, threads, *arguments)` once, and what that returns at each turn."""

    def __init__(self, start, name, threads, *arguments):
        cpus = [core.cpus[0] for core in this_machine().cores[-threads:]]
        settings = {
            "PERFLAB_CPUS": ",".join(map(str, cpus)) if threads > 1 else "",
            "GLIBC_TUNABLES": _MALLOC,
            **OURS.get(name, {}),
        }
        settings |= {"NUMBA_NUM_THREADS": str(threads), "OMP_NUM_THREADS": str(threads)}
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        work = theirs, cpus, start, name, threads, *arguments
        self._process = context.Process(target=_serve, args=work, name=name, daemon=True)
        with mock.patch.dict(os.environ, settings, OPENBLAS_NUM_THREADS="1"):
            self._process.start()
        theirs.close()

    def wait(self):
        try:
            return self._pipe.recv()
        except EOFError:
            raise SystemExit(f"{self._process.name} failed") from None

    def turn(self):
        time.sleep(_SETTLING)
        self._pipe.send(True)
        return self.wait()

    def close(self):
        self._pipe.send(False)
        self._process.join()
