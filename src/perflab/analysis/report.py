"""One HTML file that opens offline."""

import base64
from collections.abc import Sequence
from typing import Any

import jinja2

from perflab.analysis import wording
from perflab.analysis.tables import StudyTable, read_table
from perflab.files import read_json, replacing
from perflab.hardware.record import advice, describe
from perflab.measure.layout import Results
from perflab.study import grid

MAX_ROWS = 500  # of one metric's table


def write_report(results: Results, studies: Sequence[str], figures: Sequence[str]) -> None:
    tables = [read_table(results, study) for study in studies]
    machine = tables[0].machine
    calibration = read_json(results.calibration) if results.calibration.exists() else {}
    bandwidth = calibration["bandwidth"] if calibration.get("machine") == machine else {}
    facts = describe(machine)
    if bandwidth:
        rates = (
            f"{wording.estimate(value, unit='B/s')} on {threads}" for threads, value in bandwidth.items()
        )
        facts["Triad bandwidth"] = f"{', '.join(rates)} threads"
    environment = jinja2.Environment(loader=jinja2.PackageLoader("perflab.analysis", "."), autoescape=True)
    page = environment.get_template("report.html.jinja").render(
        studies=[_section(table, results, figures) for table in tables], machine=facts, advice=advice(machine)
    )
    with replacing(results.report) as path:
        path.write_text(page, encoding="utf-8")


def _section(table: StudyTable, results: Results, figures: Sequence[str]) -> dict[str, Any]:
    metrics = {}
    for metric in dict.fromkeys(row["metric"] for row in table.rows):
        rows = table.of(metric)
        shown = [table.labels(row) | wording.cells(row) for row in rows[:MAX_ROWS]]
        columns = [name for name in shown[0] if any(row[name] for row in shown)]
        metrics[metric] = {"columns": columns, "rows": shown, "more": len(rows) - len(shown)}
    best = min(
        (row for row in table.of("wall_time") if row["launches"]), key=lambda row: row["median"], default=None
    )
    return {
        "name": table.name,
        "tally": wording.tally(table),
        "fastest": best and (grid.describe(table.labels(best)), wording.cells(best)["median [95%]"]),
        "baseline": table.baseline and grid.describe(table.baseline),
        "figures": {
            name: base64.b64encode(results.figure(table.name, name, "svg").read_bytes()).decode()
            for name in figures
            if name != "phases" or table.has_regions
        },
        "metrics": metrics,
    }
