"""What a finished launch means: its status, its samples and its answer."""

import math
import re
import signal
from typing import Any

from perflab.hardware.machine import format_list
from perflab.measure.invocation import Invocation
from perflab.measure.output import Output
from perflab.measure.store import Launch
from perflab.study.schema import Method
from perflab.timers.harvest import from_report
from perflab.timers.reading.scanner import Scanner

_ANSWER = ""  # the check's place among the patterns
RankReport = tuple[list[int], float, int, float, float]  # CPUs, CPU time, peak memory, start and end


class BadLaunch(Exception):
    def __init__(self, status: str, reason: str) -> None:
        self.status, self.reason = status, " ".join(reason.split())[:500]


def patterns(method: Method) -> dict[str, str]:
    found = {name: metric.regex for name, metric in method.metrics.items() if metric.regex}
    return found | ({_ANSWER: method.check.regex} if method.check and method.check.regex else {})


def new_output(method: Method) -> Output:
    return Output(patterns(method), Scanner() if method.timers else None)


def number(text: str) -> float | None:
    """As C, Python or Fortran print one."""
    try:
        return float(re.sub(r"(?<=[\d.])[dD](?=[-+]?\d)", "e", text))
    except ValueError:
        return None


def interpret(
    invocation: Invocation,
    reply: dict[str, Any],
    ranks: list[RankReport | None],
    report: dict[str, Any] | None,
    output: Output,
) -> Launch:
    """`reply` is the spawner's, `ranks` are from the wrappers of the ranks, and `report` is a function's."""
    launch = Launch(cpus=sorted({*reply["cpus"], *(report or {}).get("cpus", ())}))
    method = invocation.plan.method
    try:
        _require_success(method, reply, report)
        if ranks:
            reply = reply | _from_ranks(invocation, ranks)
            launch.cpus = reply["cpus"]
        _require_placement(invocation, launch.cpus, reply, report)
        if report and "seconds" not in report:  # it was only prepared
            return launch
        launch.answer = _answer(method, report, output)
        launch.exhibit = report.get("exhibit") if report else None
        launch.calls = report["calls"] if report else 1
        launch.samples = _samples(invocation, reply, report, output)
    except BadLaunch as bad:
        launch.status, launch.reason = bad.status, bad.reason
    if launch.status != "ok" or method.check:
        launch.output = output.tail()
    return launch


def _require_success(method: Method, reply: dict[str, Any], report: dict[str, Any] | None) -> None:
    if reply["timed_out"]:
        raise BadLaunch("timeout", f"still running at the timeout of {method.sampling.timeout:g} s")
    if report and "status" in report:
        raise BadLaunch(report["status"], report["reason"])
    if reply["exit"] < 0:
        names = {int(known): known.name for known in signal.Signals}
        raise BadLaunch(
            "failed", f"killed by signal {-reply['exit']} ({names.get(-reply['exit'], 'real-time')})"
        )
    if reply["exit"]:
        raise BadLaunch("failed", f"exit status {reply['exit']}")
    if method.target and not report:
        raise BadLaunch("failed", "the process ended before the function had been timed")


def _from_ranks(invocation: Invocation, ranks: list[RankReport | None]) -> dict[str, Any]:
    """The program's own figures, without its launcher's."""
    ran = [rank for rank in ranks if rank]
    if len(ran) < len(ranks):
        raise BadLaunch("failed", f"the launcher started only {len(ran)} of {len(ranks)} ranks")
    for rank, ((cpus, *_), planned) in enumerate(zip(ran, invocation.point.cpus, strict=True)):
        if not {*cpus} <= {*planned}:
            raise BadLaunch(
                "misplaced", f"rank {rank} ran on CPUs {format_list(cpus)}, not {format_list(planned)}"
            )
    (seen, seconds, peaks, starts, ends), each = zip(*ran, strict=True), invocation.point.ranks_per_node
    return {
        "cpus": sorted({cpu for cpus in seen for cpu in cpus}),
        # Each node has a clock of its own.
        "wall_time": max(
            max(ends[k : k + each]) - min(starts[k : k + each]) for k in range(0, len(ran), each)
        ),
        "cpu_time": sum(seconds),
        "max_rss": max(peaks),
    }


def _require_placement(
    invocation: Invocation, cpus: list[int], reply: dict[str, Any], report: dict[str, Any] | None
) -> None:
    point = invocation.point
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


def _answer(method: Method, report: dict[str, Any] | None, output: Output) -> str | None:
    check = method.check
    if not check or not check.regex:
        return report["answer"] if report else None
    if _ANSWER not in output.found:
        is_only_test = check.expected is None and not check.same_across
        raise BadLaunch(
            "wrong" if is_only_test else "failed", f"the check's regex {check.regex} matched no output"
        )
    return output.found[_ANSWER][:10_000]


def _samples(
    invocation: Invocation, reply: dict[str, Any], report: dict[str, Any] | None, output: Output
) -> dict[str, list[float]]:
    if report:
        samples = {"wall_time": report["seconds"], **report["regions"]}
        samples |= {name: [value] for name, value in report.get("values", {}).items()}
        for name, (amount, _) in report["work"].items():
            samples[name] = [amount / seconds for seconds in report["seconds"] if seconds > 0]
    else:
        samples = {name: [reply[name]] for name in ("wall_time", "cpu_time", "max_rss")}
    if output.scanner:
        if not (found := output.scanner.finish()) or not found.whole:
            raise BadLaunch(
                "failed", "its timer report is cut off" if found else "it printed no timer report"
            )
        samples |= {name: [seconds] for name, seconds in from_report(found.report).items()}
    for name, metric in invocation.plan.method.metrics.items():
        if not metric.regex:
            continue
        if name not in output.found:
            raise BadLaunch("failed", f"the regex {metric.regex} of the metric {name} matched no output")
        value = number(output.found[name])
        if value is None or not math.isfinite(value):
            raise BadLaunch(
                "failed", f"the metric {name} is {output.found[name][:60]!r}, not a finite number"
            )
        samples[name] = [value]
    return samples
