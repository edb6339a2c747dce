"""`perflab status`."""

from collections import Counter
from pathlib import Path

from perflab.hardware.record import detect
from perflab.lab.status import study_status
from perflab.report.printing import print_rows
from perflab.workflow.lab import read_configs

_MAX_ROWS = 200


def print_status(config: Path) -> None:
    results, studies = read_configs([config])
    machine = detect()
    for name, definition in studies.items():
        rows = study_status(definition, results, machine)
        counts = Counter(row["status"] for row in rows)
        if len(rows) > _MAX_ROWS:
            rows.sort(key=lambda row: row["status"] == "done")
        print_rows(
            rows[:_MAX_ROWS], f"{name}: {', '.join(f'{n} {status}' for status, n in counts.most_common())}"
        )
        if len(rows) > _MAX_ROWS:
            print(f"and {len(rows) - _MAX_ROWS} more points")
