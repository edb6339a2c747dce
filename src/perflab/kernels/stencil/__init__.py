"""A lattice-Boltzmann stencil."""

from perflab.kernels.stencil.lattice import Lattice

__all__ = ["Lattice"]
