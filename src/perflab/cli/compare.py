"""`perflab compare`, which prints how two results folders differ."""

import csv
import math
import re
import sys
from collections import Counter
from pathlib import Path

from perflab.analysis.comparison import Change, judge, require_judged, shared_studies, stored_changes
from perflab.analysis.differences import differences
from perflab.analysis.tables import read_table
from perflab.errors import LabError
from perflab.lab.freshness import require_finished
from perflab.report.printing import plain, print_rows
from perflab.report.wording import estimate
from perflab.spreadsheet import spreadsheet_rows
from perflab.store.layout import Results
from perflab.study.fields import parse_share
from perflab.study.names import describe


def print_comparison(old_folder: Path, new_folder: Path, form: str, rerun: bool, drift: str) -> bool:
    """Prints the comparison as a `table`, `markdown` or `csv`, and returns whether anything is worse."""
    old, new = Results(old_folder), Results(new_folder)
    try:
        allowance = parse_share(drift)
    except ValueError as error:
        raise LabError(f"--drift: {error}") from None
    for results in (old, new):
        require_finished(results)
    studies, notes, changes = shared_studies(old, new), list[str](), list[Change]()
    for study in studies:
        before, after = read_table(old, study), read_table(new, study)
        notes += [
            f"{study}: {text}" for text in differences((before, after), (old.plan(study), new.plan(study)))
        ]
        if rerun:
            from perflab.lab.rerun import rerun_changes

            changes += rerun_changes(old, new, study)
        else:
            changes += stored_changes(before, after, allowance)
    notes += [f"{name}: only one run has this study" for name in sorted({*old.studies()} ^ {*new.studies()})]
    changes = judge(changes)
    {"table": _table, "markdown": _markdown, "csv": _csv}[form](changes)
    for note in notes:  # a pull request shows only standard output, and a CSV reader must not get them
        print(
            f"- {_escaped(note)}" if form == "markdown" else plain(note),
            file=sys.stderr if form == "csv" else None,
        )
    if any(change.verdict == "worse" for change in changes):
        return True
    require_judged(studies, changes)
    return False


def _ratio(change: Change) -> tuple[float, float, float]:
    """Returns the ratio and the ends of its interval, with NaN for what it lacks."""
    low, high = (change.ratio and change.ratio.interval) or (math.nan, math.nan)
    return (change.ratio and change.ratio.value) or math.nan, low, high


def _cells(change: Change) -> dict[str, str]:
    return {
        "study": change.study,
        "point": describe(change.labels),
        "metric": change.metric,
        "old": estimate(change.old, unit=change.unit),
        "new": estimate(change.new, unit=change.unit),
        "new / old [95%]": estimate(*_ratio(change)),
        "verdict": change.verdict,
        "note": change.note,
    }


def _tally(changes: list[Change]) -> str:
    return ", ".join(
        f"{count} {verdict}" for verdict, count in Counter(c.verdict for c in changes).most_common()
    )


def _table(changes: list[Change]) -> None:
    print_rows([_cells(change) for change in changes])
    print(_tally(changes))


def _escaped(text: str) -> str:
    """Returns the text so that Markdown shows it as it is."""
    text = re.sub(
        r"[\\`*|$~!]|(?<![^\W_])_|_(?![^\W_])|\[(?![\d.]+[,%e])", r"\\\g<0>", " ".join(text.split())
    )
    return text.replace("&", "&amp;").replace("<", "&lt;").replace("](", "]\\(")


def _markdown(changes: list[Change]) -> None:
    rows = [_cells(change) for change in changes]
    for cells in (rows[0], ["---"] * len(rows[0]), *(map(_escaped, row.values()) for row in rows)):
        print(f"| {' | '.join(cells)} |")
    print(f"\n{_tally(changes)}")


def _csv(changes: list[Change]) -> None:
    taken = "study", "old", "new"  # the other columns are the summary's, which no axis can be named after
    axes = list(dict.fromkeys(axis for change in changes for axis in change.labels))
    names = ["study", *(f"axis {axis}" if axis in taken else axis for axis in axes), "metric", "unit"]
    names += ["old", "new", "ratio", "ratio_low", "ratio_high", "verdict", "reason"]
    rows = []
    for c in changes:
        numbers = (None if math.isnan(number) else number for number in (c.old, c.new, *_ratio(c)))
        rows.append([c.study, *map(c.labels.get, axes), c.metric, c.unit, *numbers, c.verdict, c.note])
    csv.writer(sys.stdout, lineterminator="\n").writerows(spreadsheet_rows(names, rows))
