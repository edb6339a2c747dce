"""Shows every sample by its launch, which reveals drift, outliers and what differs from process to process."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from perflab.analysis.tables import StudyTable
from perflab.report import wording
from perflab.report.figures.arrangement import MAX_PANELS, Options
from perflab.report.figures.canvas import COLOURS, caption, panels, rows_to_draw

_MAX_SAMPLES = 60  # of a launch; if it has more, so many of its quantiles stand in for them
_LOOKS = {"sample": (".", "0.6"), "launch median": ("o", COLOURS[0]), "disturbed": ("x", COLOURS[1])}


def figure(table: StudyTable, options: Options) -> Figure:
    valid = rows_to_draw(table, metric := options.metric or table.primary)
    by_noise = sorted(valid, key=lambda row: (row.min - row.max) / (abs(row.median) or 1))
    shown = {row.point_id for row in by_noise[:MAX_PANELS]}
    rows = [row for row in valid if row.point_id in shown]
    samples = table.samples[(table.samples["metric"] == metric) & table.samples["point_id"].isin(shown)]
    result, grid = panels([row.title for row in rows], "launch, in order", "", height=2.1)
    for row, axes in zip(rows, grid, strict=True):
        divisor, label = wording.axis_label(table, [row])
        launches = samples[samples["point_id"] == row.point_id].groupby(["launch_round", "launch_disturbed"])
        dots: dict[str, list[tuple[int, float]]] = {name: [] for name in _LOOKS}
        for place, ((_, is_disturbed), launch) in enumerate(launches["sample_value"], 1):
            values = np.sort(launch.to_numpy()) / divisor
            if len(values) > 1:
                picks = np.linspace(0, len(values) - 1, min(len(values), _MAX_SAMPLES)).round().astype(int)
                dots["sample"] += [(place, value) for value in values[picks]]
            dots["disturbed" if is_disturbed else "launch median"].append((place, float(np.median(values))))
        for name, (marker, colour) in _LOOKS.items():
            if dots[name]:
                size = {"markersize": 2, "rasterized": True} if name == "sample" else {"markersize": 4}
                axes.plot(*zip(*dots[name], strict=True), marker, color=colour, **size)
        axes.axhline(row.median / divisor, color=COLOURS[0], linewidth=0.8)
        if not np.isnan(row.ci_low):
            axes.axhspan(
                row.ci_low / divisor, row.ci_high / divisor, color=COLOURS[0], alpha=0.12, linewidth=0
            )
        axes.set_ylabel(label.replace("wall time", "time"), fontsize=8)
        axes.ticklabel_format(axis="y", useOffset=False)
        axes.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
    handles = [Line2D([], [], linestyle="none", marker=m, color=c, label=n) for n, (m, c) in _LOOKS.items()]
    result.legend(handles=handles, loc="outside right center")
    which = f"the {len(rows)} points of {len(valid)} whose launches differ most" * (len(rows) < len(valid))
    return caption(result, table, "the band is the median's 95% interval", which)
