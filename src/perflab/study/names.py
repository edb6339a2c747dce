"""What points and figures are called. Code that only reads results can import this without loading the schema."""

from collections.abc import Mapping

from perflab.files import digest

SCALED = "threads", "ranks", "nodes"
ALWAYS = "time", "speedup", "efficiency", "phases", "placement"  # the figures that every study asks for
PROFILED = "losses", "functions", "timeline"
KINDS = (
    *(
        "validation",
        "flow",
        *PROFILED,
        "time",
        "metric",
        "speedup",
        "efficiency",
        "inverse_efficiency",
        "scalability",
    ),
    *("weak_scaling", "roofline", "overlap", "heatmap", "phases", "threads", "distribution", "placement"),
)


def describe(labels: Mapping[str, object]) -> str:
    """Returns a point's name for people. Two points can have the same one, so nothing is looked up by it."""
    return " ".join(f"{axis}={label}" for axis, label in labels.items() if label != "") or "the only point"


def listed(items: list[str], most: int = 3) -> str:
    """Joins the first items for a sentence, and counts the rest."""
    return "; ".join(items[:most]) + f"; and {len(items) - most} more" * (len(items) > most)


def point_id(labels: Mapping[str, str]) -> str:
    """Returns the id of the point with these labels, which is the same in every run."""
    return digest({axis: label for axis, label in labels.items() if label})
