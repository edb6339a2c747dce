"""What the histogram is measured on: a table, gradients, and the rows of one node or of every node of a tree."""

from collections.abc import Callable
from dataclasses import astuple, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from perflab.errors import suggest
from perflab.files import stamp
from perflab.kernels.arguments import whole
from perflab.kernels.cache import cached
from perflab.kernels.histogram.reading import record
from perflab.kernels.histogram.reading.options import ReadOptions
from perflab.kernels.histogram.reading.tables import Data, read_data
from perflab.kernels.histogram.reference import Reference, places, require_sums
from perflab.kernels.histogram.shapes import SHAPES, generate
from perflab.kernels.histogram.tree import grow
from perflab.kernels.memory import Array

Node = tuple[Array, Array]  # the gradients of all rows, and the node's rows
_NO_OPTIONS = ReadOptions()
_TREE_NODES = 2920  # The original lab replayed this many.


@dataclass(frozen=True)
class Workload:
    nodes: list[Node]
    all_rows: Array
    updates: int  # values present in the nodes' rows
    offsets: Array  # of the reference's slots
    expected: Array  # the sums of the first node
    # All sums of a tree would take gigabytes, so of each node only one weighted total is kept.
    weights: Array
    totals: Array

    @property
    def begins_at_root(self) -> bool:
        return np.array_equal(self.nodes[0][1], self.all_rows)

    def parents(self) -> list[int]:
        """Of a grown tree's nodes: the latest earlier one that has its rows. The root is its own."""
        holders, parents = np.zeros(len(self.all_rows), np.int64), []
        for number, (_, rows) in enumerate(self.nodes):
            parents.append(int(holders[rows[0]]))
            holders[rows] = number
        return parents

    def checker(self, offsets: Array) -> Callable[[int, Array], None]:
        """Checks the sums of the node with some number, in a histogram whose features begin at `offsets`."""
        slots = places(self.offsets, offsets)

        def check(number: int, sums: Array) -> None:
            if not number:
                require_sums(sums[slots], self.expected)
            error = np.abs(self.weights @ sums[slots] - self.totals[number]).max()
            if not error <= 1e-10 * np.abs(self.expected).sum():
                raise AssertionError(f"a weighted total of the sums of node {number} is off by {error:.3g}")

        return check


class Source:
    """A table of bins, generated or read only if something that is not cached needs it."""

    def __init__(
        self, data: str, rows: int | None, features: int | None, options: ReadOptions = _NO_OPTIONS
    ) -> None:
        self._data, self._path, self._options = data, Path(data), options
        self.is_record = data not in SHAPES and self._path.is_dir()
        if data in SHAPES or self.is_record:
            options.require_only((), f"the data {data}, which is no text file")
        self.name: tuple[object, ...]
        if data in SHAPES:
            sizes = zip({"rows": rows, "features": features}.items(), SHAPES[data], strict=True)
            self._shape = [usual if size is None else whole(name, size) for (name, size), usual in sizes]
            self.name = data, self._shape
        elif not self._path.exists():
            raise ValueError(
                f"data {data!r} is neither a file nor a generated shape; {suggest(data, SHAPES)}"
            )
        elif rows is not None or features is not None:
            raise ValueError(f"rows and features set the size of generated data, not of {data}")
        else:
            files = sorted(self._path.glob("*.txt")) if self.is_record else [self._path]
            self.name = (
                str(self._path.resolve()),
                [(path.name, stamp(path)) for path in files],
                astuple(options),
            )

    def bins(self) -> Any:
        return self._read().bins

    def node(self, fraction: float) -> Workload:
        """A random share of the rows, in order, as a split leaves them."""
        if isinstance(fraction, bool) or not isinstance(fraction, int | float) or not 0 < fraction <= 1:
            raise ValueError(f"node_fraction must be above 0 and at most 1, not {fraction!r}")

        def make() -> Workload:
            count = len(self._gradients)
            rows = np.sort(np.random.default_rng(1).permutation(count)[: max(1, round(fraction * count))])
            return self._workload([(self._gradients, rows.astype(np.uint32))])

        return cached(make, "node", self.name, float(fraction))

    def tree(self, nodes: int | None) -> Workload:
        """Without a number of nodes, a record is replayed in full."""

        def make() -> Workload:
            trees = (
                self._recorded
                if self.is_record
                else [(self._gradients, grow(self.bins(), self._gradients, nodes or _TREE_NODES))]
            )
            if not (found := [(gradients, rows) for gradients, row_sets in trees for rows in row_sets]):
                raise ValueError(f"{self._path} has no rowind-*-N.txt to replay")
            return self._workload(found[:nodes])

        return cached(make, "tree", self.name, nodes)

    def _read(self) -> Data:
        def make() -> Data:
            if self._data in SHAPES:
                return Data(generate(self._data, *self._shape))
            if self.is_record:
                return Data(record.read_table(self._path))
            return read_data(self._path, self._options)

        return cached(make, "bins", self.name)

    @cached_property
    def _reference(self) -> Reference:
        return Reference(self.bins())

    @cached_property
    def _recorded(self) -> list[tuple[Array, list[Array]]]:
        return record.read_trees(self._path, self.bins().shape[0])

    @cached_property
    def _per_row(self) -> tuple[Array, Array, Array]:
        """Random weights of the slots, their sum in each row, and each row's number of values."""

        def make() -> tuple[Array, Array, Array]:
            weights = np.random.default_rng(2).uniform(-1, 1, self._reference.offsets[-1])
            return weights, self._reference.per_row(weights), self._reference.per_row(None)

        return cached(make, "per row", self.name)

    @cached_property
    def _gradients(self) -> Array:
        if self.is_record:
            return self._recorded[0][0]
        _, labels, weights = self._read()
        return cached(
            lambda: _gradients(self._labels() if labels is None else labels, weights), "gradients", self.name
        )

    def _labels(self) -> Array:
        """For data that have none: classes whose odds follow a random linear model of the bins."""
        random, offsets = np.random.default_rng(3), self._reference.offsets
        widths = np.diff(offsets)
        position = (np.arange(offsets[-1]) - np.repeat(offsets[:-1] - 0.5, widths)) / np.repeat(
            widths, widths
        )
        score = self._reference.per_row((position - 0.5) * np.repeat(random.normal(size=len(widths)), widths))
        return np.asarray(2 * (score - score.mean()) / (score.std() or 1) > random.logistic(size=len(score)))

    def _workload(self, nodes: list[Node]) -> Workload:
        weights, weighted, counts = self._per_row
        return Workload(
            nodes,
            all_rows=np.arange(len(counts), dtype=np.uint32),
            updates=int(sum(counts[rows].sum() for _, rows in nodes)),
            offsets=self._reference.offsets,
            expected=self._reference.sums(*nodes[0]),
            weights=weights,
            totals=np.array([weighted[rows] @ gradients[rows] for gradients, rows in nodes]),
        )


def _gradients(labels: Array, weights: Array | None) -> Array:
    """Of the logistic loss for two classes, and else of the squared error, where a poor model has left off."""
    noise = np.random.default_rng(4).normal(0, 0.5, len(labels))
    if not np.isfinite(labels).all():
        raise ValueError(f"the label of row {np.isfinite(labels).argmin() + 1} is not a finite number")
    if len(np.unique(labels)) > 2:
        pairs = labels.mean() + noise * labels.std() - labels, np.ones_like(noise)
    else:
        predicted = 1 / (1 + np.exp(-noise))
        pairs = predicted - (labels == labels.max()), predicted * (1 - predicted)
    return np.stack([part if weights is None else part * weights for part in pairs], axis=1).astype(
        np.float32
    )
