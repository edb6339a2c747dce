"""The keys of a config. Field descriptions become the JSON Schema that editors show."""

import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    WithJsonSchema,
    model_validator,
)

from perflab.declaration import Direction, Ideal, Kernel
from perflab.kernels.declarations import BUILT_IN, find_kernel
from perflab.study import ranges, units
from perflab.study.values import Plain, Value

_SECONDS = {"": 1, "ms": 1e-3, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_NUMBER = r"(\d+\.?\d*(?:[eE][-+]?\d+)?|\.\d+)"
_SCALAR = {"type": ["string", "number", "boolean"]}
_VALUE = {"anyOf": [_SCALAR, {"type": "array", "items": _SCALAR}]}
_AXIS = {
    "anyOf": [_SCALAR, {"type": "array", "items": _VALUE}, {"type": "object", "additionalProperties": _VALUE}]
}


def _duration(text: object) -> float:
    part = rf"{_NUMBER} ?(ms|sec|s|min|m|h|d|$) ?"
    if not re.fullmatch(f"(?:{part}){{1,4}}", str(text)[:99]):
        raise ValueError(f"{text} is not a duration such as 500ms, 60s, 10m or 1h30m")
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(part, str(text)))


def _wall_time(text: object) -> float:
    """Reads a job's time limit. A bare number is refused: it means minutes to Slurm, and seconds to perflab."""
    if match := re.fullmatch(r"(?:(\d+)-)?(\d+):(\d\d):(\d\d)", str(text)):
        parts = zip(match.groups(), (86400, 3600, 60, 1), strict=True)
        return float(sum(int(part or 0) * seconds for part, seconds in parts))
    if not str(text)[-1:].isalpha():
        raise ValueError(f"{text} is ambiguous; write a time as 90m, 2h or 01:30:00")
    return _duration(text)


def _named_figures(node: object) -> object:
    """Returns the options by figure. A name in a list, or a key with nothing after it, has none."""
    if not isinstance(node, dict):
        return {str(name): {} for name in (node if isinstance(node, list) else [node])}
    return {name: options or {} for name, options in node.items()}


def parse_share(text: object) -> float:
    match = re.fullmatch(rf"{_NUMBER} ?(%?)", str(text))
    if not match or (not match[2] and float(match[1]) > 1):
        raise ValueError(f"{text} is not a share such as 2% or 0.02")
    return float(match[1]) / (100 if match[2] else 1)


def _pattern(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"{text!r} is not a regular expression: {error}") from None
    return text


def _command(node: object) -> object:
    if isinstance(node, dict):
        raise ValueError("YAML reads this as a mapping; put quotes round the command")
    if not all(isinstance(word, str) for word in (node if isinstance(node, list) else [])):
        raise ValueError("a command is text, or a list of words; put quotes round a word that starts with {")
    if not "".join(node if isinstance(node, list | str) else "").strip():
        raise ValueError("the command is empty")
    return node


def _commands(node: object) -> object:
    """A mapping gives commands by their labels. One without values is a placeholder that lacks its quotes."""
    if isinstance(node, dict) and node and all(node.values()):
        return {label: _command(command) for label, command in node.items()}
    return _command(node)


def _file(node: object) -> object:
    return {"text": node} if isinstance(node, str) else node


def _axis(node: object) -> list[Value] | str:
    """Returns the values of an axis, or the word `auto` or `all`, which needs a machine to be expanded."""
    if not node:
        raise ValueError("the axis is empty")
    if isinstance(node, dict) and ranges.is_range(node):
        node = ranges.expand_range(node)
    if isinstance(node, dict):
        return [Value.as_typed(value, label) for label, value in node.items()]
    if isinstance(node, str) and node in ("auto", "all"):
        return str(node)
    by_label: dict[str, Value] = {}
    for value in map(Value.as_typed, node if isinstance(node, list) else [node]):
        if by_label.setdefault(value.label, value) != value:
            raise ValueError(f"two different values would both be shown as {value.label}; label them")
    return list(by_label.values())


