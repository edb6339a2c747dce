"""`perflab.time`."""

import functools
import inspect
import io
import os
import pickle
import re
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor
from contextlib import suppress
from pathlib import Path
from typing import Any

from perflab import lab
from perflab.analysis.summary import summarize
from perflab.api.isolation import isolated
from perflab.api.results import Summary
from perflab.errors import LabError
from perflab.lab.timing import Timed, time_plan
from perflab.launch.child import callables
from perflab.launch.child.inputs import captured
from perflab.launch.child.worker import has_numba_team
from perflab.study.config import config_of
from perflab.study.grid import MEANINGFUL

_NAME = "perflab.time"
_LAUNCH_TIME = "5ms"  # many short launches tell more than a few long ones, and copies start quickly
_SECONDS_EACH = 0.4  # after which a point that has had its fewest launches gets no more
# The threads of these libraries would be missed in a copy of the process. OpenMP, BLAS and Arrow start new ones.
_NOT_FORKABLE = re.compile(
    r"/(libtbb|libcuda\.so|libamdhip|libtensorflow|jaxlib/|_?polars\w*/|_?duckdb|grpc/|tokenizers/)"
)
Function = Callable[..., object]


def time(
    *functions: Function | Mapping[str, Function],
    grid: Mapping[str, Any] | None = None,
    check: bool | Mapping[str, Any] = True,
    **sampling: Any,
) -> Summary:
    """Compares callables with the first, in interleaved launches, and returns the summary. It leaves no file.

    A dict gives the callables names. Each gets those values of the `grid` that its parameters name.
    They must return the same, to a relative 1e-6. `check` can be False, or a dict with `rtol` and `atol`.
    The other keywords are those of a study's `sampling`, such as `precision="1%"` or `max_launches=50`.
    """
    if not isinstance(grid or {}, Mapping) or not isinstance(check, bool | Mapping):
        raise LabError(
            f"{_NAME}: `grid` is a dict of axes, and `check` is True, False or a dict of rtol and atol"
        )
    named, objects = _named(functions), dict[object, Any]()
    axes = {name: _axis(name, values, objects) for name, values in (grid or {}).items()}
    _check_parameters(named, axes)
    _prepare_to_copy(named)
    defaults = {"launch_time": _LAUNCH_TIME} | ({} if "min_launches" in sampling else {"max_launches": 100})
    study: dict[str, Any] = {
        "function": {name: callables.target(number) for number, name in enumerate(named)},
        "grid": axes,
        "baseline": {"function": next(iter(named))},
        "sampling": defaults | sampling,
    }
    if check and len(named) > 1:
        study["check"] = {"same_across": "function", "rtol": 1e-6} | (
            dict(check) if check is not True else {}
        )
    plan = lab.plan(config_of({"studies": {"time": study}}, _NAME)[1][0])
    if not sampling.keys() & {"budget", "precision", "max_launches"}:
        plan.method.sampling.budget = _SECONDS_EACH * len(plan.points)
    objects |= {f"f{number}": function for number, function in enumerate(named.values())}
    # A library reads its thread count as it is imported, so other counts need a new process.
    must_be_new = bool(axes.keys() & {"threads", "ranks"})
    import scipy.special  # noqa: F401  # now, so that the copy need not load it too

    with tempfile.TemporaryDirectory(prefix="perflab-") as folder:

        def measure() -> Timed:
            file = Path(folder, "callables")
            if (must_be_new or _cannot_be_copied()) and _write(objects, file, must_be_new):
                os.environ[callables.FILE_VARIABLE] = str(file)
            else:
                callables.held.update(objects)
            return time_plan(plan)

        evidence, units = isolated(measure)
    table = summarize(plan, evidence, units, {}, {})
    for row in (row for row in table.rows() if not row.launches):
        way_out = "; check=False lets the results differ" * (row.status == "wrong" and bool(check))
        warnings.warn(f"{row.title}: {row.status}: {row.reason}{way_out}", RuntimeWarning, stacklevel=2)
    return Summary(table)


