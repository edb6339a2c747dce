"""The machine code of the stencil's hot loops."""

from perflab.kernels.assembly import listing, require_variant
from perflab.kernels.jit import vector_bits
from perflab.kernels.stencil.blocked.row import row_kernel
from perflab.kernels.stencil.lattice import VARIANTS
from perflab.kernels.stencil.physics import Model
from perflab.kernels.stencil.stepwise.kernel import stretch_kernel


def hot_loops(variant: str) -> str:
    """Lists the variant's update of a row, for D3Q19 with one relaxation time in double precision."""
    require_variant(variant, VARIANTS)
    model, lanes = Model("D3Q19", "srt", False), vector_bits() // 64 if variant == "tuned" else 1
    rows = [row_kernel(model, "float64", lanes)] if variant == "tuned" else []
    kernels = *rows, stretch_kernel(model, "float64", lanes)
    return listing((kernel.native_name.removeprefix("cfunc."), kernel._library) for kernel in kernels)
