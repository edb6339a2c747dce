"""Times the histograms of 100 trees on Fashion-MNIST, with the preparation of the table from its floats.

XGBoost grows the trees, and every contender then builds the same nodes: the root, the smaller child of each split,
and the other child by subtraction. The contenders take turns, first to prepare and then for ten trees at a time.
The data are by Zalando Research, and come with `apt-get install dataset-fashion-mnist`.
"""

import argparse
import contextlib
import gzip
import io
import json
import os
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from contenders import OURS, PEERS, Contender, markdown, our_names, thread_counts

from perflab.kernels.histogram import Binner, HistogramBuilder, peers
from perflab.kernels.memory import zeros
from perflab.kernels.threads import pin_team, start_numba_team

DATA = Path("/usr/share/datasets/fashion-mnist")
TREES, TREES_IN_A_TURN, DEPTH = 100, 10, 6
SETTINGS = {"tree_method": "hist", "max_depth": DEPTH, "max_bin": 256, "base_score": 0.5}
TOPS = 0, 2, 4, 6  # The trees tell T-shirts, pullovers, coats and shirts from the other classes.


def read(name, header):
    return np.frombuffer(gzip.decompress((DATA / name).read_bytes()), np.uint8, offset=header)


def pixels():
    return read("train-images-idx3-ubyte.gz", 16).reshape(-1, 28 * 28).astype(np.float32)


def record(path):
    """Trains with the logistic loss, and stores each tree's gradients, its splits and the leaf of every row."""
    import xgboost

    values, labels = pixels(), np.isin(read("train-labels-idx1-ubyte.gz", 8), TOPS)
    matrix, gradients = xgboost.QuantileDMatrix(values, max_bin=256), []
    booster = xgboost.Booster(SETTINGS | {"objective": "binary:logistic"}, [matrix])
    for number in range(TREES):
        predicted = booster.predict(matrix, training=True)
        gradients.append(
            np.stack([predicted - labels, predicted * (1 - predicted)], axis=1, dtype=np.float32)
        )
        booster.boost(matrix, number, grad=gradients[-1][:, 0].copy(), hess=gradients[-1][:, 1].copy())
    children = np.full((TREES, 2 ** (DEPTH + 1), 2), -1)
    trees = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]
    for own, tree in zip(children, trees, strict=True):
        own[: len(tree["left_children"])] = np.transpose([tree["left_children"], tree["right_children"]])
    leaves = booster.predict(xgboost.DMatrix(values), pred_leaf=True).T.astype(np.uint8)
    with path.open("wb") as stream:
        np.savez(stream, gradients=gradients, children=children, leaves=leaves)


def splits(children, leaves):
    """Returns each split whose children need histograms, level by level: its node, theirs, and their rows."""

    def below(node):
        return (
            [node] if children[node, 0] < 0 else [leaf for child in children[node] for leaf in below(child)]
        )

    found, level = [], [0]
    for _ in range(DEPTH - 1):
        level = [node for node in level if children[node, 0] >= 0]
        for node in level:
            sides = [
                np.flatnonzero(np.isin(leaves, below(child))).astype(np.uint32) for child in children[node]
            ]
            found.append((node, children[node], sides))
        level = children[level].ravel()
    return found


class Stopwatch:
    seconds = 0.0

    def __call__(self, function, *arguments, share=1.0):
        start = time.perf_counter()
        result = function(*arguments)
        self.seconds += share * (time.perf_counter() - start)
        return result

    def take(self):
        seconds, self.seconds = self.seconds, 0.0
        return seconds


def touched(slots):
    """Returns room for the histograms of a tree's lowest level, which a trainer would keep from tree to tree."""
    pool = zeros((2 ** (DEPTH - 1), slots, 2), np.float64)
    pool[:] = 0
    return pool


def ours(values, threads, timed):
    """Like the next two, prepares the table, and returns what builds a tree from its gradients and splits."""
    cpus = os.sched_getaffinity(0)
    pin_team(partial(start_numba_team, threads))
    os.sched_setaffinity(0, cpus)  # The threads that prepare would inherit a single CPU.

    def prepare(table):
        return HistogramBuilder(Binner(threads=threads).fit_transform(table), threads=threads)

    def grow(gradients, nodes):
        spares = iter(pool)
        sums = {0: timed(builder.build, gradients, None, next(spares))}
        for node, (left, right), sides in nodes:
            sums[left], sums[right] = timed(
                builder.build_children, gradients, sums[node], *sides, next(spares)
            )

    # A first, small tree loads the compiled code, as importing a peer does.
    builder, rows = prepare(values[:20_000]), np.arange(20_000, dtype=np.uint32)
    pool = touched(int(builder.offsets[-1]))
    grow(np.ones((len(rows), 2), np.float32), [(0, (1, 2), np.split(rows, [cut])) for cut in (1, 9000)])
    timed.take()
    builder = timed(prepare, values)
    pool = touched(int(builder.offsets[-1]))
    return grow


