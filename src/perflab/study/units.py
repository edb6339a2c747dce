"""What a metric's unit settles: which direction is better, and how the metric should respond to more cores.

A unit that could be read both ways settles nothing, and the study is then asked.
"""

import re

from perflab.declaration import Direction, Ideal

_SHORT_TIME = r"[fpnuµμ]s(ec)?s?|(femto|pico|nano|micro)sec(ond)?s?"
_LONG_TIME = r"h|hrs?|hours?|d|days?"
_TIME = rf"{_SHORT_TIME}|{_LONG_TIME}|m?s|(m|milli)?sec(ond)?s?|mins?|minutes?|cycles?"
_ENERGY = r"[muµμnk]?j|joules?|k?wh"
_WORKER = r"core|cpu|thread|rank|task|proc(ess)?|worker|node|gpu"
_BYTES = r"[kmgt]?i?b|([kmgt]|kilo|mega|giga)?bytes?"
# Rates that are written as one word. FLOPs, with a small s, is a count of operations.
_RATE = r"[kmgtpe]?(flops|lups|flups|ups|iops|mips|teps|bps|pps|hz)|[ftqr]ps|[gt]ops|sypd"
# Things of which more in a second is no gain.
_COST = (
    rf"{_ENERGY}|[$€£]|.*(err|fail|fault|miss|retr|drop|timeout|alloc|colli|switch|interrupt|stall|wakeup).*"
)


def _parts(unit: str) -> list[str]:
    return [part.strip() for part in re.split(r"/|[ _]per[ _]", unit.lower())]


def _is(pattern: str, part: str) -> bool:
    return bool(re.fullmatch(pattern, part))


def seconds_in(unit: str) -> float | None:
    """Returns the length of a unit of time in seconds. Having no unit means seconds."""
    lengths = {
        "ns(ecs?)?|nanosec(ond)?s?": 1e-9,
        "[uµμ]s(ecs?)?|microsec(ond)?s?": 1e-6,
        "ms(ecs?)?|millisec(ond)?s?": 1e-3,
        "|s|sec(ond)?s?": 1.0,
        "min(ute)?s?": 60.0,
        "h|hrs?|hours?": 3600.0,
    }
    return next((seconds for pattern, seconds in lengths.items() if _is(pattern, unit.lower())), None)


def is_time(unit: str) -> bool:
    return _is(_TIME, unit.lower().strip())


def is_speed(unit: str) -> bool:
    """Tells whether a better value in this unit means faster: it is seconds, or something in a second."""
    return unit == "s" or unit.endswith("/s") or _is(_RATE, unit.lower())


def direction(unit: str) -> Direction | None:
    """Returns `lower` for a time or an energy, `higher` for work done in one, and otherwise None."""
    top, *bottom = _parts(unit)
    per_cost = [part for part in bottom if _is(f"{_TIME}|{_ENERGY}|w|watt", part)]
    if _is(_TIME, top) and per_cost:
        # Simulations report simulated time against wall time, in either order: ns/day and hours/ns.
        if _is(_SHORT_TIME, top) and _is(_LONG_TIME, per_cost[0]):
            return "higher"
        return "lower" if _is(_LONG_TIME, top) and _is(_SHORT_TIME, per_cost[0]) else None
    if per_cost:
        return "higher" if len(per_cost) == 1 and not _is(_COST, top) else None
    if _is(_RATE, top):
        return None if "OPs" in unit else "higher"
    return "lower" if _is(f"{_TIME}|{_ENERGY}", top) else None


def ideal(unit: str, scaling: str) -> Ideal | None:
    """Says whether perfect scaling leaves the metric constant, or improves it in proportion to the cores.

    In weak scaling a rate may count cells, which grow with the cores, or steps, which do not. No unit tells.
    """
    if any(_is(_WORKER, part) for part in _parts(unit)[1:]):
        return "constant" if direction(unit) == "higher" else None
    if scaling == "weak":
        return "constant" if is_time(unit) else None
    return None if _is(f"{_BYTES}|{_ENERGY}|w|%", _parts(unit)[-1]) else "proportional"
