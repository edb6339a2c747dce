"""Calls into NumPy, Numba and the standard library, whose effects are inferred instead of followed."""

import inspect
import itertools
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from perflab.races import memory, parfors
from perflab.races.findings import READ, WRITE
from perflab.races.operations import Operations, widened
from perflab.races.sweeps import Operand, Sweep, conflicts

Operands = list[tuple[int, Any]]  # each value with its site


def _words(text: str) -> set[str]:
    return {*text.split()}


_LIBRARIES = _words("builtins numpy numba math cmath operator random heapq functools")
_FOREIGN = "numba.experimental", "numba.stencils", "numba.core.ccallback"
_OPAQUE = _words("carray farray")  # make arrays of any address
_SHAPE_ONLY = _words(
    "len shape size ndim isinstance type empty_like zeros_like ones_like full_like literal_unroll"
)
# These write to their first operand, even if its values stay the same.
_OVERWRITING = _words("fill sort shuffle copyto")
_SCATTERING = _words("put putmask place put_along_axis fill_diagonal setitem")
_MUTATING = _words(
    "append extend insert pop popitem remove clear reverse sort add discard update setdefault shuffle setitem "
    "delitem difference_update intersection_update symmetric_difference_update "
    "heappush heappop heapify heapreplace heappushpop"
)
# Numba replaces these with parallel loops (`swap_functions_map` in `numba.parfors.parfor`).
_REDUCING = _words("sum prod min max amin amax argmin argmax mean var std reduce")


def is_library(function: Any) -> bool:
    if isinstance(function, np.ufunc) or hasattr(function, "ufunc"):
        return True
    subject = getattr(function, "__self__", None)
    if isinstance(subject, memory.CONTAINERS):
        return True
    if inspect.isfunction(function) and function.__module__ in (None, "builtins"):
        return False  # it was made by `exec`
    module = (
        getattr(function, "__module__", None) or type(function if subject is None else subject).__module__
    )
    return (
        module.partition(".")[0].lstrip("_") in _LIBRARIES
        and not module.startswith(_FOREIGN)
        and getattr(function, "__name__", "") not in _OPAQUE
    )


def with_sites(sites: tuple[int, ...], values: Any) -> Operands:
    """`sites` are those of a call. A starred argument stands for any number of values."""
    return [*zip(itertools.chain(sites[2:], itertools.repeat(sites[-1])), values, strict=False)]


def call(tracer: Operations, sites: tuple[int, ...], function: Any, arguments: Any, keywords: Any) -> Any:
    name, subject = getattr(function, "__name__", ""), getattr(function, "__self__", None)
    operands = with_sites(sites, (*arguments, *keywords.values()))
    if isinstance(subject, (np.ndarray, *memory.CONTAINERS, *memory.STATEFUL)):
        operands.insert(0, (sites[1], subject))
    if name in _SHAPE_ONLY:
        for site, value in operands:
            if isinstance(value, memory.CONTAINERS):
                tracer.tested(site, value)
        return function(*arguments, **keywords)
    outputs = [keywords.get("out"), *arguments[_inputs(function) or len(arguments) :]]
    if tracer.frame.parallel.enabled:
        _sweep(tracer, sites[0], function, operands, outputs)
    if not tracer.in_loop:
        return function(*arguments, **keywords)
    if isinstance(subject, Mapping) and name in ("get", "keys"):
        tracer.tested(sites[1], subject)
        tracer.note(sites[1], READ, subject, [memory.item(subject, key) for key in arguments[:1]])
        return function(*arguments, **keywords)
    with noting_changes(tracer, WRITE, operands):
        result = function(*map(widened, arguments), **keywords)
    if not operands:
        return result
    site, first = operands[0]
    if isinstance(first, memory.CONTAINERS) and name in _MUTATING and not _is_numpys(function):
        tracer.note_whole(site, WRITE, first, deep=False)
        operands = (
            operands[1:] if name in ("extend", "update") else []
        )  # the others store what they are given
    elif isinstance(first, np.ndarray) and (name in _SCATTERING or name == "at"):
        tracer.note(site, WRITE, first, _scattered(function, first, arguments, keywords))
        operands = operands[1:]
    elif name in _OVERWRITING and function is not np.sort:
        outputs.append(next((value for _, value in operands if isinstance(value, np.ndarray)), None))
    elif isinstance(result, np.ndarray) and _is_numpys(function) and result is not first:
        outputs.append(result)  # a function gives back the array that it was told to fill
    for site, value in operands:
        if any(value is output for output in outputs):
            tracer.note_whole(site, WRITE, value)
        elif not (isinstance(value, np.ndarray) and _only_views(result, value)):
            tracer.note_whole(site, READ, value)
    return result


def _inputs(function: Any) -> int | None:
    """How many arguments a function takes before those that it fills, if it is known to have such."""
    if builder := getattr(function, "gufunc_builder", None):
        return len(builder.sin)
    return 2 if function is np.dot else getattr(function, "nin", None)


