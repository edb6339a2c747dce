"""Names that the tables use, and that a study therefore cannot."""

SUMMARY = (
    *(
        "metric",
        "unit",
        "status",
        "reason",
        "launches",
        "median",
        "ci_low",
        "ci_high",
        "q1",
        "q3",
        "min",
        "max",
    ),
    *(
        "mean",
        "speedup",
        "speedup_low",
        "speedup_high",
        "efficiency",
        "ratio",
        "ratio_low",
        "ratio_high",
        "verdict",
    ),
    *("failed_launches", "disturbed_launches", "outlier_launches"),
)
# Those that the summary lacks have a prefix, so that they leave the usual words free for axes.
SAMPLES = (
    *(
        "metric",
        "unit",
        "launch_round",
        "launch_cpus",
        "launch_foreign_load",
        "launch_disturbed",
        "launch_outlier",
    ),
    *("launch_used", "sample_calls", "sample_value"),
)
BUILT_IN_METRICS = {"wall_time": "s", "cpu_time": "s", "max_rss": "B"}
ROOFLINE_SHARE = "roofline_share"
