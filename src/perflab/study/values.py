"""A value has two faces: the text that was typed, for commands and tables, and its YAML 1.2 type."""

import re
from dataclasses import dataclass
from typing import Any

Text = str | list[str]
_NULL = "", "~", "null", "Null", "NULL"
_BOOLEANS = {"true": True, "True": True, "TRUE": True, "false": False, "False": False, "FALSE": False}
_INTEGER = re.compile(r"[-+]?[0-9]{1,300}")
_PREFIXED = re.compile(r"0o[0-7]{1,300}|0x[0-9a-fA-F]{1,200}")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_SPECIAL = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")


class Plain(str):
    """A scalar that was typed without quotes, and so may be a number, a boolean or null."""


def typed(scalar: str) -> Any:
    """By YAML 1.2's core schema: `010` is 10, `1e6` is a float and `no` is a string."""
    if isinstance(scalar, Plain):
        if scalar in _NULL or scalar in _BOOLEANS:
            return _BOOLEANS.get(scalar)
        if _INTEGER.fullmatch(scalar):
            return int(scalar)
        if _PREFIXED.fullmatch(scalar):
            return int(scalar, 0)
        if _FLOAT.fullmatch(scalar):
            return float(scalar)
        if _SPECIAL.fullmatch(scalar):
            return float(scalar.replace(".", ""))
    return str(scalar)


@dataclass(frozen=True, slots=True)
class Value:
    label: str  # what tables show
    text: Text
    typed: Any

    @staticmethod
    def as_typed(node: object, label: str | None = None) -> "Value":
        """From a scalar, or a list of scalars, of a document."""
        items: list[Any] = node if isinstance(node, list) else [node]
        if not all(isinstance(item, str) for item in items):
            raise ValueError("a value is a scalar or a list of scalars")
        if any(isinstance(item, Plain) and not item for item in items):
            raise ValueError("a value is missing; write '' for empty text")
        texts, values = [str(item) for item in items], [typed(item) for item in items]
        label = " ".join(texts) if label is None else str(label)
        return Value(label, texts, values) if isinstance(node, list) else Value(label, texts[0], values[0])

    @staticmethod
    def computed(value: Any) -> "Value":
        if isinstance(value, list | tuple):
            texts = [_spell(item) for item in value]
            return Value(" ".join(texts), texts, list(value))
        return Value(_spell(value), _spell(value), value)


def _spell(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))  # 1e6 // 4 is a float, but is meant for a program that reads an integer
    return str(value)