def _named(functions: Iterable[Function | Mapping[str, Function]]) -> dict[str, Function]:
    named: dict[str, Function] = {}
    for given in functions:
        inner = given.func if isinstance(given, functools.partial) else given
        own = getattr(inner, "__name__", type(inner).__name__)
        for name, function in given.items() if isinstance(given, Mapping) else [(own, given)]:
            if not callable(function):
                raise LabError(
                    f"{_NAME}: {function!r:.60} is not callable; pass the function, not its result"
                )
            is_taken = str(name) in named or name == "<lambda>"
            named[f"{str(name).strip('<>')} {len(named) + 1}" if is_taken else str(name)] = function
    if not named:
        raise LabError(f"{_NAME}: name at least one callable")
    return named


def _axis(name: str, given: Any, objects: dict[object, Any]) -> object:
    """Returns an axis as a config has it. A value that a config cannot hold gets a label, and goes into `objects`."""
    if name == "function":
        raise LabError(f"{_NAME}: the axis `function` is that of the callables; choose another name")
    if isinstance(given, Mapping) and "from" in given:
        return given
    if isinstance(given, str) or not isinstance(given, Iterable):
        return given if name in MEANINGFUL else _axis(name, [given], objects)
    axis: dict[str, object] = {}
    for label, value in given.items() if isinstance(given, Mapping) else ((None, value) for value in given):
        value = (
            value.item()
            if type(value).__module__ == "numpy" and getattr(value, "shape", None) == ()
            else value
        )
        is_plain = type(value) in (int, bool, str) or (type(value) is float and abs(value) < float("inf"))
        text = getattr(value, "__name__", None) or str(value)
        is_fit = is_plain or (len(text) <= 30 and "\n" not in text)
        label = (
            str(label) if label is not None else text if is_fit else f"{type(value).__name__} {len(axis) + 1}"
        )
        label += f" ({len(axis) + 1})" * (label in axis)
        axis[label] = value if is_plain else f"<{label}>"
        objects |= {} if is_plain else {(name, axis[label]): value}
    return axis


def _check_parameters(named: Mapping[str, Function], axes: Mapping[str, object]) -> None:
    unused = axes.keys() - {*MEANINGFUL}
    for name, function in named.items():
        with suppress(ValueError):  # some built-in functions have no signature
            for parameter in inspect.signature(function).parameters.values():
                unused -= unused if parameter.kind is parameter.VAR_KEYWORD else {parameter.name}
                is_required = (
                    parameter.default is parameter.empty and "variadic" not in parameter.kind.description
                )
                if is_required and parameter.name not in axes:
                    raise LabError(f"{_NAME}: {name} needs {parameter.name}, which is no axis of the grid")
    if unused:
        raise LabError(f"{_NAME}: no callable has a parameter {min(unused)}, which is an axis of the grid")


def _prepare_to_copy(named: Mapping[str, Function]) -> None:
    for name, function in named.items():
        for item in captured(function):
            if (isinstance(item, Executor) or type(item).__module__ == "multiprocessing.pool") and getattr(
                item, "_threads", True
            ):
                raise LabError(
                    f"{_NAME}: {name} uses a pool of the caller's, which a launch cannot reach; "
                    "start the pool in the callable, and return perflab.Case(run) to leave that untimed"
                )
            if isinstance(item, io.IOBase) and not item.closed:
                item.flush()  # or every copy would write what it holds


def _cannot_be_copied() -> bool:
    return has_numba_team() or bool(_NOT_FORKABLE.search(Path("/proc/self/maps").read_text(errors="replace")))


def _write(objects: dict[object, Any], file: Path, is_needed: bool) -> bool:
    """Writes the callables for a new process, and tells whether they could be."""
    import cloudpickle

    try:
        with file.open("wb") as stream:
            pickle.dump([os.path.abspath(folder) for folder in sys.path], stream)
            cloudpickle.dump(objects, stream)
    except (pickle.PicklingError, TypeError, AttributeError, ValueError, RuntimeError) as error:
        if is_needed:
            raise LabError(
                f"{_NAME}: threads and ranks need new processes, but the callables cannot be sent: {error}"
            ) from None
        return False
    return True
