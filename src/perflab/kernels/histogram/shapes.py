"""Generated tables, after the Higgs, Epsilon and Bosch data sets, by which boosting libraries are usually compared."""

import numpy as np

from perflab.kernels.histogram.table import MISSING
from perflab.kernels.memory import Array

SHAPES = {"dense": (2_000_000, 28), "wide": (200_000, 500), "sparse": (500_000, 968)}
# On a production line, a part visits a station, and gets all its measurements, or none of them.
_STATION_VISITS = [0.9] * 6 + [0.3] * 10 + [0.04] * 36


def generate(shape: str, rows: int, features: int) -> Array:
    if shape == "sparse":
        return _sparse(rows, features)
    return np.random.default_rng(0).integers(0, MISSING, (rows, features), dtype=np.uint8)


def _sparse(rows: int, features: int) -> Array:
    """19% present, with 2 to 255 bins a feature. The first feature is always present, for a tree to split on."""
    random = np.random.default_rng(0)
    widths = np.geomspace(2, MISSING, features).astype(np.uint8)[random.permutation(features)]
    bins = np.full((rows, features), MISSING, np.uint8)
    stations = np.array_split(np.arange(features), len(_STATION_VISITS))
    for columns, chance in zip(stations, random.permutation(_STATION_VISITS), strict=True):
        visitors = np.flatnonzero(random.random(rows) < chance)
        size = len(visitors), len(columns)
        bins[visitors[:, None], columns] = random.integers(0, widths[columns], size, dtype=np.uint8)
    bins[:, 0] = random.integers(0, MISSING, rows, dtype=np.uint8)
    return bins
