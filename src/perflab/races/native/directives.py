"""Finds the constructs in a source file whose races ThreadSanitizer cannot see."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from perflab.races.native.notes import THREAD_NUMBER, UNSEEN, Note

Line = tuple[str, int, str]  # its file, its number and its text
DIRECTIVE = re.compile(r"\s*#\s*pragma\s+omp\s+(.*)|(?:\s*!|[c*])\$omp[\s&]+(.*)", re.IGNORECASE)
_MARKER = re.compile(r'# (\d+) "(.*)"([ \d]*)$')
_INCLUDE = re.compile(r"""\s*include\s+['"](.+)['"]""", re.IGNORECASE)
_OFFLOADED = "ThreadSanitizer cannot see races on a device, or between teams"
_UNSEEN = {
    "target": _OFFLOADED,
    "teams": _OFFLOADED,
    "simd": "ThreadSanitizer cannot see races between the lanes of a SIMD loop",
}


def lines_of_preprocessed(text: str) -> Iterator[Line]:
    """Yields the lines of a preprocessor's output that do not come from the system's headers."""
    file, number, is_system = "", 0, False
    for line in text.split("\n"):
        if marker := _MARKER.match(line):
            file, number, is_system = os.path.abspath(marker[2]), int(marker[1]), "3" in marker[3]
            continue
        if not is_system:
            yield file, number, line
        number += 1


def lines_of_file(path: str, depth: int = 0) -> Iterator[Line]:
    """Yields the lines of Fortran that is not preprocessed, with those of the files beside it that it includes."""
    with suppress(OSError), open(path, errors="replace") as stream:
        for number, line in enumerate(stream, 1):
            yield os.path.abspath(path), number, line
            if depth < 10 and (included := _INCLUDE.match(line)):
                yield from lines_of_file(os.path.join(os.path.dirname(path), included[1]), depth + 1)


def words_of(line: str) -> list[str]:
    """Returns the words of an OpenMP directive without its clauses' arguments. Any other line has none."""
    if not (directive := DIRECTIVE.match(line)):
        return []
    text, count = re.split(r"!(?![^(]*\))|//|/\*", directive[1] or directive[2] or "")[0].lower(), 1
    while count:
        text, count = re.subn(r"\([^()]*\)", " ", text)
    return re.findall(r"\w+", text.partition("(")[0])


def notable(lines: Iterable[Line], is_fortran: bool) -> Iterator[Note]:
    for file, number, text in lines:
        words = words_of(text)
        if words and words[0] not in ("declare", "begin", "end", "ordered", "requires"):
            yield from (Note(UNSEEN, file, number, why) for word, why in _UNSEEN.items() if word in words)
        elif "omp_get_thread_num" in (text.lower() if is_fortran else text):
            yield Note(THREAD_NUMBER)
