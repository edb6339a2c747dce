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

from perflab.analysis.tables import NOTICE, StudyTable
from perflab.files import replacing

# Okabe and Ito's, with grey for yellow.
COLOURS = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999"
MARKERS = "osD^v<>P"
_STYLE: Any = {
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


@contextmanager
def canvas(paths: list[Path]) -> Iterator[Callable[[Figure], None]]:
    """Gives the function that saves a figure, made inside the block, under each of these names."""

    def save(figure: Figure) -> None:
        for path in paths:
            with replacing(path) as scratch:
                figure.savefig(scratch, dpi=150, metadata={"Date": None} if path.suffix == ".svg" else None)
            figure.set_layout_engine("none")  # laid out once is enough

    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield save


def notice(text: str) -> Figure:
    """In place of a figure that has nothing to show."""
    figure = Figure(figsize=(5.5, 1))
    figure.set_gid(NOTICE)
    figure.text(0.5, 0.5, textwrap.fill(text, 70), ha="center", va="center")
    return figure


def columns_for(count: int) -> int:
    return count if count <= 3 else min(4, math.ceil(math.sqrt(count)))


def panels(
    titles: list[str],
    x_label: str,
    y_label: str,
    width: float = 3.0,
    height: float = 2.6,
    across: int | None = None,
) -> tuple[Figure, dict[str, Any]]:
    """A figure with axes for each title. The sizes are those of one, in inches."""
    across = min(across or columns_for(len(titles)), len(titles))
    down = math.ceil(len(titles) / across)
    figure, grid = Figure(figsize=(2.2 + across * width, 1.0 + down * height), layout="constrained"), {}
    for place, title in enumerate(titles):
        grid[title] = axes = figure.add_subplot(down, across, place + 1)
        axes.set_title(wrapped(title, int(13 * width)), fontsize=9)
        axes.set_xlabel(x_label * (place + across >= len(titles)))
        axes.set_ylabel(wrapped(y_label, int(15 * height)) * (place % across == 0))
    return figure, grid


def label_categories(axes: Any, labels: list[str], room: int = 32) -> None:
    """Along x, slanted if they have more characters than there is room for."""
    slanted = (
        {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
        if len(labels) * (1 + max(map(len, labels))) > room
        else {}
    )
    axes.set_xticks(range(len(labels)), [wrapped(label or "–", 24) for label in labels], **slanted)


def caption(figure: Figure, table: StudyTable, *notes: str, left_out: int = 0) -> Figure:
    models = dict.fromkeys(machine["model"] for machine in table.machines or [table.machine])
    gpus = dict.fromkeys(gpu["name"] for gpu in table.machine.get("gpu_details", ()))
    text = "; ".join(filter(None, [*notes, f"{left_out} not shown" * bool(left_out), *models, *gpus]))
    figure.suptitle(table.name, fontweight="bold")
    figure.supxlabel(textwrap.fill(text, int(17 * figure.get_figwidth())), fontsize=7, color="0.35")
    return figure


def wrapped(text: str, width: int) -> str:
    return "\n".join(textwrap.wrap(text, width, max_lines=3, placeholder="…"))
