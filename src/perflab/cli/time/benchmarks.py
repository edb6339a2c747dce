"""Turns the options of `perflab time` into a study."""

import itertools
import math
import os
import re
import shlex
import shutil
from argparse import Namespace
from decimal import Decimal, InvalidOperation
from typing import Any, NamedTuple

from perflab.cli.options import counts
from perflab.errors import LabError
from perflab.study import template

_MOST_BENCHMARKS = 10_000
_FEWEST_RUNS, _MOST_RUNS = 10, 100_000
_SECONDS_EACH = 1.2  # after which a command that has had its fewest runs gets no more
_PLAIN_WORDS = re.compile(r"""([\w@%+:,./ -]|(?<= )[\w-]*=|'[^']*'|"[^"$`\\]*")+""")


class Benchmark(NamedTuple):
    """One command line, with one value of each parameter."""

    label: str  # is unique
    name: str
    command: str
    parameters: dict[str, str]
    hooks: dict[str, str]  # by their keys in a study
    output: str


def _scan(name: str, low: str, high: str, step: str | None) -> tuple[str, list[str]]:
    try:
        first, last, size = Decimal(low), Decimal(high), Decimal(step or 1)
        count = (last - first) // size + 1 if size > 0 and last >= first else 0
    except InvalidOperation:
        count = 0
    if not count or not math.isfinite(count):
        raise LabError(f"--parameter-scan: no numbers lead from {low} up to {high} in steps of {step or 1}")
    if step is None and (first % 1 or last % 1):
        raise LabError("--parameter-scan: a scan of fractions needs --parameter-step-size")
    _require_few(int(count))
    return name, [f"{first + place * size if place else first:f}" for place in range(int(count))]


def _require_few(count: int) -> None:
    if count > _MOST_BENCHMARKS:
        raise LabError(f"that makes more than {_MOST_BENCHMARKS:,} commands; write a study for so many")


def _parameters(options: Namespace) -> list[dict[str, str]]:
    """Returns each combination of values. The first parameter varies fastest, as in hyperfine."""
    if options.parameter_step_size and not options.parameter_scan:
        raise LabError("--parameter-step-size needs --parameter-scan")
    axes = [_scan(*options.parameter_scan, options.parameter_step_size)] if options.parameter_scan else []  # type: ignore[call-arg]
    for name, text in options.parameter_list:
        values = re.findall(r"(?s)((?:\\.|[^,])*),", f"{text},")
        axes.append((name, [re.sub(r"\\([,\\])", r"\1", value) for value in values]))
    names, size = [name for name, _ in axes] + ["threads"] * bool(options.threads), len(options.commands)
    for name, values in axes:
        _require_few(size := size * len(values))
        if names.count(name) > 1:
            raise LabError(f"the parameter {name} is given twice")
    combinations = itertools.product(*(values for _, values in reversed(axes)))
    return [dict(zip(names, reversed(values), strict=False)) for values in combinations]


def benchmarks_of(options: Namespace) -> list[Benchmark]:
    pairs = [(command, values) for values in _parameters(options) for command in options.commands]
    names = options.command_name * (len(pairs) if len(options.command_name) == 1 and pairs[0][1] else 1)
    if len(names) > len(pairs):
        raise LabError(f"there are {len(names)} names for {len(pairs)} commands")
    if options.reference:
        pairs, names = [(options.reference, {}), *pairs], [options.reference_name, *names]

    def for_each(option: str, given: list[str]) -> list[str]:
        if len(given) not in (0, 1, len(pairs)):
            raise LabError(f"give --{option} once, or once for each of the {len(pairs)} commands")
        return given if len(given) == len(pairs) else (given or [""]) * len(pairs)

    befores, afters, outputs = (for_each(n, getattr(options, n)) for n in ("prepare", "conclude", "output"))
    found: dict[str, Benchmark] = {}
    for place, (command, values) in enumerate(pairs):
        name = (names[place] if place < len(names) else "") or command
        hooks = {
            "setup": options.setup,
            "before": befores[place],
            "after": afters[place],
            "cleanup": options.cleanup,
        }
        unused = ", ".join(f"{key} = {value}" for key, value in values.items() if f"{{{key}}}" not in name)
        label = (_filled(name, values) or "''") + f" ({unused})" * bool(unused)
        label += f" #{place + 1}" * (label in found)
        filled = {key: _filled(hook, values) for key, hook in hooks.items() if hook}
        output = "inherit" if options.show_output else _filled(outputs[place], values) or "null"
        found[label] = Benchmark(
            label, _filled(name, values), _filled(command, values), values, filled, output
        )
    return [*found.values()]


