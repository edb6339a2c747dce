"""One launch of a point, as it is stored."""

from dataclasses import dataclass, field
from typing import Any, Literal

from perflab.profiling.profile import LaunchProfile
from perflab.store.answer import Answer

FORMAT = 3
VALUE = "found"  # stands in place of the unit of what a workload found, which is neither a time nor a rate
BAD = "wrong", "failed", "timeout", "misplaced"
Kind = Literal["timed", "observed", "profiled"]


@dataclass(frozen=True)
class Header:
    """The first line of a file, which holds for all launches in it."""

    run: str  # the shards of one run share it
    plan: str  # a digest of the points that the run had
    machine: dict[str, Any]
    format: int = FORMAT
    perflab: str = ""
    commit: str | None = None  # of the git repository round the config
    dirty: bool | None = None


@dataclass(slots=True)
class Launch:
    """One process, or one set of ranks, from its start to its end. Only a timed launch enters the statistics."""

    status: str = "ok"  # or skipped, or one of BAD
    reason: str = ""
    output: str = ""  # its end, where that may explain a bad launch
    kind: Kind = "timed"
    samples: dict[str, list[float]] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)  # of the rates and regions that it reported
    calls: int = 1  # behind each sample
    answers: list[Answer] = field(default_factory=list)  # the distinct ones, those of its warm-ups included
    findings: dict[str, Any] | None = None  # the curves and the picture of its Findings
    profile: LaunchProfile | None = None  # of a profiled launch
    files: dict[str, str] = field(default_factory=dict)  # where its output and its metrics' files are kept
    cut: list[str] = field(default_factory=list)  # those of them of which only the end was kept
    readings: dict[str, str] | None = (
        None  # how each metric was read from them; None if it did not get that far
    )
    exit_code: int = 0
    system_time: float = 0.0  # the part of its CPU time that the kernel took
    cpus: list[int] = field(default_factory=list)  # on which it was seen to be allowed
    foreign_load: float | None = None  # in CPUs
    disturbed: bool = False
    started: float = 0.0
    elapsed: float = 0.0
    round: int = 0
    seed: int = 0
    run: int = 0  # its run's place among those of the store, which is found when the store is read
    origin: Header | None = None  # of the file that it was read from
    erratic: bool = False  # some of its answers were judged right and some wrong

    @property
    def round_id(self) -> tuple[int, int]:
        """Two stores that are copied into one have rounds of the same number, but not of the same seed."""
        return self.round, self.seed

    @property
    def answer_files(self) -> list[str]:
        return [answer.exact for answer in self.answers if answer.structure and answer.numbers is None]
