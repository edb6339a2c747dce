"""Run under mpiexec: every strategy, scheme and decomposition must give the field of one rank. Prints how many did."""

import itertools
import pickle
import sys

import numpy as np
from mpi4py import MPI

from perflab.kernels.stencil import Lattice
from perflab.kernels.stencil.block import decompose
from perflab.kernels.stencil.reference import Reference
from perflab.kernels.stencil.setup import CPU_SCHEMES, GPU_SCHEMES, STRATEGIES

comm, device = MPI.COMM_WORLD, sys.argv[1]
PHYSICS = [
    {"omega": 1.7},
    {"omega": 1.6, "walls": "xyz", "lid": (0.05, 0, 0.01), "stencil": "D3Q27", "collision": "trt"},
    {"omega": 1.2, "walls": "y", "lid": (0.05, 0, 0), "collision": "trt", "force": (1e-3, 0, 2e-3)},
]
orders = {decompose(comm.size, order): order for order in ("xyz", "yzx", "zyx", "yxz")}.values()
ways = list(itertools.product(orders, STRATEGIES[1:], CPU_SCHEMES))
if device == "cuda":
    ways = list(zip(itertools.cycle(orders), itertools.cycle(STRATEGIES[1:]), [*GPU_SCHEMES, None]))
count = 0
for number, (order, strategy, scheme) in enumerate(ways):
    for physics in (PHYSICS[0], PHYSICS[1 + number // 2 % 2])[device == "cuda" :]:
        count, deep = count + 1, scheme == "deep"
        shape = (3, 4, 3) if device == "cuda" else [(7, 6, 33), (17, 5, 6)][count // 3 % 2]
        options = {
            "streaming": "aa" if deep or count % 3 else "pull",
            "halo_depth": 1 + count // 8 % 4 if deep else None,
        }
        options |= {
            "device": device,
            "gpu_block": (3, 2, 1),
            "threads": 1 + count % 3,
            "inner_outer_split": (1, 1 + (device == "cpu"), 1),
        }
        lattice = Lattice(
            shape,
            comm=comm,
            decomposition=order,
            strategy=scheme and strategy,
            scheme=scheme,
            **physics,
            **options,
        )
        random = np.random.default_rng(count)
        density, velocity = (
            random.uniform(0.9, 1.1, lattice.global_shape),
            random.uniform(-0.05, 0.05, (*lattice.global_shape, 3)),
        )
        lattice.set_equilibrium(density[lattice.window], velocity[lattice.window])
        calls = (3,) if device == "cuda" else (3, 4 + count % 2)
        for steps in calls:
            if count % 5 == 0 and steps != calls[0]:
                lattice = pickle.loads(pickle.dumps(lattice))
            lattice.advance(steps)
            found = np.concatenate([lattice.density()[..., None], lattice.velocity()], axis=-1)
        expected = Reference(**physics).evolve(density, velocity, sum(calls))[lattice.window]
        np.testing.assert_allclose(
            found,
            expected,
            rtol=0,
            atol=1e-13,
            err_msg=f"{order} {strategy} {scheme} {physics} {options} {shape}",
        )
if comm.rank == 0:
    print(count)
