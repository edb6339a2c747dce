"""Prints what preparing a table costs the tuned histogram, and its peers, on one thread."""

import statistics
import time

import lightgbm
import numpy as np
import xgboost
from peers import table

from perflab.kernels.histogram.builder import prepare
from perflab.kernels.histogram.peers import raw_values
from perflab.kernels.histogram.workloads import SHAPES, Source


def measure(data):
    bins = Source(data, None, None).bins()
    values, settings = raw_values(bins), {"max_bin": 256, "num_threads": 1, "verbose": -1}
    contenders = [
        lambda: prepare(bins, 255, "tuned", False, 1),
        lambda: prepare(bins, 255, "tuned", True, 1),
        lambda: xgboost.QuantileDMatrix(values, max_bin=256, nthread=1),
        lambda: lightgbm.Dataset(values, np.zeros(len(bins)), params=settings).construct(),
    ]
    seconds = [[] for _ in contenders]
    for _ in range(3):
        for times, contender in zip(seconds, contenders, strict=True):
            start = time.perf_counter()
            contender()
            times.append(time.perf_counter() - start)
    prepared = contenders[1]()
    sizes = (
        sum(array.nbytes for array in part) / prepared.entries for part in (prepared.layout, prepared.index)
    )
    return [
        data,
        *(f"{statistics.median(times):.2f}" for times in seconds),
        " + ".join(f"{s:.1f}" for s in sizes),
    ]


if __name__ == "__main__":
    header = [
        "Data",
        "Without the index, s",
        "With it, s",
        "XGBoost, s",
        "LightGBM, s",
        "Bytes per value: table + index",
    ]
    table(header, [measure(data) for data in SHAPES])
