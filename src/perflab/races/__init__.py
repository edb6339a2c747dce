"""Finds data races in Numba's parallel code, by running it in Python and noting what each iteration touches."""
