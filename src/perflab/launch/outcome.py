"""What a finished launch means: its status, its samples and its answer."""

import re
import signal
from dataclasses import replace
from pathlib import Path
from typing import Any

from perflab.hardware.machine import format_list
from perflab.launch.child.answer import Parts, answer_of
from perflab.launch.invocation import Invocation
from perflab.launch.numbers import LARGEST, captured, cut_number, number
from perflab.launch.output import MAX_OUTPUT, Output
from perflab.store.answer import Answer
from perflab.store.store import Launch
from perflab.study.schema import Method
from perflab.timers.harvest import from_report
from perflab.timers.reading.scanner import Scanner

_ANSWER = ""  # the check's place among the patterns
RankReport = tuple[
    list[int], float, int, float, float, str
]  # CPUs, CPU time, peak memory, start, end, left running
LINGER = 2.0  # seconds for which a command's background processes are waited for, and timed


class BadLaunch(Exception):
    def __init__(self, status: str, reason: str) -> None:
        self.status, self.reason = status, " ".join(reason.split())[:500]


def patterns(method: Method) -> dict[str, str]:
    found = {name: metric.regex for name, metric in method.metrics.items() if metric.regex}
    return found | ({_ANSWER: method.check.regex} if method.check and method.check.regex else {})


def interpret(
    invocation: Invocation,
    reply: dict[str, Any],
    ranks: list[RankReport | None],
    report: dict[str, Any] | None,
    output: Output,
    answer_folder: Path,
) -> Launch:
    """`reply` is the spawner's, `ranks` are from the wrappers of the ranks, and `report` is a function's."""
    launch = Launch(cpus=sorted({*reply["cpus"], *(report or {}).get("cpus", ())}))
    method = invocation.plan.method
    try:
        require_success(method, reply, report and _scrubbed(report, output))
        if ranks:
            reply = reply | _from_ranks(invocation, ranks)
            launch.cpus = reply["cpus"]
        if reply["left_running"]:
            raise BadLaunch(
                "failed",
                f"{reply['left_running']} was still running in the background after the command had ended; "
                "wait for it, or set `daemons: true` if it is no part of the work",
            )
        _require_placement(invocation, launch.cpus, reply, report)
        if report and "seconds" not in report:  # it was only prepared
            return launch
        launch.answers = [
            _without_secrets(a, output, answer_folder)
            for a in _answers(method, report, output, answer_folder)
        ]
        launch.exhibit = report.get("exhibit") if report else None
        launch.calls = report["calls"] if report else 1
        launch.samples = _samples(invocation, reply, report, output)
    except BadLaunch as bad:
        launch.status, launch.reason = bad.status, bad.reason
    if launch.status != "ok" or method.check:
        launch.output = output.tail()
    return launch


def _scrubbed(report: dict[str, Any], output: Output) -> dict[str, Any]:
    return report | {"reason": output.scrub(report.get("reason", ""))}


def _without_secrets(answer: Answer, output: Output, folder: Path) -> Answer:
    """Answers are compared by their digests and numbers, so the text that is shown can lose a secret."""
    if (text := output.scrub(answer.text)) == answer.text:
        return answer
    return replace(answer, text=text) if answer.structure else Parts(answer.text).answer(text, folder)


def require_success(method: Method, reply: dict[str, Any], report: dict[str, Any] | None) -> None:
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
    (seen, seconds, peaks, starts, ends, left), each = zip(*ran, strict=True), invocation.point.ranks_per_node
    return {
        "cpus": sorted({cpu for cpus in seen for cpu in cpus}),
        # Each node has a clock of its own.
        "wall_time": max(
            max(ends[k : k + each]) - min(starts[k : k + each]) for k in range(0, len(ran), each)
        ),
        "cpu_time": sum(seconds),
        "max_rss": max(peaks),
        "left_running": max(left),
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


def _search(method: Method, output: Output, regex: str, whose: str) -> re.Match[str] | None:
    if output.size > MAX_OUTPUT:
        raise BadLaunch("failed", f"it printed more than the {MAX_OUTPUT >> 30} GiB that a regex can search")
    try:
        return output.last_match(regex, method.sampling.timeout)
    except TimeoutError:
        problem = f"the regex {regex} of {whose} takes too long on this output; start it with fixed text or ^"
        raise BadLaunch("failed", problem) from None


def _require_whole_number(
    match: re.Match[str], whose: str, output: Output, may_drop_decimals: bool = False
) -> None:
    if whole := cut_number(match, may_drop_decimals):
        found = output.scrub(captured(match))[:60]
        problem = (
            f"the regex {match.re.pattern} of {whose} takes only {found} of the number {output.scrub(whole)}"
        )
        raise BadLaunch("failed", f"{problem}; capture it whole, as (\\S+) does")


def _answers(method: Method, report: dict[str, Any] | None, output: Output, folder: Path) -> list[Answer]:
    check = method.check
    if not check or not check.regex:
        return [Answer(**answer) for answer in report["answers"]] if report else []
    is_only_test = check.expected is None and not check.same_across
    if not (match := _search(method, output, check.regex, "the check")):
        raise BadLaunch(
            "wrong" if is_only_test else "failed", f"the check's regex {check.regex} matched no output"
        )
    if not is_only_test:
        _require_whole_number(match, "the check", output, may_drop_decimals=True)
    return [answer_of(captured(match), folder)]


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
    method = invocation.plan.method
    if method.timers:
        samples |= _timers(output)
    for name, metric in method.metrics.items():
        if metric.regex:
            samples[name] = [_metric(method, name, metric.regex, output)]
    for name, values in samples.items():
        if odd := [value for value in values if not abs(value) < LARGEST]:
            raise BadLaunch("failed", f"the metric {name} is {odd[0]:g}, which cannot be a measurement")
    return samples


def _timers(output: Output) -> dict[str, list[float]]:
    scanner = Scanner()
    for text in output.texts():
        scanner.feed(text)
    if not (found := scanner.finish()) or not found.whole:
        raise BadLaunch(
            "failed", "its timer report is cut off or damaged" if found else "it printed no timer report"
        )
    return {name: [seconds] for name, seconds in from_report(found.report).items()}


def _metric(method: Method, name: str, regex: str, output: Output) -> float:
    if not (match := _search(method, output, regex, f"the metric {name}")):
        raise BadLaunch("failed", f"the regex {regex} of the metric {name} matched no output")
    _require_whole_number(match, f"the metric {name}", output)
    if (value := number(captured(match))) is None:
        raise BadLaunch(
            "failed", f"the metric {name} is {output.scrub(captured(match))[:60]!r}, not a number"
        )
    return value
