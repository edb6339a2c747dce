"""The short table of results at the end of a run."""

from perflab.analysis.tables import StudyTable
from perflab.report import wording
from perflab.report.explanation import explanations, missing_profiles
from perflab.report.printing import console, plain, print_rows
from perflab.study.names import describe

_MAX_ROWS = 40
_MAX_REMARKS = 8


def overview(table: StudyTable, most: int | None = None) -> list[dict[str, str]]:
    """Returns the main columns of the first points, as text."""
    primary, scaled = map(wording.metric_name, (table.primary, table.speedup_metric))
    lines = []
    for row in table.primary_rows()[:most]:
        speedup = table.find(row.point_id, table.speedup_metric)
        cells = {
            f"{primary} [95%]": wording.median(row),
            "wall time [95%]": wording.median(table.wall_time(row.point_id)),
            f"speed-up in {scaled}": wording.speedup(speedup) if speedup else "",
            "ratio": wording.ratio(row),
        }
        lines.append(row.labels | cells | {"verdict": wording.verdict(row), "status": row.status})
    return lines


def print_study(table: StudyTable) -> None:
    """Prints the primary metric of the first points, the reasons of those that need attention, and what is unmet."""
    points, lines, primary = table.rows(), overview(table, _MAX_ROWS), wording.metric_name(table.primary)
    against = f"; ratios of {primary} are against {describe(table.baseline)}" if table.baseline else ""
    print_rows(lines, f"{table.name}: {wording.tally(table)}{against}")
    if len(points) > _MAX_ROWS:
        console().print(f"and {len(points) - _MAX_ROWS} more points in summary.csv")
    rows = (table.find(row.point_id, table.speedup_metric) or row for row in table.rows())
    remarkable = [
        row
        for row in rows
        if not row.launches or row.is_superlinear or row.uses_disturbed_launches or row.is_oversubscribed
    ]
    remarkable.sort(key=lambda row: row.status == "skipped")
    remarks = [f"{row.title}: {row.status}: {row.reason}" for row in remarkable[:_MAX_REMARKS]]
    for remark in filter(None, [wording.fallback(table), *remarks, *table.objections]):
        console().print(plain(f"  {remark}"), soft_wrap=True)
    _print_losses(table)


def _print_losses(table: StudyTable) -> None:
    lines = [f"  {sentence}" for sentence in missing_profiles(table)]
    for heading, rows, notes in explanations(table):
        shares, whats = (max(len(row[place]) for row in rows) for place in (0, 1))
        lines += ["", heading]
        lines += [
            f"  {share:<{shares}}  {what:<{whats}}  {cause and f'({cause})'}".rstrip()
            for share, what, cause in rows
        ]
        lines += [""] * bool(notes) + [f"  {note}" for note in notes]
    for line in lines:
        console().print(plain(line), soft_wrap=True)
