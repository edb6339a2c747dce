"""Runs `perflab time`."""

import logging
import os
import shlex
import signal
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

import yaml

from perflab import lab
from perflab.cli.time import exports, printing
from perflab.cli.time.benchmarks import benchmarks_of, study_of, template_of, uses_shell
from perflab.cli.time.options import EXPORTS, parse
from perflab.cli.time.results import Result, compared, result_of, without_shell
from perflab.errors import LabError, log_to_terminal, one_line
from perflab.lab.timing import time_plan
from perflab.plan.plan import Plan
from perflab.sampling.evidence import Evidence
from perflab.study.config import config_of

_NAME = "time"


def main(words: list[str]) -> int:
    """Returns 1 if a command or a hook fails, and 2 for a mistake in the options."""
    log, warnings = log_to_terminal(), list[logging.LogRecord]()

    def is_shown(record: logging.LogRecord) -> bool:
        warnings.extend([record] * (record.levelno >= logging.WARNING))
        return record.levelno >= logging.WARNING or not record.getMessage().startswith(_NAME)

    log.filters = [is_shown]
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    try:
        options = parse(words)
        if options.style in ("none", "basic", "color"):  # these styles have no progress bar
            log.setLevel(logging.WARNING)
        return _time(options) or len(warnings[:1])
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python would complain once more as it ends
        return 128 + signal.SIGPIPE
    except (LabError, OSError) as error:
        print(one_line(error).partition("; nothing that was measured")[0], file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


def _plan(study: dict[str, Any], machine: dict[str, Any] | None = None) -> Plan:
    return lab.plan(config_of({"studies": {_NAME: study}}, "perflab time")[1][0], machine and {"": machine})


def _time(options: Namespace) -> int:
    benchmarks = {benchmark.label: benchmark for benchmark in benchmarks_of(options)}
    plan = _plan(study := study_of([*benchmarks.values()], options))
    targets = {form: path for form in EXPORTS if (path := getattr(options, f"export_{form}"))}
    for path in (path for path in targets.values() if path != "-"):
        if os.path.isdir(path) or not os.access(path if os.path.exists(path) else Path(path).parent, os.W_OK):
            raise LabError(f"{path} cannot be written")
    if options.save:
        _save(study, options)
    # One command's setup may undo another's, as when both build the same program.
    hooks = [plan.method.setup, plan.method.cleanup]
    in_turn = any(isinstance(hook, dict) or (options.threads and "{threads}" in str(hook)) for hook in hooks)
    evidence = time_plan(plan, in_turn).evidence
    shelled = [p.id for p in plan.points if uses_shell(study["command"][p.labels["command"]], options)]
    if any(evidence[name].used for name in shelled):
        shell = _shell_alone(options, plan)
        evidence |= {name: without_shell(evidence[name], shell) for name in shelled}
    results = [result_of(benchmarks[point.labels["command"]], evidence[point.id]) for point in plan.points]
    results = compared(results, plan.method.sampling.precision)
    good = [result for result in results if result.evidence.used]
    for form, path in targets.items() if good else ():
        text = _export(form, good, options)
        sys.stdout.write(text) if path == "-" else Path(path).write_text(text, encoding="utf-8")
    if good and options.style != "none" and "-" not in targets.values():
        _print(results, good, options, plan.method.sampling.precision, in_turn)
    for result in (result for result in results if not result.evidence.used):
        print(printing.failure(result), file=sys.stderr)
    return int(len(good) < len(results))


def _shell_alone(options: Namespace, plan: Plan) -> Evidence:
    sampling = {"min_launches": 20, "max_launches": 20, "repeat_disturbed": False}
    study = {"command": template_of("", options), "shell": True, "sampling": sampling}
    (evidence,) = time_plan(_plan(study, plan.machine)).evidence.values()
    if evidence.problem:
        raise LabError(f"the shell {options.shell} cannot run an empty command: {evidence.problem.reason}")
    return evidence


def _print(
    results: list[Result], good: list[Result], options: Namespace, precision: float, in_turn: bool
) -> None:
    lines, others = printing.table(good, options.time_unit), [r for r in results[1:] if r.evidence.used]
    others.sort(key=lambda result: 0 if options.sort == "command" else result.figures["mean"] or 0)
    sentences = [
        printing.sentence(result, results[0], precision) for result in others if good[0] is results[0]
    ]
    if in_turn and sentences:
        sentences.append(
            "Their setups differ, so they ran one after the other, and the intervals allow for drift."
        )
    if any(len(result.evidence.used) > result.evidence.clean for result in good):
        sentences.append("Other work on the machine disturbed nearly all runs, so the times may be too long.")
    text = "\n".join(lines + [""] * bool(sentences) + sentences)
    print(text.encode(sys.stdout.encoding, "replace").decode(sys.stdout.encoding), flush=True)


def _export(form: str, results: list[Result], options: Namespace) -> str:
    if form in ("json", "csv"):
        return exports.as_json(results) if form == "json" else exports.as_csv(results)
    if options.sort == "mean-time":
        results = sorted(results, key=lambda result: result.figures["mean"] or 0)
    return exports.as_markup(results, form, options.time_unit)


def _save(study: dict[str, Any], options: Namespace) -> None:
    """A study keeps its launches, so it can afford the usual warm-up and budget. It runs in its file's folder."""
    if (path := Path(options.save)).exists():
        raise LabError(f"{path} exists already; remove it, or name another file")
    if not path.parent.samefile("."):
        raise LabError(f"a study runs in its file's folder, so save it here, as {shlex.quote(path.name)}")
    keys = [
        "min_launches",
        *["max_launches"] * bool(options.runs or options.max_runs),
        *["warmup"] * bool(options.warmup),
    ]
    given = {key: study["sampling"][key] for key in keys}
    saved = {key: value for key, value in study.items() if (key, value) != ("stdout", os.devnull)}
    text = yaml.safe_dump(
        {"studies": {_NAME: saved | {"sampling": given}}},
        sort_keys=False,
        allow_unicode=True,
        default_flow_style=None,
        width=110,
    )
    path.write_text(text, encoding="utf-8")
