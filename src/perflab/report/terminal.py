"""The short table of results at the end of a run."""

from perflab.analysis.tables import StudyTable
from perflab.report import wording
from perflab.report.printing import console, plain, print_rows
from perflab.study.names import describe

_MAX_ROWS = 40
_MAX_REMARKS = 8


def print_study(table: StudyTable) -> None:
    """Prints the wall time of the first points, and the reasons of those that need attention."""
    points, headline, lines = table.rows(), wording.headline_metric(table), []
    for row in points[:_MAX_ROWS]:
        line = row.labels | {"wall time [95%]": wording.median(row)}
        if headline != "wall_time":  # the space keeps the column apart from an axis of the same name
            other = table.find(row.point_id, headline)
            line[f"{headline} "] = wording.estimate(other.median, unit=other.unit) if other else ""
        line |= {"speed-up": wording.speedup(row), "ratio": wording.ratio(row)}
        lines.append(line | {"verdict": wording.verdict(row), "status": row.status})
    against = f"; ratios are against {describe(table.baseline)}" if table.baseline else ""
    print_rows(lines, f"{table.name}: {wording.tally(table)}{against}")
    if len(points) > _MAX_ROWS:
        console().print(f"and {len(points) - _MAX_ROWS} more points in summary.csv")
    remarkable = [
        row for row in points if not row.launches or row.is_superlinear or row.uses_disturbed_launches
    ]
    for row in sorted(remarkable, key=lambda row: row.status == "skipped")[:_MAX_REMARKS]:
        console().print(plain(f"  {row.title}: {row.status}: {row.reason}"), soft_wrap=True)
