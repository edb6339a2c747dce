import os
import pickle
import platform
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perflab.hardware.machine import Cache
from perflab.hardware.processor import this_machine
from perflab.kernels.stencil import Lattice
from perflab.kernels.stencil.blocked import engine, tiling
from perflab.kernels.stencil.reference import Reference, Ring

pytestmark = pytest.mark.slow


def rough(shape):
    random = np.random.default_rng(0)
    return random.uniform(0.9, 1.1, shape), random.uniform(-0.05, 0.05, (*shape, 3))


MODELS = [("D3Q19", "srt"), ("D3Q19", "trt"), ("D3Q27", "srt"), ("D3Q27", "trt")]
WAYS = [{}] * 4 + [
    {"variant": "baseline"},
    {"streaming": "pull"},
    {"scheme": "slices"},
    {"strategy": "noOverlap"},
]


@settings(max_examples=120)
@given(
    shape=st.tuples(st.integers(1, 20), st.integers(1, 12), st.integers(1, 70)).flatmap(st.permutations),
    calls=st.lists(st.integers(0, 9), min_size=1, max_size=3),
    threads=st.integers(1, 6),
    kind=st.sampled_from(
        [
            (MODELS[0], "float64", 0),
            (MODELS[0], "float32", 0),
            (MODELS[1], "float64", 1),
            (MODELS[2], "float32", 1),
            (MODELS[3], "float64", 0),
        ]
    ),
    way=st.sampled_from(WAYS),
    walls=st.sampled_from(["", "", "x", "y", "z", "xy", "yz", "xyz"]),
)
def test_any_box_model_and_step_count_match_numpy(shape, calls, threads, kind, way, walls):
    start, ((stencil, collision), precision, forced) = rough(tuple(shape)), kind
    physics = {"omega": 1.7, "stencil": stencil, "collision": collision, "walls": walls}
    physics |= {
        "lid": (0.05, 0, -0.02) if "y" in walls else (0, 0, 0),
        "force": np.multiply((1e-3, -2e-3, 5e-4), forced),
    }
    lattice = Lattice(shape, threads=threads, precision=precision, **physics, **way)
    lattice.set_equilibrium(*start)
    for steps in calls:
        lattice.advance(steps)
        density = lattice.density()
    expected, tolerance = Reference(**physics).evolve(*start, sum(calls)), 100 * np.finfo(precision).eps
    assert density.dtype == precision
    np.testing.assert_allclose(density, expected[..., 0], rtol=0, atol=tolerance)
    np.testing.assert_allclose(lattice.velocity(), expected[..., 1:], rtol=0, atol=tolerance)


def test_threads_and_blocking_do_not_change_a_bit():
    shape, fields = (70, 60, 50), []
    for threads, calls in ((1, [1] * 61), (1, [61]), (2, [61]), (6, [30, 31])):
        lattice = Lattice(shape, threads=threads, walls="yz", lid=(0.05, 0, 0))
        lattice.set_equilibrium(*rough(shape))
        for steps in calls:
            lattice.advance(steps)
        fields.append(lattice.velocity())
    assert all(np.array_equal(field, fields[0]) for field in fields)


def with_caches(*sizes):
    caches = tuple(Cache(level, size, 1) for level, size in enumerate(sizes, 1))
    return mock.patch.object(engine, "this_machine", lambda: this_machine()._replace(caches=caches))


@settings(max_examples=40)
@given(
    shape=st.tuples(st.integers(1, 14), st.integers(1, 14), st.integers(40, 300)),
    sizes=st.tuples(st.integers(10, 15), st.integers(15, 19), st.integers(17, 23)),
    steps=st.integers(2, 20),
    threads=st.integers(1, 6),
    walls=st.sampled_from(["", "z", "xyz"]),
)
def test_the_tiles_and_pieces_of_any_caches_do_not_change_a_bit(shape, sizes, steps, threads, walls):
    physics = {"walls": walls, "lid": (0.05 * ("y" in walls), 0, 0)}
    stepwise = Lattice(shape, **physics)
    with with_caches(*(2**size for size in sizes)):
        tiled = Lattice(shape, threads=threads, **physics)
    for lattice, calls in ((stepwise, [1] * (steps + 1)), (tiled, [1, steps])):
        lattice.set_equilibrium(*rough(shape))
        for count in calls:
            lattice.advance(count)
    assert np.array_equal(tiled.engine.populations(), stepwise.engine.populations())


@settings(max_examples=30)
@given(
    shape=st.tuples(st.integers(1, 9), st.integers(1, 9), st.integers(1, 40)).flatmap(st.permutations),
    before=st.integers(0, 5),
    precision=st.sampled_from(["float64", "float32"]),
    way=st.sampled_from(WAYS),
    walls=st.sampled_from(["", "y", "xyz"]),
)
def test_a_pickled_lattice_resumes_to_the_last_bit(shape, before, precision, way, walls):
    options = {"precision": precision, "walls": walls, "lid": (0.05 * ("y" in walls), 0, 0), **way}
    saved, undisturbed = Lattice(shape, threads=2, **options), Lattice(shape, **options)
    for lattice in (saved, undisturbed):
        lattice.set_equilibrium(*rough(tuple(shape)))
        lattice.advance(before)
    loaded = pickle.loads(pickle.dumps(saved))
    for lattice in (saved, undisturbed, loaded):
        lattice.advance(5)
        assert np.array_equal(lattice.engine.populations(), saved.engine.populations())


