"""What a kernel tells the lab about itself.

A declaration is plain data, so the lab can check and plan a study without importing the kernel's code.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

Direction = Literal["lower", "higher", "neither"]
Ideal = Literal["constant", "proportional"]


@dataclass(frozen=True)
class Quantity:
    """What the values of a metric mean, and how the report presents them.

    better: which way is an improvement, if that is known.
    ideal: what perfect scaling does to it. Without this, the metric has no speed-up.
    is_rate: whether it is an amount of work divided by the wall time.
    title: what figures and findings call it, if not by its name.
    figure: a kind of figure that draws this metric unless the study names another.
    x: the axis that this figure prefers as its x axis.
    finding: a sentence for the report about its largest value, with the fields `value` and `point`.
    """

    unit: str
    better: Direction | None
    ideal: Ideal | None = None
    is_rate: bool = False
    title: str = ""
    figure: str = ""
    x: str = ""
    finding: str = ""


@dataclass(frozen=True)
class DefaultFigure:
    """A kind of figure that a study gets if it sets `parameter` and has at least `axes` axes."""

    kind: str
    parameter: str = ""
    axes: int = 0


@dataclass(frozen=True)
class Roofline:
    """The names of the two metrics from which the lab derives `roofline_share`.

    traffic: the bytes that the kernel moves in a second. In the tables, the share takes its place.
    device_bandwidth: the bytes that all of a point's GPUs can move in a second. CPUs are calibrated instead.
    """

    traffic: str
    device_bandwidth: str = ""


@dataclass(frozen=True)
class Kernel:
    """A workload that a study can name under `kernel`.

    function: the `module:name` of a function that takes the parameters and returns a `Case`.
    parameters: the names of all of that function's parameters.
    metrics: the rates and other values that its `Case` reports. Regions need no entry.
    sizing: functions that any study's expressions can call. Each gets the point's values as its first argument.
    figures: the figures that its studies get besides the usual ones.
    assembly: the `module:name` of a function that returns the machine code of a variant as text.
    mpi_values: the values, by parameter, that need MPI even on one rank.
    roofline: how its speed is held against the memory bandwidth.
    bandwidth_metric: the metric that is the machine's memory bandwidth, if the kernel measures that.
    sets_own_threads: whether it ignores thread variables on import, so that all points can share one import.
    caches_own_code: whether it notices edits to its sources itself, and so needs no `NUMBA_CACHE_DIR` from the lab.
    """

    name: str
    function: str
    parameters: tuple[str, ...]
    metrics: Mapping[str, Quantity] = field(default_factory=dict)
    sizing: tuple[Callable[..., object], ...] = ()
    figures: tuple[DefaultFigure, ...] = ()
    assembly: str | None = None
    mpi_values: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    roofline: Roofline | None = None
    bandwidth_metric: str | None = None
    sets_own_threads: bool = False
    caches_own_code: bool = False
