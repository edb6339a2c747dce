"""`perflab bind`. It reads its few options by hand: importing argparse would double a rank's start."""

from __future__ import annotations

import os

from perflab.binding import system
from perflab.binding.exports import exports, report_line, wanted_memory
from perflab.binding.launchers import Rank, this_rank
from perflab.binding.planner import NodePlan, plan_node
from perflab.binding.request import BAD_INPUT, BindError, flag, from_environment, number, openmp_threads
from perflab.hardware.machine import Machine, format_list
from perflab.hardware.sysfs import CPUS, cpuset_cpus, read_topology

USAGE = """\
Usage: mpirun perflab bind [--] APP [ARGS...]     Give each rank its cores, memory, GPU and NIC, and run APP.
       perflab bind --dry-run APP                 Print this rank's report line, and run nothing.
       perflab bind --ranks N                     Print the plan of a node with N ranks.

Options:
  --topology FILE   Plan for the machine in this hwloc XML file, or in this copy of /sys and /proc.
  --json            With --ranks or --dry-run: print JSON, with each rank's exports.
  --figure FILE     With --ranks: draw the plan, as PNG, SVG or PDF.

It reads the variables of NVIDIA's binder.sh, such as MPI_PER_GPU, OMP_NUM_THREADS and LS_PCI."""
_SWITCHES = "--dry-run", "--json", "--help", "-h"
_VALUED = "--topology", "--ranks", "--figure"


def bind(words: list[str]) -> int:
    try:
        options, argv = _parse(words)
        if "--help" in options or "-h" in options or not (argv or options.keys() & {"--ranks", "--dry-run"}):
            print(USAGE)
            return 0
        env = system.starting_environment()
        if "--ranks" in options:
            from perflab.cli.bind_plan import print_plan

            ranks, machine = number(options, "--ranks") or 1, _machine(options)
            print_plan(machine, _plan(machine, env, Rank(0, ranks, 0, ranks)), env, options)
        else:
            _bind_rank(options, argv, env)
    except BindError as error:
        _say(2, f"perflab bind: error: {error}")
        return error.code
    return 0


def _say(descriptor: int, line: str) -> None:
    """In one write, so that the lines of ranks do not mix."""
    os.write(descriptor, os.fsencode(f"{line}\n"))


def _parse(words: list[str]) -> tuple[dict[str, str], list[str]]:
    options = {}
    while words and words[0][:1] == "-":
        (name, equals, value), words = words[0].partition("="), words[1:]
        if name == "--":
            break
        if name in _VALUED and not equals and words:
            value, words = words[0], words[1:]
        if name not in (*_SWITCHES, *_VALUED):
            raise BindError(
                BAD_INPUT, f"unknown option {name}; choose from {', '.join(_VALUED + _SWITCHES[:3])}"
            )
        if name in _VALUED and not value:
            raise BindError(BAD_INPUT, f"{name} needs a value")
        options[name] = value
    if "--figure" in options and "--ranks" not in options:
        raise BindError(BAD_INPUT, "--figure goes with --ranks")
    return options, words


def _machine(options: dict[str, str]) -> Machine:
    if not (path := options.get("--topology")):
        return read_topology("", cpuset_cpus())
    from perflab.hardware.cgroup import recorded_cpuset
    from perflab.hardware.hwloc import read_xml

    try:
        if os.path.exists(f"{path}{CPUS}/online"):
            return read_topology(path, recorded_cpuset(path, "cpus"), recorded_cpuset(path, "mems"))
        return read_xml(path)
    except (OSError, ValueError, LookupError) as error:
        raise BindError(BAD_INPUT, f"{path}: {getattr(error, 'strerror', None) or error}") from None


def _plan(machine: Machine, env: dict[str, str], rank: Rank) -> NodePlan:
    plan = plan_node(machine, from_environment(env, rank.local_size, rank.size))
    fewest = min(len(placement.cpus) for placement in plan.placements)
    if (threads := openmp_threads(env) or 0) > fewest:
        plan.warnings.append(
            f"OMP_NUM_THREADS asks for {threads} threads on the {fewest} CPUs of NCORES_PER_MPI"
        )
    for warning in plan.warnings if rank.local_rank == 0 else ():
        _say(2, f"perflab bind: warning: {warning}")
    if flag(env, "LS_DEBUG") and rank.rank == 0:
        gpus = " ".join(f"{gpu.number}@{gpu.site.address}" for gpu in machine.gpus if gpu.number is not None)
        nics = " ".join(f"{nic.name}:{nic.port}{'' if nic.active else '(down)'}" for nic in machine.nics)
        cpus = f"{len(machine.cores)} cores on CPUs {format_list(machine.cpus)}"
        _say(2, f"Debug hardware: {cpus}; NUMA nodes {format_list(machine.nodes)}; GPUs {gpus}; NICs {nics}")
    return plan


def _bind_rank(options: dict[str, str], argv: list[str], env: dict[str, str]) -> None:
    rank, host = this_rank(env), os.uname().nodename
    placement = _plan(_machine(options), env, rank).placements[rank.local_rank]
    memory = wanted_memory(env, placement)
    changed = {
        name: value for name, value in (env | exports(env, rank, placement)).items() if value is not None
    }
    shares_gpu = flag(changed, "ENABLE_MPS") and placement.gpu and placement.gpu.vendor == "nvidia"
    if "--dry-run" in options:
        if "--json" in options:
            from perflab.cli.bind_plan import print_rank

            print_rank(env, rank, placement)
        else:
            _say(1, report_line(changed, rank, host, placement, memory))
        return
    system.bind_cpus(placement.cpus)
    if shares_gpu:
        _join_mps(env, rank, host)
        system.bind_cpus(placement.cpus)
    if memory and not system.bind_memory(memory):
        memory = ()
    _say(1, report_line(changed, rank, host, placement, memory))
    system.become(argv, changed)


def _join_mps(env: dict[str, str], rank: Rank, host: str) -> None:
    from perflab.binding import mps

    os.sched_setaffinity(0, cpuset_cpus())  # the daemon serves all ranks, so it must not inherit one's cores
    try:
        if mps.join(env, rank.local_size):
            _say(1, f"Starting MPS on {host}")
    except OSError as error:
        _say(2, f"perflab bind: warning: ranks share a GPU without MPS: {error}")