def lightgbm(values, threads, timed, by_column):
    """LightGBM subtracts in all its threads, so NumPy's time for that is divided by their number."""
    import lightgbm  # noqa: F401

    step = timed(peers.LightGBM, partial(peers.lightgbm_dataset, lambda: values, threads), threads, by_column)
    pool, used, all_rows = touched(len(step.sums)), step.bins(), np.arange(len(values), dtype=np.uint32)

    def grow(gradients, nodes):
        step.use(gradients)
        spares = iter(pool)
        sums = {0: next(spares)}
        timed(step.call(all_rows, sums[0]))
        for node, children, sides in nodes:
            small, built, parent = int(len(sides[1]) < len(sides[0])), next(spares), sums[node]
            timed(step.call(sides[small], built))
            timed(np.subtract, parent[:used], built[:used], parent[:used], share=1 / threads)
            sums[children[small]], sums[children[1 - small]] = built, parent

    return grow


def sklearn(values, threads, timed):
    from sklearn.ensemble._hist_gradient_boosting.binning import _BinMapper

    bins = timed(_BinMapper(n_threads=threads).fit_transform, values.astype(np.float64))
    step, all_rows = peers.Sklearn(bins, threads), np.arange(len(values), dtype=np.uint32)

    def grow(gradients, nodes):
        step.use(gradients)
        sums = {0: timed(step.call(all_rows))}
        for node, children, sides in nodes:
            small = int(len(sides[1]) < len(sides[0]))
            sums[children[small]] = built = timed(step.call(sides[small]))
            sums[children[1 - small]] = timed(step.builder.compute_histograms_subtraction, sums[node], built)

    return grow


def xgboost_turns(values, threads, gradients):
    """XGBoost grows its trees again, and its own timers give the part of that time that histograms took."""
    import xgboost

    timed, loaded, cpus = Stopwatch(), [], os.sched_getaffinity(0)
    yield
    timed(pin_team, lambda: loaded.append(xgboost.QuantileDMatrix(values, max_bin=256, nthread=threads)))
    os.sched_setaffinity(0, cpus)
    yield timed.take()
    with contextlib.redirect_stdout(io.StringIO()) as log, xgboost.config_context(verbosity=3):
        booster = xgboost.Booster(SETTINGS | {"nthread": threads}, loaded)
        for number, pairs in enumerate(gradients):
            if number and not number % TREES_IN_A_TURN:
                yield 0.0
            booster.boost(loaded[0], number, grad=pairs[:, 0].copy(), hess=pairs[:, 1].copy())
        del booster  # which prints the timers
    yield sum(peers.xgboost_seconds(log.getvalue(), timer) for timer in ("BuildHist", "BuildHistogram"))


def turns(name, threads, path):
    """Yields once when it is ready, then the seconds of preparation, and then those of each turn's trees."""
    values, stored, timed = pixels(), np.load(path), Stopwatch()
    if name == "xgboost":
        yield from xgboost_turns(values, threads, stored["gradients"])
        return
    trees = [*zip(stored["gradients"], map(splits, stored["children"], stored["leaves"]), strict=True)]
    yield
    if name.startswith("lightgbm"):
        grow = lightgbm(values, threads, timed, by_column=name.endswith("col"))
    else:
        grow = (ours if name in OURS else sklearn)(values, threads, timed)
    yield timed.take()
    for first in range(0, TREES, TREES_IN_A_TURN):
        for tree in trees[first : first + TREES_IN_A_TURN]:
            grow(*tree)
        yield timed.take()


def start(*arguments):
    next(own := turns(*arguments))
    return partial(next, own)


def measure(names, threads, path):
    """Returns a row of the table for each contender."""
    team = {name: Contender(start, name, threads, path) for name in (*our_names(), *names)}
    for contender in team.values():
        contender.wait()
    seconds = np.transpose(
        [[one.turn() for one in team.values()] for _ in range(1 + TREES // TREES_IN_A_TURN)]
    )
    for contender in team.values():
        contender.close()
    totals = seconds.sum(axis=1)
    return [
        [
            threads,
            name,
            *(f"{x:.2f}" for x in (own[0], own[1:].sum(), total, *total / totals[: len(our_names())])),
        ]
        for name, own, total in zip(team, seconds, totals, strict=True)
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, nargs="*", default=thread_counts())
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=[*PEERS])
    parser.add_argument("--trees", type=Path, help="a file that keeps the recorded trees for further runs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if not (path := options.trees or Path(folder, "trees.npz")).exists():
            record(path)
        rows = [row for threads in options.threads for row in measure(options.peers, threads, path)]
    header = ["Threads", "Contender", "Preparation, s", "Histograms, s", "Total, s"]
    markdown([*header, *(f"Over {name}" for name in our_names())], rows)


if __name__ == "__main__":
    main()
