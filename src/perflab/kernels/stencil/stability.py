"""Tells a flow from what is left once the scheme has become unstable."""

from typing import Any

import numpy as np

from perflab.kernels.memory import Array

_DENSEST = float(np.finfo(np.float32).max)


class DivergenceError(ArithmeticError):
    """The lattice no longer holds a flow. `set_equilibrium` starts it afresh."""


def require_stable(moments: Array, comm: Any = None) -> None:
    """Takes density and velocity as `[x, y, z, 4]`. With a communicator, either all ranks raise or none does.

    Populations move by at most one cell a step, so only negative ones can add up to a velocity of 1 or more.
    """
    density, velocity = moments[..., 0], moments[..., 1:]
    # NaN fails every comparison.
    is_stable = 0 < density.min() <= density.max() < _DENSEST and -1 < velocity.min() <= velocity.max() < 1
    if comm.allreduce(int(not is_stable)) if comm else not is_stable:
        raise DivergenceError(
            "the flow diverged: a density is not positive and finite, or a velocity has reached one cell a step; "
            "a lower omega or speed, or more cells, would keep it stable"
        )
