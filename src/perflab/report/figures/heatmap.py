"""Shows one metric over two axes, with the best of each row marked."""

import math
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from perflab.analysis.tables import StudyTable
from perflab.report import wording
from perflab.report.figures.arrangement import MAX_CATEGORIES, Options, split_into_panels
from perflab.report.figures.canvas import (
    NothingToShow,
    caption,
    label_categories,
    panels,
    rows_to_draw,
    wrapped,
)

_MAX_PANELS = 6
_MAX_NUMBERED = 20  # columns; with more, the cells have no room for their numbers


def figure(table: StudyTable, options: Options) -> Figure:
    valid = rows_to_draw(table, metric := options.metric or table.primary)
    values = {axis: table.summary[axis].unique().tolist()[:MAX_CATEGORIES] for axis in table.axes}
    free = [axis for axis in table.axes if axis not in (options.x, options.y, *options.panels)]
    free.sort(key=lambda axis: -len(values[axis]))
    x, y = (given or (free.pop(0) if free else None) for given in (options.x, options.y))
    if not x or not y:
        raise NothingToShow("A heatmap needs two axes.")
    rest = [axis for axis in table.axes if axis not in (x, y) and len(values[axis]) > 1]
    fitting = [row for row in valid if row.labels[x] in values[x] and row.labels[y] in values[y]]
    sheets = split_into_panels(fitting, rest)[:_MAX_PANELS]
    (divisor, label), is_lower = wording.axis_label(table, valid), table.quantities[metric].better == "lower"
    width, height = 1.2 + 0.5 * min(len(values[x]), 24), 1.2 + 0.32 * len(values[y])
    titles = [sheet.title for sheet in sheets]
    result, grid = panels(titles, x, y, max(width, 2.6), height, across=max(1, int(11 // width)))
    low, high = (pick(row.median for row in valid) / divisor for pick in (min, max))
    for sheet, axes in zip(sheets, grid, strict=True):
        cells = np.full((len(values[y]), len(values[x])), math.nan)
        for row in sheet.rows:
            cells[values[y].index(row.labels[y]), values[x].index(row.labels[x])] = row.median / divisor
        colours = "viridis_r" if is_lower else "viridis"
        image = axes.imshow(cells, cmap=colours, vmin=low, vmax=high, aspect="auto", interpolation="nearest")
        _annotate(axes, image, cells, is_lower)
        label_categories(axes, values[x], room=int(11 * width))
        axes.set_yticks(range(len(values[y])), [wrapped(label, 24) for label in values[y]])
        axes.grid(False)
    result.colorbar(image, ax=grid, label=label, aspect=12 * result.get_figheight() / 2)
    best = "lowest" if is_lower else "highest"
    note = f"medians; a frame marks the {best} of its row, and a dash a point without a value"
    return caption(result, table, note, left_out=len(valid) - sum(len(sheet.rows) for sheet in sheets))


def _annotate(axes: Any, image: Any, cells: Any, is_lower: bool) -> None:
    """Writes each cell's value into it, and frames the best of each row."""
    for (i, j), value in np.ndenumerate(cells if cells.shape[1] <= _MAX_NUMBERED else cells[:0]):
        text = "–" if math.isnan(value) else wording.digits(value)
        is_dark = not math.isnan(value) and (
            image.norm(value) > 0.45 if is_lower else image.norm(value) < 0.55
        )
        axes.text(j, i, text, ha="center", va="center", fontsize=7, color="white" if is_dark else "black")
    for i, line in enumerate(cells):
        if not np.isnan(line).all():
            corner = float(np.nanargmin(line) if is_lower else np.nanargmax(line)) - 0.46, i - 0.44
            axes.add_patch(Rectangle(corner, 0.92, 0.88, fill=False, edgecolor="#D55E00", linewidth=2))
