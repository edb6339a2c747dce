"""The runs that a program gets, and the variables that set each of them up.

ThreadSanitizer sees a race only if the two accesses fall to different threads and nothing happens to order them.
So the runs differ in their thread count, in their schedule, and in where the observer delays threads.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from perflab.races.native.records import JOURNAL, REPORTS, STACK_FORMAT

# With 200 threads, neighbouring iterations of a small loop fall to different threads even under a static schedule.
# ThreadSanitizer keeps at most 255 threads apart, and misses races among more.
_COUNTS = 4, 2, 8, 3, 200, 2, 4, 37, 2, 5, 3, 8
_USUAL = 8  # threads
_SCHEDULES = "static,1", "dynamic,1", "static", "guided"
# The runtime's own locks would order the program's accesses by accident, and hide races.
_SUPPRESSIONS = "called_from_lib:libomp.so\ncalled_from_lib:libarcher.so\n"
_OVERRULED = "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY", "ARCHER_OPTIONS"


@dataclass(frozen=True)
class Options:
    """What the user can choose on the command line."""

    threads: Sequence[int] = ()  # by default the checker chooses
    timeout: float = 120.0  # seconds for one run
    is_optimized: bool = False


@dataclass(frozen=True)
class Trial:
    threads: int
    schedule: str  # for the loops with schedule(runtime)
    seed: int
    is_extra: bool  # it has more threads than a program need cope with, so only the races that it finds count

    def variables(self, given: Mapping[str, str], folder: Path) -> dict[str, str]:
        """Returns the environment of a run that leaves its records in `folder`."""
        (suppressions := folder / "suppressions").write_text(_SUPPRESSIONS)
        sanitizer = {
            "log_path": folder / REPORTS,
            "suppressions": suppressions,
            "stack_trace_format": STACK_FORMAT,
            "symbolize": 0,
            "exitcode": 0,
            "atexit_sleep_ms": 0,
            "handle_abort": 1,
            "allocator_may_return_null": 1,
            "suppress_equal_addresses": 0,  # an accepted race must not hide another one on the same variable
            "detect_deadlocks": 0,
            "report_mutex_bugs": 0,
            "report_destroy_locked": 0,
            "report_thread_leaks": 0,
            "report_signal_unsafe": 0,
        }
        return {
            "OMP_SCHEDULE": self.schedule,
            **{name: value for name, value in given.items() if name not in _OVERRULED},
            "OMP_NUM_THREADS": str(self.threads),
            "OMP_DYNAMIC": "false",
            "OMP_PROC_BIND": "false",
            "OMP_TOOL": "enabled",
            "OMP_WAIT_POLICY": "passive",
            "KMP_BLOCKTIME": "0",
            "TSAN_OPTIONS": " ".join(f'{name}="{value}"' for name, value in sanitizer.items()),
            "PERFLAB_RACES_JOURNAL": str(folder / JOURNAL),
            "PERFLAB_RACES_SEED": str(self.seed),
        }


def trials(options: Options, allows_many_threads: bool) -> list[Trial]:
    counts = [count if allows_many_threads else min(count, _USUAL) for count in _COUNTS]
    if options.threads:
        counts = [*options.threads] * max(1, len(_COUNTS) // len(options.threads))
    return [
        Trial(count, _SCHEDULES[seed % len(_SCHEDULES)], seed, count > _USUAL and not options.threads)
        for seed, count in enumerate(counts)
    ]
