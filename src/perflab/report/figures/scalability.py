"""Speed-ups beside Amdahl's law and the Universal Scalability Law."""

import numpy as np
from matplotlib.figure import Figure

from perflab.analysis import laws
from perflab.analysis.tables import StudyTable
from perflab.report import wording
from perflab.report.figures.arrangement import MAX_PANELS, Options
from perflab.report.figures.canvas import COLOURS, caption, notice, panels


def figure(table: StudyTable, options: Options) -> Figure:
    groups = laws.scaling_groups(table, options.metric or "wall_time")
    fits = {title: both for title, rows in groups.items() if (both := laws.fit_rows(rows))[0]}
    if not fits:
        return notice(
            f"{table.name}: Amdahl's law is fitted from three thread or rank counts, and the USL from four."
        )
    result, grid = panels([*fits][:MAX_PANELS], "threads × ranks", "speed-up", height=3.0)
    for title, axes in grid.items():
        rows, (amdahl, usl) = groups[title], fits[title]
        counts, speedups = [*map(laws.workers, rows)], [row["speedup"] for row in rows]
        axes.plot(
            counts,
            speedups,
            "o",
            color="black",
            markersize=3,
            label=f"against {wording.spread(rows[:1])} on {counts[0]}",
        )
        for count, row in zip(counts, rows, strict=True):
            if row["speedup_low"] is not None:
                axes.vlines(count, row["speedup_low"], row["speedup_high"], color="black", alpha=0.5)
        smooth = np.linspace(counts[0], counts[-1], 200)
        if amdahl:
            axes.plot(
                smooth,
                [*map(amdahl, smooth)],
                "--",
                color=COLOURS[0],
                label=f"Amdahl: {amdahl.contention:.1%} serial",
            )
        if usl:
            label = f"USL: σ {usl.contention:.2g}, κ {usl.coherency:.2g}"
            label += f"; {laws.verdict(usl, counts[-1])}" * laws.is_precise(rows)
            axes.plot(smooth, [*map(usl, smooth)], color=COLOURS[1], label=label)
        axes.plot(smooth, smooth / counts[0], ":", color="0.5")
        axes.set_ylim(0, 1.55 * max(speedups))
        axes.xaxis.get_major_locator().set_params(integer=True)
        axes.legend(loc="upper left", fontsize=7, frameon=True, edgecolor="none")
    return caption(
        result, table, "bars are 95% intervals", "the dotted line is ideal", left_out=len(fits) - len(grid)
    )
