"""What needs a GPU or the simulator. `test_gpu.py` runs this file with each that there is."""

import pickle

import numpy as np
import pytest
from scipy.sparse import coo_array

from perflab.case import Skip
from perflab.kernels.cuda import SIMULATED
from perflab.kernels.histogram import HistogramBuilder
from perflab.kernels.histogram.case import case as histogram
from perflab.kernels.histogram.reference import Reference as Sums
from perflab.kernels.histogram.reference import places
from perflab.kernels.stencil import DivergenceError, Lattice
from perflab.kernels.stencil.case import case as stencil
from perflab.kernels.stencil.reference import Reference
from perflab.kernels.stencil.setup import GPU_SCHEMES

pytestmark = pytest.mark.filterwarnings("ignore")
SHAPE, CALLS = ((5, 4, 3), (1, 2)) if SIMULATED else ((37, 20, 11), (1, 12, 9))
CAVITY = {"walls": "xy", "lid": (0.05, 0, 0.01)}


@pytest.mark.parametrize(
    ("physics", "options"),
    [
        ({}, {}),
        ({}, {"streaming": "pull", "precision": "float32"}),
        (CAVITY | {"stencil": "D3Q27"}, {"precision": "float16"}),
        (CAVITY | {"collision": "trt", "force": (1e-3, 0, 0)}, {"streaming": "pull"}),
        ({}, {"scheme": GPU_SCHEMES[0]}),
        ({"stencil": "D3Q27", "collision": "trt"}, {"scheme": GPU_SCHEMES[1], "strategy": "simpleOverlap"}),
        (CAVITY, {"scheme": GPU_SCHEMES[2], "strategy": "complexOverlap"}),
        ({}, {"scheme": GPU_SCHEMES[3], "strategy": "complexOverlap", "streaming": "pull"}),
    ],
)
def test_the_stencil_matches_numpy(physics, options):
    random = np.random.default_rng(0)
    start = random.uniform(0.98, 1.02, SHAPE), random.uniform(-0.02, 0.02, (*SHAPE, 3))
    lattice = Lattice(SHAPE, omega=1.7, device="cuda", gpu_block=(4, 2, 1), **physics, **options)
    lattice.set_equilibrium(*start)
    for steps in CALLS:
        lattice.advance(steps)
    saved, lattice = lattice, pickle.loads(pickle.dumps(lattice))
    assert np.array_equal(lattice.density(), saved.density())
    expected = Reference(1.7, **physics).evolve(*start, sum(CALLS))
    tolerance = {"float32": 1e-5, "float16": 5e-5}.get(options.get("precision"), 1e-13)
    np.testing.assert_allclose(lattice.density(), expected[..., 0], rtol=0, atol=tolerance)
    np.testing.assert_allclose(lattice.velocity(), expected[..., 1:], rtol=0, atol=tolerance)


@pytest.mark.parametrize(
    ("features", "present", "sparse"), [(11, 0.9, False), (40, 0.25, False), (3000, 0.002, True)]
)
def test_the_histogram_matches_numpy_and_repeats_its_bits_in_any_order(features, present, sparse):
    random, count = np.random.default_rng(0), 60 if SIMULATED else 20000
    bins = random.integers(0, 255, (count, features), dtype=np.uint8)
    bins[random.random(bins.shape) > present] = 255
    given = coo_array((bins[bins != 255], np.nonzero(bins != 255)), bins.shape) if sparse else bins
    gradients, reference = random.normal(size=(count, 2)).astype(np.float32), Sums(bins)
    builder, rows = (
        HistogramBuilder(given, device="cuda"),
        random.integers(0, count, count // 2, dtype=np.uint32),
    )
    for ids in (np.arange(count, dtype=np.uint32), rows[:0], rows):
        sums = builder.build(gradients, ids)
        np.testing.assert_allclose(
            sums[places(reference.offsets, builder.offsets)], reference.sums(gradients, ids), atol=1e-9
        )
    assert np.array_equal(builder.build(gradients, rows[::-1]), sums)
    with pytest.raises(IndexError):
        builder.build(gradients, rows + count)
    with pytest.raises(ValueError, match="finite"):
        builder.build(gradients * np.inf)


@pytest.mark.parametrize(
    "make",
    [
        lambda: histogram(device="cuda", rows=100, features=5, node_fraction=0.3),
        lambda: stencil(
            device="cuda", cells=5, steps=2, gpu_block=[5, 1, 1], strategy="kernelOnly", scheme=GPU_SCHEMES[2]
        ),
    ],
)
def test_a_case_passes_its_check(make):
    case = make()
    case.run()
    case.check()


@pytest.mark.parametrize("precision", ["float64", "float16"])
def test_a_diverged_flow_cannot_be_read(precision):
    lattice = Lattice((4, 2, 2), device="cuda", gpu_block=(4, 2, 1), precision=precision, force=(0.9, 0, 0))
    lattice.advance(3)
    with pytest.raises(DivergenceError):
        lattice.density()


def test_an_impossible_launch_shape_is_skipped_with_the_reason():
    with pytest.raises(Skip, match="at most 1024 threads"):
        stencil(device="cuda", cells=4, gpu_block=[512, 4, 1])
