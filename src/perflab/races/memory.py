"""Names for what code can touch: the address of an array's element, or an item or field of an object."""

import ctypes
import functools
from collections.abc import Hashable, Iterator, Mapping, MutableMapping, MutableSequence, MutableSet
from typing import Any

import numpy as np
from numba.experimental.jitclass import _box, boxing
from numba.experimental.structref import StructRefProxy

CONTAINERS = MutableSequence, MutableMapping, MutableSet
INSTANCES = _box.Box, StructRefProxy  # of a jitclass, and of a structref
STATEFUL = np.random.Generator, Iterator  # each use changes them

getter, setter = functools.cache(boxing._generate_getter), functools.cache(boxing._generate_setter)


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
    if is_view(part := elements(array[index]), array):
        return list(addresses(part).ravel().tolist())
    return list(addresses(array)[index].ravel().tolist())


def is_view(result: Any, array: Any) -> bool:
    return isinstance(result, np.ndarray) and np.may_share_memory(result, array)


def changed(array: Any, before: Any) -> list[int]:
    differs = (array != before) & ((array == array) | (before == before))
    return list(addresses(array)[differs].ravel().tolist())


def elements(value: Any) -> Any:
    """The array behind a flat iterator or a record. Any other value is returned as it is."""
    if isinstance(value, np.flatiter):
        return value.base
    return np.asarray(value) if isinstance(value, np.void) else value


def fields(instance: Any) -> Any:
    kind = instance._numba_type_
    return kind.struct if isinstance(instance, _box.Box) else kind.field_dict


def item(holder: Any, key: Any = None) -> tuple[int, Hashable]:
    """Names an item or a field of an object, or without a key the object's own structure.

    Numba wraps its objects anew each time that Python sees them, so the wrapper's identity will not do.
    """
    if isinstance(holder, _box.Box):
        return ctypes.c_size_t.from_address(id(holder) + _box.box_dataptr_offset).value, key
    if isinstance(holder, StructRefProxy):
        return holder._meminfo.data, key
    if isinstance(holder, np.random.Generator):
        return id(holder.bit_generator), key
    typed = getattr(holder, "_opaque", None)
    return id(holder) if typed is None else typed.data, key


def reachable(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """The arrays and mutable objects that a variable leads to. The items of a container go by its name."""
    value = elements(value)
    if isinstance(value, (np.ndarray, *CONTAINERS, *INSTANCES, *STATEFUL)):
        yield name, value
    if isinstance(value, INSTANCES) and name.count(".") < 3:  # instances can refer to each other in a ring
        parts = [(f"{name}.{field}", getter(field)(value)) for field in fields(value)]
    elif isinstance(value, tuple):
        labels = [f".{field}" for field in getattr(value, "_fields", ())]
        parts = [(name + (labels[k] if labels else f"[{k}]"), part) for k, part in enumerate(value)]
    elif isinstance(value, Mapping | MutableSequence):
        parts = [(name, part) for part in (value.values() if isinstance(value, Mapping) else value)]
    else:
        parts = []
    for label, part in parts:
        yield from reachable(label, part)


def describe(name: str, holder: Any, place: Any) -> str:
    if not isinstance(place, tuple):
        index = ", ".join(map(str, np.argwhere(addresses(holder) == place)[0]))
        return f"{name}[{index}]" if index else name
    if place[1] is None:
        return name
    return f"{name}.{place[1]}" if isinstance(holder, INSTANCES) else f"{name}[{place[1]!r}]"
