"""Prints what float16 storage adds to the error of a Taylor-Green vortex. Without a GPU: NUMBA_ENABLE_CUDASIM=1."""

import numpy as np

from perflab.kernels.stencil import Lattice
from perflab.kernels.stencil.flows import FLOWS

flow, steps, fields = FLOWS["taylor_green"]((16, 16, 1), None, None, 100), 88, {}
for precision, device in (("float64", "cpu"), ("float32", "cpu"), ("float16", "cuda")):
    lattice = Lattice(flow.shape, precision=precision, device=device, gpu_block=(16, 4, 1))
    lattice.set_equilibrium(*flow.start(lattice.window))
    lattice.advance(steps)
    fields[precision] = lattice.velocity()
    print(precision, np.abs(fields[precision] - fields["float64"]).max() / np.abs(fields["float64"]).max())