def _listed(node: object) -> object:
    return node if isinstance(node, list) else [node]


def _loosely(convert: Callable[[object], object], schema: dict[str, Any]) -> tuple[Any, Any]:
    return BeforeValidator(convert), WithJsonSchema(schema)


Word = Annotated[str, WithJsonSchema(_SCALAR)]
Words = Annotated[list[str], *_loosely(_listed, _VALUE)]
Duration = Annotated[float, Field(gt=0, le=1e8), *_loosely(_duration, _SCALAR)]
Share = Annotated[float, *_loosely(parse_share, _SCALAR)]
Pattern = Annotated[str, AfterValidator(_pattern)]
Command = Annotated[str | list[str], *_loosely(_command, _VALUE)]
Commands = Annotated[
    str | list[str] | dict[str, str | list[str]],
    *_loosely(_commands, {"anyOf": [_VALUE, {"type": "object", "additionalProperties": _VALUE}]}),
]
Axis = Annotated[list[Value] | str, PlainValidator(_axis), WithJsonSchema(_AXIS)]
Parameter = Annotated[Value, PlainValidator(lambda node: Value.as_typed(node)), WithJsonSchema(_VALUE)]
_GRID = {"type": "object", "additionalProperties": _AXIS}
Grids = Annotated[
    list[dict[str, Axis]], *_loosely(_listed, {"anyOf": [_GRID, {"type": "array", "items": _GRID}]})
]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", use_attribute_docstrings=True, defer_build=True, serialize_by_alias=True
    )

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, node: object) -> object:
        """A key with nothing after it, as when all its entries are commented out, is left at its default."""
        if not isinstance(node, dict):
            return node
        blank = {
            key for key, value in node.items() if isinstance(value, Plain) and value in ("", "~", "null")
        }
        return {key: value for key, value in node.items() if key not in blank or key not in cls.model_fields}


class Sampling(Section):
    min_launches: int = Field(default=6, ge=1)
    """Every point gets this many, whatever the budget."""
    max_launches: int = Field(default=30, ge=1)
    precision: Share = 0.02
    """A point stops once its 95% intervals lie within this share of their estimates."""
    budget: Duration = 600.0
    """How long one run of the study may measure."""
    timeout: Duration = 3600.0
    """How long one launch, or one build, may take."""
    warmup: int = Field(default=1, ge=0)
    """Untimed launches of a command, or untimed calls in each launch of a function or kernel."""
    launch_time: Duration = 0.02
    """How long each launch of a function or kernel goes on taking samples."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min_launches > self.max_launches:
            if {"min_launches", "max_launches"} <= self.model_fields_set:
                raise ValueError(
                    f"min_launches is {self.min_launches}, but max_launches only {self.max_launches}"
                )
            given = self.min_launches if "min_launches" in self.model_fields_set else self.max_launches
            self.min_launches = self.max_launches = given
        return self


class Metric(Section):
    regex: Pattern | None = None
    """Finds the number in the output: its first group, at its last match."""
    json_path: Word | None = Field(default=None, alias="json")
    """Instead of a regex: where the number is in JSON, such as solver.iterations or runs[0].time."""
    file: Word | None = None
    """The file that the launch wrote it to, in which * stands for any text. By default it is in the output."""
    derive: Word | None = None
    """Instead of a regex: an expression over earlier metrics and the point's values, taken launch by launch."""
    work: Word | None = None
    """Instead of a regex: an expression for the work of one call, which is divided by the wall time."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark of the program's numbers, if they could be read both ways."""
    unit: str = ""
    better: Direction | None = None
    """Which way is an improvement. It may be left out for `work`, and if the unit is a time or a rate."""
    ideal: Ideal | None = None
    """Whether perfect scaling leaves it constant, or improves it in proportion to the threads and ranks."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if sum(source is not None for source in (self.regex, self.json_path, self.derive, self.work)) != 1:
            raise ValueError("a metric has exactly one of regex, json, derive and work")
        if self.file and not self.is_read:
            raise ValueError("`file` goes with regex or json")
        self.better = self.better or ("higher" if self.work else units.direction(self.unit))
        return self

    @property
    def is_read(self) -> bool:
        """Whether it is read from what a launch prints or writes."""
        return bool(self.regex or self.json_path)


class File(Section):
    """One file in a launch's folder."""

    text: str | None = None
    """Its content, with placeholders."""
    template: Word | None = None
    """A file with placeholders."""
    copy_of: Word | None = Field(default=None, alias="copy")
    """A file or a folder to copy."""
    link: Word | None = None
    """A file or a folder to link to."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if sum(source is not None for source in (self.text, self.template, self.copy_of, self.link)) != 1:
            raise ValueError("a file is text, or has exactly one of template, copy and link")
        return self

    @property
    def source(self) -> str | None:
        return self.template or self.copy_of or self.link


class Check(Section):
    regex: Pattern | None = None
    """Finds the answer in the output. Without it, the answer is what a function returns."""
    file: Word | None = None
    """The file that the launch wrote the answer to. By default it is in the output."""
    expected: Word | None = None
    """The right answer; it may hold placeholders."""
    same_across: Words = []
    """Axes that must not change the answer."""
    rtol: float = Field(default=0.0, ge=0)
    atol: float = Field(default=0.0, ge=0)


class Figure(Section):
    kind: str | None = None
    """By default the figure's name, or `metric` if it has one."""
    metric: str | None = None
    x: str | None = None
    y: str | None = None
    """The rows of a heatmap."""
    colour: str | None = None
    panels: Words = []
    """Axes whose values get panels of their own."""
    log: bool | None = None
    """Whether values are on a logarithmic scale."""


