"""For `perflab races perflab.kernels.histogram.race_checks:shared`, and the same with the other names."""

import numpy as np

from perflab.kernels.histogram import HistogramBuilder


def _build(variant: str) -> None:
    bins = np.random.default_rng(0).integers(0, 4, (64, 3), dtype=np.uint8)
    builder = HistogramBuilder(bins, threads=2, variant=variant, schedule="guided")
    builder.build(np.ones((64, 2), np.float32))


def shared() -> None:
    _build("shared")


def atomic() -> None:
    _build("atomic")


def baseline() -> None:
    """The threads' buffers are zeroed, filled and reduced by different threads, but with a barrier in between."""
    _build("baseline")
