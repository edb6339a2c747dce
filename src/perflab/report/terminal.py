"""The short table of results at the end of a run."""

import re

from perflab.analysis.tables import StudyTable
from perflab.report import wording
from perflab.report.printing import console, plain, print_rows
from perflab.study.names import describe

_MAX_ROWS = 40
_MAX_REMARKS = 8


def print_study(table: StudyTable) -> None:
    points, second = table.of("wall_time"), wording.headline_metric(table)
    beside = {describe(table.labels(row)): row for row in table.of(second or "")}
    rows = []
    for row in points[:_MAX_ROWS]:
        cells, other = wording.cells(row), beside.get(describe(table.labels(row)))
        shown = table.labels(row) | {"wall time [95%]": cells["median [95%]"]}
        if second:
            shown[f"{second} "] = wording.estimate(other["median"], unit=other["unit"]) if other else ""
        rows.append(shown | {name: cells[name] for name in ("speed-up", "ratio", "verdict", "status")})
    against = f"; ratios are against {describe(table.baseline)}" if table.baseline else ""
    print_rows(rows, f"{table.name}: {wording.tally(table)}{against}")
    if len(points) > _MAX_ROWS:
        console().print(f"and {len(points) - _MAX_ROWS} more points in summary.csv")
    remarkable = [
        row for row in points if not row["launches"] or re.search("superlinear|had to be", row["reason"])
    ]
    for row in sorted(remarkable, key=lambda row: row["status"] == "skipped")[:_MAX_REMARKS]:
        console().print(
            plain(f"  {describe(table.labels(row))}: {row['status']}: {row['reason']}"), soft_wrap=True
        )
