"""Pictures of the flows: their speed and their streamlines."""

import numpy as np
from matplotlib.figure import Figure

from perflab.analysis.tables import StudyTable
from perflab.report.figures.arrangement import Options
from perflab.report.figures.canvas import caption, notice, panels

_MAX_PANELS = 6


def figure(table: StudyTable, options: Options) -> Figure:
    pictured = sorted(
        (item for item in table.exhibits.items() if item[1]["picture"]),
        key=lambda item: item[1]["resolution"] or 0,
    )
    finest = dict(
        [*{exhibit["subject"]: (point, exhibit["picture"]) for point, exhibit in pictured}.values()][
            :_MAX_PANELS
        ]
    )
    if not finest:
        return notice(f"{table.name}: no point has a picture of its flow.")
    result, grid = panels([*finest], "x / width", "y / height", width=3.4, height=2.9)
    for point, axes in grid.items():
        u, v = np.transpose(finest[point])
        image = axes.imshow(
            np.hypot(u, v),
            origin="lower",
            extent=(0, 1, 0, 1),
            cmap="viridis",
            vmin=0,
            interpolation="bilinear",
        )
        xs, ys = (np.linspace(0, 1, length) for length in u.shape[::-1])
        axes.streamplot(
            xs, ys, u / len(xs), v / len(ys), color="white", linewidth=0.5, density=0.7, arrowsize=0.6
        )
        axes.set(xlim=(0, 1), ylim=(0, 1))
        axes.grid(False)
        result.colorbar(image, label="|u| / U", shrink=0.8)
    return caption(result, table, "the plane halfway along z")
