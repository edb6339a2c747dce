"""What the histogram is measured on: a table, gradients, and the rows of one node."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from perflab.errors import suggest
from perflab.files import stamp
from perflab.kernels.arguments import whole
from perflab.kernels.cache import cached
from perflab.kernels.histogram.reference import reference_sums
from perflab.kernels.histogram.tables import MISSING, read_bins
from perflab.kernels.memory import Array

# After the Higgs, Epsilon and Bosch data sets, by which boosting libraries are usually compared.
SHAPES = {"dense": (2_000_000, 28), "wide": (200_000, 500), "sparse": (500_000, 968)}
# On a production line, a part visits a station, and gets all its measurements, or none of them.
_STATION_VISITS = [0.9] * 6 + [0.3] * 10 + [0.04] * 36


@dataclass(frozen=True)
class Node:
    gradients: Array
    rows: Array
    all_rows: Array
    updates: int  # values present in the node's rows
    expected: Array  # see reference_sums

    @property
    def is_root(self) -> bool:
        return len(self.rows) == len(self.all_rows)


class Source:
    """A table of bins, generated or read only if something that is not cached needs it."""

    def __init__(self, data: str, rows: int | None, features: int | None) -> None:
        self._data = data
        if data in SHAPES:
            given = {"rows": rows, "features": features}.items()
            sizes = zip(given, SHAPES[data], strict=True)
            self._shape = [usual if size is None else whole(name, size) for (name, size), usual in sizes]
        elif not Path(data).is_file():
            raise ValueError(
                f"data {data!r} is neither a file nor a generated shape; {suggest(data, SHAPES)}"
            )
        elif rows is not None or features is not None:
            raise ValueError(f"rows and features set the size of generated data, not of {data}")
        self.name = data, self._shape if data in SHAPES else (str(Path(data).resolve()), stamp(data))

    def bins(self) -> Array:
        return cached(self._make_bins, "bins", self.name)

    def node(self, fraction: float) -> Node:
        if isinstance(fraction, bool) or not isinstance(fraction, int | float) or not 0 < fraction <= 1:
            raise ValueError(f"node_fraction must be above 0 and at most 1, not {fraction!r}")
        return cached(lambda: _random_node(self.bins(), fraction), "node", self.name, float(fraction))

    def _make_bins(self) -> Array:
        if self._data not in SHAPES:
            return read_bins(Path(self._data))
        if self._data == "sparse":
            return _sparse(*self._shape)
        return np.random.default_rng(0).integers(0, MISSING, self._shape, dtype=np.uint8)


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


def _random_node(bins: Array, fraction: float) -> Node:
    """Gradients of the logistic loss, and a random share of the rows, in order, as a split leaves them."""
    random, count = np.random.default_rng(1), len(bins)
    predicted = random.uniform(0.05, 0.95, count)
    label = random.random(count) < predicted
    gradients = np.stack([predicted - label, predicted * (1 - predicted)], axis=1).astype(np.float32)
    rows = np.sort(random.permutation(count)[: max(1, round(fraction * count))]).astype(np.uint32)
    updates = int(np.count_nonzero(bins[rows] != MISSING))
    expected = reference_sums(bins, MISSING, gradients, rows)
    return Node(gradients, rows, np.arange(count, dtype=np.uint32), updates, expected)


def require_sums(found: Array, expected: Array) -> None:
    """Summing float32 values in float64 in another order changes the last few digits at most."""
    error, scale = float(np.abs(found - expected).max()), float(np.abs(expected).max())
    if not error <= 1e-9 * scale:
        raise AssertionError(f"a sum is off by {error:.3g}, where the largest is {scale:.3g}")
