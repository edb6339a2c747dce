"""Every sample by its launch, which shows drift, outliers and what differs from process to process."""

import statistics

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from perflab.analysis.tables import StudyTable
from perflab.report import wording
from perflab.report.figures.arrangement import MAX_PANELS, Options
from perflab.report.figures.canvas import COLOURS, caption, notice, panels

_MAX_SAMPLES = 60  # of a launch: its quantiles stand in for more


def figure(table: StudyTable, options: Options) -> Figure:
    metric = options.metric or "wall_time"
    if not (valid := table.valid(metric)):
        return notice(f"{table.name}: {table.absence(metric)}")
    noisiest = sorted(valid, key=lambda row: (row["min"] - row["max"]) / (abs(row["median"]) or 1))[
        :MAX_PANELS
    ]
    rows = {table.point(row): row for row in valid if any(row is other for other in noisiest)}
    launches: dict[str, dict[tuple[int, bool], list[float]]] = {point: {} for point in rows}
    for sample in table.samples([*rows.values()]):
        launch = sample["launch_round"], sample["launch_disturbed"]
        launches[table.point(sample)].setdefault(launch, []).append(sample["sample_value"])
    result, grid = panels([*rows], "launch, in order", "", height=2.1)
    for point, axes in grid.items():
        row, (divisor, label) = rows[point], wording.axis_label(metric, [rows[point]])
        dots, marks = [], {False: list[tuple[int, float]](), True: list[tuple[int, float]]()}
        for place, ((_, disturbed), values) in enumerate(sorted(launches[point].items()), 1):
            count, ordered = min(len(values), _MAX_SAMPLES), sorted(values)
            dots += [
                (place, ordered[k * (len(values) - 1) // (count - 1)] / divisor)
                for k in range(count * (count > 1))
            ]
            marks[disturbed].append((place, statistics.median(values) / divisor))
        if dots:
            axes.plot(*zip(*dots, strict=True), ".", color="0.6", markersize=2, rasterized=True)
        for disturbed, medians in marks.items():
            if medians:
                axes.plot(
                    *zip(*medians, strict=True), "ox"[disturbed], color=COLOURS[disturbed], markersize=4
                )
        axes.axhline(row["median"] / divisor, color=COLOURS[0], linewidth=0.8)
        if row["ci_low"] is not None:
            axes.axhspan(
                row["ci_low"] / divisor, row["ci_high"] / divisor, color=COLOURS[0], alpha=0.12, linewidth=0
            )
        axes.set_ylabel(label.replace("wall time", "time"), fontsize=8)
        axes.ticklabel_format(axis="y", useOffset=False)
        axes.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
    looks = {"sample": (".", "0.6"), "launch median": ("o", COLOURS[0]), "disturbed": ("x", COLOURS[1])}
    handles = [
        Line2D([], [], linestyle="none", marker=marker, color=colour, label=name)
        for name, (marker, colour) in looks.items()
    ]
    result.legend(handles=handles, loc="outside right center")
    which = [f"the {len(rows)} points of {len(valid)} whose launches differ most"] * (len(rows) < len(valid))
    return caption(result, table, "the band is the median's 95% interval", *which)
