"""What a measured function can hand to the lab."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Rate:
    """A metric that is `amount` divided by the seconds of one call."""

    amount: float
    unit: str


@dataclass(frozen=True)
class Profile:
    """A curve that was computed, and the points that it should meet."""

    x_label: str
    y_label: str
    found: Sequence[tuple[float, float]]
    expected: Sequence[tuple[float, float]]
    source: str


@dataclass(frozen=True)
class Findings:
    """What a workload found out besides its time. Each of `values` is a metric; the rest goes into figures."""

    values: Mapping[str, float]
    subject: str = ""
    resolution: int | None = None  # against which the value `error` is drawn
    profiles: Sequence[Profile] = ()
    picture: Sequence[Sequence[Sequence[float]]] | None = None  # a velocity [x][y][2]


@dataclass(frozen=True)
class Case:
    """A workload whose set-up is done. Only `run`, and `sync` after it, are timed.

    reset: called before every `run`.
    check: called once, after the first `run`, with its result if it takes an argument.
        The answer is wrong if it raises AssertionError or returns something false other than None.
    sync: waits for work that `run` left in flight.
    work: what one call gets done. `{"bytes": n}` gives the metric `bytes_per_second`, a bare number
        `work_per_second`, and a `Rate` keeps its name.
    clock: returns seconds, and replaces the wall clock for a workload that has to time itself.
    parts: returns running totals of seconds that the workload keeps itself. What each grows by in a call is
        a metric of its name, which starts with `region:` or `thread:`.
    inspect: called once, after the last sample. It may return Findings, and an AssertionError makes the answer wrong.
    """

    run: Callable[[], object]
    reset: Callable[[], object] | None = None
    check: Callable[..., object] | None = None
    sync: Callable[[], object] | None = None
    work: float | Mapping[str, float | Rate] | None = None
    clock: Callable[[], float] | None = None
    parts: Callable[[], Mapping[str, float]] | None = None
    inspect: Callable[[], Findings | None] | None = None


class Skip(Exception):
    """Raised by a function that cannot run at this point; the message becomes the reason."""
