"""Puts findings, figures and tables into the page."""

import base64
import os
import shlex
from collections.abc import Sequence
from typing import Any

import jinja2

from perflab.analysis.tables import NOTICE, Row, StudyTable, read_table
from perflab.files import read_json, replacing
from perflab.hardware.record import advice, describe
from perflab.report import wording
from perflab.report.findings import findings
from perflab.store.layout import Results
from perflab.timers.model import THREAD

MAX_ROWS = 3000  # of one study's table
_SORTED_BY = {
    "median [95%]": "median",
    "speed-up": "speedup",
    "efficiency": "efficiency",
    "ratio": "ratio",
    "launches": "launches",
}


def write_report(results: Results, studies: Sequence[str]) -> None:
    tables = [read_table(results, study) for study in studies]
    records = [machine for table in tables for machine in table.machines or [table.machine]]
    distinct = [record for place, record in enumerate(records) if record not in records[:place]]
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    page = environment.get_template("page.html.jinja").render(
        studies=[_section(table, results, distinct) for table in tables],
        machines=[_machine(record, results) for record in distinct],
    )
    with replacing(results.report) as path:
        path.write_text(page, encoding="utf-8")


def _machine(record: dict[str, Any], results: Results) -> dict[str, Any]:
    facts = describe(record)
    for calibration in map(read_json, results.calibrations()):
        if calibration.get("machine") == record:
            rates = (
                f"{wording.estimate(rate, unit='B/s')} on {threads}"
                for threads, rate in calibration["bandwidth"].items()
            )
            facts["Triad bandwidth"] = f"{', '.join(rates)} threads"
    return {"name": record["host"], "facts": facts, "advice": advice(record)}


def _section(table: StudyTable, results: Results, machines: list[dict[str, Any]]) -> dict[str, Any]:
    images = {
        name: path.read_bytes()
        for name in table.figures
        if (path := results.figure(table.name, name, "svg")).exists()
    }
    figures = {
        name: base64.b64encode(image).decode()
        for name, image in images.items()
        if f'id="{NOTICE}"'.encode() not in image
    }
    metrics = [
        name for name in dict.fromkeys(row["metric"] for row in table.rows) if not name.startswith(THREAD)
    ]
    rows = [row for metric in metrics for row in table.of(metric)]
    shown = [_cells(table, row) for row in rows[:MAX_ROWS]]
    return {
        "name": table.name,
        "tally": wording.tally(table),
        "findings": findings(table),
        "placement": figures.pop("placement", None),
        "figures": figures,
        "metrics": list(dict.fromkeys(row["metric"] for row in rows[:MAX_ROWS])),
        "columns": [
            (place, name)
            for place, name in enumerate([*table.axes, *_readings(table, rows[0])])
            if any(cells[place][0] for cells in shown)
        ],
        "rows": list(zip(rows, shown, strict=False)),
        "more": len(rows) - len(shown),
        "machines": [(machines.index(record) + 1, record) for record in table.machines or [table.machine]],
        "command": _command(table, results),
    }


def _cells(table: StudyTable, row: Row) -> list[tuple[str, object]]:
    """Each one's text, and the number by which it sorts if it has one."""
    cells: list[tuple[str, object]] = [(label, None) for label in table.labels(row).values()]
    return cells + [(text, row.get(_SORTED_BY.get(name, ""))) for name, text in _readings(table, row).items()]


def _readings(table: StudyTable, row: Row) -> dict[str, str]:
    bases = {"speed-up": table.scaling_base_of(row), "ratio": table.baseline_of(row)}
    against = (
        f"{name}: {table.difference(base, row)}, {wording.estimate(base['median'], unit=base['unit'])}"
        for name, base in bases.items()
        if base and base is not row
    )
    cells = wording.cells(row)
    last = {name: cells.pop(name) for name in ("launches", "status", "reason")}
    return cells | {"against": "; ".join(against)} | last


def _command(table: StudyTable, results: Results) -> str:
    request, config = table.machine.get("request", {}), os.path.relpath(table.config)
    words = ["perflab", "run", table.config if config.startswith("../..") else config]
    words += ["--profile", "slurm"] * ("slurm" in request) + ["--sdm", "conda"] * ("conda" in request)
    return shlex.join(words + ["--config", f"results={results.root}"] * (str(results.root) != "results"))
