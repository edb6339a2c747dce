"""What a solver computed beside what it should have, and how the error falls with the resolution."""

from typing import Any

from matplotlib.figure import Figure

from perflab.analysis.tables import StudyTable
from perflab.report import wording
from perflab.report.figures.arrangement import MAX_PANELS, Options
from perflab.report.figures.canvas import COLOURS, MARKERS, caption, notice, panels, wrapped

_CONVERGENCE = "error by resolution"


def figure(table: StudyTable, options: Options) -> Figure:
    errors = {point: row["median"] for point, row in table.by_point("error").items()}
    subjects: dict[str, list[tuple[str, dict[str, Any]]]] = {}
    for point, exhibit in sorted(table.exhibits.items(), key=lambda item: item[1]["resolution"] or 0):
        if exhibit["profiles"]:
            subjects.setdefault(exhibit["subject"], []).append((point, exhibit))
    if not subjects:
        return notice(
            f"{table.name}: no point was validated. For the stencil, choose a case and set `validate: true`."
        )
    # Of each subject, the finest grid.
    curves = {
        f"{found[-1][0]}: {profile['y_label']}": (found[-1][0], profile)
        for found in subjects.values()
        for profile in found[-1][1]["profiles"]
    }
    refined = {
        name: found
        for name, found in subjects.items()
        if len({e["resolution"] for p, e in found if errors.get(p)}) > 1
    }
    result, grid = panels(
        [*[*curves][: MAX_PANELS - 1], *[_CONVERGENCE] * bool(refined)], "", "", width=3.3, height=2.9
    )
    for title in (title for title in grid if title in curves):
        (point, profile), axes = curves[title], grid[title]
        error = f", error {wording.digits(errors[point])}" if point in errors else ""
        axes.plot(*zip(*profile["found"], strict=True), color=COLOURS[0], label=f"computed{error}")
        axes.plot(
            *zip(*profile["expected"], strict=True),
            "o",
            color=COLOURS[1],
            markersize=4,
            fillstyle="none",
            label=f" {profile['source']}",
        )
        axes.set(xlabel=profile["x_label"], ylabel=profile["y_label"])
        axes.set_title(wrapped(point, 42), fontsize=8)
        axes.legend(fontsize=7)
    for number, (name, found) in enumerate([*refined.items()][: len(COLOURS)]):
        axes, points = (
            grid[_CONVERGENCE],
            [(exhibit["resolution"], errors[point]) for point, exhibit in found if errors.get(point)],
        )
        axes.loglog(
            *zip(*points, strict=True), MARKERS[number], color=COLOURS[number], markersize=4, label=f" {name}"
        )
        if not number:
            (coarse, start), fine = points[0], points[-1][0]
            axes.loglog(
                [coarse, fine], [start, start * (coarse / fine) ** 2], ":", color="0.5", label="second order"
            )
        axes.set(xlabel="cells across", ylabel="largest error")
        axes.minorticks_off()
        ticks = sorted({exhibit["resolution"] for found in refined.values() for _, exhibit in found})
        axes.set_xticks(ticks, [*map(str, ticks)])
        axes.yaxis.set_major_formatter("{x:.0e}")
        axes.legend(fontsize=7)
    return caption(result, table, "errors are shares of the flow's speed")
