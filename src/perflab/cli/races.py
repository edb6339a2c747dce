"""`perflab races`."""

import inspect
import os
import re

from perflab.errors import LabError
from perflab.launch.child.worker import load

_THREADS = "16"  # that the checked code is told it has, whatever the machine


def print_races(target: str) -> int:
    """The exit status: 1 for a race, 3 for unchecked code, and else 0."""
    if not re.fullmatch(r".+:\w+", target):
        raise LabError(f"{target!r} is not of the form file.py:name")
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
    findings = check(function)
    print(findings)
    return findings.exit_status