def _filled(text: str, values: dict[str, str]) -> str:
    return re.sub(r"\{([^{}]*)\}", lambda match: values.get(match[1], match[0]), text)


def template_of(line: str, options: Namespace) -> str | list[str]:
    """Returns a list of words, or text for the study's own shell. A line that needs no shell may go without one."""
    kept = ["threads"] * bool(options.threads)
    try:
        if options.shell == "none":
            words = shlex.split(line)
        elif options.shell != "default":
            words = [*shlex.split(options.shell), "-c", line]
        elif not _is_plain(line.replace("{threads}", "1") if kept else line):
            return template.escaped(line if line.strip() else ":", kept)
        else:
            words = shlex.split(line)
    except ValueError as error:
        raise LabError(f"{line}: {error}") from None
    if not words:
        raise LabError("without a shell, a command cannot be empty")
    return [template.escaped(word, kept) for word in words]


def _is_plain(line: str) -> bool:
    """A script without its first line can be run only by a shell."""
    words = shlex.split(line) if _PLAIN_WORDS.fullmatch(line) else []
    program = shutil.which(words[0]) if words and words[0] not in ("time", "cd", "command") else None
    if not program or not os.access(program, os.R_OK):
        return False
    with open(program, "rb") as stream:
        return stream.read(4).startswith((b"\x7fELF", b"#!"))


def uses_shell(command: str | list[str], options: Namespace) -> bool:
    return isinstance(command, str) or options.shell not in ("none", "default")


def _sampling(options: Namespace, count: int) -> dict[str, Any]:
    if options.runs is not None and (options.min_runs, options.max_runs) != (None, None):
        raise LabError("--runs cannot be given with --min-runs or --max-runs")
    if 0 in (options.runs, options.min_runs, options.max_runs):
        raise LabError("a command needs at least one run")
    most = options.runs or options.max_runs or max(_MOST_RUNS, options.min_runs or 0)
    least = options.runs or options.min_runs or min(_FEWEST_RUNS, most)
    if least > most:
        raise LabError(f"--min-runs is {least}, but --max-runs only {most}")
    limits = {"min_launches": least, "max_launches": most, "repeat_disturbed": False}
    return limits | {"warmup": options.warmup, "budget": f"{_SECONDS_EACH * count:g}s", "timeout": "1000d"}


def study_of(benchmarks: list[Benchmark], options: Namespace) -> dict[str, Any]:
    threads = options.threads and counts("--threads", options.threads)
    study: dict[str, Any] = {"command": {b.label: template_of(b.command, options) for b in benchmarks}}
    for key in ("setup", "before", "after", "cleanup"):
        hooks = {b.label: template_of(b.hooks[key], options) for b in benchmarks if key in b.hooks}
        if len(hooks) == len(benchmarks) and len({*map(repr, hooks.values())}) == 1:
            study[key] = hooks[benchmarks[0].label]
        elif hooks:
            study[key] = hooks
    study |= {"shell": True} if options.shell == "default" else {}
    study |= {"grid": {"threads": threads}} if threads else {}
    study["baseline"] = {"command": benchmarks[0].label} | (
        {"threads": threads[0] if isinstance(threads, list) else 1} if threads else {}
    )
    if options.input != "null":
        study["stdin"] = template.escaped(options.input)
    if statuses := options.ignore_failure:
        if not re.fullmatch(r"all-non-zero|\d{1,3}(,\d{1,3})*", statuses):
            raise LabError(f"--ignore-failure: {statuses!r} is not a list of exit statuses such as 1,2")
        study["exit_codes"] = [*range(256)] if statuses[0] == "a" else [0, *map(int, statuses.split(","))]
    places = {"null": os.devnull, "pipe": None, "inherit": None}
    if outputs := {
        b.label: template.escaped(path) for b in benchmarks if (path := places.get(b.output, b.output))
    }:
        is_shared = len(outputs) == len(benchmarks) and len({*outputs.values()}) == 1
        study["stdout"] = outputs[benchmarks[0].label] if is_shared else outputs
    study |= {"show_output": True} if any(b.output == "inherit" for b in benchmarks) else {}
    return study | {
        "sampling": _sampling(options, len(benchmarks) * (len(threads) if isinstance(threads, list) else 1))
    }
