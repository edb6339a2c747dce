import os
import re
import subprocess
import sys

import pytest
from bench import ROOT, two_cores

pytest.importorskip("mpi4py")

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("ranks", "lattices"), [(1, 24), (2, 72), (3, 72), (4, 48), (8, 24)])
def test_every_strategy_scheme_and_decomposition_gives_the_field_of_one_rank(ranks, lattices):
    words = [
        "mpiexec",
        "-n",
        str(ranks),
        sys.executable,
        "-m",
        "mpi4py",
        ROOT / "tests/kernels/on_ranks.py",
        "cpu",
    ]
    output = subprocess.check_output(words, env=os.environ | {"NUMBA_NUM_THREADS": "1"}, timeout=600)
    assert int(output) == lattices


@two_cores
def test_a_study_on_ranks_has_regions_rates_and_the_hidden_share(bench):
    grid = "{strategy: [noOverlap, simpleOverlap], scheme: [packed, deep]}"
    bench.study(
        f"kernel: stencil\nparams: {{cells: 32, steps: 12, ranks: 2}}\ngrid: {grid}",
        "sampling: {min_launches: 1, max_launches: 1}",
    )
    bench.measure()
    assert bench.work("mlups") == [2 * 32**3 * 12 / 1e6] * 4
    assert list(bench.summary("mlups")["median"]) == pytest.approx(
        list(2 * bench.summary("mlups_per_core")["median"])
    )
    assert all(
        bench.summary(f"region:{name}")["median"].gt(0).sum() == 4
        for name in ("pack", "wait", "unpack", "kernel")
    )
    hidden = bench.summary("hidden_share")["median"]
    assert list(hidden[:2]) == [0, 0] and hidden.between(0, 1).sum() == 4
    # A point's key holds the threading layer, as the library that Numba has loaded for it.
    assert re.search(rb'"file [^"]+/numba/np/ufunc/(omppool|tbbpool|workqueue)\.', bench.all_written())
