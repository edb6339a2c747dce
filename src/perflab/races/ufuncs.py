"""Watches the parallel code that does not start at a call of a `jit` function.

`@vectorize` and `@guvectorize` with `target="parallel"` give plain NumPy ufuncs, whose calls cannot be
intercepted, so a stand-in is handed out when they are defined. Beyond that, every compiled parallel loop starts
its threads through one symbol, `numba_parallel_for`. Watching it shows whatever has escaped the checker.
"""

import copy
import ctypes
import functools
import inspect
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import numba
import numpy as np
from llvmlite import binding
from numba.np.ufunc import parallel

_SYMBOL = "numba_parallel_for"
_LAUNCH = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 5, *[ctypes.c_ssize_t] * 3)
_watchers: list[Any] = []  # the last is the interpreter that is told, or None
_checked = threading.local()  # has `call` while a ufunc runs whose kernel is traced as well


@contextmanager
def watching(interpreter: Any = None) -> Iterator[None]:
    """Only code that is compiled inside can be watched, so the program is loaded inside as well as run."""
    parallel._launch_threads()
    before = binding.address_of_symbol(_SYMBOL)
    binding.add_symbol(_SYMBOL, ctypes.cast(_launcher(), ctypes.c_void_p).value)
    _watchers.append(interpreter)
    try:
        with _standing_in(parallel.ParallelUFuncBuilder), _standing_in(parallel.ParallelGUFuncBuilder):
            yield
    finally:
        _watchers.pop()
        binding.add_symbol(_SYMBOL, before)


@functools.cache  # compiled code keeps its address for good
def _launcher() -> Any:
    launch = _LAUNCH(binding.address_of_symbol(_SYMBOL))

    def watched(*arguments: Any) -> None:
        if not _watchers or not (interpreter := _watchers[-1]) or getattr(_checked, "call", False):
            launch(*arguments)
        else:
            interpreter.escaped("this call ran a parallel loop that cannot be followed")
            with interpreter.natively():
                launch(*arguments)

    return _LAUNCH(watched)


def _standing_in(builder: Any) -> Any:
    build = builder.__mro__[1].build_ufunc
    return mock.patch.object(builder, "build_ufunc", lambda self: _StandIn(build(self), self))


class _StandIn:
    def __init__(self, ufunc: Any, builder: Any) -> None:
        self._ufunc, self._builder = ufunc, builder

    def __getattr__(self, name: str) -> Any:
        return getattr(self._ufunc, name)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        ufunc = self._ufunc
        if (
            not _watchers
            or not _watchers[-1]
            or keywords.keys() - {"out", "axes", "axis", "casting", "dtype"}
        ):
            return ufunc(*arguments, **keywords)
        inputs, out = arguments[: ufunc.nin], keywords.pop("out", None)
        given = [*arguments[ufunc.nin :], *(out if isinstance(out, tuple) else [out] * (out is not None))]
        given += [None] * (ufunc.nout - len(given))
        # A trial on copies lets NumPy check the arguments and allocate the results.
        with mock.patch.object(_checked, "call", True, create=True):
            trial = ufunc(*map(copy.copy, inputs), out=tuple(map(copy.copy, given)), **keywords)
        trials = trial if isinstance(trial, tuple) else (trial,)
        outputs = [np.zeros_like(new) if old is None else old for old, new in zip(given, trials, strict=True)]
        # NumPy copies an input that overlaps an output.
        arrays = [
            np.copy(value)
            if any(np.may_share_memory(value, output) for output in outputs)
            else np.asarray(value)
            for value in inputs
        ]
        self._trace([*arrays, *outputs], keywords)
        for output, result in zip(outputs, trials, strict=True):
            output[...] = result
        results = [new if old is None else old for old, new in zip(given, trials, strict=True)]
        return tuple(results) if isinstance(trial, tuple) else results[0]

    def _trace(self, operands: list[Any], keywords: dict[str, Any]) -> None:
        builder, kernel = self._builder, self._builder.py_func
        cores = [*builder.sin, *builder.sout] if self._ufunc.signature else [()] * len(operands)
        axes = [*keywords.get("axes", [keywords.get("axis")] * len(cores)), *[None] * len(cores)]
        arrays = [
            np.moveaxis(array, axis, range(-len(core), 0)) if core and axis is not None else array
            for array, core, axis in zip(operands, cores, axes, strict=False)
        ]
        splits = [array.ndim - len(core) for array, core in zip(arrays, cores, strict=True)]
        shape = np.broadcast_shapes(
            *(array.shape[:split] for array, split in zip(arrays, splits, strict=True))
        )
        views = []
        for array, split in zip(arrays, splits, strict=True):
            # A kernel sees an operand without core dimensions as an array of one element.
            array = array[..., None] if split == array.ndim else array
            spread = np.broadcast_to(array, shape + array.shape[split:])
            views.append(np.lib.stride_tricks.as_strided(array, spread.shape, spread.strides))
        kinds = builder._sigs[0].args

        def arguments(index: Any) -> list[Any]:
            parts = zip((view[index] for view in views), kinds, strict=False)
            return [part if isinstance(kind, numba.types.Array) else part[0] for part, kind in parts]

        variables = dict(zip(inspect.signature(kernel).parameters, operands, strict=False))
        calls = [index[0] if len(shape) == 1 else index for index in np.ndindex(shape)]
        _watchers[-1].kernel_loop(kernel, variables, calls, arguments)
