"""Finds one metric, the answer or the timers in a text. What cannot be found makes the launch a bad one."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from perflab.launch.child.answer import answer_of
from perflab.launch.numbers import captured, cut_number, later_miss, number
from perflab.launch.outcome import BadLaunch
from perflab.launch.output import MAX_OUTPUT, Output
from perflab.store.answer import Answer
from perflab.study.schema import Check, Metric

_MAX_JSON = 64 << 20  # bytes
_MAX_DOCUMENTS = 10_000  # lines at the end of a text at which a JSON document is tried
# A document starts a line or follows another at once. A number in brackets before a line of a log is none.
_DOCUMENT = re.compile(r"(?m)(\A\s*|^|(?<=\})(?=\{))(\{|\[(?!\d+\] *\S))")
_CONTEXT = 2000  # characters on each side of a number that show how its program writes others


def find_metric(name: str, metric: Metric, text: Output, timeout: float) -> float:
    whose, where = f"the metric {name}", metric.file or "the output"
    if metric.json_path:
        found, context = _in_json(metric.json_path, text, where), ""
    elif match := _search(str(metric.regex), text, whose, timeout):
        _require_whole_number(match, whose, text)
        found, context = (
            captured(match),
            match.string[max(0, match.start() - _CONTEXT) : match.end() + _CONTEXT],
        )
        if (
            "," in found
            and not metric.decimal
            and match.string.endswith(",", 0, match.start(min(1, match.re.groups)))
        ):
            problem = f"{whose} is {text.scrub(found)[:60]!r}, which may be several columns"
            raise BadLaunch("failed", f"{problem}; capture one, as ([^,\\s]+) does, or give `decimal`")
    else:
        raise BadLaunch(
            "failed", f"the regex {metric.regex} of {whose} matched {_nothing(metric.file, text)}"
        )
    try:
        return float(found) if type(found) in (int, float) else number(str(found), metric.decimal, context)
    except (ValueError, OverflowError) as error:
        raise BadLaunch("failed", f"{whose} is {text.scrub(str(found))[:60]!r}, {error}") from None


def find_answer(check: Check, text: Output, timeout: float, folder: Path) -> Answer:
    is_only_test = check.expected is None and not check.same_across
    if not (match := _search(str(check.regex), text, "the check", timeout)):
        problem = f"the check's regex {check.regex} matched {_nothing(check.file, text)}"
        raise BadLaunch("wrong" if is_only_test else "failed", problem)
    if not is_only_test:
        _require_whole_number(match, "the check", text, may_drop_decimals=True)
    return answer_of(captured(match), folder)


def find_timers(output: Output) -> dict[str, list[float]]:
    from perflab.timers.harvest import from_report
    from perflab.timers.reading.scanner import Scanner

    scanner = Scanner()
    for text in output.texts():
        scanner.feed(text)
    if not (found := scanner.finish()):
        raise BadLaunch("failed", "it printed no timer report")
    if not found.whole:
        raise BadLaunch("failed", f"its timer report is cut off or damaged at {output.scrub(found.damage)}")
    return {name: [seconds] for name, seconds in from_report(found.report).items()}


def _nothing(file: str | None, text: Output) -> str:
    return (f"nothing in {file}" if file else "no output") + ", which is not UTF-8 text" * (
        "\0" in text.end(100)
    )


def _search(regex: str, text: Output, whose: str, timeout: float) -> re.Match[str] | None:
    if text.size > MAX_OUTPUT:
        raise BadLaunch("failed", f"it printed more than the {MAX_OUTPUT >> 30} GiB that a regex can search")
    try:
        return text.last_match(regex, timeout)
    except TimeoutError:
        problem = f"the regex {regex} of {whose} takes too long on this output; start it with fixed text or ^"
        raise BadLaunch("failed", problem) from None


def _require_whole_number(
    match: re.Match[str], whose: str, text: Output, may_drop_decimals: bool = False
) -> None:
    if whole := cut_number(match, may_drop_decimals):
        found = text.scrub(captured(match))[:60]
        problem = (
            f"the regex {match.re.pattern} of {whose} takes only {found} of the number {text.scrub(whole)}"
        )
        raise BadLaunch("failed", f"{problem}; capture it whole, as (\\S+) does")
    if later := later_miss(match):
        problem = f"the regex {match.re.pattern} of {whose} finds only a value from before `{text.scrub(later)[:80]}`"
        raise BadLaunch("failed", f"{problem}; capture any value, as (\\S+) does")


def _in_json(path: str, text: Output, where: str) -> Any:
    """Looks in the last document that has the path. One starts at a line's start, and may have a log round it."""
    if text.size > _MAX_JSON:
        raise BadLaunch("failed", f"{where} is larger than the {_MAX_JSON >> 20} MiB that are read as JSON")
    content, decoder = "".join(text.texts()), json.JSONDecoder()
    starts = [match.end() - 1 for match in _DOCUMENT.finditer(content)][-_MAX_DOCUMENTS:]
    keys = re.sub(r"\[(-?\d+)\]", r".\1", path).strip(".").split(".")
    found, end, documents, is_damaged = [], 0, 0, False
    for start, following in zip(starts, [*starts[1:], len(content)], strict=False):
        if start < end:
            continue
        try:
            document, end = decoder.raw_decode(content, start)
        except (ValueError, RecursionError):
            is_damaged |= f'"{keys[0]}"' in content[start:following]
            continue
        documents += 1
        with suppress(LookupError):
            found, is_damaged = [_at(document, keys)], False
    if not found:
        raise BadLaunch(
            "failed",
            f"the JSON in {where} has no {path}" if documents else f"{where} holds no valid JSON in UTF-8",
        )
    if is_damaged:
        raise BadLaunch("failed", f"the last JSON in {where} that has {keys[0]} is cut off or not valid")
    return found[0]


def _at(value: Any, keys: list[str]) -> Any:
    """A key may itself hold dots."""
    if not keys:
        return value
    if isinstance(value, list) and re.fullmatch(r"-?\d+", keys[0]):
        return _at(value[int(keys[0])], keys[1:])
    for length in range(len(keys), 0, -1) if isinstance(value, dict) else ():
        if (key := ".".join(keys[:length])) in value:
            return _at(value[key], keys[length:])
    raise KeyError(keys[0])
