"""Shows where the time of the cores goes at each count, as one stacked bar for each point."""

from matplotlib.figure import Figure
from matplotlib.patches import Patch

from perflab.analysis.tables import StudyTable
from perflab.profiling.profile import BLOCKED, CAUSES, IMBALANCE, INFLATION, MPI, RUNTIME, SERIAL, WORK
from perflab.report.explanation import missing_profiles, short_name
from perflab.report.figures.arrangement import MAX_PANELS, Options, Panel, split_into_panels
from perflab.report.figures.canvas import COLOURS, NothingToShow, caption, label_categories, panels
from perflab.study.names import SCALED

CAUSE_COLOURS = {WORK: "0.85", BLOCKED: "0.45"} | dict(
    zip((IMBALANCE, SERIAL, MPI, RUNTIME, INFLATION), COLOURS, strict=False)
)
_NAMED = 0.05  # the share from which a part of a bar has room for its function's name


def profiled_panels(table: StudyTable) -> list[Panel]:
    """Returns the profiled points, grouped by all but their threads and ranks, with the fewest cores first."""
    rows = [
        row for row in table.valid() if row.point_id in table.losses and table.losses[row.point_id].shares
    ]
    if not rows:
        raise NothingToShow(
            " ".join(missing_profiles(table)) or "No point has a profile. Set `profile: true`."
        )
    others = [axis for axis in table.axes if axis not in SCALED]
    return split_into_panels(sorted(rows, key=lambda row: row.point_workers), others)


def figure(table: StudyTable, options: Options) -> Figure:
    groups, scaled = profiled_panels(table), [axis for axis in SCALED if axis in table.axes]
    shown, causes = groups[:MAX_PANELS], set()
    width = max(3.0, 1.3 * max(len(group.rows) for group in shown))
    titles = [group.title for group in shown]
    result, grid = panels(
        titles, " × ".join(scaled), "% of cores × wall time", width, 3.4, max(1, int(10 // width))
    )
    for group, axes in zip(shown, grid, strict=True):
        for place, row in enumerate(group.rows):
            losses = table.losses[row.point_id]
            parts = [(WORK, "", losses.total(WORK))]
            parts += [share[:3] for share in losses.shares if share.cause != WORK]
            # What costs less than on the fewest cores lies below the axis, so that each bar's parts add up to 100.
            ends = {True: 0.0, False: 0.0}
            for cause, function, share in parts:
                style = {
                    "color": CAUSE_COLOURS[cause],
                    "edgecolor": "white",
                    "linewidth": 0.5 * (abs(share) > 0.01),
                }
                bar = axes.bar(place, 100 * share, 0.9, 100 * ends[share > 0], gid=cause, **style)
                ends[share > 0] += share
                causes.add(cause)
                if abs(share) >= _NAMED:
                    name = short_name(function).rpartition("::")[2]
                    text = f"{name[:15]}{'…' * (len(name) > 15)} {share:.0%}".strip()
                    colour = "black" if cause in (WORK, INFLATION) else "white"
                    axes.bar_label(bar, [text], label_type="center", fontsize=6.5, color=colour)
        label_categories(axes, [" × ".join(row.labels[axis] for axis in scaled) for row in group.rows], 60)
        axes.grid(axis="x", visible=False)
    keys = [Patch(color=CAUSE_COLOURS[cause], label=cause) for cause in reversed(CAUSES) if cause in causes]
    result.legend(handles=keys, loc="outside right center")
    note = "means of the profiled launches; losses.csv has the intervals"
    return caption(result, table, note, left_out=sum(len(group.rows) for group in groups[MAX_PANELS:]))
