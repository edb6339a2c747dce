"""Names for what code can touch: the address of an array's element, or an item of a container."""

from collections.abc import Hashable, MutableMapping, MutableSequence, MutableSet
from typing import Any

import numpy as np

CONTAINERS = MutableSequence, MutableMapping, MutableSet


def start(array: Any) -> int:
    return int(array.__array_interface__["data"][0])


def addresses(array: Any) -> Any:
    """Of each element, in the array's shape."""
    steps = np.ix_(
        *(np.arange(length) * stride for length, stride in zip(array.shape, array.strides, strict=True))
    )
    return np.asarray(sum(steps, start(array)))


def picked(array: Any, index: Any) -> list[int]:
    """The addresses of `array[index]`, for an index that is known to be valid."""
    if isinstance(array, np.flatiter):
        if not isinstance(index, int | np.integer):
            return list(addresses(array.base).flat[index].ravel().tolist())
        array, index = array.base, np.unravel_index(index % array.base.size, array.base.shape)
    parts = index if isinstance(index, tuple) else (index,)
    if len(parts) == array.ndim and all(isinstance(part, int | np.integer) for part in parts):
        return [
            start(array)
            + sum(int(i) % n * s for i, n, s in zip(parts, array.shape, array.strides, strict=True))
        ]
    if is_view(part := array[index], array):
        return list(addresses(part).ravel().tolist())
    return list(addresses(array)[index].ravel().tolist())


def is_view(result: Any, array: Any) -> bool:
    return isinstance(result, np.ndarray) and np.may_share_memory(result, array)


def changed(array: Any, before: Any) -> list[int]:
    differs = (array != before) & ((array == array) | (before == before))
    return list(addresses(array)[differs].ravel().tolist())


def item(container: Any, index: Any = None) -> Hashable:
    """Without an index, the container's own structure. Numba wraps a typed container anew for each look at it."""
    typed = getattr(container, "_opaque", None)
    return id(container) if typed is None else typed.data, index


def describe(name: str, holder: Any, place: Any) -> str:
    if isinstance(place, tuple):
        return name if place[1] is None else f"{name}[{place[1]}]"
    return f"{name}[{', '.join(map(str, np.argwhere(addresses(holder) == place)[0]))}]"
