"""Takes an answer apart into its structure and its numbers, so that two can be compared within a tolerance.

Lists, tuples and arrays of the same shape have the same structure. NumPy and pandas are used only if the
workload has loaded them, because importing them would start threads in the middle of a launch.
"""

import array
import cmath
import hashlib
import math
import numbers
import re
import sys
from collections import deque
from collections.abc import Iterator, Mapping, Set
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Any

from perflab.files import replacing
from perflab.store.answer import Answer

MAX_TEXT = 2000  # characters of an answer that are kept for reading
_MAX_INLINE = 4096  # bytes of numbers that a launch's line holds; more go into a file beside it
_SEPARATORS = re.compile(r"[\s,;()\[\]{}]+")
# The exponent has two digits at most unless it has a sign, so that a hash such as 12e45678 stays text.
_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)([ed]([-+]\d{1,3}|\d{1,2}))?|inf(inity)?|nan)", re.IGNORECASE)


class _Mark(bytes):
    """A piece of structure among the values that wait to be visited."""


class Parts:
    def __init__(self, value: object) -> None:
        """A string is taken as printed output, whose words are numbers or text. Nested strings are only text."""
        self._structure, self._rounded_off = hashlib.sha256(), hashlib.sha256()
        self._blocks: list[Any] = [array.array("d")]  # runs of single numbers, and NumPy's arrays
        self._is_complex = self._has_no_value = False
        self.size = 0
        if isinstance(value, str):
            value = [_word(word) for word in _SEPARATORS.split(value) if word]
        self._walk(value)

    def _walk(self, root: object) -> None:
        """Keeps a stack of its own, so that no nesting is too deep."""
        stack: list[tuple[object, Iterator[object]]] = [(None, iter([root]))]
        depths: dict[int, int] = {}  # of the containers that are open, which a cycle leads back to
        while stack:
            for value in stack[-1][1]:
                if id(value) in depths:
                    self._structure.update(b"^%d" % depths[id(value)])
                elif (inside := self._visit(value)) is not None:
                    depths[id(value)] = len(stack)
                    stack.append((value, iter(inside)))
                    break
            else:
                depths.pop(id(stack.pop()[0]), None)

    def _visit(self, value: Any) -> Any:
        """Takes in a single value and returns None, or returns what a container holds."""
        numpy = sys.modules.get("numpy")
        self.size += 1
        if isinstance(value, _Mark):
            self._structure.update(value)
        elif isinstance(value, float | int | numbers.Number):
            self._number(value)
        elif value is None or isinstance(value, str | bytes | bytearray):
            self._structure.update(ascii(bytes(value) if isinstance(value, bytearray) else value).encode())
            self.size += len(value or "") // 8
        elif isinstance(value, list | tuple | deque | range | array.array):
            self._structure.update(b"[%d" % len(value))
            return value
        elif numpy and type(value) is numpy.ndarray and value.dtype.kind in "biufc":
            self._array(value)
        else:
            return _contents(value)
        return None

    def _number(self, value: Any) -> None:
        if hasattr(value, "item"):  # one of NumPy's
            return self._array(sys.modules["numpy"].asarray(value))
        self._structure.update(b"#")
        if isinstance(value, complex):
            self._is_complex, self._has_no_value = True, self._has_no_value or cmath.isnan(value)
            self._blocks += [[value], array.array("d")]
            return None
        near = float(value) if isinstance(value, float | Decimal) or value == int(value) < 2**53 else None
        near = float(Decimal(value.numerator) / value.denominator) if near is None else near
        self._has_no_value |= math.isnan(near)
        self._blocks[-1].append(near)
        if not isinstance(value, float) and value != near and Decimal(repr(near)) != value:
            self._keep_digits(value, near)
        return None

    def _keep_digits(self, value: Any, near: float) -> None:
        """A 64-bit checksum has more digits than a double, and no tolerance reaches past the largest double."""
        if not math.isnan(near):
            digits = "{:x}/{:x} ".format(*value.as_integer_ratio()).encode()
            (self._rounded_off if math.isfinite(near) else self._structure).update(digits)

    def _array(self, values: Any) -> None:
        numpy = sys.modules["numpy"]
        shape = b"#"
        for length in reversed(values.shape):
            shape = b"[%d" % length + shape * length
        self._structure.update(shape)
        self._is_complex |= values.dtype.kind == "c"
        self._has_no_value |= (
            values.dtype.kind in "fc" and values.size > 0 and bool(numpy.isnan(values).all())
        )
        if values.dtype.kind in "iu" and values.itemsize == 8:
            for large in values[(values > 2**53) | (values < -(2**53))].tolist():
                if large != float(large) and Decimal(repr(float(large))) != large:
                    self._keep_digits(large, float(large))
        self._blocks += [values, array.array("d")]
        self.size += values.size

    def _doubles(self) -> Iterator[bytes]:
        """Yields the numbers in order, with one spelling for zero and one for NaN."""
        for block in self._blocks:
            if isinstance(block, array.array | list):
                parts = [part for z in block for part in (z.real, z.imag)] if self._is_complex else block
                yield array.array("d", (x + 0.0 if x == x else math.nan for x in parts)).tobytes()
                continue
            for start in range(0, block.size, 1 << 20):
                piece = block.flat[start : start + (1 << 20)].astype(complex if self._is_complex else float)
                doubles = piece.view(float) + 0.0
                doubles[doubles != doubles] = math.nan
                yield doubles.tobytes()

    def answer(self, text: str, folder: Path | None = None) -> Answer:
        """Many numbers are written to a file in the folder, once for all launches that agree exactly."""
        structure = "nan" if self._has_no_value else self._structure.hexdigest()[:16]
        whole, length = hashlib.sha256(structure.encode() + self._rounded_off.digest()), 0
        for piece in self._doubles():
            whole.update(piece)
            length += len(piece)
        exact = whole.hexdigest()[:32]
        if folder is None or length <= _MAX_INLINE:
            return Answer(text, structure, exact, b"".join(self._doubles()).hex(), self._is_complex)
        if not (folder / exact).exists():
            with replacing(folder / exact) as scratch, scratch.open("wb") as stream:
                stream.writelines(self._doubles())
        return Answer(text, structure, exact, None, self._is_complex)


