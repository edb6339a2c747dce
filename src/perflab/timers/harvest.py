"""What a study takes from the timers: the seconds of each name. Without NumPy, which a launch may not have loaded."""

from perflab.timers.calls import nanoseconds
from perflab.timers.model import OWN, REGION, Path, Report, is_outermost, own_times
from perflab.timers.nodes import Node, Thread, forget, walk


def take() -> dict[str, float]:
    """The seconds of the calls that have ended since the last time, which are then forgotten."""
    names: dict[str, list[tuple[Thread, Node]]] = {}
    places: dict[Path, list[tuple[Thread, Node]]] = {}
    walked = list(walk())
    for thread, path, node in walked:
        if len(node.log) > 1 or node.calls.stamps or node.calls.count:
            if is_outermost(path):
                names.setdefault(path[-1], []).append((thread, node))
            if node.timer and node.timer.nests:
                places.setdefault(path, []).append((thread, node))
    seconds = {REGION + name: _covered(nodes) for name, nodes in names.items()}
    own = own_times({path: _covered(nodes) for path, nodes in places.items()})
    forget(walked)
    return seconds | {OWN + name: value for name, value in own.items()}


def _covered(nodes: list[tuple[Thread, Node]]) -> float:
    """The time in which at least one call was open, so that threads, tasks and workers side by side count once."""
    stamps = [node.kept() for _, node in nodes]
    if any(node.calls.count for _, node in nodes) or (len(nodes) == 1 and not nodes[0][1].since):
        return _from_totals(nodes, stamps)
    covered = reached = 0.0
    for start, end in sorted(pair for own in stamps for pair in zip(own[::2], own[1::2], strict=True)):
        covered, reached = covered + max(0, end - max(start, reached)), max(reached, end)
    return covered


def _from_totals(nodes: list[tuple[Thread, Node]], stamps: list[list[float]]) -> float:
    """The time of the busiest thread, which needs no timestamps."""
    by_thread: dict[Thread, float] = {}
    for (thread, node), own in zip(nodes, stamps, strict=True):
        seconds = (node.calls.total + nanoseconds(own)) / 1e9 - node.excess
        by_thread[thread] = by_thread.get(thread, 0) + max(0, seconds)
    return max(by_thread.values())


def from_report(report: Report) -> dict[str, float]:
    """Of a program's printed report: the means over its ranks."""
    seconds = {
        REGION + row.name: row.values["mean"] for row in report.timers if row.values.get("mean", -1) >= 0
    }
    own = own_times(
        {row.path: row.values["mean"] for row in report.tree or () if row.values.get("mean", -1) >= 0}
    )
    return seconds | {OWN + name: value for name, value in own.items()}
