"""The callables that `perflab.time` was given, as functions that a study can name: `f0`, `f1` and so on.

A launch is either a copy of the caller, and finds them in its memory, or a new Python that reads them from a file.
"""

import os
import sys
from typing import Any

FILE_VARIABLE = "PERFLAB_CALLABLES"
# The callables by their names here, and the grid's values that no config could hold, by their axis and label.
held: dict[object, Any] = {}


def target(number: int) -> str:
    return f"{__name__}:f{number}"


def are_in_memory(function: str) -> bool:
    return bool(held) and function.startswith(f"{__name__}:")


def with_objects(arguments: dict[str, Any]) -> dict[str, Any]:
    """Puts the objects in place of their labels."""
    return {name: held.get((name, x), x) if isinstance(x, str) else x for name, x in arguments.items()}


def __getattr__(name: str) -> Any:
    if not held and FILE_VARIABLE in os.environ and name[1:].isdecimal():
        import pickle

        with open(os.environ[FILE_VARIABLE], "rb") as stream:
            sys.path[:] = pickle.load(stream)
            held.update(pickle.load(stream))
    if name not in held:
        raise AttributeError(name)
    return held[name]
