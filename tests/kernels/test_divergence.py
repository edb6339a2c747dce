import subprocess
import sys

import numpy as np
import pytest
from bench import two_cores

from perflab.kernels.stencil import DivergenceError, Lattice
from perflab.kernels.stencil.stability import require_stable

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "way",
    [{}, {"precision": "float32"}, {"variant": "baseline"}, {"strategy": "simpleOverlap"}, {"walls": "xyz"}],
)
def test_a_diverged_flow_cannot_be_read_until_it_is_started_afresh(way):
    shape = 8, 6, 19
    lattice = Lattice(shape, omega=1.999, **way)
    lattice.set_equilibrium(1.0, np.random.default_rng(0).uniform(-0.5, 0.5, (*shape, 3)))
    for steps in (30, 3000):  # The numbers are still finite at first.
        lattice.advance(steps)
        for read in (lattice.density, lattice.velocity, lambda: list(lattice.slabs())):
            with pytest.raises(DivergenceError, match="lower omega"):
                read()
    lattice.set_equilibrium(1000.0, (0, 0, 0))
    lattice.advance(5)
    np.testing.assert_allclose(lattice.density(), 1000, rtol=1e-5)


@pytest.mark.parametrize(("part", "value"), [(0, np.nan), (0, np.inf), (0, -0.1), (2, np.nan), (3, -1.5)])
def test_one_bad_cell_is_enough(part, value):
    moments = np.tile([1.0, 0, 0, 0], (2, 3, 4, 1))
    moments[1, 2, 1, part] = value
    with pytest.raises(DivergenceError):
        require_stable(moments)


ONE_RANK_DIVERGES = """
from mpi4py import MPI
import numpy as np
from perflab.kernels.stencil import DivergenceError, Lattice
comm, raised = MPI.COMM_WORLD, 0
for scheme in "deep", "packed":
    lattice, velocity = Lattice((17, 6, 6), comm=comm, scheme=scheme), np.zeros((17, 6, 6, 3))
    velocity[8] = 3 * comm.rank
    lattice.set_equilibrium(1.0, velocity)
    lattice.advance(1)
    try:
        lattice.density()
    except DivergenceError:
        raised += 1
assert comm.allgather(raised) == [2, 2]
"""


def test_all_ranks_raise_if_one_has_diverged():
    pytest.importorskip("mpi4py")
    assert subprocess.call(["mpiexec", "-n", "2", sys.executable, "-c", ONE_RANK_DIVERGES], timeout=300) == 0


@pytest.mark.parametrize(
    "setting", ["ranks: 1", "strategy: kernelOnly", pytest.param("ranks: 2", marks=two_cores)]
)
def test_a_diverged_point_is_wrong_and_has_no_time(bench, setting):
    if setting == "ranks: 2":
        pytest.importorskip("mpi4py")
    flow = "case: taylor_green, cells: [16, 16, 8], speed: 0.4, omega: 1.9999, steps: 3000, validate: false"
    bench.study(
        f"kernel: stencil\nparams: {{{flow}, {setting}}}", "sampling: {min_launches: 1, max_launches: 1}"
    )
    summary = bench.measure()
    assert summary.status[0] == "wrong" and "diverged" in summary.reason[0] and np.isnan(summary["median"][0])
