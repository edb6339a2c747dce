"""Finds the data that a function changes in place, as a sort does, so that every call can start from the same."""

import functools
import inspect
import operator
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

_MOST_CAPTURED = 1000


def captured(function: object) -> list[object]:
    """Returns what a callable holds or names: its closure, globals, defaults and object, and those of its helpers."""
    found, seen, home = [function], {id(function)}, None
    for item in found:
        more: Iterable[object] = ()
        if isinstance(item, functools.partial):
            more = item.func, *item.args, *item.keywords.values()
        elif inspect.isfunction(item):
            if item.__globals__ is (
                home := home or item.__globals__
            ):  # a library's own state is its own affair
                with suppress(ValueError):  # a variable of its closure has no value yet
                    named = inspect.getclosurevars(item)
                    more = *named.nonlocals.values(), *named.globals.values(), *(item.__defaults__ or ())
        elif inspect.isroutine(item):
            owner = getattr(item, "__self__", None)
            more = (
                ()
                if inspect.ismodule(owner)
                else (owner, getattr(item, "__func__", None), *getattr(owner, "__dict__", {}).values())
            )
        elif item is function:
            more = getattr(type(item), "__call__", None), *getattr(item, "__dict__", {}).values()  # noqa: B004
        for other in more:
            if id(other) not in seen and len(found) < _MOST_CAPTURED:
                seen.add(id(other))
                found.append(other)
    return found


class Inputs:
    """Copies of the lists and arrays among some values, from before the first call."""

    def __init__(self, values: Iterable[Any]) -> None:
        array: Any = getattr(sys.modules.get("numpy"), "ndarray", list)
        self._copies: list[tuple[Any, Any]] = [
            (value, value.copy())
            for value in values
            if isinstance(value, list | bytearray) or (type(value) is array and value.flags.writeable)
        ]
        self.is_large = any(
            len(copy) > 10_000 or getattr(copy, "nbytes", 0) > 1 << 20
            for _, copy in self._copies
            if getattr(copy, "ndim", 1)
        )

    def restorer(self) -> Callable[[], None] | None:
        """Returns what undoes the changes so far, if there are any. The other copies are freed."""
        changed, self._copies = [(now, then) for now, then in self._copies if _differs(now, then)], []

        def restore() -> None:
            for now, then in changed:
                now[slice(None) if isinstance(now, list | bytearray) else ...] = then

        return restore if changed else None


def _differs(now: Any, then: Any) -> bool:
    if isinstance(now, list):
        return len(now) != len(then) or not all(map(operator.is_, now, then))
    return bool(now != then if isinstance(now, bytearray) else now.tobytes() != then.tobytes())
