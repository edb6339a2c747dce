"""Samples of a function's time per call."""

from __future__ import annotations

import functools
import inspect
import itertools
import math
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from time import monotonic_ns, perf_counter
from typing import TYPE_CHECKING, Any

from perflab.case import Case, Rate
from perflab.files import write_json
from perflab.launch.child import callables, memory
from perflab.launch.child.answer import answer_of
from perflab.launch.child.inputs import Inputs, captured
from perflab.launch.child.unfinished import Background, awaiting, require_done, waiting_for_devices
from perflab.store.answer import Answer

if TYPE_CHECKING:
    from perflab.launch.child.messages import Job, JobReport

_SHORTEST_SAMPLE = 1e-3  # seconds: shorter calls are looped, so that reading the clock does not count
_MAX_SAMPLES = 1000
# A profiled launch goes on until its calls have given each core 500 samples, unless its resets take too long.
_PROFILED_CALLS, _LONGEST_PROFILE = 0.5, 5.0  # seconds
_WHOLE = ""  # the call itself, among its regions


class WrongAnswer(Exception):
    pass


def time_function(
    call: tuple[Callable[..., Any], list[Any], dict[str, Any]],
    job: Job,
    agree: Callable[[float], float],
) -> JobReport:
    """`agree` gives the highest of a value over all ranks, and so is also a barrier."""
    folder = os.environ.get("PERFLAB_SAMPLES")  # of the recorder, if the launch is profiled
    sampler = _Sampler(call, agree, Path(job["answers"]) if job["answers"] else None, bool(folder))
    first = sampler.first()
    for _ in range(job["warmup"] - 1):
        sampler.sample(1, sampler.note_answer)
    samples = [first] if job["warmup"] == 0 and first[_WHOLE] >= _SHORTEST_SAMPLE else []
    calls, start = 1, perf_counter() - first[_WHOLE] * len(samples)
    # A call that consumes its input is right only the first time, so the first timed call's answer counts too.
    examine = sampler.note_answer if job["answers"] else None
    spans = sampler.spans * len(samples)

    def goes_on() -> bool:
        passed = agree(perf_counter() - start)
        if folder and passed < _LONGEST_PROFILE and sum(s[_WHOLE] for s in samples) < _PROFILED_CALLS:
            return True
        return passed < job["launch_time"] and len(samples) < _MAX_SAMPLES

    while not samples or goes_on():
        began, examined = perf_counter(), sampler.examining
        sample, examine = sampler.sample(calls, examine), None
        began, start = (moment + sampler.examining - examined for moment in (began, start))
        if samples or (took := agree(perf_counter() - began)) >= _SHORTEST_SAMPLE:
            samples.append(sample)
            spans += sampler.spans
        else:
            calls = math.ceil(calls * min(10, 1.2 * _SHORTEST_SAMPLE / took))
    sampler.background.require_none()
    if folder:
        write_json(Path(folder, "calls"), spans)
    names = dict.fromkeys(name for sample in samples for name in sample)
    series = {name: [sample.get(name, 0.0) / calls for sample in samples] for name in names}
    return {
        "seconds": series.pop(_WHOLE),
        "regions": series,
        "calls": calls,
        "max_rss": agree(max(sampler.peak, memory.peak())),
        "work": _work(sampler.case),
        "answers": [*map(asdict, sampler.answers)],
        **_inspect(sampler.case),
    }


def _regions() -> dict[str, float]:
    """Returns their seconds since the last time. A workload that never imported the timers does not pay for them."""
    if "perflab.timers" not in sys.modules and "multiprocessing" not in sys.modules:
        return {}
    from perflab.timers.harvest import take

    return take()


