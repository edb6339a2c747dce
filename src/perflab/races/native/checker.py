"""Builds a program with the shims, and runs it until its trials or their time are used up."""

import logging
import math
import os
import re
import tempfile
import textwrap
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path

from perflab.errors import LabError
from perflab.races.native import notes
from perflab.races.native.evidence import Evidence
from perflab.races.native.processes import Ending, Process, run
from perflab.races.native.records import Records
from perflab.races.native.symbols import Symbols
from perflab.races.native.toolchain import Toolchain
from perflab.races.native.trials import Options, Trial, trials

Launch = Callable[[Trial], AbstractContextManager[Process]]  # sets one run up, and tidies up after it
_BUDGET = 20.0  # seconds after which a program gets no further run, unless the user chose the thread counts
_BUDGET_AFTER_A_RACE = 5.0  # seconds in which to find more races, once the verdict is certain
_QUICK = 2.0  # seconds; only a program whose runs are shorter gets the extra ones with many threads
_EXTRA_TIMEOUT = 5.0  # seconds
_SHOWN_LINES = 12
_NOISE = re.compile("ignore_noninstrumented_modules|ThreadSanitizer:DEADLYSIGNAL")
log = logging.getLogger("perflab")


class Checker:
    def __init__(self, folder: Path, options: Options, original: Callable[[str], str]) -> None:
        self.folder, self.options, self._original = folder, options, original
        self.toolchain, self.evidence = Toolchain.install(folder), Evidence()
        self.scrub: Callable[[str], str] = str  # takes secrets out of the output that is shown
        self._symbols = Symbols(self.toolchain.symbolizer, original)
        self._notes: list[notes.Note] = []

    def build(self, process: Process, is_optimized: bool = False, is_continued: bool = False) -> Ending:
        """Runs a build. Unless it continues the last one, its programs take the place of that one's."""
        variables = self.toolchain.variables(process.variables, is_optimized or self.options.is_optimized)
        ending = run(replace(process, variables=variables))
        self._symbols = Symbols(self.toolchain.symbolizer, self._original)
        taken = notes.take(str(self.folder))
        self._notes = [*self._notes, *taken] if is_continued else taken
        for note in taken:
            if ending.problem and note.kind == notes.REFUSAL:
                raise LabError(note.text)
        return ending

    def failure(self, what: str, ending: Ending) -> LabError:
        """Shows the output of a step that failed, and returns the error to raise."""
        self._show(ending)
        lines = self.readable(ending.output).splitlines()
        causes = (line for line in lines if "error" in line.lower() or "undefined reference" in line)
        cause = next(causes, "").strip()
        return LabError(f"{what} {ending.problem}{': ' * bool(cause)}{cause:.300}")

    def check(self, name: str, launch: Launch, has_ranks: bool = False, built_for: int | None = None) -> None:
        """Gives one program with one input its runs. `built_for` is a thread count that was compiled into it."""
        options = replace(self.options, threads=[built_for]) if built_for else self.options
        # A program that asks for its thread's number may use it to index an array of a fixed size.
        is_numbered = any(note.kind == notes.THREAD_NUMBER for note in self._notes)
        started, known = time.monotonic(), len(self.evidence.findings.races)
        counts: list[int] = []
        had_two_threads, is_sound = False, True
        for trial in trials(options, not is_numbered and not has_ranks):
            if trial.is_extra and time.monotonic() - started > _QUICK * max(1, len(counts)):
                continue
            records, ending = self._run(launch, trial, len(self.evidence.findings.races) > known)
            if trial.is_extra and (ending.problem or records.crashes):
                self.evidence.add_races(records, self._symbols)
                continue
            is_sound = self._judge(name, trial, records, ending)
            counts.append(trial.threads)
            had_two_threads |= bool(records.paths("threads"))
            budget = _BUDGET_AFTER_A_RACE if len(self.evidence.findings.races) > known else _BUDGET
            is_late = time.monotonic() - started > budget and len(counts) >= len(options.threads)
            if is_late or not is_sound:
                break
        self.evidence.add_notes([*self._notes, *notes.take(str(self.folder))], self._symbols)
        if is_sound and not had_two_threads:
            self.evidence.add_problem(
                f"{name} never ran its own code on two threads; is it built with OpenMP, and is its input large enough?"
            )
        distinct = ", ".join(map(str, sorted({*counts})))
        log.info(f"{name}: {len(counts)} run{'s' * (len(counts) != 1)} with OMP_NUM_THREADS={distinct}")

    def _run(self, launch: Launch, trial: Trial, is_racy: bool) -> tuple[Records, Ending]:
        """A run of a program with a race is cut short, since the race may well make it hang."""
        folder, findings = Path(tempfile.mkdtemp(prefix="run-", dir=self.folder)), self.evidence.findings
        first_race = time.monotonic() if is_racy else math.inf

        def is_enough() -> bool:
            nonlocal first_race
            self.evidence.add_races(records := Records.read(folder), self._symbols)
            if findings.races and records.reports:
                first_race = min(first_race, time.monotonic())
            return time.monotonic() - first_race > _BUDGET_AFTER_A_RACE

        with launch(trial) as process:
            variables = self.toolchain.variables(process.variables, self.options.is_optimized)
            timeout = min(process.timeout, _EXTRA_TIMEOUT) if trial.is_extra else process.timeout
            ending = run(
                replace(process, variables=trial.variables(variables, folder), timeout=timeout), is_enough
            )
        self._require_private(records := Records.read(folder))
        return records, ending

    def _judge(self, name: str, trial: Trial, records: Records, ending: Ending) -> bool:
        """Adds a run to the evidence, and tells whether it went well enough for another to be worth making."""
        subject = f"{name}, with OMP_NUM_THREADS={trial.threads},"
        self.evidence.add_run(records, self._symbols, subject)
        if ending.problem and not records.crashes:
            hint = "; give it a smaller input, --optimize or a longer --timeout" * ending.is_timeout
            self.evidence.add_problem(f"{subject} {self._original(ending.problem)}{hint}")
        elif not records.paths("program") and not records.crashes:
            self.evidence.add_problem(
                f"{name} ran no instrumented program; `build` has to compile it, "
                "with a compiler such as gcc, g++ or gfortran that it finds on PATH"
            )
        if (records.crashes or ending.problem) and not self.evidence.findings.races:
            self._show(ending)
        return bool(records.paths("program")) and not ending.problem and not records.crashes

    def _require_private(self, records: Records) -> None:
        for program in records.paths("program"):
            if not program.startswith(f"{self.folder}/"):
                Path(program).unlink(missing_ok=True)
                raise LabError(
                    f"the build put an instrumented program at {program}, which has now been removed; "
                    "have it write to {exe}, or to a path that is relative to the config"
                )

    def readable(self, output: str) -> str:
        """Returns output with the user's own paths, and without secrets or Archer's advice on its options."""
        lines = self.scrub(self._original(output)).splitlines()
        return "\n".join(line for line in lines if not _NOISE.search(line))

    def _show(self, ending: Ending) -> None:
        if tail := self.readable(ending.output).splitlines()[-_SHOWN_LINES:]:
            log.info(textwrap.indent("\n".join(line[:300] for line in tail), "  | "))


@contextmanager
def private_folder() -> Iterator[Path]:
    """Yields the folder for all that a check makes, and removes it afterwards."""
    with tempfile.TemporaryDirectory(prefix="perflab-races-", ignore_cleanup_errors=True) as folder:
        yield Path(os.path.realpath(folder))


def lacks_inline_functions(ending: Ending) -> bool:
    """Whether optimising may mend a failed build. In C, an `inline` function may have no definition to call."""
    return bool(ending.problem) and "undefined reference" in ending.output
