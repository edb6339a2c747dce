"""XGBoost, LightGBM and scikit-learn, each timed on its histogram step alone.

None has a public call for that step, so the `peers` extra pins the versions whose private ones are used here.
"""

import contextlib
import ctypes
import functools
import io
import json
import os
import re
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import Any, Protocol

import numpy as np

from perflab.case import Case, Skip
from perflab.files import replacing
from perflab.kernels.arguments import from_extra
from perflab.kernels.cache import cache_path
from perflab.kernels.histogram.inputs import counts_up
from perflab.kernels.histogram.reading.binning import dense_bins
from perflab.kernels.histogram.reference import places, require_sums
from perflab.kernels.histogram.table import MISSING
from perflab.kernels.histogram.workloads import Source, Workload
from perflab.kernels.memory import Array, zeros
from perflab.kernels.threads import pin_team

_TREES = 3  # that one XGBoost timing is spread over, as the first one also pays for fresh buffers
_MOST_CELLS = 2**32


def _dense(source: Source) -> Array:
    if isinstance(bins := source.bins(), np.ndarray):
        return bins
    if bins.shape[0] * bins.shape[1] > _MOST_CELLS or bins.data.max(initial=0) >= MISSING:
        raise Skip(
            f"the peers are given tables of at most {_MOST_CELLS:,} cells and {MISSING} bins a feature"
        )
    return dense_bins(bins)


def raw_values(bins: Array) -> Any:
    """Input that a peer bins back into `bins`; a sparse matrix if values are missing."""
    from scipy.sparse import csr_matrix

    if (present := bins != MISSING).all():
        return np.add(bins, 1, dtype=np.float32)
    features = np.broadcast_to(np.arange(bins.shape[1], dtype=np.int32), bins.shape)[present]
    starts = np.cumsum(np.r_[0, present.sum(1)])
    return csr_matrix((np.add(bins[present], 1, dtype=np.float32), features, starts), bins.shape)


class Step(Protocol):
    """A peer's histogram step on one table, for any gradients and rows."""

    def use(self, gradients: Array) -> None:
        """Copies the gradients into the peer's own layout, for the calls that follow."""

    def call(self, rows: Array) -> Callable[[], object]:
        """Returns what builds the node of these rows."""

    def check(self, result: Any, offsets: Array, expected: Array) -> None:
        """Holds a call's result against the reference's sums."""


class Sklearn:
    """scikit-learn has no sparse layout, and also counts the rows of each bin."""

    def __init__(self, bins: Array, threads: int) -> None:
        with from_extra("peers"):
            from sklearn.ensemble._hist_gradient_boosting.histogram import HistogramBuilder

        self._new = functools.partial(HistogramBuilder, np.asfortranarray(bins), 256)
        self._threads = threads
        self.use(np.zeros((len(bins), 2), np.float32))
        pin_team(self.call(np.zeros(1, np.uint32)))

    def use(self, gradients: Array) -> None:
        self.builder = self._new(*gradients.T.copy(), False, self._threads)

    def call(self, rows: Array) -> Callable[[], object]:
        return functools.partial(self.builder.compute_histograms_brute, rows)

    def check(self, result: Any, offsets: Array, expected: Array) -> None:
        sums = np.stack(
            [np.asarray(result)[name].ravel() for name in ("sum_gradients", "sum_hessians")], axis=-1
        )
        require_sums(sums[places(offsets, 256 * np.arange(len(offsets)))], expected)


def lightgbm_dataset(values: Callable[[], Any], threads: int, *name: object) -> Any:
    """Returns LightGBM's binned table of `values()`. With a `name`, the lab keeps it on disk."""
    import lightgbm

    settings = {"max_bin": 256, "min_data_in_bin": 1, "feature_pre_filter": False, "verbose": -1}
    settings["num_threads"] = threads
    path = cache_path(__file__, "lightgbm", lightgbm.__version__, *name) if name else None
    if path and path.exists():
        return lightgbm.Dataset(path, params=settings).construct()
    table = values()
    dataset = lightgbm.Dataset(table, np.zeros(table.shape[0]), params=settings).construct()
    if path:
        with replacing(path) as scratch:
            dataset.save_binary(scratch)
    return dataset


