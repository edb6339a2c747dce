"""The options that several commands share."""

import re

from perflab.errors import LabError


def counts(option: str, text: str) -> list[int] | str:
    """Returns an axis of threads or ranks."""
    if text in ("auto", "all"):
        return text
    if not re.fullmatch(r" *0*[1-9][0-9]{0,8}( *, *0*[1-9][0-9]{0,8})* *", text):
        raise LabError(f"{option}: {text!r} is not a list of counts such as 1,2,4")
    return sorted({*map(int, text.split(","))})