class _Sampler:
    def __init__(
        self,
        call: tuple[Callable[..., Any], list[Any], dict[str, Any]],
        agree: Callable[[float], float],
        answer_folder: Path | None,
        is_profiled: bool,
    ) -> None:
        function, positional, named = call
        self.case = Case(functools.partial(function, *positional, **named))
        # The state of a study's module is its author's to keep, but a closure's data are meant as its input.
        self._inputs = Inputs([*positional, *named.values(), *(captured(function) if callables.held else ())])
        self._agree, self._answer_folder = agree, answer_folder
        self.answers: dict[Answer, None] = {}
        self.background = Background()
        self.peak = 0  # of the memory during calls, until the lab last looked at a result
        self._is_set_up, self._is_awaited, self._is_profiled = False, False, is_profiled
        self.spans: list[tuple[int, int]] = []  # in which the last sample's calls ran, if they are profiled
        self._queued = 0.0  # seconds of the first call's work that a device still had to do
        self.examining = 0.0  # seconds so far that went into looking at results

    def first(self) -> dict[str, float]:
        """Makes the first call of the workload. Only calling a function tells whether it is one or sets one up."""
        sample = self.sample(1, self._adopt)
        if self._is_awaited:
            sample = self.sample(1, self._adopt)
        restore = self._inputs.restorer()
        if self._is_set_up or self._inputs.is_large:  # the peak so far is not that of the call
            self.peak = 0
            memory.forget_peak()
        if self._is_set_up:
            self.background = Background()
            sample = self.sample(1, self._accept)
        else:
            self.case = replace(self.case, reset=restore)
        return sample | {_WHOLE: sample[_WHOLE] + self._agree(self._queued)}

    def _adopt(self, result: object) -> None:
        if inspect.iscoroutine(result) and not self._is_awaited:
            result.close()
            self.case, self._is_awaited = replace(self.case, run=awaiting(self.case.run)), True
        elif isinstance(result, Case):
            run = awaiting(result.run) if inspect.iscoroutinefunction(result.run) else result.run
            self.case, self._is_set_up = replace(result, run=run), True
        else:
            self._accept(result)

    def _accept(self, result: object) -> None:
        require_done(result)
        if not self.case.sync and not self.case.clock:
            began, run = perf_counter(), waiting_for_devices(self.case.run, result)
            self._queued = perf_counter() - began if run is not self.case.run else 0.0
            self.case = replace(self.case, run=run)
        _check(self.case, result)
        self.note_answer(result)

    def note_answer(self, result: object) -> None:
        if self._answer_folder:
            self.answers[answer_of(result, self._answer_folder)] = None

    def sample(self, calls: int, examine: Callable[[object], None] | None = None) -> dict[str, float]:
        """Returns the seconds that so many calls took on the slowest rank, and in each region.

        Freeing a result is part of its call, however many calls there are. `examine` gets the result of a single
        call before that, while the clock is stopped.
        """
        case = self.case
        run, clock, parts, total = case.run, case.clock or perf_counter, case.parts or dict, 0.0
        regions: Any = Counter()
        self.spans = []
        batches, size = (calls, 1) if case.reset else (1, calls)
        for _ in range(batches):
            if case.reset:
                case.reset()
            if case.sync:
                case.sync()
            loop, before = itertools.repeat(None, size), dict(parts())
            self.background.before_call()
            _regions()  # those of the set-up and the reset do not count
            self._agree(0.0)
            entered, start = monotonic_ns(), clock()
            if examine:
                result = run()
            else:
                for _ in loop:
                    run()
            if case.sync:
                case.sync()
            total += clock() - start
            self.spans += [(entered, monotonic_ns())] * self._is_profiled
            regions.update(_regions())
            regions.update({name: max(0.0, now - before.get(name, 0.0)) for name, now in parts().items()})
            if examine:
                began = perf_counter()
                self.peak = max(self.peak, memory.peak())
                examine(result)
                self.examining += perf_counter() - began
                start = perf_counter()
                del result
                total += 0.0 if case.clock else perf_counter() - start
                memory.forget_peak()
            self.background.after_call()
        return {_WHOLE: self._agree(total), **regions}


@contextmanager
def _assertions_are_wrong_answers() -> Iterator[None]:
    try:
        yield
    except AssertionError as error:
        raise WrongAnswer(" ".join(str(error).split()) or "an assertion of its check failed") from None


def _inspect(case: Case) -> JobReport:
    with _assertions_are_wrong_answers():
        findings = case.inspect() if case.inspect else None
    if not findings:
        return {}
    shown = asdict(findings)
    values = {name: float(value) for name, value in shown.pop("values").items()}
    if odd := [name for name, value in values.items() if not math.isfinite(value)]:
        raise WrongAnswer(f"its {odd[0]} is {values[odd[0]]}")
    return {"values": values, "findings": shown if findings.profiles or findings.picture else None}


def _check(case: Case, result: Any) -> None:
    if case.check is None:
        return
    parameters = inspect.signature(case.check).parameters.values()
    with _assertions_are_wrong_answers():
        passed: Any = case.check(result) if any(p.default is p.empty for p in parameters) else case.check()
    if passed is not None and not (passed.all() if hasattr(passed, "all") else passed):
        raise WrongAnswer("its check returned false")


def _work(case: Case) -> dict[str, tuple[float, str]]:
    """Returns each rate's amount and unit, by the name of its metric."""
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
