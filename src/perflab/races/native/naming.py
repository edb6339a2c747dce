"""Finds the expressions that two racing accesses stand for. ThreadSanitizer itself knows only their addresses."""

import linecache
import re
from typing import NamedTuple

from perflab.races.findings import READ
from perflab.races.native.shim import FORTRAN, source_language
from perflab.races.native.symbols import Frame

UNKNOWN = "memory"
_NOISE = re.compile(r'"(?:\\.|[^"\\])*"|/\*.*?\*/|//.*')
_FORTRAN_NOISE = re.compile(r""""[^"]*"|'[^']*'|!.*""")
_NAME = re.compile(r"(?<![\w.])[A-Za-z_]\w*(?:::\w+)*")
_MEMBER = re.compile(r"(?:\.|->)\w+")
_FORTRAN_MEMBER = re.compile(r"%\w+")
_ASSIGNS = re.compile(r"[\s)]*?(\+\+|--)|\s*((?:[-+*/%&|^]|<<|>>)?=(?!=))")
_KEYWORDS = {"if", "for", "while", "switch", "return", "else", "do", "sizeof", "call", "then"}


class Expression(NamedTuple):
    """A variable in a line with its subscripts and members, such as `grid->cells[i + 1]`."""

    text: str
    start: int
    operator: int | None  # the position of the operator that assigns to it, if there is one

    @property
    def names(self) -> tuple[str, ...]:
        """The names that a comment can call it by: `grid->cells`, `grid` and `cells`."""
        text, count = self.text.lstrip("*"), 1
        while count:
            text, count = re.subn(r"\[[^][]*\]|\([^()]*\)", "", text)
        return tuple(dict.fromkeys([text, *re.findall(r"\w+", text)]))


class Named(NamedTuple):
    one: str
    other: str
    names: tuple[str, ...]  # by any of which the race can be accepted


def name_accesses(write: Frame, other: Frame, other_verb: str) -> Named:
    """Names a write and the access that it races with. Where a line leaves a doubt, all candidates are named."""
    others = _expressions(other)
    written = _written(write)
    if len(written) > 1:
        written = [e for e in written if any(e.names[0] == o.names[0] for o in others)] or written
    if not written:
        return Named(UNKNOWN, UNKNOWN, (UNKNOWN,))
    if len({e.names[0] for e in written}) > 1:
        text = " or ".join(dict.fromkeys(e.names[0] for e in written))
        return Named(text, text, (text,))
    own = written[0]
    if other_verb != READ:
        exact = _written(other)
    else:  # clang gives a read the column of its expression, of its last member, or of an operator such as +=
        at = other.column - 1
        exact = [e for e in others if at in (e.start, e.operator)]
        exact = exact or [e for e in others if e.start <= at < e.start + len(e.text)][-1:]
    alike = [e for e in others if e.names[0] == own.names[0]]
    if other_verb == READ:
        alike.sort(key=lambda e: e.operator is not None)
    is_sure = len(exact) == 1 and (other.column > 0 or other_verb != READ)
    found = [e for e in exact if e in alike] or alike or exact * is_sure
    if not found:
        return Named(own.text, own.names[0], own.names)
    return Named(own.text, found[0].text, tuple(dict.fromkeys([*own.names, *found[0].names])))


def _written(frame: Frame) -> list[Expression]:
    """Returns what a line may write: the target of an assignment, or else the object or first argument of a call."""
    expressions, at = _expressions(frame), frame.column - 1
    assigned = [e for e in expressions if e.operator is not None]
    if exact := [e for e in assigned if e.operator == at]:
        return exact
    for call in (e for e in expressions if e.operator is None and e.text.endswith(")")):
        opening = call.start + call.text.index("(")
        if call.start <= at < opening or not (assigned or frame.column):
            if method := re.match(r"(.+)(?:\.|->)\w+\(", call.text[: opening - call.start + 1]):
                return [Expression(method[1], call.start, None)]
            return [e for e in expressions if e.start > opening][:1]
    return assigned or [e for e in expressions if e.start <= at < e.start + len(e.text)][-1:]


def _expressions(frame: Frame) -> list[Expression]:
    is_fortran = source_language(frame.site.file) == FORTRAN
    noise, member = (_FORTRAN_NOISE, _FORTRAN_MEMBER) if is_fortran else (_NOISE, _MEMBER)
    line = noise.sub(lambda match: " " * len(match[0]), linecache.getline(frame.site.file, frame.site.line))
    expressions = []
    for name in _NAME.finditer("" if line.lstrip().startswith("#") else line):
        start, end = name.span()
        if name[0].lower() in _KEYWORDS or line[:start].endswith("%" if is_fortran else "->"):
            continue
        while (further := _end_of_suffix(line, end, member)) > end:
            end = further
        if not is_fortran and (stars := re.search(r"(?:^|[^\w\s)\]*])\s*(\*+)$", line[:start])):
            start = stars.start(1)
        before, after = re.search(r"(\+\+|--)[\s(]*$", line[:start]), _ASSIGNS.match(line, end)
        operator = after.start(after.lastindex or 0) if after else before.start() if before else None
        expressions.append(Expression(line[start:end], start, operator))
    return expressions


def _end_of_suffix(line: str, at: int, member: re.Pattern[str]) -> int:
    """Returns the end of the member, subscript or argument list that begins at a position, or else that position."""
    if match := member.match(line, at):
        return match.end()
    depth = 0
    for end, character in enumerate(line[at:] if line.startswith(("[", "("), at) else "", at + 1):
        depth += (character in "[(") - (character in "])")
        if not depth:
            return end
    return at
