"""Shows the speed and the streamlines of each flow, at the finest resolution that was measured."""

import numpy as np
from matplotlib.figure import Figure

from perflab.analysis.tables import StudyTable
from perflab.report.figures.arrangement import Options
from perflab.report.figures.canvas import NothingToShow, caption, panels

_MAX_PANELS = 6


def figure(table: StudyTable, options: Options) -> Figure:
    by_resolution = sorted(table.inspections.items(), key=lambda item: item[1].resolution or 0)
    finest = {found.subject: (key, found.picture) for key, found in by_resolution if found.picture}
    if not (shown := [*finest.values()][:_MAX_PANELS]):
        raise NothingToShow("No point has a picture of its flow.")
    titles = [table.wall_time(point_id).title for point_id, _ in shown]
    result, grid = panels(titles, "x / width", "y / height", width=3.4, height=2.9)
    for (_, picture), axes in zip(shown, grid, strict=True):
        u, v = np.transpose(picture)
        image = axes.imshow(
            np.hypot(u, v), origin="lower", extent=(0, 1, 0, 1), vmin=0, interpolation="bilinear"
        )
        xs, ys = (np.linspace(0, 1, length) for length in u.shape[::-1])
        look = {"color": "white", "linewidth": 0.5, "density": 0.7, "arrowsize": 0.6}
        axes.streamplot(xs, ys, u / len(xs), v / len(ys), **look)
        axes.set(xlim=(0, 1), ylim=(0, 1))
        axes.grid(False)
        result.colorbar(image, label="|u| / U", shrink=0.8)
    return caption(result, table, "the plane halfway along z")
