"""What all figures share: their style, their colours, and how they are saved."""

import textwrap
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from perflab.files import replacing

COLOURS = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"  # Okabe and Ito's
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
    figure.text(0.5, 0.5, textwrap.fill(text, 70), ha="center", va="center")
    return figure


def wrapped(text: str, width: int) -> str:
    return "\n".join(textwrap.wrap(text, width, max_lines=3, placeholder="…"))
