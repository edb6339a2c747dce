"""Runs the function of a rule's script as a job: with its arguments, its log, and errors in one line."""

import gc
import inspect
import json
import logging
import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from perflab.errors import LabError, log_to_terminal, one_line
from perflab.launch.child.processes import signal_when_orphaned
from perflab.launch.turns import turn
from perflab.store.layout import Results

# Scripts import this module first. Imports and large studies make many objects and few cycles to collect.
gc.set_threshold(200_000)
_PARSERS: dict[Any, Callable[[list[str]], object]] = {
    str: "".join,
    int: lambda words: int(*words),
    Path: lambda words: Path(*words),
    Results: lambda words: Results(Path(*words)),
    list[str]: list,
    list[Path]: lambda words: [*map(Path, words)],
    dict[str, Any]: lambda words: json.loads(*words),
}


def run_job(function: Callable[..., None], alone: bool = False) -> NoReturn:
    """Each of the function's parameters is an option, as in `--study solver`, and so is `--log`.

    The job shares the machine with the untimed jobs of other labs, unless it has to be `alone`.
    """
    # A Snakemake that is killed leaves its jobs running. This one stops as if interrupted.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    signal_when_orphaned(signal.SIGTERM)
    is_orphan = os.environ.get("PERFLAB_PARENT", str(os.getppid())) != str(os.getppid())
    status = 130 if is_orphan else _status(function, alone)
    logging.shutdown()
    sys.stdout.flush()
    os._exit(status)  # taking pandas and Matplotlib apart would cost a tenth of a second


def _status(function: Callable[..., None], alone: bool) -> int:
    parameters, options, words = inspect.signature(function).parameters, dict[str, list[str]](), list[str]()
    for word in sys.argv[1:]:
        if word.startswith("--") and word[2:] in ("log", *parameters):
            words = options[word[2:]] = []
        else:
            words.append(word)
    log = log_to_terminal()
    logging.raiseExceptions = False  # a full disk must not hide the message that says so
    try:
        log.addHandler(
            logging.FileHandler(options.pop("log")[0], mode="w", encoding="utf-8", errors="backslashreplace")
        )
        with turn(alone):
            function(
                **{name: _PARSERS[parameters[name].annotation](given) for name, given in options.items()}
            )
        log.debug(f"{function.__name__} has finished")
    except (LabError, OSError) as error:
        log.error(one_line(error))
        return 1
    except KeyboardInterrupt:
        log.error("interrupted; the same command carries on from here")
        return 130
    return 0
