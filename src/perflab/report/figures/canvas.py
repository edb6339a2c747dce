"""What all figures share: their style, their colours, and how they are saved."""

import math
import textwrap
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from perflab.analysis.tables import StudyTable
from perflab.errors import suggest
from perflab.files import replacing
from perflab.study.columns import Row

# These are Okabe and Ito's colours, with grey in place of yellow.
COLOURS = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999"
MARKERS = "osD^v<>P"
_STYLE: Any = {
    "figure.dpi": 150,
    "font.size": 9,
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.alpha": 0.25,
    "legend.frameon": False,
    "svg.hashsalt": "perflab",
}


class NothingToShow(Exception):
    """Raised in place of making a figure that would be empty. The message says why."""


def rows_to_draw(table: StudyTable, metric: str) -> list[Row]:
    """Returns the valid rows of a metric, or raises NothingToShow."""
    if rows := table.valid(metric):
        return rows
    if not table.valid():
        raise NothingToShow("No point has a valid measurement.")
    raise NothingToShow(f"No point has the metric {metric}; {suggest(metric, table.metrics)}")


@contextmanager
def canvas(paths: list[Path]) -> Iterator[Callable[[Figure], None]]:
    """Sets the style for a figure that is made inside the block, and gives a function that saves it to all paths."""

    def save(figure: Figure) -> None:
        # With a layout engine in place, Matplotlib would lay the figure out and draw it twice for each file.
        if engine := figure.get_layout_engine():
            engine.execute(figure)
            figure.set_layout_engine(None)
        for path in paths:
            with replacing(path) as scratch:
                figure.savefig(
                    scratch, dpi=figure.dpi, metadata={"Date": None} if path.suffix == ".svg" else None
                )

    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield save


def notice(text: str) -> Figure:
    """Returns a figure that holds only this text."""
    figure = Figure(figsize=(5.5, 1))
    figure.text(0.5, 0.5, textwrap.fill(text, 70), ha="center", va="center")
    return figure


def columns_for(count: int) -> int:
    """Returns how many of so many panels go side by side."""
    return count if count <= 3 else min(4, math.ceil(math.sqrt(count)))


def panels(
    titles: list[str],
    x_label: str,
    y_label: str,
    width: float = 3.0,
    height: float = 2.6,
    across: int | None = None,
) -> tuple[Figure, list[Any]]:
    """Returns a figure and its axes, one for each title. The width and height are those of one panel, in inches."""
    if not titles:
        raise NothingToShow("No point has a valid measurement.")
    across = min(across or columns_for(len(titles)), len(titles))
    down = math.ceil(len(titles) / across)
    figure, grid = Figure(figsize=(2.2 + across * width, 1.0 + down * height), layout="constrained"), []
    for place, title in enumerate(titles):
        grid.append(axes := figure.add_subplot(down, across, place + 1))
        axes.set_title(wrapped(title, int(13 * width)), fontsize=9)
        axes.set_xlabel(x_label * (place + across >= len(titles)))
        axes.set_ylabel(wrapped(y_label, int(15 * height)) * (place % across == 0))
    return figure, grid


def label_categories(axes: Any, labels: list[str], room: int = 32) -> None:
    """Labels the x axis, at a slant if the labels have more characters than there is room for."""
    is_crowded = len(labels) * (1 + max(map(len, labels))) > room
    slanted = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    axes.set_xticks(range(len(labels)), [wrapped(label or "–", 24) for label in labels], **slanted)


def draw_speedups(axes: Any, rows: list[Row], style: str, colour: str, label: str = "") -> None:
    """Draws the rows' speed-ups and their intervals over their threads times ranks."""
    counts = [row.point_workers for row in rows]
    axes.plot(counts, [row.speedup for row in rows], style, color=colour, markersize=3, label=label)
    lows, highs = [row.speedup_low for row in rows], [row.speedup_high for row in rows]
    axes.vlines(counts, lows, highs, color=colour, alpha=0.6)
    axes.xaxis.get_major_locator().set_params(integer=True)


def caption(figure: Figure, table: StudyTable, *notes: str, left_out: int = 0) -> Figure:
    """Gives a figure the study's name as its title, and the notes and the hardware as its caption."""
    models = dict.fromkeys(machine["model"] for machine in table.machines)
    gpus = dict.fromkeys(gpu["name"] for gpu in table.machines[0].get("gpu_details", ()))
    text = "; ".join(filter(None, [*notes, f"{left_out} not shown" * bool(left_out), *models, *gpus]))
    figure.suptitle(table.name, fontweight="bold")
    figure.supxlabel(textwrap.fill(text, int(17 * figure.get_figwidth())), fontsize=7, color="0.35")
    return figure


def wrapped(text: str, width: int) -> str:
    """Breaks a text into three lines at most."""
    return "\n".join(textwrap.wrap(text, width, max_lines=3, placeholder="…"))
