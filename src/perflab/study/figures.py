"""Which figures a study gets."""

from typing import Any

from perflab.errors import suggest
from perflab.study.grid import KeyedError
from perflab.study.names import ALWAYS, KINDS, PROFILED, SCALED
from perflab.study.schema import Study


def figures_of(study: Study) -> dict[str, dict[str, Any]]:
    """Returns the options of each figure by its name, in the order of the report."""
    named, scales = {*study.axes, *study.params}, bool({*SCALED} & {*study.axes})
    wanted = dict.fromkeys([*ALWAYS, "distribution"], True) | {
        "metric": bool(study.kernel or study.metrics) or study.primary not in (None, "wall_time"),
        "inverse_efficiency": scales,
        "scalability": scales and study.scaling == "strong",
        "weak_scaling": study.scaling == "weak",
        **dict.fromkeys(PROFILED, study.profile),
    }
    for default in study.declaration.figures if study.declaration else ():
        if (not default.parameter or default.parameter in named) and len(study.axes) >= default.axes:
            wanted[default.kind] = True
    figures: dict[str, dict[str, Any]] = {kind: {} for kind in KINDS if wanted.get(kind)}
    return figures | {
        name: figure.model_dump(exclude_defaults=True) for name, figure in study.figures.items()
    }


def check_figures(study: Study) -> None:
    for name, figure in study.figures.items():
        if not name.replace("-", "_").isidentifier():
            raise KeyedError(
                f"figures.{name}", "a figure's name is that of its file: use letters, digits, _ and -"
            )
        if (kind := figure.kind or name) not in KINDS and (figure.kind or not figure.metric):
            raise KeyedError(f"figures.{name}", f"{kind} is no kind of figure; {suggest(kind, KINDS)}")
        axes = [axis for axis in (figure.x, figure.y, figure.colour, *figure.panels) if axis]
        for axis in axes:
            if axis not in study.axes:
                raise KeyedError(f"figures.{name}", f"{axis} is not an axis; {suggest(axis, study.axes)}")
            if axes.count(axis) > 1:
                raise KeyedError(f"figures.{name}", f"{axis} is used twice")
