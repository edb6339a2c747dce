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
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np

from perflab.case import Case, Skip
from perflab.files import replacing
from perflab.kernels.arguments import from_extra
from perflab.kernels.cache import cache_path
from perflab.kernels.histogram.reading.binning import dense_bins
from perflab.kernels.histogram.reference import places, require_sums
from perflab.kernels.histogram.table import MISSING, Table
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

    if not (bins == MISSING).any():
        return np.add(bins, 1, dtype=np.float32)
    starts, features, values = next(Table(bins, MISSING).tiles(len(bins)))
    end = starts[-1]
    return csr_matrix(
        (np.add(values[:end], 1, dtype=np.float32), features[:end].view(np.int32), starts), bins.shape
    )


def _replayed(
    load: Workload, builder: Callable[[Array], Callable[[], object]], check: Callable[..., None]
) -> Case:
    """`builder` gives the call that builds some rows. `check` gets the result of the first node."""
    if any(gradients is not load.nodes[0][0] for gradients, _ in load.nodes):
        raise Skip("the peers replay one tree at a time")
    root, calls = builder(load.all_rows), [builder(rows) for _, rows in load.nodes]
    if len(calls) == 1:
        return Case(calls[0], None if load.begins_at_root else root, check)
    return Case(lambda: sum(call() is None for call in calls), check=lambda: check(calls[0]()))


def _sklearn(source: Source, load: Workload, threads: int) -> Case:
    """It has no sparse layout, and also counts the rows of each bin."""
    with from_extra("peers"):
        from sklearn.ensemble._hist_gradient_boosting.histogram import HistogramBuilder

    gradients, rows = load.nodes[0]
    builder = HistogramBuilder(np.asfortranarray(_dense(source)), 256, *gradients.T.copy(), False, threads)
    pin_team(lambda: builder.compute_histograms_brute(rows))

    def check(result: Any) -> None:
        sums = np.stack(
            [np.asarray(result)[name].ravel() for name in ("sum_gradients", "sum_hessians")], axis=-1
        )
        require_sums(sums[places(load.offsets, 256 * np.arange(len(load.offsets)))], load.expected)

    return _replayed(load, lambda rows: functools.partial(builder.compute_histograms_brute, rows), check)


def _lightgbm_dataset(lightgbm: Any, source: Source) -> Any:
    settings = {"max_bin": 256, "min_data_in_bin": 1, "feature_pre_filter": False, "verbose": -1}
    path = cache_path(__file__, "lightgbm", lightgbm.__version__, source.name)
    if path and path.exists():
        return lightgbm.Dataset(path, params=settings).construct()
    bins = _dense(source)
    dataset = lightgbm.Dataset(raw_values(bins), np.zeros(len(bins)), params=settings).construct()
    if path:
        with replacing(path) as scratch:
            dataset.save_binary(scratch)
    return dataset


def _lightgbm(source: Source, load: Workload, threads: int, by_column: bool) -> Case:
    """Calls the C++ methods of its Dataset, which the wheel exports, by their mangled names."""
    with from_extra("peers"):
        import lightgbm

    library, loaded = lightgbm.basic._LIB, []
    library.OMP_SET_NUM_THREADS(threads)
    pin_team(lambda: loaded.append(_lightgbm_dataset(lightgbm, source)))
    library.OMP_SET_NUM_THREADS(threads)  # building a Dataset sets it anew
    handle, features = loaded[0]._handle, len(load.offsets) - 1
    used = np.ones(features, np.int8)
    used_vector = (ctypes.c_void_p * 3)(used.ctypes.data, *[used.ctypes.data + features] * 2)  # a std::vector
    arrays = [*load.nodes[0][0].T.copy(), *zeros((2, len(load.all_rows)), np.float32)]
    sums = zeros((260 * features, 2), np.float64)
    gradients, hessians, *scratch, out = (ctypes.c_void_p(array.ctypes.data) for array in (*arrays, sums))

    def method(name: str) -> Any:
        function = library[f"_ZNK8LightGBM7Dataset{name}"]
        function.restype = ctypes.c_void_p
        return function

    vector, shared = "RKSt6vectorIaSaIaEE", "PNS_19TrainingShareStatesE"
    share_states = method(f"14GetShareStatesILb0ELi0EEE{shared}PfS4_{vector}bbbi")
    state = ctypes.c_void_p(
        share_states(handle, gradients, hessians, used_vector, 0, by_column, not by_column, 4)
    )
    method(f"9InitTrainE{vector}{shared}")(handle, used_vector, state)

    def builder(rows: Array) -> Callable[[], object]:
        subset = not np.array_equal(rows, load.all_rows)
        name = f"24ConstructHistogramsInnerILb{subset:d}ELb1ELb0ELi0EEEv{vector}PKiiPKfSA_PfSB_{shared}Pd"
        ids = ctypes.c_void_p(rows.ctypes.data if subset else None)
        arguments = handle, used_vector, ids, len(rows), gradients, hessians, *scratch, state, out
        return functools.partial(method(name), *arguments)

    def check(_: object, alive: object = (loaded, used, arrays)) -> None:
        """Its slots are in an order of its own, and leave out a feature's most frequent bin."""
        found, expected = (np.unique(x[x != 0].round(6)) for x in (sums[:, 1], load.expected[:, 1]))
        matched = np.isin(expected, found).mean()
        if matched < 0.9:
            raise AssertionError(f"only {matched:.0%} of the reference's sums are among LightGBM's")

    return _replayed(load, builder, check)


def xgboost_case(source: Source, load: Workload, threads: int, device: str = "cpu") -> Case:
    """Reads its own timers, in trees that are steered to build just this node.

    The root's timer leaves out the reduction over threads. A child's takes in the subtraction for its sibling.
    On a GPU, PyTorch's profiler gives the time of its histogram kernel alone.
    """
    with from_extra("peers"):
        import xgboost

    if device == "cuda" and not (xgboost.build_info()["USE_CUDA"] and find_spec("torch")):
        raise Skip("on a GPU, XGBoost needs its CUDA build, and PyTorch for the profiler")
    (pairs, rows), is_root = load.nodes[0], load.begins_at_root
    if len(load.nodes) > 1:
        raise Skip("XGBoost cannot be given the nodes of a tree")
    if not is_root and 2 * len(rows) >= len(load.all_rows):
        raise Skip("XGBoost builds only the smaller child of a split")
    bins, (gradients, hessians) = _dense(source), pairs.T.copy()
    if not is_root:  # the first feature tells the node's rows from the others, and so do the gradients
        bins[:, 0] = bins[:, 0] % 127 + 128
        bins[rows, 0] -= 128
        gradients[rows] += 100
    # A small table that has every value of every feature gives the same bins, and saves sketching the large one.
    highest = (bins + np.uint8(1)).max(0)
    every_value = np.where(highest, np.minimum(np.arange(MISSING)[:, None], highest - 1), MISSING).astype(
        np.uint8
    )
    matrix = functools.partial(xgboost.QuantileDMatrix, max_bin=256, nthread=threads)
    loaded, cpus = [], os.sched_getaffinity(0)
    pin_team(lambda: loaded.append(matrix(raw_values(bins), ref=matrix(raw_values(every_value)))))
    os.sched_setaffinity(0, cpus)  # it uses no more threads than the calling one's mask has CPUs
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
        if profile:
            microseconds = _kernel_time(profile, depth)
        else:
            (microseconds,) = map(
                float, re.findall(rf"\] {timer}: \S+ {_TREES} calls @ (\d+)us", log.getvalue())
            )
        seconds[0] += microseconds / 1e6 / _TREES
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
