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
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from perflab.case import Case, Skip
from perflab.files import replacing
from perflab.kernels.cache import cache_path
from perflab.kernels.histogram.compressed import compress
from perflab.kernels.histogram.survey import Table
from perflab.kernels.histogram.tables import MISSING
from perflab.kernels.histogram.workloads import Node, Source, require_sums
from perflab.kernels.memory import Array, zeros
from perflab.kernels.threads import pin_team

_TREES = 3  # that one XGBoost timing is spread over, as the first one also pays for fresh buffers


@contextlib.contextmanager
def _installed() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise Skip(f"{error.name} is not installed: it comes with perflab's `peers` extra") from None


def raw_values(bins: Array) -> Any:
    """Input that a peer bins back into `bins`; a sparse matrix if values are missing."""
    from scipy.sparse import csr_matrix

    if (entries := int(np.count_nonzero(bins != MISSING))) == bins.size:
        return np.add(bins, 1, dtype=np.float32)
    _, _, starts, slots = compress(
        Table(bins, MISSING, 256 * np.arange(bins.shape[1] + 1), entries), narrow=False
    )
    slots = slots[starts[0] : starts[-1]]
    values = np.add(slots.astype(np.uint8), 1, dtype=np.float32)
    return csr_matrix((values, (slots >> 8).view(np.int32), starts - starts[0]), bins.shape)


def _sklearn(source: Source, node: Node, threads: int) -> Case:
    """It has no sparse layout, and also counts the rows of each bin."""
    with _installed():
        from sklearn.ensemble._hist_gradient_boosting.histogram import HistogramBuilder

    builder = HistogramBuilder(
        np.asfortranarray(source.bins()), 256, *node.gradients.T.copy(), False, threads
    )
    pin_team(lambda: builder.compute_histograms_brute(node.rows))

    def check(result: Any) -> None:
        sums = np.stack([np.asarray(result)[name] for name in ("sum_gradients", "sum_hessians")], axis=-1)
        require_sums(sums[:, :MISSING], node.expected[:, :MISSING])

    return Case(
        run=lambda: builder.compute_histograms_brute(node.rows),
        reset=None if node.is_root else lambda: builder.compute_histograms_brute(node.all_rows),
        check=check,
    )


def _lightgbm_dataset(lightgbm: Any, source: Source) -> Any:
    settings = {"max_bin": 256, "min_data_in_bin": 1, "feature_pre_filter": False, "verbose": -1}
    path = cache_path("lightgbm", lightgbm.__version__, source.name)
    if path and path.exists():
        return lightgbm.Dataset(path, params=settings).construct()
    bins = source.bins()
    dataset = lightgbm.Dataset(raw_values(bins), np.zeros(len(bins)), params=settings).construct()
    if path:
        with replacing(path) as scratch:
            dataset.save_binary(scratch)
    return dataset


def _lightgbm(source: Source, node: Node, threads: int, by_column: bool) -> Case:
    """Calls the C++ methods of its Dataset, which the wheel exports, by their mangled names."""
    with _installed():
        import lightgbm

    library, loaded = lightgbm.basic._LIB, []
    library.OMP_SET_NUM_THREADS(threads)
    pin_team(lambda: loaded.append(_lightgbm_dataset(lightgbm, source)))
    library.OMP_SET_NUM_THREADS(threads)  # building a Dataset sets it anew
    handle, features = loaded[0]._handle, len(node.expected)
    used = np.ones(features, np.int8)
    used_vector = (ctypes.c_void_p * 3)(used.ctypes.data, *[used.ctypes.data + features] * 2)  # a std::vector
    arrays = [*node.gradients.T.copy(), *zeros((2, len(node.all_rows)), np.float32)]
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

    def builder(rows: Array, subset: bool) -> Callable[[], object]:
        name = f"24ConstructHistogramsInnerILb{subset:d}ELb1ELb0ELi0EEEv{vector}PKiiPKfSA_PfSB_{shared}Pd"
        ids = ctypes.c_void_p(rows.ctypes.data if subset else None)
        arguments = handle, used_vector, ids, len(rows), gradients, hessians, *scratch, state, out
        return functools.partial(method(name), *arguments)

    def check(_: object, alive: object = (loaded, used, arrays)) -> None:
        """Its slots are in an order of its own, and leave out a feature's most frequent bin."""
        found, expected = (np.unique(x[x != 0].round(6)) for x in (sums[:, 1], node.expected[..., 1]))
        matched = np.isin(expected, found).mean()
        if matched < 0.9:
            raise AssertionError(f"only {matched:.0%} of the reference's sums are among LightGBM's")

    root = builder(node.all_rows, subset=False)
    return Case(root, check=check) if node.is_root else Case(builder(node.rows, subset=True), root, check)


def _xgboost(source: Source, node: Node, threads: int) -> Case:
    """Reads its own timers, in trees that are steered to build just this node.

    The root's timer leaves out the reduction over threads. A child's takes in the subtraction for its sibling.
    """
    with _installed():
        import xgboost

    if not node.is_root and 2 * len(node.rows) >= len(node.all_rows):
        raise Skip("XGBoost builds only the smaller child of a split")
    bins, (gradients, hessians) = source.bins(), node.gradients.T.copy()
    if not node.is_root:  # the first feature tells the node's rows from the others, and so do the gradients
        bins[:, 0] = bins[:, 0] % 127 + 128
        bins[node.rows, 0] -= 128
        gradients[node.rows] += 100
    # A small table that has every value of every feature gives the same bins, and saves sketching the large one.
    highest = (bins + np.uint8(1)).max(0)
    every_value = np.where(highest, np.minimum(np.arange(MISSING)[:, None], highest - 1), MISSING).astype(
        np.uint8
    )
    matrix = functools.partial(xgboost.QuantileDMatrix, max_bin=256, nthread=threads)
    loaded, cpus = [], os.sched_getaffinity(0)
    pin_team(lambda: loaded.append(matrix(raw_values(bins), ref=matrix(raw_values(every_value)))))
    os.sched_setaffinity(0, cpus)  # it uses no more threads than the calling one's mask has CPUs
    depth, timer = (1, "BuildHist") if node.is_root else (2, "BuildHistogram")
    settings = {
        "tree_method": "hist",
        "max_depth": depth,
        "max_bin": 256,
        "nthread": threads,
        "base_score": 0.5,
    }
    seconds = [0.0]

    def grow() -> Any:
        with contextlib.redirect_stdout(io.StringIO()) as log, xgboost.config_context(verbosity=3):
            booster = xgboost.Booster(settings, loaded)
            for number in range(_TREES):
                booster.boost(loaded[0], number, grad=gradients, hess=hessians)
            tree = booster.get_dump(with_stats=True, dump_format="json")[0]
            del booster  # which prints the timers
        (microseconds,) = re.findall(rf"\] {timer}: \S+ {_TREES} calls @ (\d+)us", log.getvalue())
        seconds[0] += int(microseconds) / 1e6 / _TREES
        return json.loads(tree)

    def check(tree: Any) -> bool:
        built = tree if node.is_root else min(tree["children"], key=lambda child: child["cover"])
        return bool(np.isclose(built["cover"], hessians[node.rows].sum(dtype=np.float64), rtol=1e-4))

    return Case(grow, check=check, clock=lambda: seconds[0])


VARIANTS: dict[str, Callable[[Source, Node, int], Case]] = {
    "xgboost": _xgboost,
    "lightgbm-row": functools.partial(_lightgbm, by_column=False),
    "lightgbm-col": functools.partial(_lightgbm, by_column=True),
    "sklearn": _sklearn,
}
