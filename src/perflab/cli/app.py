"""The commands and their options. Each imports what it needs when it runs, so that --help is quick."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from perflab import __version__
from perflab.errors import LabError, log_to_terminal, one_line

app = typer.Typer(
    add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False
)
Config = Annotated[Path, typer.Argument(help="A YAML file of studies.")]


class Format(StrEnum):
    table = "table"
    markdown = "markdown"
    csv = "csv"


class TimerFormat(StrEnum):
    table = "table"
    tree = "tree"
    yaml = "yaml"
    compact_yaml = "compact-yaml"
    csv = "csv"


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"perflab {__version__}")
        raise typer.Exit


@app.callback()
def perflab(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """How fast is this code, how does it scale, and can the number be trusted?"""


@app.command()
def time() -> None:
    """Compare command lines, with hyperfine's options: perflab time 'old' 'new'."""
    # Only for the list of commands: `entry` takes `perflab time` before Typer is loaded.


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def run(context: typer.Context, config: Config) -> None:
    """Measure a config's studies. Further arguments go to Snakemake; all cores are used by default."""
    from perflab.cli.run import run_workflow

    run_workflow(config, context.args)


@app.command(context_settings={"allow_interspersed_args": False})
def explain(
    command: Annotated[list[str], typer.Argument(help="The program and its arguments, after --.")],
    threads: Annotated[
        str, typer.Option(help="Such as 1,2,4. By default powers of two, up to all cores.")
    ] = "",
    ranks: Annotated[str, typer.Option(help="Such as 1,2. The ranks are started for you.")] = "",
    results: Annotated[Path, typer.Option(help="The folder for the launches and the report.")] = Path(
        "results"
    ),
) -> None:
    """Say why a program does not scale: where the time of its cores goes, function by function."""
    from perflab.cli.explain import explain as explain_command

    explain_command(command, threads, ranks, results)


@app.command()
def init(
    path: Annotated[Path, typer.Argument(help="The file to write, or a folder for it.")] = Path("study.yaml"),
) -> None:
    """Write a commented study to start from."""
    from perflab.cli.init import write_starter

    write_starter(path)


@app.command()
def status(
    config: Config,
    dependencies: Annotated[
        bool, typer.Option("--dependencies", help="List the files and variables that the results depend on.")
    ] = False,
) -> None:
    """Say which points are done, pending and stale, and why."""
    from perflab.cli.status import print_status

    print_status(config, dependencies)


@app.command()
def hardware(
    as_json: Annotated[bool, typer.Option("--json", help="Print what machine.json holds.")] = False,
) -> None:
    """Describe this machine."""
    import json

    from perflab.hardware.record import advice, describe, detect

    machine = detect()
    lines = [*(f"{name:<11}{value}" for name, value in describe(machine).items()), "", *advice(machine)]
    print(json.dumps(machine, indent=2) if as_json else "\n".join(lines).rstrip())


@app.command()
def compare(
    old: Annotated[Path, typer.Argument(help="The results folder to compare with.")],
    new: Annotated[Path, typer.Argument(help="The results folder to judge.")],
    form: Annotated[Format, typer.Option("--format", help="How to print.")] = Format.table,
    rerun: Annotated[
        bool, typer.Option("--rerun", help="Measure both kept builds again, interleaved.")
    ] = False,
    drift: Annotated[
        str, typer.Option(help="How much runs at different times may differ for no reason.")
    ] = "5%",
) -> None:
    """Judge each point and metric of NEW against OLD. Exits with 1 on a regression."""
    from perflab.cli.compare import print_comparison

    if print_comparison(old, new, form.value, rerun, drift):
        raise typer.Exit(1)


@app.command()
def timers(
    file: Annotated[Path, typer.Argument(help="A report, or a log that holds one; - for standard input.")],
    form: Annotated[TimerFormat, typer.Option("--format", help="How to print.")] = TimerFormat.table,
    columns: Annotated[str, typer.Option(help="Such as mean,max,calls.")] = "",
) -> None:
    """Read a Teuchos table, YAML or StackedTimer report. Exits with 1 if it is cut off."""
    from perflab.cli.timers import print_timers

    if not print_timers(file, form.value, [name.strip() for name in columns.split(",") if name.strip()]):
        raise typer.Exit(1)


@app.command(context_settings={"ignore_unknown_options": True})
def races(
    target: Annotated[
        list[str],
        typer.Argument(
            help="FILE.py:NAME, a function that calls Numba code on a small input; or C, C++ or Fortran sources "
            "with compiler flags, and the program's arguments after --; or a config, whose builds are used."
        ),
    ],
    threads: Annotated[str, typer.Option(help="The thread counts for a native program, such as 2,8.")] = "",
    timeout: Annotated[
        float, typer.Option(help="The seconds that one run of a native program may take.")
    ] = 120,
    optimize: Annotated[
        bool, typer.Option("--optimize", help="Compile with -O1, which runs faster and can hide races.")
    ] = False,
) -> None:
    """Check parallel code for data races. Exits with 1 on a race, and with 3 if code is unchecked."""
    from perflab.cli.races import print_races

    # The parser drops the first --, so only the command line itself shows where the program's arguments begin.
    arguments = sys.argv[sys.argv.index("--") + 1 :] if "--" in sys.argv else []
    words = target[: len(target) - len(arguments)]
    raise typer.Exit(print_races(words, arguments, threads, timeout, optimize))


@app.command()
def bind() -> None:
    """Give each MPI rank its cores, memory, GPU and NIC: mpirun perflab bind APP."""
    # Only for the list of commands: `entry` takes `perflab bind` before Typer is loaded.


@app.command()
def schema() -> None:
    """Print the JSON Schema of a config, for editors."""
    from perflab.cli.init import json_schema

    print(json_schema(), end="")


def main() -> None:
    log_to_terminal()
    try:
        app()
    except (LabError, OSError) as error:
        print(one_line(error), file=sys.stderr)
        sys.exit(2)
