"""What `perflab.run` and `perflab.time` return: tables, and figures that a notebook shows."""

import html
import io
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from perflab.analysis.losses import Share
from perflab.analysis.tables import StudyTable, with_typed_axes
from perflab.errors import LabError, suggest
from perflab.report.terminal import overview
from perflab.store.layout import Results

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _figure(table: StudyTable, name: str, options: dict[str, Any]) -> "Figure":
    from perflab.report.figures.canvas import (
        NothingToShow,
        canvas,
    )  # only now, as Matplotlib takes long to load
    from perflab.report.figures.drawing import make_figure

    try:
        with canvas([]):
            figure = make_figure(table, name, table.figures.get(name, {}) | options)
    except NothingToShow as reason:
        raise LabError(f"{table.name}: {reason}") from None

    def as_png() -> bytes:
        with canvas([]):
            figure.savefig(picture := io.BytesIO(), format="png")
        return picture.getvalue()

    figure._repr_png_ = as_png  # type: ignore[attr-defined]  # a notebook then needs no pyplot to show it
    return figure


def _overview(table: StudyTable) -> pd.DataFrame:
    reasons = [row.reason * (not row.launches) for row in table.rows()]
    frame = pd.DataFrame(overview(table)).assign(reason=reasons)
    return frame.loc[:, (frame != "").any()]


class Summary(pd.DataFrame):  # type: ignore[misc]
    """The summary of `perflab.time`. It shows its main columns, and all that is made from it is a plain DataFrame."""

    _internal_names_set = pd.DataFrame._internal_names_set | {"_table"}

    def __init__(self, table: StudyTable) -> None:
        super().__init__(with_typed_axes(table.summary, table))
        self._table = table

    def __reduce__(self) -> tuple[object, ...]:
        return pd.DataFrame, (pd.DataFrame(self),)

    def __repr__(self) -> str:
        return str(_overview(self._table).to_string(index=False))

    def _repr_html_(self) -> str:
        return str(_overview(self._table).to_html(index=False))

    def samples(self) -> pd.DataFrame:
        return with_typed_axes(self._table.samples, self._table)

    def figure(self, name: str = "time", **options: Any) -> "Figure":
        return _figure(self._table, name, options)


@dataclass(frozen=True)
class Result:
    """The studies of one `perflab.run`. A study's name may be left out if there is only one."""

    folder: Path
    _tables: dict[str, StudyTable]

    def _table(self, study: str | None) -> StudyTable:
        if study is None and len(self._tables) == 1:
            return next(iter(self._tables.values()))
        if study not in self._tables:
            raise LabError(f"the config has no study {study!r}; {suggest(str(study), self._tables)}")
        return self._tables[study]

    @property
    def passed(self) -> bool:
        """Whether `perflab run` would have exited with 0: no point is bad, and every requirement is met."""
        return not any(table.unpermitted or table.objections for table in self._tables.values())

    def summary(self, study: str | None = None) -> pd.DataFrame:
        return with_typed_axes((table := self._table(study)).summary, table)

    def samples(self, study: str | None = None) -> pd.DataFrame:
        return with_typed_axes((table := self._table(study)).samples, table)

    def losses(self, study: str | None = None) -> pd.DataFrame:
        table = self._table(study)
        rows = [
            (*table.wall_time(key).labels.values(), *row)
            for key, x in table.losses.items()
            for row in x.shares
        ]
        return with_typed_axes(pd.DataFrame(rows, columns=[*table.axes, *Share._fields]), table)

    def figure(self, study: str | None = None, name: str = "time", **options: Any) -> "Figure":
        return _figure(self._table(study), name, options)

    def report(self) -> Path:
        """Draws the figures, writes the report, and returns its path."""
        from perflab.report.contents import update_figures
        from perflab.report.page import write_report

        results, tables = Results(self.folder), [*self._tables.values()]
        write_report(results, tables, {t.name: update_figures(t, results, t.figures) for t in tables})
        return results.report

    def __repr__(self) -> str:
        return "\n\n".join(
            f"{name}\n{_overview(t).to_string(index=False)}" for name, t in self._tables.items()
        )

    def _repr_html_(self) -> str:
        parts = (
            f"<h4>{html.escape(n)}</h4>{_overview(t).to_html(index=False)}" for n, t in self._tables.items()
        )
        return "".join(parts)
