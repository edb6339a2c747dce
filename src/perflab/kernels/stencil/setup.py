"""All that describes a lattice, checked."""

from dataclasses import dataclass
from typing import Any

from perflab.kernels.stencil.block import Block, Triple
from perflab.kernels.stencil.physics import Constants, Model

STRATEGIES = "kernelOnly", "noOverlap", "simpleOverlap", "complexOverlap"
OVERLAPPING = STRATEGIES[2:]
CPU_SCHEMES = "slices", "packed", "datatypes", "deep"
GPU_SCHEMES = (
    "GPUPackInfo_Baseline",
    "GPUPackInfo_Streams",
    "UniformGPUScheme_Baseline",
    "UniformGPUScheme_Memcpy",
)
LID_AXIS = 1  # the lid is the upper wall of y


@dataclass(frozen=True)
class Setup:
    block: Block
    model: Model
    constants: Constants
    lid: tuple[float, ...]
    precision: str
    vectorised: bool
    in_place: bool
    threads: int
    comm: Any  # of mpi4py, or None
    strategy: str
    scheme: str | None  # None if neither it nor a strategy was asked for
    shell: Triple
    halo_depth: int | None
    gpu_block: Triple
    cuda_aware_mpi: bool
