"""What points and figures are called. Without the schema, which those who only read results need not load."""

from collections.abc import Mapping

SCALED = "threads", "ranks", "nodes"
ALWAYS = "time", "speedup", "efficiency", "phases", "placement"  # figures
KINDS = (
    *("validation", "flow", "time", "metric", "speedup", "efficiency", "inverse_efficiency", "scalability"),
    *("weak_scaling", "roofline", "overlap", "heatmap", "phases", "threads", "distribution", "placement"),
)


def describe(labels: Mapping[str, object]) -> str:
    return " ".join(f"{axis}={label}" for axis, label in labels.items() if label != "") or "the only point"
