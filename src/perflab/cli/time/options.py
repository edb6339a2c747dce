"""The options of `perflab time`. They are read without Typer, which would delay the first launch."""

import argparse
import re
from typing import NoReturn

from perflab.errors import LabError

EXPORTS = "json", "csv", "markdown", "asciidoc", "orgmode"
_PARAMETER_WORDS = {"-L": 2, "--parameter-list": 2, "-P": 3, "--parameter-scan": 3}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise LabError(f"{message}; see perflab time --help")


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def _for_argparse(words: list[str]) -> list[str]:
    """Puts a sign before a parameter's words, which may look like options, and renames --ignore-failure=."""
    result, values = [], 0
    for word in words:
        if any("\ud800" <= sign <= "\udfff" for sign in word):
            raise LabError(f"{word!a} is not UTF-8")
        result.append(f"={word}" if values else re.sub("^--ignore-failure=", "--ignored-statuses=", word))
        values = values - 1 if values else _PARAMETER_WORDS.get(word, 0)
    return result


def parse(words: list[str]) -> argparse.Namespace:
    parser = _Parser(
        "perflab time",
        usage="perflab time [OPTIONS] COMMAND...",
        description="Compare command lines with the first, in interleaved rounds. The options are hyperfine's.",
        allow_abbrev=False,
    )
    add, each = parser.add_argument, "; give it once, or once for each command"
    add("commands", nargs="*", metavar="COMMAND", help="a command line, in quotes")
    add("-w", "--warmup", type=_count, default=0, metavar="NUM", help="untimed runs of each command")
    add("-m", "--min-runs", type=_count, metavar="NUM", help="at least so many runs of each (10)")
    add("-M", "--max-runs", type=_count, metavar="NUM", help="at most so many runs of each")
    add("-r", "--runs", type=_count, metavar="NUM", help="exactly so many runs of each")
    add("-s", "--setup", metavar="CMD", help="run before all runs of a command")
    add("-c", "--cleanup", metavar="CMD", help="run after all runs of a command")
    add("-p", "--prepare", action="append", default=[], metavar="CMD", help=f"run before each run{each}")
    add("-C", "--conclude", action="append", default=[], metavar="CMD", help=f"run after each run{each}")
    add("-P", "--parameter-scan", nargs=3, metavar=("VAR", "MIN", "MAX"), help="put each number for {VAR}")
    add("-D", "--parameter-step-size", metavar="DELTA", help="the step of the scan (1)")
    add(
        "-L",
        "--parameter-list",
        nargs=2,
        action="append",
        default=[],
        metavar=("VAR", "VALUES"),
        help="put each of the values, which have commas between them, for {VAR}",
    )
    add("-n", "--command-name", action="append", default=[], metavar="NAME", help="a name for a command")
    add("--reference", metavar="CMD", help="a further command, which the others are compared with")
    add("--reference-name", metavar="NAME", help="a name for that")
    add("-S", "--shell", default="default", help="the shell, such as 'zsh -f', or none")
    add("-N", dest="shell", action="store_const", const="none", help="use no shell")
    add(
        "-i",
        "--ignore-failure",
        action="store_const",
        const="all-non-zero",
        help="accept any exit status; =1,2 accepts these",
    )
    add("--ignored-statuses", dest="ignore_failure", help=argparse.SUPPRESS)
    add("--input", default="null", metavar="WHERE", help="null, or a file for the standard input")
    add("--output", action="append", default=[], metavar="WHERE", help=f"null, pipe, inherit or a file{each}")
    add("--show-output", action="store_true", help="the same as --output inherit")
    add(
        "--style",
        choices=["auto", "basic", "full", "nocolor", "color", "none"],
        default="auto",
        help="none prints nothing",
    )
    add(
        "--sort",
        choices=["auto", "command", "mean-time"],
        default="auto",
        help="the order of the comparisons and of markup tables",
    )
    add(
        "-u",
        "--time-unit",
        choices=["microsecond", "millisecond", "second"],
        help="for the terminal and for markup tables",
    )
    for form in EXPORTS:
        add(
            f"--export-{form}",
            metavar="FILE",
            help="write the results there; - stands for the standard output",
        )
    add("--threads", metavar="COUNTS", help="run each command pinned on so many cores, such as 1,2,4")
    add("--save", metavar="FILE", help="write the comparison as a study")
    end = words.index("--") if "--" in words else len(words)
    options = parser.parse_intermixed_args(_for_argparse(words[:end]))
    options.parameter_list = [[word[1:] for word in pair] for pair in options.parameter_list]
    options.parameter_scan = [word[1:] for word in options.parameter_scan or ()]
    options.commands += words[end + 1 :]
    if not options.commands:
        parser.error("name at least one command")
    return options
