"""`perflab status`."""

from collections import Counter
from pathlib import Path

from perflab.lab.status import PointStatus, study_status
from perflab.report.printing import plain, print_rows
from perflab.store.layout import read_configs

_MAX_ROWS = 200


def print_status(config: Path, with_dependencies: bool) -> None:
    results, studies = read_configs([config])
    for name, definition in studies.items():
        points = study_status(definition, results)
        if with_dependencies:
            _print_dependencies(name, points)
            continue
        counts = Counter(point.status for point in points).most_common()
        if len(points) > _MAX_ROWS:
            points.sort(key=lambda point: point.status == "done")
        rows = [
            point.labels | {"status": point.status, "reason": point.reason} for point in points[:_MAX_ROWS]
        ]
        print_rows(rows, f"{name}: {', '.join(f'{count} {status}' for status, count in counts)}")
        if len(points) > _MAX_ROWS:
            print(f"and {len(points) - _MAX_ROWS} more points")


def _print_dependencies(study: str, points: list[PointStatus]) -> None:
    """Prints one line for each, so that the list can be searched."""
    used = [dependencies for point in points for dependencies in point.dependencies]
    groups = {name: group for dependencies in used for name, group in dependencies.groups.items()}
    lines = {
        key + " (absent)" * (state == "absent") for group in groups.values() for key, state in group.items()
    }
    lines |= {f"variable {name}" for dependencies in used for name in dependencies.variables}
    for line in sorted(lines) or ["nothing is known until it has been measured as it is now"]:
        print(plain(f"{study}: {line}".strip()))
