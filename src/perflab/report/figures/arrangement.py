"""Chooses what a figure's x axis, colours, line styles and panels stand for."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from perflab.analysis.tables import StudyTable
from perflab.report.figures.canvas import columns_for
from perflab.study.columns import Row
from perflab.study.names import describe

MAX_PANELS, MAX_COLOURS, MAX_STYLES, MAX_CATEGORIES = 12, 8, 4, 40


@dataclass(frozen=True)
class Options:
    """The options that a study gives a figure under `figures:`."""

    kind: str | None = None
    metric: str | None = None
    x: str | None = None
    y: str | None = None
    colour: str | None = None
    panels: Sequence[str] = ()
    log: bool | None = None


@dataclass(frozen=True)
class Panel:
    title: str
    rows: list[Row]


@dataclass(frozen=True)
class Arrangement:
    """The axis of the study that each feature of a figure stands for."""

    x: str | None
    is_numeric: bool  # whether all labels along x are numbers
    colour: str | None
    style: str | None
    panels: list[Panel]
    values: dict[str, list[str]]  # the labels of each axis, in the order of the grid
    across: int  # panels in a row
    left_out: int  # points for which there is no room


def _is_number(label: str) -> bool:
    try:
        return math.isfinite(float(label))
    except ValueError:
        return False


def split_into_panels(rows: list[Row], axes: list[str]) -> list[Panel]:
    """Returns a panel for each combination of labels that the rows have on these axes."""
    groups: dict[tuple[str, ...], list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(row.labels[axis] for axis in axes), []).append(row)
    titles = (describe(dict(zip(axes, labels, strict=True))) if axes else "" for labels in groups)
    return [*map(Panel, titles, groups.values())]


def arrange(table: StudyTable, rows: list[Row], prefer_x: tuple[str, ...], options: Options) -> Arrangement:
    """Follows the options, and chooses what they leave open as docs/figures.md describes."""
    values = {axis: list(dict.fromkeys(row.labels[axis] for row in rows)) for axis in table.axes}
    varying = [axis for axis in table.axes if len(values[axis]) > 1]
    numeric = {axis for axis in table.axes if all(map(_is_number, values[axis]))}
    free = [axis for axis in varying if axis not in (options.colour, *options.panels)]
    ranked = sorted(free, key=lambda axis: (axis not in prefer_x, axis not in numeric, -len(values[axis])))
    constant = [axis for axis in (*prefer_x, *table.axes) if axis in values and axis not in varying]
    x = options.x or next(iter(ranked or constant), None)
    # What is compared belongs in one panel, and sizes, whose times differ anyway, in panels of their own.
    rest = [axis for axis in varying if axis != x]
    rest.sort(key=lambda axis: (axis not in table.baseline, axis in numeric))
    choices = [options.colour] if options.colour else [axis for axis in rest if axis not in options.panels]
    colour = next((axis for axis in choices if len(values[axis]) <= MAX_COLOURS), None)
    rest = [axis for axis in rest if axis != colour]
    crowded = math.prod(len(values[axis]) for axis in rest) > MAX_PANELS
    few = (axis for axis in rest if axis not in options.panels and len(values[axis]) <= MAX_STYLES)
    style = next(few, None) if crowded else None
    rest = [axis for axis in rest if axis != style]
    if x and x not in numeric:
        values[x] = values[x][:MAX_CATEGORIES]
    shown = set(values[x]) if x else set()
    panels = split_into_panels([row for row in rows if not x or row.labels[x] in shown], rest)[:MAX_PANELS]
    left_out = len(rows) - sum(len(panel.rows) for panel in panels)
    across, is_complete = columns_for(len(panels)), len(panels) == math.prod(len(values[a]) for a in rest)
    if (
        len(rest) > 1 and len(values[rest[-1]]) <= 4 and is_complete
    ):  # each value of the last axis gets a column
        across = min(len(panels), len(values[rest[-1]]))
    return Arrangement(x, x in numeric, colour, style, panels, values, across, left_out)
