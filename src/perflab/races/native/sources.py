"""Checks a program that is given as source files and compiler flags."""

import os
import select
import shlex
import sys
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from pathlib import Path

from perflab.errors import LabError
from perflab.races.findings import Findings
from perflab.races.native.checker import Checker, lacks_inline_functions, private_folder
from perflab.races.native.processes import Process
from perflab.races.native.shim import CXX, FORTRAN, C, options_of, source_language
from perflab.races.native.trials import Options

_BUILD_TIMEOUT = 3600.0  # seconds


def check_sources(words: Sequence[str], arguments: Sequence[str], options: Options) -> Findings:
    """`words` are what one would give a compiler. The program runs in the current folder, with `arguments`."""
    groups = [group for group in options_of([*words]) if not group[0].startswith("-o")]
    for word, *_ in groups:
        if word in ("-c", "-S", "-E", "-shared"):
            raise LabError(f"{word} makes no program, and races are found by running one")
        if not word.startswith("-") and not os.path.isfile(word):
            raise LabError(f"there is no file {word}; the program's own arguments go after --")
    name = next(word for word, *_ in groups if source_language(word))
    with private_folder() as folder:
        checker, program = Checker(folder, options, str), str(folder / "program")
        script = " && ".join(map(shlex.join, _commands(checker, groups, program)))
        build = Process(["/bin/sh", "-c", script], Path.cwd(), os.environ, _BUILD_TIMEOUT)
        if lacks_inline_functions(ending := checker.build(build)):
            ending = checker.build(build, is_optimized=True)
        if ending.problem:
            raise checker.failure(f"the build of {name}", ending)
        process = Process([program, *arguments], Path.cwd(), os.environ, options.timeout, _kept_input(folder))
        checker.check(name, lambda trial: nullcontext(process))
        return checker.evidence.conclude()


def _commands(checker: Checker, groups: list[list[str]], program: str) -> list[list[str]]:
    """Compiles each source by itself, so that languages can be mixed, and then links them."""
    languages = {word: language for word, *_ in groups if (language := source_language(word))}
    objects = {source: str(checker.folder / f"{number}.o") for number, source in enumerate(languages)}
    always = ["-pthread", *["-fopenmp"] * _needs_openmp(checker, [*languages])]
    commands = []
    for source, language in languages.items():
        flags = [w for g in groups if g[0].startswith("-") and _applies(g[0], language) for w in g]
        flags += [f"-J{checker.folder}"] * (language == FORTRAN)
        commands.append(
            [checker.toolchain.shim(language), *always, *flags, "-c", source, "-o", objects[source]]
        )
    linked = [objects.get(word, word) for group in groups for word in group]
    linked += ["-lm", *["-lgfortran"] * (FORTRAN in languages.values())]
    driver = next(language for language in (CXX, FORTRAN, C) if language in languages.values())
    return [*commands, [checker.toolchain.shim(driver), *always, *linked, "-o", program]]


def _needs_openmp(checker: Checker, sources: list[str]) -> bool:
    """OpenMP is always on if Archer is there. Without it, only sources that make no mention of it can be checked."""
    texts = (Path(source).read_bytes().lower() for source in sources)
    return bool(checker.toolchain.settings.archer) or any(
        mention in text for text in texts for mention in (b"pragma omp", b"$omp", b"omp.h")
    )


def _applies(flag: str, language: str) -> bool:
    """Whether a flag is for this language. One such as -std=c++20 is an error for the others."""
    if not flag.startswith("-std="):
        return not flag.startswith("-J")
    standard = flag.removeprefix("-std=")
    is_fortran = standard.startswith("f") or standard in ("gnu", "legacy")
    return language == (CXX if "++" in standard else FORTRAN if is_fortran else C)


def _kept_input(folder: Path) -> str | None:
    """Keeps the standard input in a file, if it is redirected, since every run has to read it."""
    with suppress(OSError, ValueError):
        if sys.stdin and not sys.stdin.isatty() and select.select([sys.stdin], [], [], 0)[0]:
            (path := folder / "input").write_bytes(sys.stdin.buffer.read())
            return str(path)
    return None
