"""Where the time of one launch's cores went, as it is stored."""

from dataclasses import dataclass, field, replace
from typing import Any

WORK, INFLATION, SERIAL, IMBALANCE, RUNTIME, MPI, BLOCKED = CAUSES = (
    *("work", "inflation", "serial", "imbalance"),
    *("runtime", "mpi", "blocked"),
)
# What a core does in a timeline when it runs no function. The functions follow, from the letter A on.
ASLEEP_MARK, RUNTIME_MARK, MPI_MARK, OTHER_MARK = ".rm*"


@dataclass(frozen=True)
class Timeline:
    """What some cores of the first node did at evenly spaced moments."""

    seconds: float
    cpus: list[int]
    functions: list[str]
    rows: list[str]  # one for each CPU, with a mark for each moment


@dataclass(frozen=True)
class LaunchProfile:
    cores: int = 0
    # The seconds of all cores in one call, by cause and function. `work` is all the time in the function here.
    seconds: dict[str, dict[str, float]] = field(default_factory=dict)
    lines: dict[str, str] = field(default_factory=dict)  # where the functions are in the source
    counters: dict[str, dict[str, float]] = field(
        default_factory=dict
    )  # in one call, by counter and function
    timeline: Timeline | None = None
    taken: float = 0.0  # the share of the time for which other programs took the worst affected core
    obstacle: str = ""  # why there are no samples

    @property
    def total(self) -> float:
        return sum(sum(by_function.values()) for by_function in self.seconds.values())

    @staticmethod
    def from_json(record: dict[str, Any]) -> "LaunchProfile":
        profile = LaunchProfile(**record)
        return replace(profile, timeline=Timeline(**record["timeline"])) if record["timeline"] else profile
