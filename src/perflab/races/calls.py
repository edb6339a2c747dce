"""Calls: into compiled functions, which are followed, and into libraries, whose effects are inferred."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numba
import numpy as np
from numba.core.extending import _Intrinsic
from numba.core.registry import CPUDispatcher

from perflab.races import compiled, memory
from perflab.races.loop import ATOMIC, READ, WRITE
from perflab.races.rewriting import TRACER, rewrite
from perflab.races.tracer import Tracer, widened

_LIBRARIES = {
    "builtins",
    "numpy",
    "numba",
    "math",
    "cmath",
    "operator",
    "_operator",
    "random",
    "_random",
    "heapq",
    "_heapq",
}
_OPAQUE = {"carray", "farray"}  # make arrays of any address
_SHAPE_ONLY = {
    "len",
    "shape",
    "size",
    "ndim",
    "isinstance",
    "type",
    "empty_like",
    "zeros_like",
    "ones_like",
    "full_like",
}
_OVERWRITING = {"fill", "sort", "shuffle", "copyto"}  # their first operand, even if its values stay the same
_MUTATING = {
    "append",
    "extend",
    "insert",
    "pop",
    "popitem",
    "remove",
    "clear",
    "reverse",
    "sort",
    "add",
    "discard",
}
_MUTATING |= {"update", "setdefault", "heappush", "heappop", "heapify", "heapreplace", "heappushpop"}


class Interpreter(Tracer):
    def __init__(self) -> None:
        super().__init__()
        self._rewritten: dict[tuple[Any, bool], Callable[..., Any]] = {}
        self._parallel, self._native = [False], False

    @contextmanager
    def intercepting(self) -> Iterator[None]:
        """Inside, calling a function of Numba's from plain Python runs it here."""
        native = CPUDispatcher.__call__

        def call(dispatcher: Any, *arguments: Any, **keywords: Any) -> Any:
            if self._native or _library(dispatcher.py_func):
                return native(dispatcher, *arguments, **keywords)
            return self._follow(dispatcher.py_func, dispatcher.targetoptions, arguments, keywords)

        CPUDispatcher.__call__ = call
        try:
            yield
        finally:
            del CPUDispatcher.__call__

    def call(self, sites: tuple[int, ...], function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        """`sites` are of the function, of the object that it is a method of, and of each argument."""
        name = self.sites[sites[0]].name
        if function is numba.get_thread_id:
            return self.thread_id()
        if function is numba.prange:
            self.findings.unchecked[self.sites[sites[0]]] = (
                "prange is followed only by its name, in a for statement"
            )
            return range(*arguments)
        if function in (enumerate, zip):
            return function(*map(self.iterated, _padded(sites[2:]), arguments), **keywords)
        if isinstance(function, CPUDispatcher) or TRACER in getattr(function, "__globals__", ()):
            return function(*arguments, **keywords)
        if isinstance(function, _Intrinsic):
            return self._intrinsic(sites, function, arguments)
        if isinstance(function, type) and issubclass(function, tuple):
            return function(*arguments, **keywords)
        if _library(function):
            return self._library_call(sites, function, arguments, keywords)
        if body := compiled.implementation(function, arguments, keywords):
            return self._follow(body, {}, arguments, keywords)
        self.findings.unchecked.setdefault(self.sites[sites[0]], f"{name} cannot be followed")
        self._native = True
        try:
            return function(*arguments, **keywords)
        finally:
            self._native = False

    def _follow(self, function: Any, options: dict[str, Any], arguments: Any, keywords: Any) -> Any:
        parallel = bool(options.get("parallel")) or (options.get("inline") == "always" and self._parallel[-1])
        if (function, parallel) not in self._rewritten:
            self._rewritten[function, parallel] = rewrite(function, parallel, self)
        self._parallel.append(parallel)
        try:
            with np.errstate(all="ignore"):
                return self._rewritten[function, parallel](*arguments, **keywords)
        finally:
            self._parallel.pop()

    def _intrinsic(self, sites: tuple[int, ...], function: Any, arguments: tuple[Any, ...]) -> Any:
        run, effect = compiled.compile_intrinsic(function, tuple(map(numba.typeof, arguments)))
        if effect == compiled.UNKNOWN:
            self.unchecked(sites[0], f"the intrinsic {self.sites[sites[0]].name} reads or writes memory")
        if effect != compiled.ATOMIC:
            return run(arguments)
        self.before_atomic()
        with self._noting_changes(ATOMIC, list(zip(_padded(sites[2:]), arguments, strict=False))):
            return run(arguments)

    def _library_call(self, sites: tuple[int, ...], function: Any, arguments: Any, keywords: Any) -> Any:
        name, subject = getattr(function, "__name__", ""), getattr(function, "__self__", None)
        if not self.in_loop or name in _SHAPE_ONLY:
            return function(*arguments, **keywords)
        operands = list(zip(_padded(sites[2:]), (*arguments, *keywords.values()), strict=False))
        if isinstance(subject, (np.ndarray, *memory.CONTAINERS)):
            operands.insert(0, (sites[1], subject))
        outputs = [
            keywords.get("out"),
            *arguments[getattr(function, "nin", 2 if name == "dot" else len(arguments)) :],
        ]
        if operands and name in (
            _MUTATING if isinstance(operands[0][1], memory.CONTAINERS) else _OVERWRITING
        ):
            outputs += [operands[0][1]] * (function is not np.sort and not isinstance(function, np.ufunc))
        with self._noting_changes(WRITE, operands):
            result = function(*map(widened, arguments), **keywords)
        for site, value in operands:
            if any(value is output for output in outputs):
                self.note_whole(site, WRITE, value)
            elif not (isinstance(value, np.ndarray) and memory.is_view(result, value)):
                self.note_whole(site, READ, value)
        return result

    @contextmanager
    def _noting_changes(self, verb: str, operands: list[tuple[int, Any]]) -> Iterator[None]:
        arrays = [
            (site, value, value.copy())
            for site, value in operands
            if isinstance(value, np.ndarray) and self.in_loop
        ]
        yield
        for site, array, before in arrays:
            self.note(site, verb, array, memory.changed(array, before))


def _padded(sites: tuple[int, ...]) -> Iterator[int]:
    """A starred argument stands for any number."""
    yield from sites
    while sites:
        yield sites[-1]


def _library(function: Any) -> bool:
    subject = getattr(function, "__self__", None)
    module = (
        getattr(function, "__module__", None) or type(function if subject is None else subject).__module__
    )
    if isinstance(function, np.ufunc) or hasattr(function, "ufunc"):
        return True
    foreign = module.startswith(("numba.experimental", "numba.stencils", "numba.core.ccallback"))
    return (
        module.partition(".")[0] in _LIBRARIES
        and not foreign
        and getattr(function, "__name__", "") not in _OPAQUE
    )
