"""Shows speed-ups beside Amdahl's law and the Universal Scalability Law."""

import numpy as np
from matplotlib.figure import Figure

from perflab.analysis.laws import scaling_groups
from perflab.analysis.tables import StudyTable
from perflab.report import wording
from perflab.report.figures.arrangement import MAX_PANELS, Options
from perflab.report.figures.canvas import COLOURS, NothingToShow, caption, draw_speedups, panels


def figure(table: StudyTable, options: Options) -> Figure:
    groups = scaling_groups(table, metric := options.metric or table.speedup_metric)
    fits = [(group, amdahl, usl) for group in groups for amdahl, usl in [group.laws()] if amdahl]
    if not fits:
        raise NothingToShow("Amdahl's law is fitted from three thread or rank counts, and the USL from four.")
    titles = [group.title for group, _, _ in fits[:MAX_PANELS]]
    result, grid = panels(titles, "threads × ranks", f"speed-up in {wording.metric_name(metric)}", height=3.0)
    for (group, amdahl, usl), axes in zip(fits, grid, strict=False):
        fewest, most = group.rows[0].point_workers, group.rows[-1].point_workers
        label = f"against {wording.spread(group.rows[:1])} on {fewest}"
        draw_speedups(axes, group.rows, "o", "black", label)
        smooth = np.linspace(fewest, most, 200)
        label = f"Amdahl: {amdahl.contention:.1%} serial"
        axes.plot(smooth, [*map(amdahl, smooth)], "--", color=COLOURS[0], label=label)
        if usl:
            label = f"USL: σ {usl.contention:.2g}, κ {usl.coherency:.2g}"
            label += f"; {wording.best_count(usl, most)}" * group.is_precise
            axes.plot(smooth, [*map(usl, smooth)], color=COLOURS[1], label=label)
        axes.plot(smooth, smooth / fewest, ":", color="0.5")
        axes.set_ylim(0, 1.55 * max(row.speedup for row in group.rows))
        axes.legend(loc="upper left", fontsize=7, frameon=True, edgecolor="none")
    notes = (
        "bars are 95% intervals",
        "the dotted line is ideal",
        "" if options.metric else wording.fallback(table),
    )
    return caption(result, table, *notes, left_out=len(fits) - len(grid))
