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
from perflab.launch.child.spawner import spawn


def pinning(cpus: str, with_openmp: bool) -> dict[str, str]:
    """The variables that tell a process its CPUs, given as `0,1`."""
    places = {"OMP_PLACES": ",".join(f"{{{cpu}}}" for cpu in cpus.split(",")), "OMP_PROC_BIND": "true"}
    return {"PERFLAB_CPUS": cpus} | (places if with_openmp else {})


def main() -> None:
    """Arguments: the report's folder, a node's ranks' CPUs and GPUs as `0,1:0;2,3:1`, how to pin, the seconds
    to wait for processes that outlive the program, and the program.
    """
    folder, placement, mode, linger, program, *argv = sys.argv[1:]
    try:
        rank, _, local_rank, local_size = this_rank(os.environ)
    except BindError as error:
        sys.exit(str(error))
    if local_size != len(seats := placement.split(";")):
        sys.exit(f"the launcher put {local_size} ranks on {os.uname().nodename}, not {len(seats)}")
    cpus, _, gpu = seats[local_rank].partition(":")
    if gpu:
        os.environ["CUDA_VISIBLE_DEVICES"] = gpu
    os.sched_setaffinity(0, map(int, cpus.split(",")))
    variables = {} if mode == "none" else pinning(cpus, mode == "openmp")
    processes.adopt_orphans()
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
    start = time.perf_counter()
    pid = spawn(program, argv, variables | dict(os.environ), False)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda number, _: os.kill(pid, number))
    allowed = set()
    signal.signal(signal.SIGALRM, lambda *_: allowed.update(processes.look_at([pid])[0]))
    signal.setitimer(signal.ITIMER_REAL, 0.05, 1.0)
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    end = time.perf_counter()
    signal.setitimer(signal.ITIMER_REAL, 0)
    allowed |= os.sched_getaffinity(pid)
    _, status, usage = os.wait4(pid, 0)
    descendants, left_running = processes.Descendants(), ""
    if not status and float(linger):
        waited, left_running = descendants.wait(float(linger))
        end = time.perf_counter() if waited else end
    descendants.kill()
    cpu_time = usage.ru_utime + usage.ru_stime + descendants.cpu_time
    max_rss = max(usage.ru_maxrss << 10, descendants.max_rss)
    with open(f"{folder}/rank-{rank}", "wb") as report:
        marshal.dump((sorted(allowed), cpu_time, max_rss, start, end, left_running), report)
    code = os.waitstatus_to_exitcode(status)
    os._exit(code if code >= 0 else 128 - code)
