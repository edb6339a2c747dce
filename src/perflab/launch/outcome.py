"""Whether a launch that has ended did what it should, where it should."""

import signal
from collections.abc import Sequence

from perflab.hardware.machine import format_list
from perflab.launch.child.messages import JobReport, Reply, Usage
from perflab.plan.plan import Point


class BadLaunch(Exception):
    def __init__(self, status: str, reason: str) -> None:
        self.status, self.reason = status, " ".join(reason.split())[:500]


def require_success(
    reply: Reply, timeout: float, report: JobReport | None = None, codes: Sequence[int] = (0,)
) -> None:
    if reply["timed_out"]:
        raise BadLaunch("timeout", f"still running at the timeout of {timeout:g} s")
    if report and "status" in report:
        raise BadLaunch(report["status"], report["reason"])
    if exit_status(reply) in codes:
        return
    if (code := reply["exit"]) < 0:
        names = {int(known): known.name for known in signal.Signals}
        raise BadLaunch("failed", f"killed by signal {-code} ({names.get(-code, 'real-time')})")
    raise BadLaunch("failed", f"exit status {code}")


def exit_status(reply: Reply) -> int:
    """A launch that a signal killed has the status that a shell would give it."""
    return 128 - reply["exit"] if reply["exit"] < 0 else reply["exit"]


def usage_of_ranks(point: Point, ranks: Sequence[Usage | None]) -> Usage:
    """Returns the program's own figures, without those of its launcher."""
    ran, each = [rank for rank in ranks if rank], point.ranks_per_node
    if len(ran) < len(ranks):
        raise BadLaunch("failed", f"the launcher started only {len(ran)} of {len(ranks)} ranks")
    for number, (rank, planned) in enumerate(zip(ran, point.cpus, strict=True)):
        if not {*rank["cpus"]} <= {*planned}:
            where = f"CPUs {format_list(rank['cpus'])}, not {format_list(planned)}"
            raise BadLaunch("misplaced", f"rank {number} ran on {where}")
    nodes = [ran[first : first + each] for first in range(0, len(ran), each)]  # each has a clock of its own
    return {
        "start": ran[0]["start"],
        "wall_time": max(
            max(r["start"] + r["wall_time"] for r in node) - min(r["start"] for r in node) for node in nodes
        ),
        "cpu_time": sum(rank["cpu_time"] for rank in ran),
        "system_time": sum(rank["system_time"] for rank in ran),
        "max_rss": max(rank["max_rss"] for rank in ran),
        "cpus": sorted({cpu for rank in ran for cpu in rank["cpus"]}),
        "left_running": max(rank["left_running"] for rank in ran),
    }


def require_nothing_left(usage: Usage) -> None:
    if usage["left_running"]:
        raise BadLaunch(
            "failed",
            f"{usage['left_running']} was still running in the background after the command had ended; "
            "wait for it, or set `daemons: true` if it is no part of the work",
        )


def require_placement(point: Point, cpus: list[int], reply: Reply, report: JobReport | None) -> None:
    if not point.pinned:
        return
    planned = format_list(point.all_cpus)
    if not {*cpus} <= {*point.all_cpus}:
        raise BadLaunch("misplaced", f"it ran on CPUs {format_list(cpus)}, not {planned}")
    if report and not point.ranks and report["cpus"] != point.all_cpus:
        raise BadLaunch(
            "misplaced", f"its threads were confined to CPUs {format_list(report['cpus'])} of {planned}"
        )
    if reply["crowded"] and not point.ranks:
        raise BadLaunch("misplaced", f"its running threads were crowded onto a part of CPUs {planned}")
