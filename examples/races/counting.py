"""Try `perflab races examples/races/counting.py:racy`, and then `:private`."""

import numpy as np
from numba import get_num_threads, get_thread_id, njit, prange

DIGITS = np.arange(100) % 10


@njit(parallel=True)
def count_racily(digits):
    counts = np.zeros(10, np.int64)
    for i in prange(len(digits)):
        counts[digits[i]] += 1
    return counts


@njit(parallel=True)
def count_privately(digits):
    counts = np.zeros((get_num_threads(), 16), np.int64)
    for i in prange(len(digits)):
        counts[get_thread_id(), digits[i]] += 1
    return counts.sum(axis=0)[:10]


def racy():
    count_racily(DIGITS)


def private():
    count_privately(DIGITS)
