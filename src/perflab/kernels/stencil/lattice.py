"""The public face of the stencil."""

import math
import threading
import weakref
from collections.abc import Iterator, Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from perflab.kernels.arguments import Unsuitable, flag, from_extra, is_cuda, one_of, triple, whole
from perflab.kernels.memory import Array
from perflab.kernels.stencil.block import Block, decompose
from perflab.kernels.stencil.blocked.engine import Blocked
from perflab.kernels.stencil.engine import Engine
from perflab.kernels.stencil.physics import COLLISIONS, STENCILS, Model
from perflab.kernels.stencil.setup import CPU_SCHEMES, GPU_SCHEMES, LID_AXIS, STRATEGIES, Setup
from perflab.kernels.stencil.stability import require_stable
from perflab.kernels.stencil.stepwise.cpu import OnCpu

VARIANTS = "tuned", "baseline"
_SLAB = 1 << 19  # cells that are read at a time
_DENSITY_RANGE = 0.1  # The density of a nearly incompressible flow stays this close to its mean.


class Lattice:
    """A box of fluid, at rest with density 1 until `set_equilibrium` is called. docs/stencil.md has the arguments.

    With an mpi4py `comm`, `shape` and all arrays are those of this rank's block, and every call is collective.
    Reading a flow that has diverged raises DivergenceError. `advance` does not look, so that it loses no time.
    A lattice that is pickled or copied continues exactly as the original does.
    """

    def __init__(
        self,
        shape: Sequence[int],
        stencil: str = "D3Q19",
        collision: str = "srt",
        omega: float = 1.8,
        precision: str = "float64",
        threads: int = 1,
        variant: str = "tuned",
        *,
        streaming: str | None = None,
        walls: str = "",
        lid: Sequence[float] = (0, 0, 0),
        force: Sequence[float] = (0, 0, 0),
        comm: Any = None,
        decomposition: str = "xyz",
        strategy: str | None = None,
        scheme: str | None = None,
        inner_outer_split: Sequence[int] = (1, 1, 1),
        halo_depth: int | None = None,
        device: str = "cpu",
        gpu_block: Sequence[int] = (128, 1, 1),
        cuda_aware_mpi: bool = False,
    ) -> None:
        arguments = {name: value for name, value in locals().items() if name != "self"}
        self.shape, self.threads = triple("cells", shape), whole("threads", threads)
        self.variant, on_gpu = one_of("variant", variant, VARIANTS), is_cuda(device)
        if one_of("precision", precision, ["float64", "float32", "float16"]) == "float16" and not on_gpu:
            raise Unsuitable("float16 storage is for device cuda only")
        self.dtype = np.promote_types(precision, np.float32)
        if isinstance(omega, bool) or not isinstance(omega, Real) or not 0 < omega < 2:
            raise ValueError(
                f"omega must lie between 0 and 2, where the viscosity is positive, not {omega!r}"
            )
        if not isinstance(walls, str) or not {*walls} <= {*"xyz"}:
            raise ValueError(
                f"walls must be the letters of the axes that end in them, such as xy, not {walls!r}"
            )
        lid, force = _vector("lid", lid), _vector("force", force)
        if lid[LID_AXIS] or (any(lid) and "y" not in walls):
            raise ValueError(
                "the lid is the upper wall of y: it needs y among the walls, and moves along x and z"
            )
        in_place = (
            one_of(
                "streaming",
                str(streaming or ("aa" if variant == "tuned" else "pull")).lower(),
                ["aa", "pull"],
            )
            == "aa"
        )
        can_block = variant == "tuned" and in_place and not on_gpu
        scheme = _scheme(scheme, strategy, on_gpu, can_block)
        if halo_depth is not None:
            halo_depth = whole("halo_depth", halo_depth)
            if scheme not in (None, "deep") or not can_block:
                raise Unsuitable("halo_depth is for the scheme deep")
        if scheme == "datatypes" and comm is None:
            with from_extra("mpi"):
                from mpi4py import MPI
            comm = MPI.COMM_SELF
        if comm and len(set(comm.allgather(self.shape))) > 1:
            raise ValueError("all ranks must have blocks of one shape")
        ranks = decompose(comm.size if comm else 1, decomposition)
        model = Model(
            one_of("stencil", stencil, STENCILS), one_of("collision", collision, COLLISIONS), any(force)
        )
        setup = Setup(
            block=Block(self.shape, ranks, comm.rank if comm else 0, tuple(axis in walls for axis in "xyz")),
            model=model,
            constants=model.constants(float(omega), force),
            lid=lid,
            precision=precision,
            vectorised=variant == "tuned",
            in_place=in_place,
            threads=self.threads,
            comm=comm.Dup() if comm else None,
            strategy=one_of("strategy", strategy or "noOverlap", STRATEGIES),
            scheme=scheme,
            shell=triple("inner_outer_split", inner_outer_split),
            halo_depth=halo_depth,
            gpu_block=triple("gpu_block", gpu_block),
            cuda_aware_mpi=flag("cuda_aware_mpi", cuda_aware_mpi),
        )
        if comm:
            weakref.finalize(self, setup.comm.free)
        self.ranks = ranks
        self.window: tuple[slice, ...] = setup.block.window
        self.global_shape: tuple[int, ...] = tuple(
            count * length for count, length in zip(ranks, self.shape, strict=True)
        )
        self.engine: Engine
        if on_gpu:
            from perflab.kernels.stencil.gpu.engine import OnGpu

            self.engine = OnGpu(setup)
        else:
            self.engine = Blocked(setup) if can_block and scheme in (None, "deep") else OnCpu(setup)
        # These are copies, as the caller may go on to change a list that it has passed.
        self._arguments: dict[str, Any] = arguments | {
            "shape": self.shape,
            "lid": lid,
            "force": force,
            "inner_outer_split": setup.shell,
            "gpu_block": setup.gpu_block,
        }
        self._filled: bool = False
        self._lock: threading.RLock = threading.RLock()

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            populations = self.engine.populations() if self._filled else None
        return {
            "arguments": self._arguments,
            "part": (self.global_shape, self.window),
            "populations": populations,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Lays the lattice out anew, for the machine that it is on now."""
        Lattice.__init__(self, **state["arguments"])
        is_misplaced, comm = state["part"] != (self.global_shape, self.window), self.engine.setup.comm
        if comm.allreduce(int(is_misplaced)) if comm else is_misplaced:
            raise ValueError(
                "a lattice must be loaded on as many ranks as saved it, and each block by its own rank"
            )
        if state["populations"] is not None:
            self.engine.restore(state["populations"])
            self._filled = True

    def set_equilibrium(self, density: ArrayLike, velocity: ArrayLike) -> None:
        """Takes `[x, y, z]` and `[x, y, z, 3]`, or one density and one velocity for every cell."""
        order = self.engine.layout.order
        rho = _grid("density", density, self.shape, above=0.0).transpose(order)
        u = _grid("velocity", velocity, (*self.shape, 3), above=-np.inf).transpose(*order, 3)
        if any(self.engine.setup.lid):
            _require_unit_density(float(rho.mean()), self.engine.setup.comm)
        with self._lock:
            self.engine.fill(rho, u)
            self._filled = True

    def advance(self, steps: int = 1) -> None:
        """Collides and streams. Many steps in one call are faster than as many calls."""
        steps = whole("steps", steps, least=0)
        with self._lock:
            self._ready().advance(steps)

    def density(self) -> Array:
        """`[x, y, z]`, a new array."""
        return self._read(slice(0, 1))[..., 0]

    def velocity(self) -> Array:
        """`[x, y, z, 3]`, a new array."""
        return self._read(slice(1, 4))

    def slabs(self) -> Iterator[tuple[tuple[slice, ...], Array]]:
        """The block in pieces, to save memory: where each lies, and its density and velocity as `[x, y, z, 4]`."""
        with self._lock:
            engine = self._ready()
            engine.settle()
            order, box = engine.layout.order, list(engine.setup.block.box)
            length = self.shape[order[0]]
            thickness = max(1, _SLAB * length // math.prod(self.shape))
            for first in range(0, length, thickness):
                box[order[0]] = range(first, min(length, first + thickness))
                moments = engine.read(tuple(box)).transpose(*np.argsort(order), 3)
                require_stable(moments, engine.setup.comm)
                yield tuple(slice(cells.start, cells.stop) for cells in box), moments

    def _ready(self) -> Engine:
        if not self._filled:
            self.set_equilibrium(1.0, (0.0, 0.0, 0.0))
        return self.engine

    def _read(self, components: slice) -> Array:
        result = np.empty((*self.shape, components.stop - components.start), self.dtype)
        for window, moments in self.slabs():
            result[window] = moments[..., components]
        return result


def _scheme(scheme: str | None, strategy: str | None, on_gpu: bool, can_block: bool) -> str | None:
    if scheme is None:
        return (
            None if strategy in (None, *["kernelOnly"] * on_gpu) else GPU_SCHEMES[2] if on_gpu else "packed"
        )
    if (one_of("scheme", scheme, [*CPU_SCHEMES, *GPU_SCHEMES]) in GPU_SCHEMES) != on_gpu:
        raise Unsuitable(f"the scheme {scheme} is for device {'cpu' if on_gpu else 'cuda'}")
    if scheme == "deep" and not can_block:
        raise Unsuitable("deep halos are for the tuned variant with aa streaming")
    return scheme


def _require_unit_density(mean: float, comm: Any) -> None:
    """The lid hands over the momentum of a fluid of density 1, so it would drag another at the wrong speed."""
    mean = comm.allreduce(mean) / comm.size if comm else mean
    if abs(mean - 1) > _DENSITY_RANGE:
        raise ValueError(
            f"under a lid the mean density must be about 1, not {mean:.3g}; divide the density by its mean"
        )


def _vector(name: str, value: Any) -> tuple[float, ...]:
    given = np.asarray(value)
    if given.shape != (3,) or given.dtype.kind not in "fiu" or not np.isfinite(given).all():
        raise ValueError(f"{name} must be three finite numbers, not {value!r}")
    return tuple(given.astype(float).tolist())


def _grid(name: str, values: ArrayLike, shape: tuple[int, ...], above: float) -> Array:
    given = np.asarray(values)
    if given.dtype.kind not in "fiu":
        raise TypeError(f"{name} must hold real numbers, not {given.dtype}")
    if given.shape not in (shape, shape[3:]):
        raise ValueError(f"{name} must have the shape {shape}, not {given.shape}")
    distinct = given[tuple(slice(None if stride else 1) for stride in given.strides)]
    if not (distinct.min() > above and distinct.max() < np.inf):
        raise ValueError(f"{name} must be finite{' and positive' * (above == 0)} in every cell")
    return np.broadcast_to(np.asarray(distinct, np.float64), shape)
