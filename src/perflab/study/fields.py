"""The types of a config's values, which take them in the forms that people write."""

import re
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, WithJsonSchema

from perflab.study import ranges
from perflab.study.values import Value

_SECONDS = {"": 1, "ms": 1e-3, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_NUMBER = r"(\d+\.?\d*(?:[eE][-+]?\d+)?|\.\d+)"
_SCALAR = {"type": ["string", "number", "boolean"]}
_VALUE = {"anyOf": [_SCALAR, {"type": "array", "items": _SCALAR}]}
_AXIS = {
    "anyOf": [_SCALAR, {"type": "array", "items": _VALUE}, {"type": "object", "additionalProperties": _VALUE}]
}


def _duration(text: object) -> float:
    part = rf"{_NUMBER} ?(ms|sec|s|min|m|h|d|$) ?"
    if not re.fullmatch(f"(?:{part}){{1,4}}", str(text)[:99]):
        raise ValueError(f"{text} is not a duration such as 500ms, 60s, 10m or 1h30m")
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(part, str(text)))


def _wall_time(text: object) -> float:
    """Reads a job's time limit. A bare number is refused: it means minutes to Slurm, and seconds to perflab."""
    if match := re.fullmatch(r"(?:(\d+)-)?(\d+):(\d\d):(\d\d)", str(text)):
        parts = zip(match.groups(), (86400, 3600, 60, 1), strict=True)
        return float(sum(int(part or 0) * seconds for part, seconds in parts))
    if not str(text)[-1:].isalpha():
        raise ValueError(f"{text} is ambiguous; write a time as 90m, 2h or 01:30:00")
    return _duration(text)


def named_figures(node: object) -> object:
    """Returns the options by figure. A name in a list, or a key with nothing after it, has none."""
    if not isinstance(node, dict):
        return {str(name): {} for name in (node if isinstance(node, list) else [node])}
    return {name: options or {} for name, options in node.items()}


def parse_share(text: object) -> float:
    match = re.fullmatch(rf"{_NUMBER} ?(%?)", str(text))
    if not match or (not match[2] and float(match[1]) > 1):
        raise ValueError(f"{text} is not a share such as 2% or 0.02")
    return float(match[1]) / (100 if match[2] else 1)


def _pattern(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"{text!r} is not a regular expression: {error}") from None
    return text


def _command(node: object) -> object:
    if isinstance(node, dict):
        raise ValueError("YAML reads this as a mapping; put quotes round the command")
    if not all(isinstance(word, str) for word in (node if isinstance(node, list) else [])):
        raise ValueError("a command is text, or a list of words; put quotes round a word that starts with {")
    if not "".join(node if isinstance(node, list | str) else "").strip():
        raise ValueError("the command is empty")
    return node


def _commands(node: object) -> object:
    """A mapping gives commands by their labels. One without values is a placeholder that lacks its quotes."""
    if isinstance(node, dict) and node and all(node.values()):
        return {label: _command(command) for label, command in node.items()}
    return _command(node)


def file_entry(node: object) -> object:
    return {"text": node} if isinstance(node, str) else node


def _axis(node: object) -> list[Value] | str:
    """Returns the values of an axis, or the word `auto` or `all`, which needs a machine to be expanded."""
    if not node:
        raise ValueError("the axis is empty")
    if isinstance(node, dict) and ranges.is_range(node):
        node = ranges.expand_range(node)
    if isinstance(node, dict):
        return [Value.as_typed(value, label) for label, value in node.items()]
    if isinstance(node, str) and node in ("auto", "all"):
        return str(node)
    by_label: dict[str, Value] = {}
    for value in map(Value.as_typed, node if isinstance(node, list) else [node]):
        if by_label.setdefault(value.label, value) != value:
            raise ValueError(f"two different values would both be shown as {value.label}; label them")
    return list(by_label.values())


def _listed(node: object) -> object:
    return node if isinstance(node, list) else [node]


def _loosely(convert: Callable[[object], object], schema: dict[str, Any]) -> tuple[Any, Any]:
    return BeforeValidator(convert), WithJsonSchema(schema)


Word = Annotated[str, WithJsonSchema(_SCALAR)]
Words = Annotated[list[str], *_loosely(_listed, _VALUE)]
Duration = Annotated[float, Field(gt=0, le=1e8), *_loosely(_duration, _SCALAR)]
Share = Annotated[float, *_loosely(parse_share, _SCALAR)]
Pattern = Annotated[str, AfterValidator(_pattern)]
Command = Annotated[str | list[str], *_loosely(_command, _VALUE)]
Commands = Annotated[
    str | list[str] | dict[str, str | list[str]],
    *_loosely(_commands, {"anyOf": [_VALUE, {"type": "object", "additionalProperties": _VALUE}]}),
]
Axis = Annotated[list[Value] | str, PlainValidator(_axis), WithJsonSchema(_AXIS)]
Parameter = Annotated[Value, PlainValidator(lambda node: Value.as_typed(node)), WithJsonSchema(_VALUE)]
_GRID = {"type": "object", "additionalProperties": _AXIS}
Grids = Annotated[
    list[dict[str, Axis]], *_loosely(_listed, {"anyOf": [_GRID, {"type": "array", "items": _GRID}]})
]
ExitCodes = Annotated[
    list[Annotated[int, Field(ge=0, le=255)]], *_loosely(_listed, _VALUE), Field(min_length=1)
]
WallTime = Annotated[float, Field(gt=0, le=1e8), *_loosely(_wall_time, _SCALAR)]
