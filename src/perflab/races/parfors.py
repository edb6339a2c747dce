"""Asks Numba's compiler which statements of a function become parallel loops, and which of those it fuses.

Both depend on what its shape analysis can prove, so they cannot be read from the source. The compiler is
stopped before it generates code, but it still takes a second or more. It is asked only when a verdict
depends on the answer.
"""

import warnings
from typing import Any, NamedTuple

import numba
from numba.core import compiler, compiler_machinery, typed_passes

from perflab.races.findings import Site, Unfollowable

# What a loop was made from. Numba implements reductions, `dot` and `fill` with `prange`.
PRANGE, EXPRESSION, ASSIGNMENT, IN_PLACE, STENCIL = (
    "prange",
    "arrayexpr",
    "setitem",
    "inplace_binop",
    "stencil",
)


class Parfor(NamedTuple):
    kind: str
    file: str
    line: int
    group: int  # loops that are fused share it


def groups(parfors: list[Parfor], kind: str, site: Site) -> set[int]:
    """The loops, after fusion, that run the part of a statement that is of this kind."""
    return {
        parfor.group
        for parfor in parfors
        # A stencil's loop records the place of the kernel, not of the call.
        if parfor.kind == kind
        and (kind == STENCIL or (parfor.file == site.file and parfor.line in site.lines))
    }


def find(function: Any, options: dict[str, Any], arguments: Any, keywords: Any) -> list[Parfor]:
    try:
        with warnings.catch_warnings(action="ignore"):
            numba.jit(pipeline_class=Pipeline, **options)(function)(*arguments, **keywords)
    except _Found as found:
        return found.parfors
    except Exception as error:
        reason = [line for line in str(error).splitlines() if line and not line.startswith("Failed in")]
        raise Unfollowable(f"Numba cannot compile {function.__name__}: {''.join(reason[:1])}") from None
    return []


class _Found(BaseException):
    """Ends the compilation. Numba would catch an ordinary exception and report it as its own."""

    def __init__(self, parfors: list[Parfor]) -> None:
        self.parfors = parfors


@compiler_machinery.register_pass(mutates_CFG=False, analysis_only=True)
class _Report(compiler_machinery.AnalysisPass):  # type: ignore[misc]
    _name = "perflab_report_parfors"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        diagnostics = state.parfor_diagnostics
        into = {part: whole for whole, parts in diagnostics.fusion_info.items() for part in parts}
        parfors = []
        for parfor in diagnostics.initial_parfors:
            group, pattern, place = parfor.id, parfor.patterns[0], parfor.loc
            while group in into:
                group = into[group]
            kind = EXPRESSION if isinstance(pattern, str) else pattern[0]
            if pattern[:2] == (PRANGE, "internal"):
                place = pattern[2][1] or place  # where the NumPy function that has the loop was called
            parfors.append(Parfor(kind, place.filename, place.line, group))
        raise _Found(parfors)


class Pipeline(compiler.CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        passes = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(_Report, typed_passes.ParforPreLoweringPass)
        passes.finalize()
        return [passes]
