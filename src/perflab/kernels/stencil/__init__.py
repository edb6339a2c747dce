"""A lattice-Boltzmann stencil."""

from perflab.kernels.stencil.lattice import Lattice
from perflab.kernels.stencil.stability import DivergenceError

__all__ = ["DivergenceError", "Lattice"]