class Slurm(Section):
    """What jobs ask for under --profile slurm."""

    partition: Word | None = None
    account: Word | None = None
    qos: Word | None = None
    constraint: Word | None = None
    gpus: Word | None = None
    """Of each node: a number, or type:number."""
    time: Annotated[float, Field(gt=0, le=1e8), *_loosely(_wall_time, _SCALAR)] | None = None
    """The limit of each job, such as 2h or 02:00:00."""


class Method(Section):
    """How each point is run and judged."""

    command: Commands | None = None
    """A program and its arguments, with {name} placeholders. A mapping of labels to commands is the axis `command`."""
    function: str | None = None
    """file.py:name or module:name."""
    kernel: str | None = Field(default=None, examples=[*BUILT_IN])
    """A built-in kernel, or one that an installed package declares."""
    build: Command | None = None
    """Run once for each distinct command; {exe} is where to put the program."""
    shell: bool = False
    """Run the command, the build and the hooks with bash. All their commands must succeed, also in a pipeline."""
    daemons: bool = False
    """Processes that outlive the command are no part of its work: kill them, instead of timing them too."""
    files: dict[str, Annotated[File, BeforeValidator(_file, json_schema_input_type=File | str)]] | None = None
    """Each launch runs in a new folder that holds these. {here} is the config's folder."""
    setup: Command | None = None
    """Run once for each distinct command before anything is measured. A server that it starts stays until the end."""
    before: Command | None = None
    """Run before each launch, in its folder, untimed."""
    after: Command | None = None
    """Run after each launch, in its folder, untimed."""
    stdin: Word | None = None
    """A file to give the command as its standard input."""
    exit_codes: Annotated[
        list[Annotated[int, Field(ge=0, le=255)]], *_loosely(_listed, _VALUE), Field(min_length=1)
    ] = [0]
    """The exit statuses with which the command has succeeded."""
    oversubscribe: bool = False
    """Run points that need more cores than there are, unpinned. That is for smoke runs, and the results say so."""
    launcher: Command | None = None
    """Starts `ranks` processes. By default mpiexec -n {ranks}, or srun inside a Slurm job."""
    sources: Words = []
    """Files, folders and patterns whose change measures again, beyond those that are observed."""
    env: dict[str, Word] = {}
    epoch: Word = ""
    """Change it to measure everything again."""
    metrics: dict[str, Metric] = {}
    timers: Literal["teuchos", "kokkos"] | None = None
    """Makes a metric region:<name> of each timer in a Teuchos report, or of each Kokkos kernel and region."""
    check: Check | None = None
    scaling: Literal["strong", "weak"] = "strong"
    """weak: the work grows with the threads and ranks, so a constant time is ideal."""
    allow_failures: bool = False
    """Exit with 0 even if points are bad."""
    sampling: Sampling = Field(default_factory=Sampling)
    primary: str | None = None
    """The metric that the terminal, the findings, the figures and the report lead with."""
    require: Words = []
    """Expressions that must be true at every point, or the run exits with 1."""
    profile: bool = False
    """Make further launches that are sampled, and write losses.csv: where the time of the cores goes."""

    def command_at(self, labels: Mapping[str, str]) -> str | list[str] | None:
        """Returns the command of the point with these labels."""
        return self.command[labels["command"]] if isinstance(self.command, dict) else self.command

    @property
    def declaration(self) -> Kernel | None:
        """The declaration of the kernel that is measured, if it is one."""
        return find_kernel(self.kernel) if self.kernel else None

    @property
    def target(self) -> str | None:
        """The function that is measured, if it is not a command."""
        return self.declaration.function if self.declaration else self.function


