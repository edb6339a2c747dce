"""A report as text. `reading` reads each of these back."""

import csv
import io
import json
import math
from collections.abc import Callable, Sequence
from functools import partial

from perflab.spreadsheet import spreadsheet_rows
from perflab.timers.model import QUANTILES, TEUCHOS, UNAVAILABLE, Report, Row

Columns = Sequence[str]
ONE_PROCESS = "Global time (num calls)"
INDENT = "|   "
TREE_BANNER = "*** Timers in the form of Teuchos::StackedTimer::report(), {} in all ***"
YAML_BANNER = "# Teuchos::TimeMonitor report"


def default_columns(report: Report, format: str) -> list[str]:
    if format == "csv":
        present = (name for row in report.tree or report.timers for name in row.values)
        return list(dict.fromkeys(["calls", "min", "mean", "max", *present]))
    if report.processes == 1 and format in ("table", "tree"):
        return ["mean"]
    return ["min", "mean", "max"] if format == "tree" else list(TEUCHOS)


def write(report: Report, format: str, columns: Columns | None = None) -> str:
    return FORMATS[format](report, list(dict.fromkeys(columns or default_columns(report, format))))


def _number(row: Row, column: str) -> str:
    """For reading: six digits, but a count in full. A tilde marks what comes from a histogram."""
    value = row.values.get(column, math.nan)
    if math.isnan(value):
        return UNAVAILABLE
    text = str(int(value)) if float(value).is_integer() and abs(value) < 1e15 else f"{value:.6g}"
    return "~" * (row.approximate and column in QUANTILES) + text


def _table(report: Report, columns: Columns) -> str:
    def cell(row: Row, column: str) -> str:
        text = _number(row, column)
        count = TEUCHOS[column][1] if column in TEUCHOS and text != UNAVAILABLE else ""
        return f"{text} ({_number(row, count)})" if count in row.values else text

    alone = report.processes == 1 and "mean" in columns and len({*columns} & {*TEUCHOS}) == 1
    headers = [(ONE_PROCESS if alone else TEUCHOS[c][0]) if c in TEUCHOS else c for c in columns]
    lines = [
        ["Timer Name", *headers],
        *([row.name, *(cell(row, c) for c in columns)] for row in report.timers),
    ]
    widths = [4 + max(map(len, cells)) for cells in zip(*lines, strict=True)]
    header, *body = ("".join(map(str.ljust, cells, widths)).rstrip() for cells in lines)
    width = max(80, sum(widths))
    over = f" over {report.processes} processor{'s' * (report.processes != 1)}" if report.processes else ""
    title = f"TimeMonitor results{over}".center(width).rstrip()
    return "\n".join(["=" * width, "", title, "", header, "-" * width, *body, "=" * width, ""])


def _tree(report: Report, columns: Columns) -> str:
    rows = report.timers if report.tree is None else report.tree
    lines = [TREE_BANNER.format(len(rows))]  # the count shows a reader where the report ends
    open_rows: list[Row] = []
    covered: list[float | None] = []  # by the children of each open row; None if it has none

    def close_to(depth: int) -> None:
        while len(open_rows) > depth:
            row, children = open_rows.pop(), covered.pop()
            if children is not None:
                rest = Row((), {"mean": row.values.get("mean", math.nan) - children})
                lines.append(f"{INDENT * len(row.path)}Remainder: {_number(rest, 'mean')}{share(rest, row)}")

    def share(row: Row, parent: Row) -> str:
        whole, part = parent.values.get("mean"), row.values.get("mean")
        return f" - {100 * part / whole:.4g}%" if whole and part is not None else ""

    for row in rows:
        close_to(len(row.path) - 1)
        shown = [column for column in columns if column in row.values and column not in ("mean", "calls")]
        more = f" {{{', '.join(f'{column}={_number(row, column)}' for column in shown)}}}" * bool(shown)
        percent = share(row, open_rows[-1]) if open_rows else ""
        indent = INDENT * len(open_rows)
        lines.append(f"{indent}{row.name}: {_number(row, 'mean')}{percent} [{_number(row, 'calls')}]{more}")
        if covered:
            covered[-1] = (covered[-1] or 0.0) + row.values.get("mean", 0.0)
        open_rows.append(row)
        covered.append(None)
    close_to(0)
    return "\n".join([*lines, ""])


def _yaml_number(value: float | None) -> str:
    """YAML 1.1 takes 5e-05 for a string: a float needs its point."""
    if value is None or math.isnan(value):
        return "null" if value is None else UNAVAILABLE
    mantissa, e, exponent = repr(float(value)).removesuffix(".0").partition("e")
    return mantissa + ".0" * (bool(e) and "." not in mantissa) + e + exponent


def _yaml(report: Report, columns: Columns, compact: bool) -> str:
    """Names are always quoted, as Teuchos's own are not."""

    def quoted(row: Row) -> str:
        return json.dumps(row.name, ensure_ascii=False)

    def sequence(key: str, items: list[str]) -> str:
        return f"{key}: [{', '.join(items)}]" if compact or not items else "\n  - ".join([f"{key}:", *items])

    def mapping(key: str, statistics: dict[str, str]) -> str:
        entries = [
            (
                quoted(row),
                [f"{name}: {_yaml_number(row.values.get(column))}" for name, column in statistics.items()],
            )
            for row in report.timers
        ]
        if compact or not entries:
            inline = (f"{name}: {{{', '.join(values)}}}" for name, values in entries)
            return f"{key}: {{{', '.join(inline)}}}"
        return "\n  ".join([f"{key}:", *("\n    ".join([f"{name}:", *values]) for name, values in entries)])

    times = {TEUCHOS[column][0] if column in TEUCHOS else column: column for column in columns}
    counts = dict(TEUCHOS[column] for column in columns if column in TEUCHOS) or dict([TEUCHOS["mean"]])
    lines = [YAML_BANNER, "---", f"Output mode: {'compact' if compact else 'spacious'}"]
    lines += [f"Number of processes: {_yaml_number(report.processes)}", "Time unit: s"]
    lines += [
        sequence("Statistics collected", list(times)),
        sequence("Timer names", [*map(quoted, report.timers)]),
    ]
    lines += [mapping("Total times", times), mapping("Call counts", counts)]
    if approximate := [quoted(row) for row in report.timers if row.approximate and {*columns} & {*QUANTILES}]:
        lines.append(f"Approximate quantiles: [{', '.join(approximate)}]")
    if report.metadata:
        import yaml

        lines.append(
            yaml.safe_dump({"Metadata": report.metadata}, sort_keys=False, default_flow_style=None).rstrip()
        )
    return "\n".join([*lines, ""])


def _csv(report: Report, columns: Columns) -> str:
    def cell(value: float | None) -> object:
        if value is None or math.isnan(value):
            return value and UNAVAILABLE
        return int(value) if float(value).is_integer() else value

    rows = report.timers if report.tree is None else report.tree
    lines = (
        [
            row.name,
            "".join(row.path[-2:-1]),
            *(cell(row.values.get(column)) for column in columns),
            None if report.tree is None else len(row.path) - 1,
            "true" if row.approximate else "false",
        ]
        for row in rows
    )
    text = io.StringIO()
    names = ["name", "parent", *columns, "depth", "approximate"]
    csv.writer(text, lineterminator="\n").writerows(spreadsheet_rows(names, lines))
    return text.getvalue()


FORMATS: dict[str, Callable[[Report, Columns], str]] = {
    "table": _table,
    "tree": _tree,
    "yaml": partial(_yaml, compact=False),
    "compact-yaml": partial(_yaml, compact=True),
    "csv": _csv,
}
