"""Shows what a solver computed beside what it should have, and how its error falls with the resolution."""

from typing import Any

from matplotlib.figure import Figure

from perflab.analysis.tables import StudyTable
from perflab.report import wording
from perflab.report.figures.arrangement import MAX_PANELS, Options
from perflab.report.figures.canvas import COLOURS, MARKERS, NothingToShow, caption, panels, wrapped
from perflab.study.columns import ERROR


def figure(table: StudyTable, options: Options) -> Figure:
    errors = {row.point_id: row.median for row in table.valid(ERROR)}
    finest: dict[str, str] = {}  # the id of a point, by subject
    by_resolution: dict[str, list[tuple[int, float]]] = {}  # resolutions and errors, by subject
    for point_id, found in sorted(table.inspections.items(), key=lambda item: item[1].resolution or 0):
        if found.profiles:
            finest[found.subject] = point_id
            if found.resolution and errors.get(point_id):
                by_resolution.setdefault(found.subject, []).append((found.resolution, errors[point_id]))
    if not finest:
        raise NothingToShow("No point was validated against a reference profile.")
    curves = [(key, profile) for key in finest.values() for profile in table.inspections[key].profiles]
    curves = curves[: MAX_PANELS - 1]
    refined = {subject: pairs for subject, pairs in by_resolution.items() if pairs[0][0] < pairs[-1][0]}
    titles = [""] * len(curves) + ["error by resolution"] * bool(refined)
    result, grid = panels(titles, "", "", width=3.3, height=2.9)
    for (point_id, profile), axes in zip(curves, grid, strict=False):
        error = f", error {wording.digits(errors[point_id])}" if point_id in errors else ""
        axes.plot(*zip(*profile.found, strict=True), color=COLOURS[0], label=f"computed{error}")
        look = {"color": COLOURS[1], "markersize": 4, "fillstyle": "none"}
        axes.plot(*zip(*profile.expected, strict=True), "o", label=f" {profile.source}", **look)
        axes.set(xlabel=profile.x_label, ylabel=profile.y_label)
        axes.set_title(wrapped(table.wall_time(point_id).title, 42), fontsize=8)
        axes.legend(fontsize=7)
    if refined:
        _convergence(grid[-1], refined)
    return caption(result, table, "errors are shares of the flow's speed")


def _convergence(axes: Any, errors: dict[str, list[tuple[int, float]]]) -> None:
    """Draws each subject's errors by resolution, and the slope of second order through the first subject."""
    for (subject, pairs), marker, colour in zip(errors.items(), MARKERS, COLOURS, strict=False):
        axes.loglog(*zip(*pairs, strict=True), marker, color=colour, markersize=4, label=f" {subject}")
    (coarse, start), *_, (fine, _) = next(iter(errors.values()))
    axes.loglog([coarse, fine], [start, start * (coarse / fine) ** 2], ":", color="0.5", label="second order")
    axes.set(xlabel="cells across", ylabel="largest error")
    axes.minorticks_off()
    ticks = sorted({resolution for pairs in errors.values() for resolution, _ in pairs})
    axes.set_xticks(ticks, [*map(str, ticks)])
    axes.yaxis.set_major_formatter("{x:.0e}")
    axes.legend(fontsize=7)
