"""What a study takes from the timers: the seconds of each name. Without NumPy, which a launch may not have loaded."""

from perflab.timers import recorder
from perflab.timers.calls import nanoseconds
from perflab.timers.model import OWN, REGION, Path, Report, is_outermost, own_times


def take() -> dict[str, float]:
    """Of the calls that have ended since the last time, which are then forgotten."""
    names: dict[str, list[recorder.Node]] = {}
    places: dict[Path, list[recorder.Node]] = {}
    for _, path, node in recorder.walk():
        if len(node.log) > 1 or node.calls.stamps or node.calls.count:
            if is_outermost(path):
                names.setdefault(path[-1], []).append(node)
            if isinstance(node.timer, recorder.Region):
                places.setdefault(path, []).append(node)
    seconds = {REGION + name: _covered(nodes) for name, nodes in names.items()}
    own = own_times({path: _covered(nodes) for path, nodes in places.items()})
    recorder.reset()
    return seconds | {OWN + name: value for name, value in own.items()}


def _covered(nodes: list[recorder.Node]) -> float:
    """The time in which at least one thread was inside, so that threads side by side count once."""
    stamps = [node.kept() for node in nodes]
    if len(nodes) == 1 or any(
        node.calls.count for node in nodes
    ):  # with no times, the busiest thread stands in
        by_thread: dict[int, int] = {}
        for node, own in zip(nodes, stamps, strict=True):
            root = node
            while root.parent:
                root = root.parent
            by_thread[id(root)] = by_thread.get(id(root), 0) + node.calls.total + nanoseconds(own)
        return max(by_thread.values()) / 1e9
    covered = reached = 0.0
    for start, end in sorted(pair for own in stamps for pair in zip(own[::2], own[1::2], strict=True)):
        covered, reached = covered + max(0, end - max(start, reached)), max(reached, end)
    return covered


def from_report(report: Report) -> dict[str, float]:
    """Of a program's printed report: the means over its ranks."""
    seconds = {
        REGION + row.name: row.values["mean"] for row in report.timers if row.values.get("mean", -1) >= 0
    }
    own = own_times(
        {row.path: row.values["mean"] for row in report.tree or () if row.values.get("mean", -1) >= 0}
    )
    return seconds | {OWN + name: value for name, value in own.items()}
