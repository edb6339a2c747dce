"""`perflab races`."""

import inspect
import os
import re
import signal
import sys
from pathlib import Path

from perflab.errors import LabError
from perflab.launch.child.worker import load
from perflab.races.findings import Findings
from perflab.races.native.shim import source_language
from perflab.races.native.sources import check_sources
from perflab.races.native.trials import Options

_THREADS = "16"  # that the checked code is told it has, whatever the machine


def print_races(words: list[str], arguments: list[str], threads: str, timeout: float, optimize: bool) -> int:
    """Returns the exit status: 1 for a race, 3 for unchecked code, and else 0. `arguments` are those after --."""
    options = Options(_counts(threads), timeout, optimize)
    if not timeout > 0:
        raise LabError(f"--timeout: {timeout:g} is not a positive number of seconds")
    if not words:
        words, arguments = arguments, []
    if any(map(source_language, words)):
        _tidy_up_when_terminated()
        findings = check_sources(words, arguments, options)
    elif re.fullmatch(r".+:\w+", words[0]):
        if words[1:] or arguments or options != Options():
            raise LabError(f"{words[0]} is a Python function, which takes no further arguments or options")
        findings = _check_function(words[0])
    elif words[0].endswith((".yaml", ".yml", ".json")):
        if extra := [*words[1:], *arguments]:
            raise LabError(
                f"{extra[0]} cannot follow a config, whose studies give the flags and the arguments"
            )
        from perflab.lab.racing import check_config

        _tidy_up_when_terminated()
        findings = check_config(Path(words[0]), options)
    else:
        raise LabError(
            f"{words[0]!r} is not of the form file.py:name, nor a C, C++ or Fortran source, nor a YAML config"
        )
    print(findings)
    return findings.exit_status


def _counts(threads: str) -> tuple[int, ...]:
    words = [word.strip() for word in threads.split(",")] if threads else []
    if not all(word.isdecimal() and int(word) >= 2 for word in words):
        raise LabError(f"--threads: {threads} is not a list such as 2,8; a race needs at least two threads")
    return tuple(map(int, words))


def _tidy_up_when_terminated() -> None:
    """The programs run in sessions of their own, and would outlive a check that a signal simply killed."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: sys.exit(128 + received))


def _check_function(target: str) -> Findings:
    os.environ["NUMBA_NUM_THREADS"] = _THREADS
    os.environ.pop("NUMBA_DISABLE_JIT", None)
    from perflab.races import ufuncs
    from perflab.races.check import check

    try:
        with ufuncs.watching():
            function = load(target)
        inspect.signature(function).bind()
    except Exception as error:
        raise LabError(
            f"{target} cannot be called without arguments: {type(error).__name__}: {error}"
        ) from None
    return check(function)
