"""Finds data races in Numba's `prange` loops, by running them in Python and noting what each iteration touches."""
