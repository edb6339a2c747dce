"""lbmpy at its best, behind the methods of a Lattice.

It gets fixed sizes, explicit vectors, aligned and padded rows, huge pages and OpenMP. It is also spared the
exchange of ghost layers that a periodic box needs, so only cells far enough from the faces are exact.
"""

import itertools
import warnings
from typing import Any

import numpy as np

from perflab.case import Skip
from perflab.kernels.arguments import one_of
from perflab.kernels.jit import vector_bits
from perflab.kernels.memory import CACHE_LINE, Array, zeros
from perflab.kernels.stencil.reference import VELOCITIES, equilibrium
from perflab.kernels.threads import pin_team

# The streaming pattern, and whether the inner loop is split and its stores bypass the cache.
VARIANTS = {"lbmpy-aa": ("aa", False), "lbmpy-esotwist": ("esotwist", False), "lbmpy-pull": ("pull", True)}


class Lbmpy:
    def __init__(
        self,
        shape: tuple[int, int, int],
        stencil: str,
        collision: str,
        omega: float,
        precision: str,
        variant: str,
        steps: int,
    ) -> None:
        one_of("stencil", stencil, ["D3Q19"])
        one_of("collision", collision, ["srt"])
        if min(shape) <= 2 * (steps + 1):
            raise Skip(f"lbmpy runs without ghost exchange, so no cell could be checked after {steps} steps")
        warnings.simplefilter("ignore")
        try:
            import lbmpy
            import pystencils
            from lbmpy import advanced_streaming
        except ImportError as error:
            raise Skip(f"{error.name} is not installed: it comes with perflab's `peers` extra") from None
        self._pattern, streaming_stores = VARIANTS[variant]
        self._streaming, self._stencil = advanced_streaming, lbmpy.LBStencil(stencil)
        self._fields = [_allocate(shape, precision) for _ in range(1 + (self._pattern == "pull"))]
        self._timesteps, self._done = advanced_streaming.get_timesteps(self._pattern), 0
        source, target = (
            pystencils.Field.create_from_numpy_array(name, self._fields[0], index_dimensions=1)
            for name in ("source", "target")
        )
        x86 = {512: "avx512", 256: "avx"}
        config = pystencils.CreateKernelConfig(
            data_type=precision,
            default_number_float=precision,
            ghost_layers=1,
            cpu_openmp=True,
            cpu_vectorize_info={
                **({"instruction_set": x86[vector_bits()]} if vector_bits() in x86 else {}),
                "assume_aligned": True,
                "assume_inner_stride_one": True,
                "assume_sufficient_line_padding": True,
                "nontemporal": streaming_stores,
            },
        )
        self._kernels = []
        for timestep in self._timesteps:
            model = lbmpy.LBMConfig(
                stencil=self._stencil,
                method=lbmpy.Method.SRT,
                relaxation_rate=omega,
                compressible=True,
                zero_centered=False,
                continuous_equilibrium=False,
                streaming_pattern=self._pattern,
                timestep=timestep,
            )
            tuning = lbmpy.LBMOptimisation(
                symbolic_field=source, symbolic_temporary_field=target, split=streaming_stores
            )
            rule = lbmpy.create_lb_update_rule(lbm_config=model, lbm_optimisation=tuning)
            self._kernels.append(pystencils.create_kernel(rule, config=config).compile())
        pin_team(lambda: self.advance(len(self._kernels)))

    def _incoming(self) -> list[Array]:
        """Views of the populations that the next step will collide, in the reference's order."""
        timestep = self._timesteps[self._done % len(self._timesteps)]
        access = self._streaming.AccessPdfValues(self._stencil, self._pattern, timestep, "in")
        field, views = self._fields[0], {}
        for direction, entry in zip(self._stencil, access.accs, strict=True):
            window = (
                slice(1 + int(o), n - 1 + int(o)) for o, n in zip(entry.offsets, field.shape, strict=False)
            )
            views[tuple(direction)] = field[tuple(window)][..., int(entry.index[0])]
        return [views[tuple(c)] for c in VELOCITIES]

    def set_equilibrium(self, density: Array, velocity: Array) -> None:
        for field in self._fields:
            field[...] = 1 / len(VELOCITIES)  # the ghost layers only have to stay finite
        views = self._incoming()
        for z in range(density.shape[2]):
            plane = equilibrium(density[:, :, z].T, velocity[:, :, z].transpose(1, 0, 2))
            for q, view in enumerate(views):
                view[:, :, z] = plane[..., q].T

    def advance(self, steps: int) -> None:
        for kernel in itertools.islice(
            itertools.cycle(self._kernels), self._done % 2, self._done % 2 + steps
        ):
            kernel(**dict(zip(("source", "target"), self._fields, strict=False)))
            self._fields.reverse()
        self._done += steps

    def exact_after(self, steps: int) -> tuple[slice, ...]:
        return (slice(steps + 1, -steps - 1),) * 3

    def density(self) -> Array:
        return np.asarray(sum(self._incoming()))

    def velocity(self) -> Array:
        views, density = self._incoming(), self.density()
        momentum: list[Any] = [
            sum(int(c) * f for c, f in zip(cs, views, strict=True) if c) for cs in VELOCITIES.T
        ]
        return np.stack([(component / density).T for component in momentum]).T


def _allocate(shape: tuple[int, int, int], precision: str) -> Array:
    """`[x, y, z, q]` with a ghost layer and x innermost. Each row's first real cell starts a cache line."""
    size = np.dtype(precision).itemsize
    line, (nx, ny, nz) = CACHE_LINE // size, shape
    row = (-(-nx // line) + 1) * line
    population = (
        -(-row * (ny + 2) * (nz + 2) * size // 4096) * 4096 + 3 * CACHE_LINE
    )  # on different cache sets
    memory = zeros((len(VELOCITIES) * population + 4096,), np.uint8)
    strides = size, row * size, row * (ny + 2) * size, population
    return np.ndarray(
        (nx + 2, ny + 2, nz + 2, len(VELOCITIES)), precision, memory, CACHE_LINE - size, strides
    )
