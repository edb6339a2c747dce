"""Finds the declarations of kernels, without importing Numba or NumPy.

The built-in ones lie here and not in their kernels' packages, because importing one of those loads the compiler.
Other packages add theirs through entry points, which are read only when a name is not built in.
"""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

from perflab.declaration import Kernel
from perflab.errors import LabError, suggest
from perflab.kernels.declarations import histogram, stencil, triad

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

ENTRY_POINT_GROUP = "perflab.kernels"
BUILT_IN = {kernel.name: kernel for kernel in (histogram.KERNEL, stencil.KERNEL, triad.KERNEL)}


@functools.cache
def find_kernel(name: str) -> Kernel:
    """Returns the declaration of the built-in or installed kernel of this name."""
    if name in BUILT_IN:
        return BUILT_IN[name]
    entries = _entry_points()
    if name not in entries:
        raise LabError(f"there is no kernel {name}; {suggest(name, {*BUILT_IN, *entries})}")
    source = f"the entry point `{name} = {entries[name].value}`"
    try:
        kernel = entries[name].load()
    except Exception as error:
        raise LabError(f"{source} cannot be loaded: {error}") from None
    if not isinstance(kernel, Kernel) or kernel.name != name:
        raise LabError(f"{source} must be a perflab.Kernel whose name is {name}")
    return kernel


def bandwidth_kernel() -> Kernel:
    """Returns the kernel that calibrates a machine. Its `bandwidth_metric` is in bytes per second."""
    return next(kernel for kernel in BUILT_IN.values() if kernel.bandwidth_metric)


def sizing_rules(with_installed: bool) -> dict[str, Callable[..., object]]:
    """Returns the kernels' functions for expressions, by name. A built-in one wins over an installed one."""
    names = [*(_entry_points() if with_installed else ()), *BUILT_IN]
    return {rule.__name__: rule for name in names for rule in find_kernel(name).sizing}


def _entry_points() -> "dict[str, EntryPoint]":
    from importlib.metadata import entry_points

    return {entry.name: entry for entry in entry_points(group=ENTRY_POINT_GROUP)}
