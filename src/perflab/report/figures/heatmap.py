"""One metric over two axes, with the best of each row marked."""

import math

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from perflab.analysis.tables import Row, StudyTable
from perflab.report import wording
from perflab.report.figures.arrangement import MAX_CATEGORIES, Options
from perflab.report.figures.canvas import caption, label_categories, notice, panels, wrapped
from perflab.study.names import describe

_MAX_PANELS, _MAX_NUMBERED = 6, 20


def figure(table: StudyTable, options: Options) -> Figure:
    metric = options.metric or wording.headline_metric(table) or "wall_time"
    if not (valid := table.valid(metric)):
        return notice(f"{table.name}: {table.absence(metric)}")
    values = {axis: [*dict.fromkeys(row[axis] for row in table.rows)][:MAX_CATEGORIES] for axis in table.axes}
    free = [
        axis
        for axis in sorted(values, key=lambda axis: -len(values[axis]))
        if axis not in (options.x, options.y, *options.panels)
    ]
    x, y = (given or (free.pop(0) if free else None) for given in (options.x, options.y))
    if not x or not y:
        return notice(f"{table.name}: a heatmap needs two axes.")
    sheets: dict[str, list[Row]] = {}
    rest = [axis for axis in table.axes if axis not in (x, y) and len(values[axis]) > 1]
    for row in (row for row in valid if row[x] in values[x] and row[y] in values[y]):
        sheets.setdefault(describe({axis: row[axis] for axis in rest}) if rest else "", []).append(row)
    (divisor, label), lower = wording.axis_label(metric, valid), table.better[metric] == "lower"
    width, height = 1.2 + 0.5 * min(len(values[x]), 24), 1.2 + 0.32 * len(values[y])
    result, grid = panels(
        [*sheets][:_MAX_PANELS], x, y, max(width, 2.6), height, across=max(1, int(11 // width))
    )
    low, high = (pick(row["median"] for row in valid) / divisor for pick in (min, max))
    for title, axes in grid.items():
        cells = np.full((len(values[y]), len(values[x])), math.nan)
        for row in sheets[title]:
            cells[values[y].index(row[y]), values[x].index(row[x])] = row["median"] / divisor
        image = axes.imshow(
            cells,
            cmap="viridis_r" if lower else "viridis",
            vmin=low,
            vmax=high,
            aspect="auto",
            interpolation="nearest",
        )
        for (i, j), value in np.ndenumerate(cells if len(values[x]) <= _MAX_NUMBERED else cells[:0]):
            dark = not math.isnan(value) and (image.norm(value) > 0.45 if lower else image.norm(value) < 0.55)
            axes.text(
                j,
                i,
                "–" if math.isnan(value) else wording.digits(value),
                ha="center",
                va="center",
                fontsize=7,
                color="white" if dark else "black",
            )
        for i, line in enumerate(cells):
            if not np.isnan(line).all():
                best = float(np.nanargmin(line) if lower else np.nanargmax(line))
                axes.add_patch(
                    Rectangle(
                        (best - 0.46, i - 0.44), 0.92, 0.88, fill=False, edgecolor="#D55E00", linewidth=2
                    )
                )
        label_categories(axes, values[x], room=int(11 * width))
        axes.set_yticks(range(len(values[y])), [wrapped(label, 24) for label in values[y]])
        axes.grid(False)
    result.colorbar(image, ax=[*grid.values()], label=label, aspect=12 * result.get_figheight() / 2)
    shown = sum(len(sheets[title]) for title in grid)
    return caption(
        result,
        table,
        f"medians; a frame marks the {'lowest' if lower else 'highest'} of its row, and a dash a point without a value",
        left_out=len(valid) - shown,
    )
