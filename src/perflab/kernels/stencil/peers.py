"""lbmpy at its best, behind the methods of a Lattice.

It gets fixed sizes, explicit vectors, aligned and padded rows, huge pages and OpenMP. It is also spared the
exchange of ghost layers that a periodic box needs, so only cells far enough from such faces are exact.
"""

import itertools
import os
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from perflab.case import Skip
from perflab.kernels.arguments import from_extra, is_cuda, one_of
from perflab.kernels.cache import cache_path
from perflab.kernels.jit import home_cache, vector_bits
from perflab.kernels.memory import Array, zeros
from perflab.kernels.stencil.block import Triple
from perflab.kernels.stencil.reference import Reference
from perflab.kernels.stencil.stability import require_stable
from perflab.kernels.threads import pin_team

# The streaming pattern, and whether the inner loop is split into several that touch few populations each.
VARIANTS = {
    "lbmpy-aa": ("aa", False),
    "lbmpy-aa-split": ("aa", True),
    "lbmpy-esotwist": ("esotwist", False),
    "lbmpy-pull": ("pull", True),
}


def _replace_unwritable_home() -> None:
    """On import, pystencils writes a cache and, unless it finds some, its settings. The study's cache takes both."""
    if not home_cache() and (folder := cache_path(__file__, "lbmpy")):
        os.environ["XDG_CACHE_HOME"] = str(folder)
        if not os.path.exists(os.path.expanduser("~/.config/pystencils")):
            os.environ.setdefault("XDG_CONFIG_HOME", str(folder))


