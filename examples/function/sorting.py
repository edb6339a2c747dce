import numpy as np

from perflab import Case


def sort(size, kind):
    """Only the sort is timed: not making the data, nor shuffling it again before each call."""
    original = np.random.default_rng(0).random(size)
    values = original.copy()
    return Case(
        run=lambda: values.sort(kind=kind),
        reset=lambda: np.copyto(values, original),
        check=lambda: np.all(values[:-1] <= values[1:]),
        work={"items": size},
    )
