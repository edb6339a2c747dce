"""Try `perflab races examples/races/smoothing.py:shifted`, and then `:accepted`."""

import numpy as np
from numba import njit, prange


@njit(parallel=True)
def shift(values):
    values[1:] = values[:-1]


@njit(parallel=True)
def relax(values):
    # perflab: accept race on values: the iteration converges with old and new neighbours alike
    for i in prange(1, len(values) - 1):
        values[i] = (values[i - 1] + values[i + 1]) / 2


def shifted():
    shift(np.arange(8.0))


def accepted():
    relax(np.arange(8.0))