def _is_numpys(function: Any) -> bool:
    module = getattr(function, "__module__", None) or ""
    return isinstance(getattr(function, "__self__", function), np.ndarray | np.ufunc) or module.startswith(
        "numpy"
    )


def _only_views(result: Any, array: Any) -> bool:
    parts = result if isinstance(result, list | tuple) and result else [result]
    return all(memory.is_view(part, array) for part in parts)


def _scattered(function: Any, target: Any, arguments: Any, keywords: Any) -> list[int]:
    """The elements that a function sets. They end up equal in two trial arrays that start out different."""
    if function.__name__ == "at":
        return memory.picked(target, arguments[1])
    trials = np.zeros_like(target), np.ones_like(target)
    for trial in trials:
        function(trial, *arguments[1:], **keywords)
    return list(memory.addresses(target)[trials[0] == trials[1]].tolist())


def _sweep(tracer: Operations, site: int, function: Any, operands: Operands, outputs: list[Any]) -> None:
    """Tells the tracer of the loop that Numba makes of a call in a parallel function."""
    name, at = getattr(function, "__name__", ""), tracer.sites
    arrays = [(s, value) for s, value in operands if isinstance(value, np.ndarray)]
    if hasattr(function, "nin") and not getattr(function, "signature", None):
        written = [(s, value) for s, value in arrays if any(value is output for output in outputs)]
        for target_site, target in written:
            # Such a call is serial. But unlike NumPy, Numba does not copy an operand that overlaps the result.
            reads = [Operand(at[s], READ, value) for s, value in arrays if value is not target]
            sweep = Sweep("", at[site], target.shape, [Operand(at[target_site], WRITE, target), *reads])
            if any(conflicts(sweep, sweep, np.less)):
                tracer.overwrites_input(site)
        for s, value in [] if written else arrays:
            tracer.sweep(parfors.EXPRESSION, s, value.shape, [Operand(at[s], READ, value)])
    elif len(arrays) == 1 and (name == "fill" or name in _REDUCING):
        s, value = arrays[0]
        if len(operands) == 1 or name in ("fill", "reduce"):  # with an axis, it is serial
            verb = WRITE if name == "fill" else READ
            tracer.sweep(parfors.PRANGE, site, value.shape, [Operand(at[s], verb, value)])
    elif name == "dot" and len(arrays) == 3:
        if any(np.shares_memory(arrays[2][1], value) for _, value in arrays[:2]):
            tracer.overwrites_input(site)
    elif name == "dot" and len(arrays) == 2 and arrays[1][1].ndim == 1:
        rows = arrays[0][1]
        reads = [
            Operand(at[s], READ, np.broadcast_to(value, rows.shape), rows.ndim - 1, whole=value)
            for s, value in arrays
        ]
        tracer.sweep(parfors.PRANGE, site, rows.shape[:1], reads)


def stencil(tracer: Operations, sites: tuple[int, ...], function: Any, arguments: Any, keywords: Any) -> Any:
    """A stencil's kernel cannot write, so its loop has a race only if `out` overlaps an input."""
    result = function(*arguments, **keywords)
    reach = [(-min(0, low), max(0, high)) for low, high in function.neighborhood]
    interior = result[tuple(slice(low, n - high) for (low, high), n in zip(reach, result.shape, strict=True))]
    inputs = with_sites(sites, arguments)
    output = sites[-1] if "out" in keywords else sites[0]
    operands = [Operand(tracer.sites[output], WRITE, interior, whole=result)]
    for name, (site, value) in zip(function.kernel_ir.arg_names, inputs, strict=True):
        tracer.note_whole(site, READ, value)
        if not isinstance(value, np.ndarray) or not interior.size:
            continue
        if name in function.options.get("standard_indexing", ()) or value.shape != result.shape:
            blocks = np.broadcast_to(value, interior.shape + value.shape)
        else:
            blocks = np.lib.stride_tricks.sliding_window_view(value, [low + 1 + high for low, high in reach])
        operands.append(Operand(tracer.sites[site], READ, blocks, value.ndim, whole=value))
    tracer.note_whole(output, WRITE, result if "cval" in function.options else interior)
    tracer.sweep(parfors.STENCIL, sites[0], interior.shape, operands)
    return result


@contextmanager
def noting_changes(tracer: Operations, verb: str, operands: Operands) -> Iterator[list[int]]:
    """Notes the elements of the operands that a block changes, and adds them to the list that it gives."""
    arrays = [
        (site, value, value.copy())
        for site, value in operands
        if isinstance(value, np.ndarray) and tracer.in_loop
    ]
    changes: list[int] = []
    yield changes
    for site, array, before in arrays:
        places = memory.changed(array, before)
        tracer.note(site, verb, array, places)
        changes += places
