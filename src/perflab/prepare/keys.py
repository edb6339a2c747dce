"""The parts of a launch's key that are known before it runs: its point's values, and the study's settings."""

from collections.abc import Mapping
from typing import Any

from perflab.hardware.record import machine_class
from perflab.plan.plan import Plan, Point

# Metrics are not among these, since they are read again from a launch's kept output.
_WORKLOAD = {
    "command",
    "function",
    "kernel",
    "build",
    "shell",
    "daemons",
    "launcher",
    "env",
    "timers",
    "sources",
}
_WORKLOAD |= {"files", "setup", "before", "after", "stdin", "stdout", "exit_codes", "python"}


def point_parts(point: Point, plan: Plan) -> dict[str, Any]:
    labels = {
        axis: label for axis, label in point.labels.items() if label and label != point.values.get(axis)
    }
    parts: dict[str, Any] = {
        "values": point.values,
        "labels": labels,
        "arguments": point.arguments,
        "cpus": point.cpus,
    }
    # An edit to one of several commands or functions leaves the others' launches alone.
    if isinstance(plan.method.command, dict):
        parts["command"] = plan.method.command_at(point.labels)
    if isinstance(plan.method.function, dict):
        parts["function"] = plan.method.target_at(point.labels)
    gpus = point.values.get("device") == "cuda" and plan.parts.get(point.part, plan.machine).get(
        "gpu_details"
    )
    return parts | ({"gpus": point.gpus, "gpu_details": gpus} if gpus else {})


def settings(plan: Plan) -> dict[str, Any]:
    method = plan.method
    workload = method.model_dump(include=_WORKLOAD, exclude_defaults=True)
    for key in (key for key in ("command", "function") if isinstance(getattr(method, key), dict)):
        del workload[key]
    if method.check and not method.check.regex:
        workload["check"] = "the returned value"
    return {
        "workload": workload,
        "machine": machine_class(plan.machine),
        "epoch": method.epoch,
    }


def differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    """Says in words why two sets of parts give different keys."""
    reasons = []
    for part in sorted(old.keys() | new.keys()):
        before, now = old.get(part), new.get(part)
        if not isinstance(before, dict) or not isinstance(now, dict):
            reasons += [f"{part} changed from {before!r} to {now!r}"] * (before != now)
            continue
        for name in sorted(name for name in before.keys() | now.keys() if before.get(name) != now.get(name)):
            subject = name if part == "values" else f"{part}: {name}"
            change = f"changed from {before.get(name)!r:.60} to {now.get(name)!r:.60}"
            reasons.append(
                f"{subject} {'is new' if name not in before else 'is gone' if name not in now else change}"
            )
    return reasons