class Study(Method):
    params: dict[str, Parameter] = {}
    """Fixed values."""
    grid: Grids = [{}]
    """The product of all axes; a list of grids is their union."""
    derive: dict[str, Word] = {}
    """Expressions over axes, params, earlier entries and `machine`."""
    where: Word | None = None
    """Keeps the points at which this expression is true."""
    baseline: dict[str, Annotated[Word, BeforeValidator(lambda node: Value.as_typed(node).label)]] = {}
    """Axis values that each point is compared with."""
    expect_wrong: Word | None = None
    """True at the points whose wrong answer does not fail the run."""
    figures: Annotated[dict[str, Figure], BeforeValidator(_named_figures)] = {}
    """Further figures, and options for the usual ones, by name."""
    slurm: Slurm = Field(default_factory=Slurm)
    """Overrides the config's."""
    shards: int = Field(default=1, ge=1, le=100)
    """On Slurm, how many jobs share the rounds."""
    conda: str | None = None
    """Under --sdm conda, the environment file to measure in, instead of the lab's own."""

    @model_validator(mode="after")
    def _commands_are_an_axis(self) -> Self:
        if isinstance(self.command, dict):
            self.grid = [
                {"command": [Value(label, label, label) for label in self.command]} | grid
                for grid in self.grid
            ]
            labels = (v if isinstance(v, str) else v.label for g in self.grid for v in g["command"])
            for label in (label for label in (*self.given("command"), *labels) if label not in self.command):
                raise ValueError(f"the axis `command` has {label}, which is no label of a command")
        return self

    @property
    def axes(self) -> list[str]:
        return list(dict.fromkeys(axis for grid in self.grid for axis in grid))

    @property
    def needs_mpi(self) -> bool:
        """Whether it has ranks, or gives its kernel a value that needs MPI even on one rank."""
        values = self.declaration.mpi_values if self.declaration else {}
        has_ranks = "ranks" in {*self.axes, *self.params, *self.derive}
        return has_ranks or any({*self.given(name)} & {*texts} for name, texts in values.items())

    def given(self, name: str) -> list[str]:
        """Returns the values that the config gives a name, as typed. A grid that lacks the name adds empty text."""
        fixed = [self.params[name]] if name in self.params else []
        axes = [grid.get(name, fixed) for grid in self.grid]
        texts = (
            [axis] if isinstance(axis, str) else [str(value.text) for value in axis] or [""] for axis in axes
        )
        return list(dict.fromkeys(text for some in texts for text in some))


class Config(Section):
    results: str = "results"
    """The folder for results, relative to where the lab is started."""
    slurm: Slurm = Field(default_factory=Slurm)
    studies: dict[str, Study] = Field(min_length=1)
