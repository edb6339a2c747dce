"""Finds the comments that accept a race, in C, C++ and Fortran."""

import itertools
import linecache
import re
from collections.abc import Collection, Iterator, Sequence

from perflab.races.findings import Site
from perflab.races.native.directives import words_of
from perflab.races.native.shim import FORTRAN, source_language

_ACCEPTANCE = re.compile(r"(?://|/\*|!|^\s*\*|^[cC])\s*perflab: accept race on (.+?)(?:(?<!:):(?!:)|\*/|$)")
_COMMENT = re.compile(r"\s*(//|/\*|\*\s|\*/|!(?!\$))|[cC]\s")
_TOKEN = re.compile(r"""//.*|/\*[\s\S]*?\*/|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|#(?:\\\n|.)*|[(){};]""")
_STANDALONE = {"barrier", "taskwait", "taskyield", "flush", "threadprivate", "declare", "end", "cancel"}


def is_accepted(names: Collection[str], one: Sequence[Site], other: Sequence[Site]) -> bool:
    """Whether a comment names the variable at either access, or on a construct that both are inside.

    `one` and `other` are the stacks of the accesses, innermost first.
    """
    if any(_accepts(stack[0].file, stack[0].line, stack[0].line, names) for stack in (one, other)):
        return True
    shared = {*_constructs(one)} & {*_constructs(other)}
    return any(_accepts(file, first, last, names) for file, first, last in shared)


def _accepts(file: str, first: int, last: int, names: Collection[str]) -> bool:
    """Whether a comment on these lines, or directly above them, has one of the names."""
    lines = linecache.getlines(file)
    text = [*itertools.takewhile(_COMMENT.match, reversed(lines[: first - 1])), *lines[first - 1 : last]]
    listed = [name.strip() for line in text if (m := _ACCEPTANCE.search(line)) for name in m[1].split(",")]
    if source_language(file) == FORTRAN:
        listed, names = [name.lower() for name in listed], [name.lower() for name in names]
    return not {*listed}.isdisjoint(names)


def _constructs(stack: Sequence[Site]) -> Iterator[tuple[str, int, int]]:
    """Yields the heading of each OpenMP construct around a stack's lines: from its directive to its loop's line."""
    for site in stack:
        lines = linecache.getlines(site.file)
        if not any(map(_ACCEPTANCE.search, lines)):
            continue
        end_of = _end_in_fortran if source_language(site.file) == FORTRAN else _end_in_c
        for index, line in enumerate(lines[: site.line]):
            words = words_of(line)
            if words and words[0] not in _STANDALONE and site.line <= end_of(lines, index):
                last = index + 1
                while last < len(lines) and lines[last - 1].rstrip().endswith(("\\", "&")):
                    last += 1
                if not {"for", "do", "taskloop", "loop"}.isdisjoint(words):
                    last += 1 + len([*itertools.takewhile(_COMMENT.match, lines[last:])])
                yield site.file, index + 1, last


def _end_in_c(lines: list[str], directive: int) -> int:
    """Returns the number of the last line of the statement after the directive with this index."""
    text, depth = "".join(lines[directive:]), 0
    for token in _TOKEN.finditer(text):
        depth += (token[0] in ("(", "{")) - (token[0] in (")", "}"))
        if depth <= 0 and token[0] in (";", "}") and not re.match(r"\s*else\b", text[token.end() :]):
            return directive + 1 + text.count("\n", 0, token.end())
    return 0


def _end_in_fortran(lines: list[str], directive: int) -> int:
    """Returns the number of the line that ends the construct whose directive has this index."""
    words, depth = words_of(lines[directive]), 0
    is_loop = not {"do", "taskloop", "loop"}.isdisjoint(words)
    for number, line in enumerate(lines[directive:], directive + 1):
        inner = words_of(line)
        if is_loop:
            opens = bool(re.match(r"\s*(\w+\s*:\s*)?do\b", line, re.IGNORECASE))
            closes = bool(re.match(r"\s*(end\s*do|\d+\s+(continue|end\s*do))\b", line, re.IGNORECASE))
        else:
            opens = inner[:1] == words[:1] and "do" not in inner
            closes = inner[:2] == ["end", words[0]] and "do" not in inner
        depth += opens - closes
        if closes and not depth:
            return number
    return 0
