"""Writes the results of `perflab time` in the forms that hyperfine does."""

import csv
import io
import json
import math
import re

from perflab.cli.time.results import Result
from perflab.spreadsheet import spreadsheet_rows

UNITS = {"microsecond": ("µs", 1e-6, 1), "millisecond": ("ms", 1e-3, 1), "second": ("s", 1.0, 3)}


def unit_of(seconds: float, wanted: str | None) -> tuple[str, float, int]:
    """Returns a unit's symbol, its seconds and the decimals to show."""
    return UNITS[wanted or ("microsecond" if seconds < 1e-3 else "millisecond" if seconds < 1 else "second")]


def as_json(results: list[Result]) -> str:
    def entry(result: Result) -> dict[str, object]:
        low, high = (result.ratio and result.ratio.interval) or (None, None)
        return {
            "command": result.name,
            **result.figures,
            "times": result.values(),
            "memory_usage_byte": result.values("max_rss"),
            "exit_codes": [launch.exit_code for launch in result.evidence.valid],
            **({"parameters": dict(sorted(result.parameters.items()))} if result.parameters else {}),
            "ratio": result.ratio and result.ratio.value,
            "ratio_low": low,
            "ratio_high": high,
            "verdict": result.verdict,
        }

    return json.dumps({"results": [*map(entry, results)]}, indent=2) + "\n"


def as_csv(results: list[Result]) -> str:
    names = sorted({name for result in results for name in result.parameters})
    header = ["command", *results[0].figures, *(f"parameter_{name}" for name in names)]
    rows = ([r.name, *(x or 0 for x in r.figures.values()), *map(r.parameters.get, names)] for r in results)
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(spreadsheet_rows(header, rows))
    return text.getvalue()


def as_markup(results: list[Result], form: str, wanted_unit: str | None) -> str:
    """As in hyperfine, `Relative` is the mean over the fastest mean, with the standard deviation of that."""
    means, spreads = ([result.figures[name] or 0.0 for result in results] for name in ("mean", "stddev"))
    fastest, (symbol, size, decimals) = means.index(min(means)), unit_of(means[0], wanted_unit)
    rows = [["Command", *(f"{name} [{symbol}]" for name in ("Mean", "Min", "Max")), "Relative"]]
    for place, (result, mean, spread) in enumerate(zip(results, means, spreads, strict=True)):
        cells = [
            f"{x / size:.{decimals}f}" for x in (mean, spread, min(result.values()), max(result.values()))
        ]
        relative = "1.00" if place == fastest else f"{mean / means[fastest]:.2f}" if means[fastest] else "inf"
        if place != fastest and means[fastest] and spread:
            error = math.hypot(spread / mean, spreads[fastest] / means[fastest])
            relative += f" ± {error * mean / means[fastest]:.2f}"
        rows.append([_code(result.label, form), " ± ".join(cells[: 1 + bool(spread)]), *cells[2:], relative])
    lines = [f"| {' | '.join(row)} |" for row in rows]
    if form == "asciidoc":
        lines = ['[cols="<,>,>,>,>"]', "|===", *(line.removesuffix(" |") for line in lines), "|==="]
    else:
        lines.insert(1, "|:---|---:|---:|---:|---:|" if form == "markdown" else "|--+--+--+--+--|")
    return "\n".join([*lines, ""])


def _code(text: str, form: str) -> str:
    """Returns a table cell that shows this text as it is."""
    text = " ".join(text.splitlines()).replace("|", "\\vert{}" if form == "orgmode" else "\\|")
    if form != "markdown":
        return f"={text}=" if form == "orgmode" else f"`+{text}+`"
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"
