"""Which figures the report has of a study. They are drawn again only if the summary or their options have changed."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from perflab.files import digest, file_digest, read_if_there, write_json
from perflab.store.layout import Results

if TYPE_CHECKING:
    from perflab.analysis.tables import StudyTable


def missing_figures(results: Results, study: str) -> list[Path]:
    names = read_if_there(results.drawn(study)).get("figures", ())
    paths = (results.figure(study, name, ending) for name in names for ending in ("png", "svg"))
    return [path for path in paths if not path.exists()]


def update_figures(
    table: "StudyTable", results: Results, options: Mapping[str, Mapping[str, Any]]
) -> list[str]:
    """Draws the figures that are missing or out of date, and returns the names of all that show something."""
    drawn, source = (
        read_if_there(results.drawn(table.name)),
        digest([file_digest(results.summary(table.name)), options]),
    )
    is_current = drawn.get("source") == source
    wanted = {path.stem for path in missing_figures(results, table.name)} if is_current else {*options}
    if not wanted:
        return list(drawn["figures"])
    from perflab.report.figures.drawing import draw_figures  # only now, as Matplotlib takes long to load

    names = draw_figures(table, results, {name: chosen for name, chosen in options.items() if name in wanted})
    names = drawn["figures"] if is_current else names
    write_json(results.drawn(table.name), {"source": source, "figures": names})
    return names
