"""Prints the results of `perflab time`: a line and a small picture for each command, and a sentence for each ratio."""

import math
import re
import textwrap

from perflab import stats
from perflab.cli.time.exports import unit_of
from perflab.cli.time.results import Result

_BINS, _BARS = 24, " ▁▂▃▄▅▆▇█"
_LONGEST_LABEL = 40


def plain(text: str) -> str:
    """Spells control characters out, so that a terminal does not act on them."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)


def picture(times: list[float], low: float, high: float) -> str:
    """Returns a histogram on a logarithmic scale, in which even a single run shows."""
    counts, span = [0] * _BINS, math.log(high / low) or 1.0
    for time in times:
        counts[max(0, min(_BINS - 1, int(_BINS * math.log(max(time, low) / low) / span)))] += 1
    return "".join(_BARS[math.ceil(8 * count / max(counts))] for count in counts)


def table(results: list[Result], wanted_unit: str | None) -> list[str]:
    used = [[*result.evidence.series("wall_time").values()] for result in results]
    every = sorted(time for times in used for time in times)
    low, high = (max(1e-6, every[place]) for place in (len(every) // 100, -1 - len(every) // 100))

    def shown(seconds: float, *interval: float) -> str:
        symbol, size, decimals = unit_of(seconds, wanted_unit)
        value, *ends = (
            f"{x / size:.{decimals + (seconds < 10 * size and size < 1)}f}" for x in (seconds, *interval)
        )
        return f"{value} {symbol}" + f" [{', '.join(ends)}]" * bool(ends)

    ends = shown(low), shown(high)
    rows = [["", "median [95%]", "runs", ends[0] + ends[1].rjust(_BINS - len(ends[0]))]]
    for result, times in zip(results, used, strict=True):
        left_out = len(result.evidence.valid) - len(times)
        runs = f"{len(times)}" + f" (+{left_out} disturbed)" * bool(left_out)
        median = shown(stats.median(times), *(max(0.0, end) for end in stats.median_interval(times) or ()))
        rows.append([plain(result.label), median, runs, picture(times, low, high)])
    widths = [max(len(row[place]) for row in rows) for place in range(3)]
    if widths[0] > _LONGEST_LABEL:
        rows, widths[0] = [[f"{row[0]}\n" * bool(row[0]), *row[1:]] for row in rows], 0
    return ["  ".join([*map(str.ljust, row, widths), row[3]]).rstrip() for row in rows]


def sentence(result: Result, first: Result, precision: float) -> str:
    one, other, ratio = plain(result.label), plain(first.label), result.ratio
    if not ratio or not ratio.value:
        return f"{one} and {other} cannot be compared, since one is too short beside its shell; try -N."
    if not ratio.interval:
        return f"{one} cannot be told from {other} after one run. Make more, with --runs."
    value, low, high = (x if ratio.value > 1 else 1 / x for x in (ratio.value, *ratio.interval))
    decimals = 0 if value >= 100 else 1 if value >= 10 else 2
    interval = f"[{min(low, high):.{decimals}f}, {max(low, high):.{decimals}f}]"
    finding = (
        f"takes {value:.{decimals}f} times as long"
        if ratio.value > 1
        else f"is {value:.{decimals}f} times as fast"
    )
    if result.verdict == "same":
        return f"{one} is as fast as {other}, within {precision:.0%}."
    if result.verdict != "inconclusive":
        return f"{one} {finding} as {other} {interval}."
    advice = "Give them the same --setup and --cleanup, so that they can be interleaved."
    if not ratio.drift:
        # The interval must shrink until it lies well clear of 1, or within the precision.
        room = max(abs(ratio.centre) / 1.5, math.log1p(precision) - abs(ratio.centre))
        runs = len(result.evidence.valid) * max(2, (ratio.reach / room) ** 2)
        advice = f"About {float(f'{runs:.1g}'):.0f} runs would tell, as would a quieter machine; set --runs."
    doubt = ", which so few runs can show by chance" * (min(low, high) > 1)
    return f"{one} cannot be told from {other}: it {finding} {interval}{doubt}. {advice}"


def failure(result: Result) -> str:
    launch = result.evidence.problem
    assert launch
    way_out = "; -i ignores that" * launch.reason.startswith(("exit status", "killed"))
    reason = launch.reason.replace("`before`", "--prepare").replace("`after`", "--conclude")
    ending = textwrap.indent(launch.output, "  | ")
    return f"error: {plain(result.label)}: {launch.status}: {reason}{way_out}\n{ending}".strip()