class LightGBM:
    """Calls the C++ methods of LightGBM's Dataset, which the wheel exports, by their mangled names."""

    _VECTOR, _SHARED = "RKSt6vectorIaSaIaEE", "PNS_19TrainingShareStatesE"

    def __init__(self, dataset: Callable[[], Any], threads: int, by_column: bool) -> None:
        with from_extra("peers"):
            import lightgbm

        self._library, loaded = lightgbm.basic._LIB, []
        self._library.OMP_SET_NUM_THREADS(threads)
        pin_team(lambda: loaded.append(dataset()))
        self._library.OMP_SET_NUM_THREADS(threads)  # building a Dataset sets it anew
        self._dataset, rows, features = loaded[0], loaded[0].num_data(), loaded[0].num_feature()
        self._used = np.ones(features, np.int8)
        start = self._used.ctypes.data
        self._table = (
            self._dataset._handle,
            (ctypes.c_void_p * 3)(start, *[start + features] * 2),
        )  # a std::vector
        self._pairs = zeros((4, rows), np.float32)  # The last two rows are its scratch space.
        self.sums = zeros((260 * features, 2), np.float64)
        self._arrays = [ctypes.c_void_p(array.ctypes.data) for array in self._pairs]
        handle, used = self._table
        share_states = self._method(f"14GetShareStatesILb0ELi0EEE{self._SHARED}PfS4_{self._VECTOR}bbbi")
        self._state = ctypes.c_void_p(
            share_states(handle, *self._arrays[:2], used, 0, by_column, not by_column, 4)
        )
        self._method(f"9InitTrainE{self._VECTOR}{self._SHARED}")(handle, used, self._state)

    def _method(self, name: str) -> Any:
        function = self._library[f"_ZNK8LightGBM7Dataset{name}"]
        function.restype = ctypes.c_void_p
        return function

    def use(self, gradients: Array) -> None:
        self._pairs[:2] = gradients.T

    def bins(self) -> int:
        """Returns the number of bins of all features."""
        return sum(map(self._dataset.feature_num_bin, range(len(self._used))))

    def call(self, rows: Array, out: Array | None = None) -> Callable[[], object]:
        """The sums go to `out`, or else to `sums`, which it must be as large as."""
        subset = not (len(rows) == self._pairs.shape[1] and counts_up(rows))
        name = f"24ConstructHistogramsInnerILb{subset:d}ELb1ELb0ELi0EEEv{self._VECTOR}PKiiPKfSA_PfSB_{self._SHARED}Pd"
        ids = rows.ctypes.data_as(ctypes.c_void_p) if subset else None
        target = (self.sums if out is None else out).ctypes.data_as(ctypes.c_void_p)
        return functools.partial(
            self._method(name), *self._table, ids, len(rows), *self._arrays, self._state, target
        )

    def check(self, result: Any, offsets: Array, expected: Array) -> None:
        """Its slots are in an order of its own, and leave out a feature's most frequent bin."""
        found, wanted = (np.unique(x[x != 0].round(6)) for x in (self.sums[:, 1], expected[:, 1]))
        matched = np.isin(wanted, found).sum()
        if matched < 0.9 * (len(wanted) - len(self._used)):
            raise AssertionError(f"only {matched} of the reference's {len(wanted)} sums are among LightGBM's")


def _replayed(step: Step, load: Workload) -> Case:
    """The check is of the first node."""
    if any(gradients is not load.nodes[0][0] for gradients, _ in load.nodes):
        raise Skip("the peers replay one tree at a time")
    step.use(load.nodes[0][0])
    root, calls = step.call(load.all_rows), [step.call(rows) for _, rows in load.nodes]

    def check(result: object) -> None:
        step.check(result, load.offsets, load.expected)

    if len(calls) == 1:
        return Case(calls[0], None if load.begins_at_root else root, check)
    return Case(lambda: sum(call() is None for call in calls), check=lambda: check(calls[0]()))


def _sklearn(source: Source, load: Workload, threads: int) -> Case:
    return _replayed(Sklearn(_dense(source), threads), load)


def _lightgbm(source: Source, load: Workload, threads: int, by_column: bool) -> Case:
    dataset = functools.partial(lightgbm_dataset, lambda: raw_values(_dense(source)), threads, source.name)
    return _replayed(LightGBM(dataset, threads, by_column), load)


def xgboost_case(source: Source, load: Workload, threads: int, device: str = "cpu") -> Case:
    if len(load.nodes) > 1:
        raise Skip("XGBoost cannot be given the nodes of a tree")
    gradients, rows = load.nodes[0]
    if not load.begins_at_root and 2 * len(rows) >= len(load.all_rows):
        raise Skip("XGBoost builds only the smaller child of a split")
    return xgboost_cases(_dense(source), gradients, [rows], threads, device)[0]


