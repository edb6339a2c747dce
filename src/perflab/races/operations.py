"""What rewritten code calls for its operators, items and attributes."""

import abc
import operator
import types
from collections.abc import Mapping, MutableSequence
from typing import Any, NamedTuple

import numba
import numpy as np

from perflab.races import compiled, memory, parfors
from perflab.races.findings import READ, REDUCE, WRITE
from perflab.races.sweeps import Operand
from perflab.races.tracer import Tracer

_NUMBERS = int, float, complex, np.number, np.bool_, np.datetime64
_IMMUTABLE = tuple, str, bytes, range, types.GenericAlias, numba.types.Type
_IN_PLACE: dict[str, Any] = {
    "Add": operator.iadd,
    "Sub": operator.isub,
    "Mult": operator.imul,
    "Div": operator.itruediv,
    "FloorDiv": operator.ifloordiv,
    "Mod": operator.imod,
    "Pow": operator.ipow,
    "LShift": operator.ilshift,
    "RShift": operator.irshift,
    "BitOr": operator.ior,
    "BitXor": operator.ixor,
    "BitAnd": operator.iand,
    "MatMult": operator.imatmul,
}


class Method(NamedTuple):
    """A compiled method, with the object that it is called on."""

    function: Any
    subject: Any


def widened(value: Any) -> Any:
    """Numba calculates with 64-bit integers, where NumPy would overflow."""
    return np.int64(value) if isinstance(value, np.integer) and value.itemsize < 8 else value


