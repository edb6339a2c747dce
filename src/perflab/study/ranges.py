"""An axis that is given as a range, such as `{from: 64, to: 1024, times: 2}`."""

from collections.abc import Mapping
from decimal import Decimal, InvalidOperation

from perflab.errors import suggest
from perflab.study.values import Plain

MAX_POINTS = 100_000  # of a study, and so of an axis
_KEYS = "from", "to", "step", "times"


def is_range(node: Mapping[str, object]) -> bool:
    """A range in other words is one too, so that it is refused and not taken for two labels."""
    keys = {key.lower() for key in node}
    has_ends = bool(keys & {"from", "start"} and keys & {"to", "stop", "end"})
    return has_ends or bool(keys & {"step", "times"} and keys & {"from", "to", "start", "min"})


def expand_range(node: Mapping[str, object]) -> list[Plain]:
    """Returns the values as if they had been typed. Both ends count, and steps of 0.1 stay exact."""
    for key in (key for key in node if key not in _KEYS):
        raise ValueError(f"a range has no {key}; {suggest(key, _KEYS)}")
    if not {"from", "to"} <= node.keys() or ("step" in node and "times" in node):
        raise ValueError("a range has `from` and `to`, and at most one of `step` and `times`")
    value, end, step, times = (_number(key, node.get(key, "1")) for key in _KEYS)
    step = Decimal(0) if "times" in node else step
    if times <= 0 or (value != end and (value * times + step - value) * (end - value) <= 0):
        raise ValueError(f"the range never gets from {value} to {end}")
    values, low, high = list[Plain](), min(value, end), max(value, end)
    while low <= value <= high and not (values and low == high):
        if len(values) == MAX_POINTS:
            raise ValueError(f"the range has more than the {MAX_POINTS:,} values that a study may have")
        values.append(Plain(f"{value.normalize():f}"))
        value = value * times + step
    return values


def _number(key: str, node: object) -> Decimal:
    try:
        if abs((number := Decimal(str(node))).adjusted()) < 25 and number.is_finite():
            return number
    except InvalidOperation:
        pass
    raise ValueError(f"`{key}` of a range must be a number, not {node!r:.40}")