def test_a_lattice_is_pickled_with_the_arguments_that_it_was_made_with():
    shape = [3, 4, 5]
    lattice = Lattice(shape)
    shape[0] = 9
    np.testing.assert_allclose(pickle.loads(pickle.dumps(lattice)).density(), np.ones((3, 4, 5)))


@given(lengths=st.tuples(st.integers(1, 40), st.integers(1, 40)), threads=st.integers(1, 70))
def test_each_row_is_first_touched_by_the_thread_that_sweeps_it(lengths, threads):
    split, owners = tiling.split_threads(*lengths, threads), []
    swept = tiling.regions([tiling.ring_phases(*axis) for axis in zip(lengths, split, strict=True)])[0]
    for regions in (swept, tiling.shares(lengths, split)):
        owners.append(np.full(lengths, -1))
        for member, (xs, ys) in enumerate(regions):
            owners[-1][xs[0] : xs[1], ys[0] : ys[1]] = member
    assert owners[0].min() == 0 and np.array_equal(*owners)


def test_a_shear_wave_decays_at_the_rate_of_the_viscosity():
    n, omega, steps = 64, 1.2, 400
    velocity = np.zeros((n, 2, 2, 3))
    velocity[..., 1] = 0.01 * np.sin(2 * np.pi * np.arange(n) / n)[:, None, None]
    lattice = Lattice((n, 2, 2), omega=omega)
    lattice.set_equilibrium(1.0, velocity)
    lattice.advance(steps)
    rate = -np.log(lattice.velocity().max() / 0.01) / steps
    assert rate == pytest.approx((1 / omega - 0.5) / 3 * (2 * np.pi / n) ** 2, rel=0.005)


@pytest.mark.parametrize("shape", [(8, 8, 8), (6, 10, 9), (5, 1, 7)])
def test_the_ring_evolves_as_its_box_does(shape):
    ring = Ring(shape)
    in_box = Reference(1.8).evolve(*map(ring.in_box, ring.start), 5)
    np.testing.assert_allclose(ring.in_box(ring.after(Reference(1.8), 5)), in_box, atol=1e-14)


def test_a_new_lattice_is_at_rest():
    lattice = Lattice((3, 4, 5))
    lattice.advance(3)
    np.testing.assert_allclose(lattice.density(), 1)
    np.testing.assert_allclose(lattice.velocity(), 0, atol=1e-15)


@pytest.mark.parametrize(
    "misuse",
    [
        lambda: Lattice((4, 4)),
        lambda: Lattice((4, 0, 4)),
        lambda: Lattice((4, 4.5, 4)),
        lambda: Lattice((4, 4, 4), omega=2.0),
        lambda: Lattice((4, 4, 4), stencil="D2Q9"),
        lambda: Lattice((4, 4, 4), precision="int8"),
        lambda: Lattice((10**5,) * 3),
        lambda: Lattice((10**5,) * 3, streaming="pull"),
        lambda: Lattice((4, 4, 4), precision="float16"),
        lambda: Lattice((4, 4, 4), walls="w"),
        lambda: Lattice((4, 4, 4), lid=(0.1, 0, 0)),
        lambda: Lattice((4, 4, 4), walls="y", lid=(0, 0.1, 0)),
        lambda: Lattice((4, 4, 4), force=(0, np.nan, 0)),
        lambda: Lattice((4, 4, 4), decomposition="xyw"),
        lambda: Lattice((4, 4, 4), scheme="deep", streaming="pull"),
        lambda: Lattice((4, 4, 4), scheme="GPUPackInfo_Streams"),
        lambda: Lattice((9, 9, 4), strategy="simpleOverlap", inner_outer_split=(1, 1, 2)),
        lambda: Lattice((4, 4, 4)).advance(-1),
        lambda: Lattice((4, 4, 4), walls="y", lid=(0.1, 0, 0)).set_equilibrium(2.0, np.zeros(3)),
        lambda: Lattice((4, 4, 4)).set_equilibrium(np.ones((4, 4, 3)), np.zeros((4, 4, 4, 3))),
        lambda: Lattice((4, 4, 4)).set_equilibrium(np.zeros((4, 4, 4)), np.zeros((4, 4, 4, 3))),
        lambda: Lattice((4, 4, 4)).set_equilibrium(1.0, np.full((4, 4, 4, 3), np.nan)),
        lambda: Lattice((4, 4, 4)).set_equilibrium(1j, np.zeros(3)),
    ],
)
def test_bad_arguments_are_exceptions(misuse):
    with pytest.raises((TypeError, ValueError, MemoryError)):
        misuse()


OTHER_CPU = """
import numpy as np
from perflab.kernels.histogram.case import case as histogram
from perflab.kernels.jit import vector_bits
from perflab.kernels.stencil.case import case as stencil
for case in stencil(cells=[18, 9, 37], steps=7, threads=2), histogram(rows=9000, features=35):
    case.run()
    case.check()
print(vector_bits())
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="compiles for other x86 processors")
@pytest.mark.parametrize(
    ("cpu", "features", "bits"), [("haswell", "+avx,+avx2,+fma", 256), ("generic", "", 128)]
)
def test_narrower_vectors_are_right_too(cpu, features, bits):
    env = os.environ | {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features}
    assert subprocess.check_output([sys.executable, "-c", OTHER_CPU], env=env, text=True).strip() == str(bits)
