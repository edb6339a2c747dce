"""What the lab and its helper processes say to each other.

The messages are plain dicts, because a helper must start quickly. It imports this module only for type checking.
"""

from typing import Any, NotRequired, TypedDict


class Request(TypedDict):
    """Asks a spawner for one launch: of a program, or of a fork that does a job."""

    cpus: list[int]
    timeout: float
    linger: (
        float  # seconds for which processes that outlive it are waited for and timed; below 0 they may stay
    )
    folder: str  # to run in
    stdin: NotRequired[str]  # a file to read, instead of nothing
    stdout: NotRequired[str]  # a file to replace with its standard output
    output: NotRequired[str]  # a file to append to, instead of the spawner's own output
    trace: str  # the file to write its trace to; empty if it is not observed
    sampling: NotRequired[tuple[str, float, list[int]]]  # a Recorder's folder, share and spare CPUs
    program: NotRequired[str]
    argv: NotRequired[list[str]]
    env: NotRequired[dict[str, str]]
    job: NotRequired[str]  # a Job, as JSON


class Usage(TypedDict):
    """What a process and its descendants used."""

    start: float
    wall_time: float
    cpu_time: float
    system_time: float
    max_rss: int
    cpus: list[int]  # on which its threads were seen to be allowed
    left_running: str  # the name of a process that outlasted the wait


class Reply(TypedDict):
    """A spawner's greeting, or its answer to a request."""

    spawner_time: float  # its own CPU seconds
    can_fork: NotRequired[bool]
    error: NotRequired[str]  # why the program could not be started
    usage: NotRequired[Usage]
    exit: NotRequired[int]
    timed_out: NotRequired[bool]
    crowded: NotRequired[bool]  # its running threads shared a part of their CPUs


class Job(TypedDict):
    """Asks a worker to time a function."""

    arguments: dict[str, Any]
    env: dict[str, str]
    folder: str
    ranks: int
    warmup: int
    launch_time: float
    answers: str  # the folder for large answers; empty if the result is not checked
    report: str  # the file to write the JobReport to


class JobReport(TypedDict, total=False):
    """What a worker measured, or else its `status` and `reason`."""

    status: str
    reason: str
    cpus: list[int]
    seconds: list[float]  # per call, of each sample
    calls: int
    max_rss: float  # during the calls, of the largest rank
    regions: dict[str, list[float]]
    work: dict[str, tuple[float, str]]  # each rate's amount and unit
    answers: list[dict[str, Any]]
    values: dict[str, float]
    findings: dict[str, Any] | None


class TraceReport(TypedDict):
    """What a tracer saw. Paths are absolute."""

    inputs: list[tuple[str, str]]  # how each path was used, as one of the kinds in `uses`, and the path
    written: list[str]  # in the order of their first write
    consumed: dict[str, bool]  # files that were read and then changed, and whether only by appending
    edited: list[str]  # files that were read, and that something else then changed
    created: list[str]  # files that were looked for in vain and then made
    dated: list[str]  # files whose date a process asked for without opening them, as make does
    extended: list[str]  # the files that it appended to and then read
    originals: dict[str, bytes | None]  # the small text files before it changed them, and None for new files
    executed: list[str]
    obstacle: str  # why the launch could not be observed
    harmed: bool  # it did something that does not work under a tracer
    wall_time: float
    cpu_time: float
    overhead: float  # seconds for which its threads stood still
    left_running: str