def xgboost_cases(
    bins: Array, gradients: Array, nodes: Sequence[Array], threads: int, device: str = "cpu"
) -> list[Case]:
    """Returns a case for each node, all on one table. Each node's rows must be among those of the one before.

    The cases read XGBoost's own timers, in trees that are steered to build just that node. The root's timer leaves
    out the reduction over threads. A child's takes in the subtraction for its sibling. On a GPU, PyTorch's profiler
    gives the time of the histogram kernel alone. The first feature of `bins` is overwritten.
    """
    with from_extra("peers"):
        import xgboost

    if device == "cuda" and not (xgboost.build_info()["USE_CUDA"] and find_spec("torch")):
        raise Skip("on a GPU, XGBoost needs its CUDA build, and PyTorch for the profiler")
    if children := [rows for rows in nodes if len(rows) < len(bins)]:
        # The first feature gets a range of bins for each node, so that one split parts it from the other rows.
        span = MISSING // (len(children) + 1)
        bins[:, 0] = bins[:, 0] % span + span * len(children)
        for rows in children:
            bins[rows, 0] -= span
    # A small table that has every value of every feature gives the same bins, and saves sketching the large one.
    highest = (bins + np.uint8(1)).max(0)
    every_value = np.where(highest, np.minimum(np.arange(MISSING)[:, None], highest - 1), MISSING).astype(
        np.uint8
    )
    matrix = functools.partial(xgboost.QuantileDMatrix, max_bin=256, nthread=threads)
    loaded, cpus = [], os.sched_getaffinity(0)
    pin_team(lambda: loaded.append(matrix(raw_values(bins), ref=matrix(raw_values(every_value)))))
    os.sched_setaffinity(0, cpus)  # it uses no more threads than the calling one's mask has CPUs
    return [_steered(loaded, gradients, rows, threads, device) for rows in nodes]


def xgboost_seconds(log: str, timer: str) -> float:
    """Returns the total of one of the timers that a Booster prints at its end."""
    (microseconds,) = re.findall(rf"\] {timer}: \S+ \d+ calls @ (\d+)us", log)
    return float(microseconds) / 1e6


def _steered(loaded: list[Any], pairs: Array, rows: Array, threads: int, device: str) -> Case:
    import xgboost

    is_root, (gradients, hessians) = len(rows) == len(pairs), pairs.T.copy()
    if not is_root:
        gradients[rows] += 100  # so that the best split is the one that gives the node
    depth, timer = (1, "BuildHist") if is_root else (2, "BuildHistogram")
    settings = {
        "tree_method": "hist",
        "max_depth": depth,
        "max_bin": 256,
        "nthread": threads,
        "base_score": 0.5,
        "device": device,
    }
    seconds = [0.0]

    def grow() -> Any:
        profiler = _gpu_profiler() if device == "cuda" else contextlib.nullcontext()
        with (
            contextlib.redirect_stdout(io.StringIO()) as log,
            xgboost.config_context(verbosity=3),
            profiler as profile,
        ):
            booster = xgboost.Booster(settings, loaded)
            for number in range(_TREES):
                booster.boost(loaded[0], number, grad=gradients, hess=hessians)
            tree = booster.get_dump(with_stats=True, dump_format="json")[0]
            del booster  # which prints the timers
        spent = _kernel_time(profile, depth) / 1e6 if profile else xgboost_seconds(log.getvalue(), timer)
        seconds[0] += spent / _TREES
        return json.loads(tree)

    def check(tree: Any) -> bool:
        built = tree if is_root else min(tree["children"], key=lambda child: child["cover"])
        return bool(np.isclose(built["cover"], hessians[rows].sum(dtype=np.float64), rtol=1e-4))

    return Case(grow, check=check, clock=lambda: seconds[0])


def _gpu_profiler() -> Any:
    from torch import profiler

    return profiler.profile(activities=[profiler.ProfilerActivity.CUDA])


def _kernel_time(profile: Any, depth: int) -> float:
    """The microseconds of the last histogram kernel of each tree."""
    kernels = sorted(
        (e for e in profile.events() if "HistKernel" in e.name), key=lambda e: e.time_range.start
    )
    if len(kernels) != depth * _TREES:
        raise RuntimeError(f"XGBoost launched {len(kernels)} histogram kernels, not {depth * _TREES}")
    return float(sum(kernel.device_time_total for kernel in kernels[depth - 1 :: depth]))


VARIANTS: dict[str, Callable[[Source, Workload, int], Case]] = {
    "xgboost": xgboost_case,
    "lightgbm-row": functools.partial(_lightgbm, by_column=False),
    "lightgbm-col": functools.partial(_lightgbm, by_column=True),
    "sklearn": _sklearn,
}
