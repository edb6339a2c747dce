"""Reads a launch's metrics, timers and answer from its output."""

import re
from dataclasses import replace
from pathlib import Path

from perflab.launch.child.answer import Parts, answer_of
from perflab.launch.numbers import LARGEST, captured, cut_number, number
from perflab.launch.outcome import BadLaunch
from perflab.launch.output import MAX_OUTPUT, Output
from perflab.store.answer import Answer
from perflab.store.launch import Launch
from perflab.study.schema import Check, Method
from perflab.timers.model import REGION, THREAD


def patterns(method: Method) -> dict[str, str]:
    """Returns each regex by the name of its metric. The check's has the empty name."""
    found = {name: metric.regex for name, metric in method.metrics.items() if metric.regex}
    return found | ({"": method.check.regex} if method.check and method.check.regex else {})


def add_readings(launch: Launch, method: Method, output: Output, folder: Path) -> None:
    """Large answers are written to the folder."""
    if method.check and method.check.regex:
        launch.answers = [_answer(method, method.check, output, folder)]
    launch.answers = [_without_secrets(answer, output, folder) for answer in launch.answers]
    if method.timers:
        launch.samples |= _timers(output)
    for name, metric in method.metrics.items():
        if metric.regex:
            launch.samples[name] = [_metric(method, name, metric.regex, output)]
    for name, values in launch.samples.items():
        if odd := [value for value in values if not abs(value) < LARGEST]:
            raise BadLaunch("failed", f"the metric {name} is {odd[0]:g}, which cannot be a measurement")
    launch.units |= {name: "s" for name in launch.samples if name.startswith((REGION, THREAD))}


def _without_secrets(answer: Answer, output: Output, folder: Path) -> Answer:
    """Answers are compared by their digests and numbers, so the text that is shown can lose a secret."""
    if (text := output.scrub(answer.text)) == answer.text:
        return answer
    return replace(answer, text=text) if answer.structure else Parts(answer.text).answer(text, folder)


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


def _answer(method: Method, check: Check, output: Output, folder: Path) -> Answer:
    is_only_test = check.expected is None and not check.same_across
    if not (match := _search(method, output, str(check.regex), "the check")):
        raise BadLaunch(
            "wrong" if is_only_test else "failed", f"the check's regex {check.regex} matched no output"
        )
    if not is_only_test:
        _require_whole_number(match, "the check", output, may_drop_decimals=True)
    return answer_of(captured(match), folder)


def _timers(output: Output) -> dict[str, list[float]]:
    from perflab.timers.harvest import from_report
    from perflab.timers.reading.scanner import Scanner

    scanner = Scanner()
    for text in output.texts():
        scanner.feed(text)
    if not (found := scanner.finish()) or not found.whole:
        raise BadLaunch(
            "failed",
            f"its timer report is cut off or damaged at {output.scrub(found.damage)}"
            if found
            else "it printed no timer report",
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
