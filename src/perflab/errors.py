"""Errors that a user can act on."""

import difflib
from collections.abc import Iterable


class LabError(Exception):
    """Shown as one line, without a traceback."""


def suggest(word: str, known: Iterable[str]) -> str:
    """The way out of a misspelling: the nearest known word, or else all of them."""
    choices = sorted(known)
    if nearest := difflib.get_close_matches(word, choices, n=1):
        return f"did you mean {nearest[0]}?"
    return f"choose from {', '.join(choices)}" if choices else "none is defined"
