"""The keys of a config. Field descriptions become the JSON Schema that editors show."""

from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    model_validator,
)

from perflab.declaration import Direction, Ideal, Kernel
from perflab.kernels.declarations import BUILT_IN, find_kernel
from perflab.study import units
from perflab.study.fields import (
    Command,
    Commands,
    Duration,
    ExitCodes,
    Grids,
    Parameter,
    Pattern,
    Share,
    WallTime,
    Word,
    Words,
    file_entry,
    named_figures,
)
from perflab.study.values import Plain, Value

HOOKS = "setup", "before", "after", "cleanup"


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
    repeat_disturbed: bool = True
    """Repeat the launches that foreign load disturbed, beyond `max_launches` if need be."""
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
    time: WallTime | None = None
    """The limit of each job, such as 2h or 02:00:00."""


class Method(Section):
    """How each point is run and judged."""

    command: Commands | None = None
    """A program and its arguments, with {name} placeholders. A mapping of labels to commands is the axis `command`."""
    function: str | dict[str, str] | None = None
    """file.py:name or module:name. A mapping of labels to functions is the axis `function`."""
    python: Word | None = None
    """The interpreter of the function, with placeholders. It need not have perflab."""
    kernel: str | None = Field(default=None, examples=[*BUILT_IN])
    """A built-in kernel, or one that an installed package declares."""
    build: Command | None = None
    """Run once for each distinct command; {exe} is where to put the program."""
    shell: bool = False
    """Run the command, the build and the hooks with bash. All their commands must succeed, also in a pipeline."""
    daemons: bool = False
    """Processes that outlive the command are no part of its work: kill them, instead of timing them too."""
    files: (
        dict[str, Annotated[File, BeforeValidator(file_entry, json_schema_input_type=File | str)]] | None
    ) = None
    """Each launch runs in a new folder that holds these. {here} is the config's folder."""
    setup: Commands | None = None
    """Run once for each distinct command before anything is measured. A server that it starts stays until the end."""
    before: Commands | None = None
    """Run before each launch, in its folder, untimed."""
    after: Commands | None = None
    """Run after each launch, in its folder, untimed."""
    cleanup: Commands | None = None
    """Run once for each distinct command when the measuring ends."""
    stdout: Word | dict[str, Word] | None = None
    """A file that takes the command's standard output, such as /dev/null. By default the lab reads it from a pipe."""
    show_output: bool = False
    """Also print what the launches print."""
    stdin: Word | None = None
    """A file to give the command as its standard input."""
    exit_codes: ExitCodes = [0]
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

    def command_at(self, labels: Mapping[str, str], key: str = "command") -> str | list[str] | None:
        """Returns the command, or a hook, of the point with these labels."""
        given = getattr(self, key)
        command: str | list[str] | None = given.get(labels["command"]) if isinstance(given, dict) else given
        return command

    def target_at(self, labels: Mapping[str, str]) -> str:
        """Returns the function of the point with these labels, in a study that measures no command."""
        return self.target[labels["function"]] if isinstance(self.target, dict) else str(self.target)

    @property
    def declaration(self) -> Kernel | None:
        """The declaration of the kernel that is measured, if it is one."""
        return find_kernel(self.kernel) if self.kernel else None

    @property
    def target(self) -> str | dict[str, str] | None:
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
    figures: Annotated[dict[str, Figure], BeforeValidator(named_figures)] = {}
    """Further figures, and options for the usual ones, by name."""
    slurm: Slurm = Field(default_factory=Slurm)
    """Overrides the config's."""
    shards: int = Field(default=1, ge=1, le=100)
    """On Slurm, how many jobs share the rounds."""
    conda: str | None = None
    """Under --sdm conda, the environment file to measure in, instead of the lab's own."""

    @model_validator(mode="after")
    def _workloads_are_an_axis(self) -> Self:
        for key, workloads in (("command", self.command), ("function", self.function)):
            if isinstance(workloads, dict):
                self.grid = [
                    {key: [Value(label, label, label) for label in workloads]} | grid for grid in self.grid
                ]
                labels = (v if isinstance(v, str) else v.label for grid in self.grid for v in grid[key])
                for label in (label for label in (*self.given(key), *labels) if label not in workloads):
                    raise ValueError(f"the axis `{key}` has {label}, which is no label of a {key}")
        for key in (key for key in (*HOOKS, "stdout") if isinstance(getattr(self, key), dict)):
            if unknown := {*getattr(self, key)} - {*(self.command if isinstance(self.command, dict) else ())}:
                raise ValueError(f"`{key}` has {min(unknown)}, which is no label of a command")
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