class Lbmpy:
    def __init__(
        self, shape: Triple, physics: Reference, precision: str, variant: str, device: str, gpu_block: Triple
    ) -> None:
        if one_of("precision", precision, ["float64", "float32", "float16"]) == "float16":
            raise Skip("lbmpy is timed in float64 and float32")
        if physics.walls not in ("", "xyz") or (physics.walls and is_cuda(device)):
            raise Skip("lbmpy is timed on periodic boxes, and on the CPU on the three-dimensional cavity")
        warnings.simplefilter("ignore")
        if is_cuda(device) and not find_spec("cupy"):
            raise Skip("lbmpy needs CuPy on a GPU")
        _replace_unwritable_home()
        with from_extra("peers"):
            import lbmpy
            import pystencils
            from lbmpy import advanced_streaming
        self.shape, self.window, self._physics = shape, tuple(slice(0, length) for length in shape), physics
        self._pattern, is_split = VARIANTS[variant]
        self._streaming, self._stencil = advanced_streaming, lbmpy.LBStencil(physics.stencil)
        allocate = partial(_allocate, shape, len(self._stencil), precision, 128 if is_cuda(device) else 64)
        allocated = [allocate() for _ in range(1 + (self._pattern == "pull"))]
        self._fields = [field for field, _ in allocated]
        self._mirrors = [_Mirror(*both) for both in allocated] if is_cuda(device) else []
        self._timesteps, self._done = advanced_streaming.get_timesteps(self._pattern), 0
        source, target = (
            pystencils.Field.create_from_numpy_array(name, self._fields[0], index_dimensions=1)
            for name in ("source", "target")
        )
        x86 = {512: "avx512", 256: "avx"}
        vectors = {
            **({"instruction_set": x86[vector_bits()]} if vector_bits() in x86 else {}),
            "assume_aligned": True,
            "assume_inner_stride_one": True,
            "assume_sufficient_line_padding": True,
            "nontemporal": self._pattern == "pull",
        }
        on_gpu = {"target": pystencils.Target.GPU, "gpu_indexing_params": {"block_size": gpu_block}}
        placed = on_gpu if self._mirrors else {"cpu_openmp": True, "cpu_vectorize_info": vectors}
        config = pystencils.CreateKernelConfig(
            data_type=precision,
            default_number_float=precision,
            ghost_layers=1,
            function_name=f"step_{vector_bits()}",
            **placed,
        )
        two_rates = physics.collision == "trt"
        self._steps: list[tuple[Any, list[Callable[..., None]]]] = []
        for timestep in self._timesteps:
            model = lbmpy.LBMConfig(
                stencil=self._stencil,
                method=lbmpy.Method.TRT if two_rates else lbmpy.Method.SRT,
                relaxation_rates=[physics.omega, physics.odd_rate][: 1 + two_rates],
                compressible=True,
                zero_centered=False,
                continuous_equilibrium=False,
                streaming_pattern=self._pattern,
                timestep=timestep,
                **(
                    {"force": tuple(physics.force), "force_model": lbmpy.ForceModel.GUO}
                    if any(physics.force)
                    else {}
                ),
            )
            tuning = lbmpy.LBMOptimisation(
                symbolic_field=source,
                symbolic_temporary_field=target,
                split=is_split and not self._mirrors,
                cse_global=bool(self._mirrors),
            )
            rule = lbmpy.create_lb_update_rule(lbm_config=model, lbm_optimisation=tuning)
            boundaries = (
                [*self._boundaries(source, rule.method, timestep, precision)] if physics.walls else []
            )
            kernel = pystencils.create_kernel(rule, config=config)
            if not self._mirrors and vectors.get("instruction_set") == "avx":
                # Where Numba is held to AVX2, the C++ compiler must not use AVX-512's 32 registers either.
                kernel.instruction_set = {**kernel.instruction_set, "compile_flags": ["-mno-avx512f"]}
            self._steps.append((kernel.compile(), boundaries))
        pin_team(lambda: self.advance(len(self._steps)))

    def _boundaries(
        self, field: Any, method: Any, timestep: Any, precision: str
    ) -> Iterator[Callable[..., None]]:
        """Its own kernels for the walls and the lid, over lists of links in the order of memory."""
        import pystencils
        from lbmpy import boundaries
        from lbmpy.boundaries.boundaryhandling import create_lattice_boltzmann_boundary_kernel

        faces = np.ones(self.shape[::-1], bool)
        faces[1:-1, 1:-1, 1:-1] = False
        cells = np.argwhere(faces)[:, ::-1]
        ends = cells[:, None] + np.array(list(self._stencil))
        outside, on_lid = ((ends < 0) | (ends >= self.shape)).any(-1), ends[..., 1] == self.shape[1]
        kind = np.dtype([(name, np.int32) for name in ("x", "y", "z", "dir")], align=True)
        listed = pystencils.Field.create_generic(
            "links", spatial_dimensions=1, dtype=kind, field_type=pystencils.FieldType.INDEXED
        )
        lid = boundaries.UBB(tuple(self._physics.lid), density=1.0, data_type=precision)
        for condition, crossed in ((boundaries.NoSlip(), outside & ~on_lid), (lid, on_lid)):
            cell, direction = np.nonzero(crossed)
            links = np.ascontiguousarray(np.column_stack([cells[cell] + 1, direction]), np.int32).view(kind)[
                :, 0
            ]
            options = {"data_type": precision, "default_number_float": precision, "cpu_openmp": True}
            kernel = create_lattice_boltzmann_boundary_kernel(
                field, listed, method, condition, timestep, self._pattern, **options
            )
            yield partial(kernel.compile(), links=links)

    def _incoming(self) -> list[Array]:
        """Views `[z, y, x]` of the populations that the next step will collide, in the reference's order."""
        timestep = self._timesteps[self._done % len(self._timesteps)]
        access = self._streaming.AccessPdfValues(self._stencil, self._pattern, timestep, "in")
        field, views = self._fields[0], {}
        for direction, entry in zip(self._stencil, access.accs, strict=True):
            window = (
                slice(1 + int(o), n - 1 + int(o)) for o, n in zip(entry.offsets, field.shape, strict=False)
            )
            views[tuple(direction)] = field[tuple(window)][..., int(entry.index[0])].T
        return [views[tuple(c)] for c in self._physics.velocities]

    def set_equilibrium(self, density: Array, velocity: Array) -> None:
        views = self._incoming()
        for z in range(self.shape[2]):
            rho, u = density[:, :, z].T, velocity[:, :, z].transpose(1, 0, 2)
            plane = self._physics.equilibrium(rho, u - 0.5 * np.array(self._physics.force) / rho[..., None])
            for q, view in enumerate(views):
                view[z] = plane[..., q]
        for mirror in self._mirrors:
            mirror.upload()

    def advance(self, steps: int) -> None:
        for kernel, boundaries in itertools.islice(
            itertools.cycle(self._steps), self._done % 2, self._done % 2 + steps
        ):
            fields = [mirror.array for mirror in self._mirrors] or self._fields
            kernel(**dict(zip(("source", "target"), fields, strict=False)))
            for boundary in boundaries:
                boundary(source=fields[-1])
            self._fields.reverse()
            self._mirrors.reverse()
        self._done += steps

    def slabs(self) -> Iterator[tuple[tuple[slice, ...], Array]]:
        for mirror in self._mirrors:
            mirror.download()
        views = self._incoming()
        weights = np.column_stack([np.ones(len(views)), self._physics.velocities])
        for z in range(self.shape[2]):
            moments = np.tensordot(weights, [view[z] for view in views], (0, 0))
            moments[1:] += 0.5 * np.reshape(self._physics.force, (3, 1, 1))
            moments[1:] /= moments[0]
            require_stable(moments.T)
            yield (*self.window[:2], slice(z, z + 1)), moments.T[:, :, None]


class _Mirror:
    """A field's copy on the GPU, with the same strides and alignment."""

    def __init__(self, field: Array, memory: Array) -> None:
        import cupy

        self._host = memory
        self._device = cupy.asarray(self._host)
        self.array = cupy.ndarray(
            field.shape,
            field.dtype,
            self._device.data + (field.ctypes.data - self._host.ctypes.data),
            field.strides,
        )

    def upload(self) -> None:
        self._device.set(self._host)

    def download(self) -> None:
        self._device.get(out=self._host)


def _allocate(shape: Triple, populations: int, precision: str, alignment: int) -> tuple[Array, Array]:
    """`[x, y, z, q]` with ghosts and x innermost, and the memory behind it. Each row's first real cell is aligned."""
    size = np.dtype(precision).itemsize
    line, (nx, ny, nz) = alignment // size, shape
    row = -(-(nx + 2) // line) * line
    population = (
        -(-row * (ny + 2) * (nz + 2) * size // 4096) * 4096 + 3 * alignment
    )  # on different cache sets
    memory = zeros(((populations * population + 4096) // size,), precision)
    memory[:] = 1 / populations  # the ghost layers only have to stay finite
    strides = size, row * size, row * (ny + 2) * size, population
    return np.ndarray(
        (nx + 2, ny + 2, nz + 2, populations), precision, memory, alignment - size, strides
    ), memory
