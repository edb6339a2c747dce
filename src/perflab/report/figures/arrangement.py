"""Chooses what a figure's x axis, colours, line styles and panels stand for."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from perflab.analysis.tables import Row, StudyTable
from perflab.report.figures.canvas import columns_for
from perflab.study.names import describe

MAX_PANELS, MAX_COLOURS, MAX_STYLES, MAX_CATEGORIES = 12, 8, 4, 40


@dataclass(frozen=True)
class Options:
    """What a study says under `figures:`."""

    kind: str | None = None
    metric: str | None = None
    x: str | None = None
    y: str | None = None
    colour: str | None = None
    panels: Sequence[str] = ()
    log: bool | None = None


@dataclass(frozen=True)
class Arrangement:
    x: str | None
    numeric: bool
    colour: str | None
    style: str | None
    panels: dict[str, list[Row]]  # by title
    values: dict[str, list[str]]  # of each axis, in the order of the grid
    across: int  # panels in a row
    left_out: int  # points for which there is no room


def _is_number(label: str) -> bool:
    try:
        return math.isfinite(float(label))
    except ValueError:
        return False


def arrange(table: StudyTable, rows: list[Row], prefer_x: tuple[str, ...], options: Options) -> Arrangement:
    values = {axis: list(dict.fromkeys(row[axis] for row in rows)) for axis in table.axes}
    varying = [axis for axis in table.axes if len(values[axis]) > 1]
    numeric = {axis for axis in table.axes if all(map(_is_number, values[axis]))}
    free = [axis for axis in varying if axis not in (options.colour, *options.panels)]
    ranked = sorted(free, key=lambda axis: (axis not in prefer_x, axis not in numeric, -len(values[axis])))
    constant = [axis for axis in (*prefer_x, *table.axes) if axis in values and axis not in varying]
    x = options.x or next(iter(ranked or constant), None)
    # What is compared belongs in one panel, and sizes, whose times differ anyway, in panels of their own.
    rest = sorted(
        (a for a in varying if a != x), key=lambda axis: (axis not in table.baseline, axis in numeric)
    )
    choices = [options.colour] if options.colour else [axis for axis in rest if axis not in options.panels]
    colour = next((axis for axis in choices if len(values[axis]) <= MAX_COLOURS), None)
    rest = [axis for axis in rest if axis != colour]
    crowded = math.prod(len(values[axis]) for axis in rest) > MAX_PANELS
    style = next(
        (axis for axis in rest if crowded and axis not in options.panels and len(values[axis]) <= MAX_STYLES),
        None,
    )
    rest = [axis for axis in rest if axis != style]
    if x and x not in numeric:
        values[x] = values[x][:MAX_CATEGORIES]
    shown = set(values[x]) if x else set()
    panels: dict[str, list[Row]] = {}
    for row in rows:
        title = describe({axis: row[axis] for axis in rest}) if rest else ""
        if (title in panels or len(panels) < MAX_PANELS) and (not x or row[x] in shown):
            panels.setdefault(title, []).append(row)
    left_out = len(rows) - sum(map(len, panels.values()))
    across = columns_for(len(panels))
    if (
        len(rest) > 1
        and len(values[rest[-1]]) <= 4
        and len(panels) == math.prod(len(values[a]) for a in rest)
    ):  # a column for each value of the last axis
        across = min(len(panels), len(values[rest[-1]]))
    return Arrangement(x, x in numeric, colour, style, panels, values, across, left_out)