class Operations(Tracer, abc.ABC):
    keys = np.s_  # gives back what it is indexed with

    @abc.abstractmethod
    def call(self, sites: tuple[int, ...], function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        """`sites` are of the function, of the object that it is a method of, and of each argument."""

    def operand(self, site: int, value: Any) -> Any:
        if isinstance(value, _NUMBERS):
            return widened(value)
        self.note_whole(site, READ, value, deep=not isinstance(value, tuple))
        if isinstance(value, np.ndarray):
            self.sweep(parfors.EXPRESSION, site, value.shape, [Operand(self.sites[site], READ, value)])
        return value

    def searched(self, site: int, value: Any) -> Any:
        """The right side of `in`, which does not look at a dict's values."""
        if isinstance(value, Mapping):
            return self.tested(site, value)
        self.note_whole(site, READ, value, deep=False)
        return value

    def tested(self, site: int, value: Any) -> Any:
        """A value whose truth or length is asked for."""
        if isinstance(value, np.ndarray):
            self.note_whole(site, READ, value)
        elif not isinstance(value, _NUMBERS) and isinstance(value, memory.CONTAINERS):
            self.note(site, READ, value, [memory.item(value)])
        return value

    def iterated(self, site: int, value: Any) -> Any:
        if isinstance(value, np.ndarray | np.flatiter | MutableSequence):
            return self._items(site, value)
        if isinstance(value, memory.STATEFUL):
            self.note_whole(site, WRITE, value)
        return self.tested(site, value)

    def _items(self, site: int, value: Any) -> Any:
        indexed, index = _Items(self, site, site, value), 0
        while index < len(value if isinstance(value, np.ndarray) else self.tested(site, value)):
            yield indexed[index]
            index += 1

    def unpacked(self, site: int, value: Any) -> Any:
        return value if isinstance(value, tuple) else tuple(self.iterated(site, value))

    def updated(self, site: int, source: int, symbol: str, old: Any, value: Any, verb: str = WRITE) -> Any:
        """The result of an operator such as `+=` on a variable."""
        if not isinstance(old, _NUMBERS):
            self.note_whole(site, verb, old, deep=False)
        return self._combined(site, source, symbol, old, value)

    def member_updated(self, members: "_Items | _Attributes", key: Any, symbol: str, value: Any) -> None:
        """Carries out an operator such as `+=` on an item or an attribute."""
        old = members[key]
        if isinstance(members.value, np.ndarray):
            members[key] = self._combined(members.site, members.source, symbol, old, value, members.value)
        elif isinstance(old, np.ndarray | MutableSequence):
            # What is stored back is the object that was there, so only its contents change.
            self.updated(members.site, members.source, symbol, old, value)
        else:
            members[key] = self._combined(members.site, members.source, symbol, old, value)

    def _combined(self, site: int, source: int, symbol: str, old: Any, value: Any, whole: Any = None) -> Any:
        if not isinstance(value, _NUMBERS):
            self.note_whole(source, READ, value, deep=False)
        if isinstance(old, np.ndarray) and isinstance(value, np.ndarray):
            whole = whole if whole is not None and memory.is_view(old, whole) else None
            target = Operand(self.sites[site], WRITE, old, whole=whole)
            self.sweep(parfors.IN_PLACE, site, old.shape, [target, Operand(self.sites[source], READ, value)])
        return _IN_PLACE[symbol](widened(old), widened(value))

    def reduced(self, site: int, source: int, symbol: str, old: Any, value: Any) -> Any:
        if isinstance(old, np.ndarray):
            if np.isfortran(old):
                self.fault(site, "Numba cannot compile a reduction into an array in Fortran order")
            return self.updated(site, source, symbol, old, value, REDUCE)
        result = self.updated(site, source, symbol, old, value)
        return result if isinstance(old, memory.CONTAINERS) else self.rebound(site, result)

    def rebound(self, site: int, value: Any) -> Any:
        """The new value of a variable that a loop sets from its old one."""
        if not isinstance(value, _NUMBERS):
            name = self.sites[site].name
            self.fault(
                site,
                f"{name} is bound anew from its old value; Numba reduces only numbers that way, "
                "and arrays only in place, as with +=",
            )
        return value

    def shared(self, site: int, name: str) -> None:
        if self.in_own_loop:
            self.fault(
                site, f"a closure sets {name} during a parallel loop, and may carry it between iterations"
            )

    def indexed(self, site: int, source: int, value: Any) -> "_Items":
        if not self.in_loop:
            self.count(1)
        return _Items(self, site, source, value)

    def attributes(self, site: int, source: int, value: Any) -> "_Attributes":
        return _Attributes(self, site, source, value)


class _Items:
    """Stands in for a value while one of its items is read or set. `source` is the site of what is assigned."""

    def __init__(self, tracer: Operations, site: int, source: int, value: Any) -> None:
        self._tracer, self.site, self.source, self.value = tracer, site, source, value

    def __getitem__(self, index: Any) -> Any:
        result, array = self.value[index], memory.elements(self.value)
        if isinstance(array, np.ndarray):
            is_view = memory.is_view(memory.elements(result), array)
            if is_view and not isinstance(self.value, np.flatiter):
                return result
            if _is_mask(index, array):
                self._tracer.frame.masked = (
                    result,
                    Operand(self._tracer.sites[self.site], READ, array),
                    index,
                )
        self._note(READ, index)
        return result

    def __setitem__(self, index: Any, item: Any) -> None:
        is_new = isinstance(self.value, Mapping) and index not in self.value
        if isinstance(self.value, np.ndarray):
            self._sweep(index, item)
        self.value[index] = item
        if isinstance(memory.elements(self.value), np.ndarray) and not isinstance(item, _NUMBERS):
            self._tracer.note_whole(self.source, READ, item)
        self._note(WRITE, index, is_new)

    def __delitem__(self, index: Any) -> None:
        del self.value[index]
        self._tracer.note_whole(self.site, WRITE, self.value, deep=False)

    def _sweep(self, index: Any, item: Any) -> None:
        tracer, array = self._tracer, self.value
        if not tracer.frame.parallel.setitem or isinstance(index, _NUMBERS):
            return
        site, source = tracer.sites[self.site], tracer.sites[self.source]
        if _is_mask(index, array):
            operands = [
                Operand(site, WRITE, array, mask=index),
                Operand(site._replace(name="the mask"), READ, index),
            ]
            result, selected, mask = tracer.frame.masked or (None, None, None)
            if item is result and index is mask:
                operands.append(Operand(selected.site, READ, selected.array, mask=index))
            tracer.sweep(parfors.ASSIGNMENT, self.site, array.shape, operands)
        elif memory.is_view(target := array[index], array):
            operands = [Operand(site, WRITE, target, whole=array)]
            if isinstance(item, np.ndarray) and item.ndim == target.ndim:
                operands.append(Operand(source, READ, item))
            tracer.sweep(parfors.ASSIGNMENT, self.site, target.shape, operands)

    def _note(self, verb: str, index: Any, is_new: bool = False) -> None:
        tracer, site, value = self._tracer, self.site, self.value
        if not tracer.in_loop or isinstance(value, _IMMUTABLE):
            return
        if isinstance(array := memory.elements(value), np.ndarray):
            for part in index if isinstance(index, tuple) else (index,):
                if isinstance(part, np.ndarray | MutableSequence):
                    tracer.note_whole(site, READ, part)
            if array.dtype.names and (isinstance(index, str) or isinstance(value, np.void)):
                field = index if isinstance(index, str) else array.dtype.names[index]
                tracer.note_whole(site, verb, array[field])
            else:
                tracer.note(site, verb, array, memory.picked(value, index))
        elif is_new:
            tracer.note(site, WRITE, value, [memory.item(value)])
        elif isinstance(value, MutableSequence) and isinstance(index, slice):
            tracer.note_whole(site, verb, value, deep=False)
        elif isinstance(value, MutableSequence | Mapping):
            key = index if isinstance(value, Mapping) else int(index) % len(value)
            tracer.note(site, READ, value, [memory.item(value)])
            tracer.note(site, verb, value, [memory.item(value, key)])
        elif not hasattr(getattr(value, "_numba_type_", None), "jit_methods"):  # a jitclass's are followed
            tracer.unchecked(site, f"items of a {type(value).__name__} are not followed")


def _is_mask(index: Any, array: Any) -> bool:
    return isinstance(index, np.ndarray) and index.dtype == bool and index.shape == array.shape


class _Attributes:
    """Stands in for a value while one of its attributes is read or set."""

    def __init__(self, tracer: Operations, site: int, source: int, value: Any) -> None:
        self._tracer, self.site, self.source, self.value = tracer, site, source, value

    def __getitem__(self, name: str) -> Any:
        tracer, value = self._tracer, self.value
        if self._is_column(name):
            return _Items(tracer, self.site, self.source, value)[name]
        if self._is_field(name, READ):
            return memory.getter(name)(value)
        if name == "ctypes":
            self._hidden()
        is_instance = isinstance(value, memory.INSTANCES)
        if is_instance and name in getattr(value._numba_type_, "jit_methods", ()):
            return Method(value._numba_type_.jit_methods[name], value)
        if is_instance and name in getattr(value._numba_type_, "jit_props", ()):
            return value._numba_type_.jit_props[name]["get"](value)
        if (is_instance or not hasattr(value, name)) and (template := compiled.member(value, name)):
            method = Method(template._overload_func, value)
            return method if template.is_method else tracer.call((self.site, self.site), method)
        return getattr(value, name)

    def __setitem__(self, name: str, item: Any) -> None:
        if self._is_column(name):
            _Items(self._tracer, self.site, self.source, self.value)[name] = item
        elif self._is_field(name, WRITE):
            memory.setter(name)(self.value, item)
        else:
            if not isinstance(self.value, memory.INSTANCES):  # the properties of a jitclass are followed
                self._hidden()
            setattr(self.value, name, item)

    def _is_column(self, name: str) -> bool:
        return isinstance(self.value, np.ndarray | np.void) and name in (self.value.dtype.names or ())

    def _is_field(self, name: str, verb: str) -> bool:
        """If it is, the access is noted."""
        if found := isinstance(self.value, memory.INSTANCES) and name in memory.fields(self.value):
            self._tracer.note(self.site, verb, self.value, [memory.item(self.value, name)])
        return found

    def _hidden(self) -> None:
        name = self._tracer.sites[self.site].name
        self._tracer.unchecked(self.site, f"what is done through this attribute of {name} cannot be followed")
