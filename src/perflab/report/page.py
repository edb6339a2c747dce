"""Writes report.html, one page that holds the findings, figures and tables of all studies."""

import base64
import math
import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import jinja2

from perflab.analysis.tables import MachineRecord, StudyTable
from perflab.files import read_json, replacing
from perflab.hardware import record
from perflab.kernels.declarations import bandwidth_kernel
from perflab.report import wording
from perflab.report.explanation import Explanation, explanations, missing_profiles
from perflab.report.findings import findings
from perflab.store.layout import Results
from perflab.study.columns import Row
from perflab.study.names import describe
from perflab.timers.model import THREAD

MAX_ROWS = 3000  # of one study's table


class _Cell(NamedTuple):
    column: str
    text: str
    number: float | None = None  # by which the column sorts, if not by its text


@dataclass(frozen=True)
class _Section:
    """What the template shows of one study."""

    table: StudyTable
    tally: str
    findings: list[str]
    explanations: list[Explanation]
    figures: dict[str, str]  # each one's SVG in base 64, by name
    rows: list[tuple[Row, list[_Cell]]]
    rows_left_out: int
    command: str


def write_report(
    results: Results, tables: Sequence[StudyTable], figures: Mapping[str, Sequence[str]]
) -> None:
    """Writes the page. `figures` has, by study, the names that `draw_figures` returned."""
    every = [machine for table in tables for machine in table.machines]
    machines = [machine for place, machine in enumerate(every) if machine not in every[:place]]
    template = Path(__file__).with_name("page.html.jinja").read_text(encoding="utf-8")
    page = jinja2.Template(template, autoescape=True).render(
        studies=[_section(table, results, figures.get(table.name, ())) for table in tables],
        machines=machines,
        facts=[_machine_facts(machine, results) for machine in machines],
        advice=[record.advice(machine) for machine in machines],
    )
    with replacing(results.report) as path:
        path.write_text(page, encoding="utf-8")


def _machine_facts(machine: MachineRecord, results: Results) -> dict[str, str]:
    facts = record.describe(machine)
    for calibration in map(read_json, results.calibrations()):
        if calibration.get("machine") == machine:
            rates = [f"{wording.estimate(x, unit='B/s')} on {n}" for n, x in calibration["bandwidth"].items()]
            facts[f"{bandwidth_kernel().name.capitalize()} bandwidth"] = f"{', '.join(rates)} threads"
    return facts


def _section(table: StudyTable, results: Results, figures: Sequence[str]) -> _Section:
    images = {name: results.figure(table.name, name, "svg").read_bytes() for name in figures}
    others = (metric for metric in table.metrics if metric != table.primary and not metric.startswith(THREAD))
    rows = [*table.primary_rows(), *(row for metric in others for row in table.rows(metric))]
    columns = zip(*(_cells(table, row) for row in rows[:MAX_ROWS]), strict=True)
    filled = [column for column in columns if any(cell.text for cell in column)]
    return _Section(
        table=table,
        tally=wording.tally(table),
        findings=findings(table) + missing_profiles(table),
        explanations=explanations(table),
        figures={name: base64.b64encode(image).decode() for name, image in images.items()},
        rows=[(row, cells) for row, *cells in zip(rows, *filled, strict=False)],
        rows_left_out=max(0, len(rows) - MAX_ROWS),
        command=_command(table, results),
    )


def _cells(table: StudyTable, row: Row) -> list[_Cell]:
    against = []
    for name, base in (("speed-up", table.scaling_base_of(row)), ("ratio", table.baseline_of(row))):
        if base and base is not row:
            differing = {
                axis: label or "–" for axis, label in base.labels.items() if label != row.labels[axis]
            }
            against.append(f"{name}: {describe(differing)}, {wording.estimate(base.median, unit=base.unit)}")

    def numeric(column: str, text: str, number: float) -> _Cell:
        return _Cell(column, "") if math.isnan(number) else _Cell(column, text, number)

    return [
        *(_Cell(axis, label) for axis, label in row.labels.items()),
        numeric("median [95%]", wording.median(row), row.median),
        numeric("speed-up", wording.speedup(row), row.speedup),
        numeric("efficiency", f"{row.efficiency:.0%}", row.efficiency),
        numeric("ratio", wording.ratio(row), row.ratio),
        _Cell("verdict", wording.verdict(row)),
        _Cell("against", "; ".join(against)),
        numeric("launches", str(row.launches), row.launches),
        _Cell("status", row.status),
        _Cell("reason", row.reason),
    ]


def _command(table: StudyTable, results: Results) -> str:
    """Returns the command that makes these results again."""
    if table.command:
        return table.command
    request, config = table.machines[0].get("request", {}), os.path.relpath(table.config)
    words = ["perflab", "run", table.config if config.startswith("../..") else config]
    words += ["--profile", "slurm"] * ("slurm" in request) + ["--sdm", "conda"] * ("conda" in request)
    return shlex.join(words + ["--config", f"results={results.root}"] * (str(results.root) != "results"))
