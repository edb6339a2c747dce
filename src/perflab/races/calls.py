"""Follows calls into compiled functions, whether they come from plain Python or from rewritten code."""

import inspect
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import numba
import numpy as np
from numba.core.extending import _Intrinsic
from numba.core.registry import CPUDispatcher
from numba.experimental.jitclass.base import JitClassType
from numba.stencils.stencil import StencilFunc

from perflab.races import carried, compiled, library, memory, parfors, ufuncs
from perflab.races.findings import ATOMIC, Site, Unfollowable
from perflab.races.loop import Loop
from perflab.races.operations import Method, Operations
from perflab.races.rewriting import TRACER, rewrite
from perflab.races.sweeps import Frame, parallel_options
from perflab.races.threads import Threads


class Interpreter(Operations):
    def __init__(self, entry: Any) -> None:
        """`entry` is the code of the function that is checked."""
        super().__init__()
        self._entry, self._threads = entry, Threads(self)
        self._rewritten: dict[tuple[Any, ...], Callable[..., Any] | None] = {}
        self._parfors: dict[Any, Any] = {}
        self._native = False  # whether code that is already marked as unchecked is running

    @contextmanager
    def intercepting(self) -> Iterator[None]:
        """Inside, calling a function of Numba's from plain Python runs it here."""
        native = CPUDispatcher.__call__

        def call(dispatcher: Any, /, *arguments: Any, **keywords: Any) -> Any:
            source = _jitclass_member(dispatcher, arguments) or dispatcher
            options = source.targetoptions
            if self._native or _is_machinery(source):
                return native(dispatcher, *arguments, **keywords)
            with self._entered():
                if rewritten := self._rewrite(source.py_func, options):
                    return self._follow(source.py_func, options, rewritten, arguments, keywords)
                # It can matter only in a loop, and only if it is given something that can change.
                if self.in_loop and any(memory.reachable("", (*arguments, *keywords.values()))):
                    self.escaped(f"the source of {source.py_func.__name__} cannot be found")
                return native(dispatcher, *arguments, **keywords)

        with (
            mock.patch.object(CPUDispatcher, "__call__", call),
            ufuncs.watching(self),
            self._threads.watching(),
        ):
            yield

    @contextmanager
    def _entered(self) -> Iterator[None]:
        """Notes an exception as it leaves compiled code, since the program may well catch it."""
        with self._threads.turn():
            try:
                yield
            except Exception as error:
                if self.in_loop or not self.frames:
                    self.stopped(error)
                raise

    def stopped(self, error: BaseException) -> None:
        if getattr(error, "_is_noted", False):
            return
        error._is_noted = True  # type: ignore[attr-defined]
        why = (
            str(error)
            if isinstance(error, Unfollowable)
            else f"it stopped at {type(error).__name__}: {error}"
        )
        if isinstance(error, UnboundLocalError):
            why += "; an iteration cannot use what another one set"
        frames = [*_stack(), *traceback.walk_tb(error.__traceback__)]
        self.findings.add_unchecked(self._innermost(frames), why)

    def escaped(self, why: str) -> None:
        """Marks the place of the current call as unchecked."""
        self.findings.add_unchecked(self._innermost(_stack()), why)

    def _innermost(self, frames: list[tuple[Any, int]]) -> Site:
        """The last line of the checked function, or of rewritten code, in a stack."""
        sites = [
            Site(frame.f_code.co_filename, line)
            for frame, line in frames
            if (TRACER in frame.f_globals and frame.f_globals.get("__package__") != __package__)
            or frame.f_code is self._entry
        ]
        return sites[-1] if sites else Site.of(self._entry)

    def call(self, sites: tuple[int, ...], function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        if isinstance(function, Method):
            return self.call(
                (*sites[:2], *sites[1:]), function.function, function.subject, *arguments, **keywords
            )
        if function is numba.get_thread_id:
            return self.thread_id()
        if any(function is each for each in carried.PARALLEL_RANGES):
            if self.frame.parallel.enabled:
                self.fault(sites[0], f"{function.__name__} is followed only by its name, in a for statement")
            return function(*arguments)
        if function is enumerate or function is zip:
            return function(
                *(self.iterated(*each) for each in library.with_sites(sites, arguments)), **keywords
            )
        if isinstance(function, CPUDispatcher) or TRACER in getattr(function, "__globals__", ()):
            return function(*arguments, **keywords)
        if isinstance(function, _Intrinsic):
            return self._intrinsic(sites, function, arguments)
        if isinstance(function, StencilFunc):
            return library.stencil(self, sites, function, arguments, keywords)
        if isinstance(function, JitClassType) or (
            isinstance(function, type) and issubclass(function, (tuple, *memory.INSTANCES))
        ):
            return function(*arguments, **keywords)
        is_library = function is numba.stencil or library.is_library(function)
        overload = compiled.implementation(function, arguments, keywords, own=is_library)
        if overload and (rewritten := self._rewrite(*overload)):
            return self._follow(*overload, rewritten, arguments, keywords)
        if is_library and not overload:
            return library.call(self, sites, function, arguments, keywords)
        self.fault(sites[0], f"{self.sites[sites[0]].name} cannot be followed")
        with self.natively():
            return function(*arguments, **keywords)

    @contextmanager
    def natively(self) -> Iterator[None]:
        before, self._native = self._native, True
        try:
            yield
        finally:
            self._native = before

    def _is_inlined(self, options: dict[str, Any]) -> bool:
        """Whether a function becomes part of a parallel caller, and is compiled with the caller's options."""
        inline = options.get("inline", "never") != "never"
        return inline and bool(self.frame.parallel.enabled)

    def _rewrite(self, function: Any, options: dict[str, Any]) -> Callable[..., Any] | None:
        if self._is_inlined(options):
            options = {} if self.in_own_loop else self.frame.options
        if (key := (function, str(options.get("parallel")))) not in self._rewritten:
            self._rewritten[key] = rewrite(function, parallel_options(options), self)
        return self._rewritten[key]

    def _follow(
        self, function: Any, options: dict[str, Any], rewritten: Any, arguments: Any, keywords: Any
    ) -> Any:
        if self._is_inlined(options):
            frame = self.frame
        else:
            frame = Frame(function, options, arguments, keywords, self.depth, self._parfors)
        if options.get("nogil") or frame.parallel.enabled:  # Numba releases it around each parallel loop
            self._threads.releases_gil(function)
        self.frames.append(frame)
        try:
            with np.errstate(all="ignore"):
                return rewritten(*arguments, **keywords)
        finally:
            self.frames.pop()

    def kernel_loop(self, kernel: Any, variables: dict[str, Any], calls: list[Any], arguments: Any) -> None:
        """Runs the kernel of a parallel ufunc once for each of `calls`, with the `arguments` for it."""
        site = Site.of(kernel.__code__)
        with self._entered():
            self._threads.releases_gil(kernel)
            if not (rewritten := self._rewrite(kernel, {})):
                raise Unfollowable(f"the source of {kernel.__name__} cannot be found")
            loop = Loop(site, len(calls), variables)
            self.findings.add_loop(site, len(calls))
            self.count(len(calls))
            self.run(loop, calls, lambda call: self._follow(kernel, {}, rewritten, arguments(call), {}))
            self.report(loop)

    def _intrinsic(self, sites: tuple[int, ...], function: Any, arguments: tuple[Any, ...]) -> Any:
        name = self.sites[sites[0]].name
        run, effect = compiled.compile_intrinsic(function, tuple(map(numba.typeof, arguments)))
        if effect == compiled.UNKNOWN:
            self.unchecked(sites[0], f"the intrinsic {name} reads or writes memory")
        if effect != compiled.ATOMIC or not self.in_loop:
            return run(arguments)
        self.before_atomic()
        operands = library.with_sites(sites, arguments)
        with library.noting_changes(self, ATOMIC, operands) as changes:
            result = run(arguments)
        if not changes:  # it added 0, or its comparison failed
            site, array = operands[0]
            if isinstance(array, np.ndarray) and operands[1:] and np.asarray(arguments[1]).dtype.kind in "iu":
                self.note(site, ATOMIC, array, memory.picked(array, arguments[1]))
            else:
                self.fault(sites[0], f"the element that {name} updates cannot be found")
        return result


def _stack() -> list[tuple[Any, int]]:
    return [*traceback.walk_stack(inspect.currentframe())][::-1]


def _jitclass_member(dispatcher: Any, arguments: tuple[Any, ...]) -> Any:
    """The method or property setter behind one of the wrappers through which Python uses a jitclass, or None."""
    code = dispatcher.py_func.__code__
    if code.co_varnames[:1] != ("__numba_self_",):
        return None
    kind, name = arguments[0]._numba_type_, code.co_names[0]
    if code.co_name == "method":
        return kind.jit_methods.get(name)
    return getattr(kind, "jit_props", {}).get(name, {}).get("set") if code.co_name == "mutator" else None


def _is_machinery(dispatcher: Any) -> bool:
    """Whether Numba wrote a function, for its containers and instances, or the checker did, to question it."""
    function = dispatcher.py_func
    return (
        str(function.__module__).startswith("numba.")
        or function.__code__.co_varnames[:1] == ("__numba_self_",)
        or dispatcher._compiler.pipeline_class is parfors.Pipeline
    )
