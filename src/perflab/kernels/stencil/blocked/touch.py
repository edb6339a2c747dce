"""The first writing of a field, which decides on which NUMA node each of its pages lies."""

from numba import prange

from perflab.kernels.jit import concurrent
from perflab.kernels.memory import Array


@concurrent
def fill_at_rest(field: Array, weights: Array, shares: Array, plane_size: int, stride: int) -> None:
    """Gives every slot its weight. A share is a region, and goes to the thread that will sweep that region."""
    for share in prange(len(shares)):
        for x in range(shares[share, 0, 0], shares[share, 0, 1]):
            for y in range(shares[share, 1, 0], shares[share, 1, 1]):
                for q in range(len(weights)):
                    first = x * plane_size + (y * len(weights) + q) * stride
                    field[first : first + stride] = weights[q]
