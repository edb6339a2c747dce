"""Prints the time and memory that preparing a table costs the tuned histogram, and its peers, on one thread."""

import ctypes
import multiprocessing
import re
import time
from pathlib import Path

import lightgbm
import numpy as np
import xgboost
from peers import table

from perflab.kernels.histogram.builder import prepare
from perflab.kernels.histogram.peers import raw_values
from perflab.kernels.histogram.shapes import SHAPES, generate


def memory(name):
    return int(re.search(rf"{name}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def cost(contender, answer):
    """In a process of its own: the seconds, and the MiB that it keeps and that it takes at its peak."""
    trim = ctypes.CDLL(None).malloc_trim
    trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before, start = memory("VmRSS"), time.perf_counter()
    kept = contender()
    seconds = time.perf_counter() - start
    trim(0)
    answer.put(f"{seconds:.2g} s, {memory('VmRSS') - before:.0f} ({memory('VmHWM') - before:.0f})")
    del kept


def measure(data):
    bins, answer = generate(data, *SHAPES[data]), multiprocessing.SimpleQueue()
    values, settings = raw_values(bins), {"max_bin": 256, "num_threads": 1, "verbose": -1}
    prepare(bins[:9000], 255, "tuned", True, 1)  # compiles
    for contender in (
        lambda: prepare(bins, 255, "tuned", False, 1),
        lambda: prepare(bins, 255, "tuned", True, 1),
        lambda: xgboost.QuantileDMatrix(values, max_bin=256, nthread=1),
        lambda: lightgbm.Dataset(values, np.zeros(len(bins)), params=settings).construct(),
    ):
        process = multiprocessing.get_context("fork").Process(target=cost, args=(contender, answer))
        process.start()
        process.join()
        yield answer.get()


if __name__ == "__main__":
    table(
        ["Data", "Without the index", "With it", "XGBoost", "LightGBM"],
        [[data, *measure(data)] for data in SHAPES],
    )
