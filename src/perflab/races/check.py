"""Checks one function."""

from collections.abc import Callable
from typing import Any

from perflab.races.calls import Interpreter
from perflab.races.findings import Findings, Site


def check(function: Callable[[], Any]) -> Findings:
    """The function has to be loaded inside `ufuncs.watching()`, or its parallel ufuncs are not seen."""
    code = getattr(getattr(function, "py_func", function), "__code__", check.__code__)
    interpreter = Interpreter(code)
    findings = interpreter.findings
    try:
        while True:
            with interpreter.intercepting():
                function()
            if not interpreter.next_round():
                break
    except (Exception, SystemExit) as error:
        interpreter.stopped(error)
    for site, iterations in findings.loops.items():
        if iterations < 2:
            findings.add_unchecked(site, "this loop never had two iterations; call it on a larger input")
    if not findings.loops and not findings.unchecked:
        findings.add_unchecked(
            Site.of(code),
            "it ran no prange loop, nor any other parallel code that could race",
        )
    return findings
