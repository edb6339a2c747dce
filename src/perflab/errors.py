"""Errors that a user can act on, and how messages reach the terminal."""

import difflib
import logging
from collections.abc import Iterable


class LabError(Exception):
    """Shown as one line, without a traceback."""


def suggest(word: str, known: Iterable[str]) -> str:
    """The way out of a misspelling: the nearest known word, or else all of them."""
    choices = sorted(known)
    if nearest := difflib.get_close_matches(word, choices, n=1):
        return f"did you mean {nearest[0]}?"
    return f"choose from {', '.join(choices)}" if choices else "none is defined"


def one_line(error: Exception) -> str:
    text = str(error)
    if isinstance(error, OSError):
        text = f"{error.filename or 'cannot write'}: {error.strerror}; nothing that was measured is lost"
    return f"error: {' '.join(text.splitlines())}"


def log_to_terminal() -> logging.Logger:
    log, terminal = logging.getLogger("perflab"), logging.StreamHandler()
    terminal.setLevel(logging.INFO)
    log.setLevel(logging.DEBUG)
    log.handlers, log.propagate = [terminal], False
    return log
