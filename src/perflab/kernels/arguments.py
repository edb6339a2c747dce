"""Checks of what callers pass. Compiled code trusts its arguments, so nothing reaches it unchecked."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from numbers import Real

import numpy as np

from perflab.case import Skip
from perflab.errors import suggest
from perflab.kernels.memory import Array


class Unsuitable(Skip, ValueError):
    """Valid values that do not go together, or with this machine. In a study's grid, such a point is skipped."""


def triple(name: str, value: object) -> tuple[int, int, int]:
    """Three whole numbers from 1."""
    if not isinstance(value, Sequence | np.ndarray) or isinstance(value, str) or len(value) != 3:
        raise ValueError(f"{name} must be three numbers, not {value!r}")
    x, y, z = (whole(f"each of {name}", part) for part in value)
    return x, y, z


def whole(name: str, value: object, least: int = 1) -> int:
    """An integer. 1e6 counts as one."""
    if isinstance(value, bool) or not isinstance(value, Real) or not float(value).is_integer():
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return int(float(value))


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise TypeError(f"{name} must be true or false, not {value!r}")
    return value


@contextmanager
def from_extra(extra: str) -> Iterator[None]:
    """Skips a point whose imports are not installed."""
    try:
        yield
    except ImportError as error:
        raise Unsuitable(f"{error.name} is not installed: it comes with perflab's `{extra}` extra") from None


def one_of(name: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"unknown {name} {value!r}; {suggest(str(value), choices)}")
    return value


def is_cuda(device: object) -> bool:
    return one_of("device", device, ["cpu", "cuda"]) == "cuda"


def array(name: str, value: object, dtype: type, dimensions: int) -> Array:
    """An array of exactly this dtype, made contiguous."""
    if not isinstance(value, np.ndarray) or value.dtype != dtype or hasattr(value, "mask"):
        found = value.dtype if type(value) is np.ndarray else type(value).__name__
        raise TypeError(f"{name} must be a NumPy array of {np.dtype(dtype)}, not {found}")
    if value.ndim != dimensions:
        raise ValueError(f"{name} must have {dimensions} dimension(s), not the shape {value.shape}")
    return np.ascontiguousarray(value)
