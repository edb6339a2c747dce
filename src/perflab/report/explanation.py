"""Says in words where the time of a profiled point's cores goes, and what to try."""

import re
from typing import NamedTuple

from perflab.analysis.losses import OTHERS, Losses, Share
from perflab.analysis.tables import StudyTable
from perflab.profiling.profile import BLOCKED, IMBALANCE, INFLATION, MPI, RUNTIME, SERIAL, WORK
from perflab.report import wording
from perflab.study.columns import Row
from perflab.study.names import SCALED, describe, listed

_MOST_POINTS, _MOST_LOSSES = 4, 8
_SHOWN, _LARGE = 0.01, 0.05  # the shares from which a loss is listed, and gets advice
_LONGEST_NAME = 60
_KERNEL = "[kernel]"
_WHAT = {
    SERIAL: "idle while {} runs alone",
    IMBALANCE: "idle while others finish {}",
    INFLATION: "{} costs more than on {base}",
    RUNTIME: "all cores are in the threading runtime, called from {}",
    MPI: "all ranks are in MPI",
    BLOCKED: "no core runs while {} waits",
}
_WITHOUT_FUNCTION = {
    RUNTIME: "all cores are in the threading runtime",
    BLOCKED: "no core runs: input, output or sleep",
}
_ADVICE = {
    SERIAL: "Parallelise {}, overlap it with other work, or give the cores a larger problem.",
    IMBALANCE: "Spread {} more evenly, as with a dynamic schedule or another decomposition. "
    "If it holds a lock, shorten what is done under that.",
    INFLATION: "Look in {} for a memory bandwidth limit, false sharing, contended atomics, or work that every "
    "thread repeats. `binding: spread` shows whether the bandwidth is the limit.",
    RUNTIME: "Use fewer and larger parallel regions, larger chunks, or fewer locks and barriers.",
    MPI: "Send fewer and larger messages, or overlap them with computation. MPI's start-up counts here too.",
    BLOCKED: "Overlap input and output with computation, or use faster storage. More cores cannot shorten it.",
}
_KERNEL_ADVICE = (
    "Time in the kernel is mostly page faults and system calls: reuse buffers instead of freeing them."
)


class Line(NamedTuple):
    share: str
    what: str
    cause: str


class Explanation(NamedTuple):
    heading: str
    lines: list[Line]
    notes: list[str]


def short_name(function: str) -> str:
    """Leaves the template arguments out of a long name, innermost first."""
    while len(function) > _LONGEST_NAME and re.search(r"<[^<>]*>", function):
        function = re.sub(r"<[^<>]*>", "⟨⟩", function)
    function = re.sub("⟨⟩", "<…>", function)
    return {OTHERS: "other functions", _KERNEL: "the kernel"}.get(function, function)


def widest_points(table: StudyTable) -> list[Row]:
    """Returns the profiled point with the most cores of each group that differs only in its threads and ranks."""
    rows = [
        row for row in table.valid() if row.point_id in table.losses and table.losses[row.point_id].shares
    ]
    groups = {row.scaling_base_id or row.point_id: row for row in sorted(rows, key=lambda r: r.point_workers)}
    return sorted(groups.values(), key=lambda row: table.losses[row.point_id].total(WORK))


def explanations(table: StudyTable) -> list[Explanation]:
    """Explains the points that lose most."""
    return [_explain(table, row) for row in widest_points(table)[:_MOST_POINTS]]


def missing_profiles(table: StudyTable) -> list[str]:
    """Says once for each reason which points have no profile."""
    titles: dict[str, list[str]] = {}
    for key, losses in table.losses.items():
        if not losses.shares:
            titles.setdefault(losses.remark, []).append(table.wall_time(key).title)
    where = {why: f" at {listed(some)}" * (len(some) < len(table.losses)) for why, some in titles.items()}
    return [f"There is no profile{where[why]}: {why}." for why in titles]


def _workers(row: Row, losses: Losses) -> str:
    counts = {axis: row.labels[axis] for axis in ("ranks", "threads") if row.labels.get(axis)} or {
        "cores": ""
    }
    axis, count = next(iter(counts.items()))
    if len(counts) > 1:
        return " of ".join(f"{n} {axis.removesuffix('s' * (n == '1'))}" for axis, n in counts.items())
    count = count if count == str(losses.cores) else ""
    return f"{losses.cores} {(axis if count else 'cores').removesuffix('s' * (losses.cores == 1))}"


def _explain(table: StudyTable, row: Row) -> Explanation:
    losses, base = table.losses[row.point_id], table.scaling_base_of(row)
    others = {axis: label for axis, label in row.labels.items() if axis not in SCALED and label}
    where, workers = f"At {describe(others)}, " * bool(others), _workers(row, losses)
    scales = base is not None and base is not row
    if scales:
        verb = "reaches" if workers.startswith("1 ") else "reach"
        metric = " in wall time" * (table.primary != "wall_time")
        heading = (
            f"{where}{workers} {verb} an efficiency of {wording.efficiency(row)}{metric}. Of the cores' time:"
        )
    else:
        heading = f"{where}{'o' if where else 'O'}f the time of {workers}:"
    base_losses = table.losses.get(base.point_id, losses) if base else losses
    fewest = _workers(base or row, base_losses)
    # A loss whose interval reaches 0 may be noise.
    lost = [
        s
        for s in losses.shares
        if s.cause != WORK and abs(s.share) >= _SHOWN and s.share_low * s.share_high > 0
    ]
    lost = sorted(lost, key=lambda s: -abs(s.share))[:_MOST_LOSSES]
    sources = {cost.function: cost.source for cost in losses.costs}
    lines = [Line(_percent(s), _what(s, sources.get(s.function, ""), fewest), s.cause) for s in lost]
    work = losses.total(WORK)
    if abs(rest := 1 - work - sum(s.share for s in lost)) >= _SHOWN:
        lines.append(Line(f"{rest:.0%}", "smaller or uncertain losses, which losses.csv lists", ""))
    lines.append(
        Line(f"{work:.0%}", f"what the functions cost on {fewest}" if scales else "in functions", WORK)
    )
    advice = (
        _KERNEL_ADVICE if s.function == _KERNEL else _ADVICE[s.cause].format(short_name(s.function))
        for s in lost
        if s.share >= _LARGE and s.function != OTHERS
    )
    notes = [*dict.fromkeys(advice)]
    if scales and (unused := 1 - base_losses.total(WORK)) >= _LARGE:
        notes.append(
            f"The work is less than the efficiency, since {unused:.0%} of the time is lost on {fewest} too."
        )
    return Explanation(heading, lines, notes + [f"Take care: {losses.remark}."] * bool(losses.remark))


def _percent(share: Share) -> str:
    return f"{share.share:.0%} [{100 * share.share_low:.0f}, {100 * share.share_high:.0f}]"


def _what(share: Share, source: str, base: str) -> str:
    text = _WHAT[share.cause] if share.function else _WITHOUT_FUNCTION.get(share.cause, _WHAT[share.cause])
    text = text.replace("costs more", "costs less") if share.share < 0 else text
    text = (
        text.replace("costs", "cost").replace("runs alone", "run alone") if share.function == OTHERS else text
    )
    return text.format(short_name(share.function) + f" ({source})" * bool(source), base=base)
