"""Checks one function."""

import traceback
from collections.abc import Callable
from typing import Any

from perflab.races.calls import Interpreter
from perflab.races.findings import Findings, Site, Unfollowable
from perflab.races.rewriting import TRACER


def check(function: Callable[[], Any]) -> Findings:
    interpreter = Interpreter()
    code = getattr(getattr(function, "py_func", function), "__code__", check.__code__)
    findings, entry = interpreter.findings, Site(code.co_filename, code.co_firstlineno)
    try:
        with interpreter.intercepting():
            function()
    except Exception as error:
        frames = [
            Site(frame.f_code.co_filename, line)
            for frame, line in traceback.walk_tb(error.__traceback__)
            if (TRACER in frame.f_globals and frame.f_globals.get("__package__") != __package__)
            or frame.f_code is code
        ]
        why = (
            str(error)
            if isinstance(error, Unfollowable)
            else f"it stopped at {type(error).__name__}: {error}"
        )
        if isinstance(error, UnboundLocalError):
            why += "; an iteration cannot use what another one set"
        findings.unchecked[frames[-1] if frames else entry] = " ".join(why.split())
    for site, iterations in findings.loops.items():
        if iterations < 2:
            findings.unchecked[site] = "this loop never had two iterations; call it on a larger input"
    if not findings.loops and not findings.unchecked:
        findings.unchecked[entry] = "it ran no prange loop of a function with parallel=True"
    return findings