def _word(word: str) -> object:
    try:
        return Decimal(word.lower().replace("d", "e")) if _NUMBER.fullmatch(word) else word
    except InvalidOperation:
        return word


def _contents(value: Any) -> list[object]:
    """Returns the values that make up anything other than a number, a text, a sequence or a plain array."""
    numpy, pandas, sparse = (sys.modules.get(name) for name in ("numpy", "pandas", "scipy.sparse"))
    if isinstance(value, Mapping):
        return [_Mark(b"{"), [(key, value[key]) for key in sorted(value, key=_rank)]]
    if isinstance(value, Set):
        return [_Mark(b"{}"), sorted(value, key=_rank)]
    if pandas and isinstance(value, pandas.DataFrame):
        return [_Mark(b"table"), value.columns, value.index, [column.array for _, column in value.items()]]
    if pandas and isinstance(value, pandas.Series):
        return [_Mark(b"series"), value.index, value.array]
    if pandas and isinstance(value, pandas.Index | pandas.api.extensions.ExtensionArray):
        missing = pandas.isna(cells := value.to_flat_index().array if hasattr(value, "levels") else value)
        return [_Mark(missing.tobytes()), cells[~missing].to_numpy()]
    if sparse and sparse.issparse(value):
        rows = sparse.csr_array(value, copy=True)
        rows.sum_duplicates()
        rows.eliminate_zeros()
        places = b"".join(part.astype("int64").tobytes() for part in (rows.indptr, rows.indices))
        return [_Mark(repr(rows.shape).encode() + places), rows.data]
    if numpy and isinstance(value, numpy.ma.MaskedArray):
        return [_Mark(numpy.ma.getmaskarray(value).tobytes()), value.filled(0)]
    if hasattr(value, "detach") and hasattr(value, "cpu"):  # PyTorch, which has types that NumPy lacks
        tensor = value.detach().cpu()
        return [(tensor.double() if tensor.is_floating_point() else tensor).numpy()]
    if hasattr(value, "__cuda_array_interface__"):  # Numba or CuPy
        return [value.copy_to_host() if hasattr(value, "copy_to_host") else value.get()]
    if numpy and hasattr(value, "__array__") and not isinstance(value, type):
        plain = numpy.asarray(value)
        return [
            plain
            if plain.dtype.kind in "biufc"
            else plain.astype(str).tolist()
            if plain.dtype.kind in "mM"
            else plain.tolist()
        ]
    return _state(value)


def _rank(key: object) -> tuple[object, ...]:
    """Orders the keys of any mapping in the same way in every process."""
    if isinstance(key, str):
        return 0, key
    return (1, key) if isinstance(key, numbers.Real) else (2, Parts(key).answer("").exact)


def _state(value: Any) -> list[object]:
    """Any other object is what pickling it would save."""
    if hasattr(value, "__qualname__"):
        return [value.__qualname__]
    try:
        saved = value.__reduce_ex__(4)
    except TypeError:
        raise TypeError(f"its result holds a {type(value).__name__}, which has no value to check") from None
    if isinstance(saved, str):
        return [saved]
    return [type(value).__qualname__, *saved[1:3], *(list(items or ()) for items in saved[3:5])]


def answer_of(result: Any, folder: Path | None) -> Answer:
    """Returns the answer that a function returned, or that a regex found."""
    if result is None or isinstance(result, bool | int | float | str) or getattr(result, "shape", None) == ():
        result = result.item() if hasattr(result, "item") else result
        if not isinstance(result, int) or result.bit_length() < MAX_TEXT:
            result = str(result).lower() if isinstance(result, bool) else str(result)
            return Answer(result) if len(result) <= MAX_TEXT else Parts(result).answer("a long text", folder)
    parts = Parts(result)
    is_small = parts.size < MAX_TEXT // 10 and not isinstance(result, int)
    text = str(result.tolist() if hasattr(result, "tolist") else result) if is_small else ""
    return parts.answer(text if 0 < len(text) <= MAX_TEXT else f"a large {type(result).__name__}", folder)
