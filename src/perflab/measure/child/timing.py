"""Samples of a function's time per call."""

import functools
import hashlib
import inspect
import itertools
import math
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from time import perf_counter
from typing import Any

from perflab.case import Case, Rate

_SHORTEST_SAMPLE = 1e-3  # seconds: shorter calls are looped, so that reading the clock does not count
_MAX_SAMPLES = 1000
_WHOLE = ""  # the call itself, among its regions


class WrongAnswer(Exception):
    pass


def time_function(
    call: tuple[Callable[..., Any], list[Any], dict[str, Any]],
    job: dict[str, Any],
    agree: Callable[[float], float],
) -> dict[str, Any]:
    """`agree` gives the highest of a value over all ranks, and so is also a barrier."""
    bound = functools.partial(call[0], *call[1], **call[2])
    case = Case(bound)
    # Only calling it tells whether a function is the workload or sets one up.
    first, result = _sample(case, 1, agree)
    if isinstance(result, Case):
        case = result
        first, result = _sample(case, 1, agree)
    if inspect.isgenerator(result) or inspect.isawaitable(result):
        raise TypeError("the call returned a generator or coroutine, so its body never ran")
    _check(case, result)
    report = {"answer": _answer(result) if job["wants_answer"] else None, "work": _work(case)}
    del result
    if job["only_prepare"]:
        return report

    for _ in range(job["warmup"] - 1):
        _sample(case, 1, agree)
    samples = [first] if job["warmup"] == 0 and first[_WHOLE] >= _SHORTEST_SAMPLE else []
    calls, start = 1, perf_counter() - first[_WHOLE] * len(samples)
    while not samples or (agree(perf_counter() - start) < job["launch_time"] and len(samples) < _MAX_SAMPLES):
        began = perf_counter()
        sample = _sample(case, calls, agree)[0]
        if samples or (took := agree(perf_counter() - began)) >= _SHORTEST_SAMPLE:
            samples.append(sample)
        else:
            calls = math.ceil(calls * min(10, 1.2 * _SHORTEST_SAMPLE / took))
    names = dict.fromkeys(name for sample in samples for name in sample)
    series = {name: [sample.get(name, 0.0) / calls for sample in samples] for name in names}
    return report | {"seconds": series.pop(_WHOLE), "calls": calls, "regions": series} | _inspect(case)


def _regions() -> dict[str, float]:
    """Since the last time. A workload that never imported the timers does not pay for them."""
    if "perflab.timers" not in sys.modules:
        return {}
    from perflab.timers.harvest import take

    return take()


def _sample(case: Case, calls: int, agree: Callable[[float], float]) -> tuple[dict[str, float], Any]:
    """The seconds that these calls took on the slowest rank and in each region, and the result of the last."""
    run, clock, total, result = case.run, case.clock or perf_counter, 0.0, None
    regions: dict[str, float] = {}
    parts = case.parts or dict
    batches, size = (calls, 1) if case.reset else (1, calls)
    for _ in range(batches):
        if case.reset:
            case.reset()
        if case.sync:
            case.sync()
        result, loop, before = None, itertools.repeat(None, size), dict(parts())
        _regions()  # those of the set-up and the reset do not count
        agree(0.0)
        start = clock()
        for _ in loop:
            result = run()
        if case.sync:
            case.sync()
        total += clock() - start
        grown = {name: max(0.0, seconds - before.get(name, 0.0)) for name, seconds in parts().items()}
        for name, seconds in (_regions() | grown).items():
            regions[name] = regions.get(name, 0.0) + seconds
    return {_WHOLE: agree(total)} | regions, result


@contextmanager
def _assertions_are_wrong_answers() -> Iterator[None]:
    try:
        yield
    except AssertionError as error:
        raise WrongAnswer(" ".join(str(error).split()) or "an assertion of its check failed") from None


def _inspect(case: Case) -> dict[str, Any]:
    with _assertions_are_wrong_answers():
        findings = case.inspect() if case.inspect else None
    if not findings:
        return {}
    exhibit = asdict(findings)
    values = {name: float(value) for name, value in exhibit.pop("values").items()}
    if odd := [name for name, value in values.items() if not math.isfinite(value)]:
        raise WrongAnswer(f"its {odd[0]} is {values[odd[0]]}")
    return {"values": values, "exhibit": exhibit if findings.profiles or findings.picture else None}


def _check(case: Case, result: Any) -> None:
    if case.check is None:
        return
    parameters = inspect.signature(case.check).parameters.values()
    with _assertions_are_wrong_answers():
        passed: Any = case.check(result) if any(p.default is p.empty for p in parameters) else case.check()
    if passed is not None and not (passed.all() if hasattr(passed, "all") else passed):
        raise WrongAnswer("its check returned false")


def _answer(result: Any) -> str:
    """Numbers are kept for comparing within a tolerance. What is too long to store is compared exactly."""
    value = result.tolist() if hasattr(result, "tolist") else result
    text = str(value).lower() if isinstance(value, bool) else str(value)
    return (
        text if len(text) <= 10_000 else f"sha256:{hashlib.sha256(text.encode(errors='replace')).hexdigest()}"
    )


def _work(case: Case) -> dict[str, tuple[float, str]]:
    """Each rate's amount and unit, by the name of its metric."""
    amounts = (
        case.work if isinstance(case.work, Mapping) else {} if case.work is None else {"work": case.work}
    )
    rates = {
        name if isinstance(amount, Rate) else f"{name}_per_second": (
            amount if isinstance(amount, Rate) else Rate(amount, f"{name}/s")
        )
        for name, amount in amounts.items()
    }
    return {name: (float(rate.amount), rate.unit) for name, rate in rates.items()}
