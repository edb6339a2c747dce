"""Runs one step of the workflow: `python -m perflab.workflow STEP RESULTS ARGUMENTS... LOG`."""

import gc
import logging
import os
import signal
import sys
from pathlib import Path

from perflab.errors import LabError, log_to_terminal, one_line
from perflab.launch.child.processes import signal_when_orphaned
from perflab.launch.turns import turn
from perflab.store.layout import Results
from perflab.workflow import steps

_TIMED = "calibrate", "measure"


def main(step: str, results: str, *words: str) -> int:
    *arguments, log_file = words
    # A Snakemake that is killed leaves its jobs running. This one stops as if interrupted.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    signal_when_orphaned(signal.SIGTERM)
    if os.environ.get("PERFLAB_PARENT", str(os.getppid())) != str(os.getppid()):
        return 130
    gc.set_threshold(100_000)  # large studies make millions of objects and no cycles
    log = log_to_terminal()
    logging.raiseExceptions = False  # a full disk must not hide the message that says so
    try:
        log.addHandler(logging.FileHandler(log_file, "w", encoding="utf-8", errors="backslashreplace"))
        with turn(alone=step in _TIMED):
            getattr(steps, step)(Results(Path(results)), *arguments)
    except (LabError, OSError) as error:
        log.error(one_line(error))
        return 1
    except KeyboardInterrupt:
        log.error("interrupted; the same command carries on from here")
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
