"""Stands between an MPI launcher and one rank: pins it, and reports what it used.

Under srun a rank is no descendant of the lab, so nothing else could see its CPU time, memory or affinity.
"""

import marshal
import os
import signal
import sys
import time

from perflab.binding.launchers import this_rank
from perflab.binding.request import BindError
from perflab.launch.child import processes


def pinning(cpus: str, with_openmp: bool) -> dict[str, str]:
    """Returns the variables that tell a process its CPUs, given as `0,1`."""
    places = {"OMP_PLACES": ",".join(f"{{{cpu}}}" for cpu in cpus.split(",")), "OMP_PROC_BIND": "true"}
    return {"PERFLAB_CPUS": cpus} | (places if with_openmp else {})


def main() -> None:
    """The arguments are the folder for reports, a node's ranks' CPUs and GPUs as `0,1:0;2,3:1`, how to pin, the
    seconds to wait for processes that outlive the program, `plain`, `observed` or the share of the time to sample,
    its good exit statuses as `0,3`, the file for its standard input if it has one, and the program with its words.
    """
    folder, placement, mode, linger, watching, codes, stdin, program, *argv = sys.argv[1:]
    try:
        rank, _, local_rank, local_size = this_rank(os.environ)
    except BindError as error:
        sys.exit(str(error))
    if local_size != len(places := placement.split(";")):
        sys.exit(f"the launcher put {local_size} ranks on {os.uname().nodename}, not {len(places)}")
    cpus, _, gpu = places[local_rank].partition(":")
    if gpu:
        os.environ["CUDA_VISIBLE_DEVICES"] = gpu
    os.sched_setaffinity(0, map(int, cpus.split(",")))
    variables = ({} if mode == "none" else pinning(cpus, mode == "openmp")) | dict(os.environ)
    if stdin:  # a launcher passes its own input only to the first rank, and MPICH's only a small one
        os.dup2(os.open(stdin, os.O_RDONLY), 0)
    processes.adopt_orphans()
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
    trace = f"{folder}/trace-{rank}" if watching == "observed" else ""
    if watching in ("plain", "observed"):
        code, usage = _run(program, argv, variables, trace, float(linger))
    else:
        own = sorted(os.sched_getaffinity(0))
        with processes.recorder(f"{folder}/samples-{rank}", float(watching), [], own, variables):
            code, usage = _run(program, argv, variables, trace, float(linger))
    with open(f"{folder}/rank-{rank}", "wb") as report:
        marshal.dump(usage, report)
    # A launcher ends all ranks as soon as one exits with anything but 0.
    os._exit(0 if str(code) in codes.split(",") else 128 - code if code < 0 else code or 1)


def _run(
    program: str, argv: list[str], variables: dict[str, str], trace: str, linger: float
) -> tuple[int, dict[str, object]]:
    start = time.perf_counter()
    pid = processes.spawn(program, argv, variables, False, trace, linger)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda number, _: os.kill(pid, number))
    allowed: set[int] = set()
    signal.signal(signal.SIGALRM, lambda *_: allowed.update(processes.look_at([pid])[0]))
    signal.setitimer(signal.ITIMER_REAL, 0.05, 1.0)
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    signal.setitimer(signal.ITIMER_REAL, 0)
    code, usage = processes.conclude(pid, start, allowed, 0.0 if trace else linger)
    return code, dict(usage)
