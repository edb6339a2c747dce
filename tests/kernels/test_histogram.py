from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from perflab.kernels.histogram import HistogramBuilder
from perflab.kernels.histogram.reference import by_feature, reference_sums
from perflab.kernels.histogram.workloads import Source

SCHEDULES = ["static", "static,3", "dynamic", "dynamic,16", "guided", "guided,2"]


def table(rows, features, present=1.0, top=255, seed=0):
    random = np.random.default_rng(seed)
    bins = random.integers(0, top, (rows, features), dtype=np.uint8)
    bins[random.random(bins.shape) >= present] = 255
    return bins, random.normal(size=(rows, 2)).astype(np.float32)


@given(
    shape=st.sampled_from([(1, 1), (7, 3), (9001, 28), (3073, 33), (1500, 300), (40000, 5), (0, 4), (5, 0)]),
    present=st.sampled_from([1.0, 0.9, 0.3, 0.0]),
    top=st.sampled_from([1, 3, 255]),
    missing=st.sampled_from([255, 0, None]),
    node=st.sampled_from(["root", "shuffled", "repeated", "tenth", "empty"]),
    threads=st.integers(1, 5),
    schedule=st.sampled_from(SCHEDULES),
    variant=st.sampled_from(["tuned", "tuned", "baseline"]),
)
def test_sums_match_bincount(shape, present, top, missing, node, threads, schedule, variant):
    bins, gradients = table(*shape, present, top)
    random, count = np.random.default_rng(1), shape[0]
    rows = {
        "root": np.arange(count),
        "shuffled": random.permutation(count),
        "repeated": np.sort(random.integers(0, max(count, 1), count)),
        "tenth": np.flatnonzero(random.random(count) < 0.1),
        "empty": np.arange(0),
    }[node].astype(np.uint32)
    builder = HistogramBuilder(bins, missing, threads, variant, schedule)
    sums, expected = builder.build(gradients, rows), reference_sums(bins, missing, gradients, rows)
    np.testing.assert_allclose(by_feature(sums, builder.offsets), expected, atol=1e-9)
    np.testing.assert_allclose(sums.sum(0), expected.sum((0, 1)), atol=1e-7)


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("present", [1.0, 0.2])
def test_every_schedule_shares_out_all_rows_once(schedule, present):
    bins, gradients = table(20011, 300, present)  # sparse, it has too many slots for 16 bits
    builder = HistogramBuilder(bins, threads=3, schedule=schedule)
    out = np.full((builder.offsets[-1], 2), np.nan)
    for rows in (np.arange(20011, dtype=np.uint32), np.arange(1, 20011, 2, dtype=np.uint32)):
        assert builder.build(gradients, rows, out=out) is out
        expected = reference_sums(bins, 255, gradients, rows)
        np.testing.assert_allclose(by_feature(out, builder.offsets), expected, atol=1e-9)


def test_a_small_example_by_hand():
    builder = HistogramBuilder(np.array([[0, 2], [1, 255], [0, 2]], np.uint8))
    sums = builder.build(np.array([[1, 10], [2, 20], [4, 40]], np.float32), np.array([2, 0, 1, 2], np.uint32))
    assert sums[builder.offsets[0] + 0].tolist() == [9, 90]
    assert sums[builder.offsets[0] + 1].tolist() == [2, 20]
    assert sums[builder.offsets[1] + 2].tolist() == [9, 90]


def test_results_are_new_arrays_even_from_several_python_threads():
    bins, gradients = table(30000, 20)
    builder = HistogramBuilder(bins, threads=2)
    nodes = [np.arange(k, 30000, dtype=np.uint32) for k in range(8)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda rows: builder.build(gradients, rows), nodes))
    for rows, sums in zip(nodes, results, strict=True):
        np.testing.assert_allclose(sums.sum(0), 20 * gradients[rows].sum(0, dtype=np.float64))


def test_strided_inputs_give_the_same_sums():
    bins, gradients = table(1000, 6)
    rows = np.arange(1000, dtype=np.uint32)
    expected = HistogramBuilder(bins).build(gradients, rows[::2].copy())
    found = HistogramBuilder(np.asfortranarray(bins)).build(np.asfortranarray(gradients), rows[::2])
    np.testing.assert_array_equal(found, expected)


G, R = np.zeros((10, 2), np.float32), np.arange(10, dtype=np.uint32)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((G, R + 1), IndexError, "row id 10"),
        ((G, np.array([2**32 - 1], np.uint32)), IndexError, "out of range"),
        ((G, R.astype(np.int64)), TypeError, "rows must be a NumPy array of uint32, not int64"),
        ((G, [1, 2]), TypeError, "not list"),
        ((G.astype(np.float64), R), TypeError, "float32"),
        ((G.astype(">f4"), R), TypeError, "float32"),
        ((G[:9], R[:3]), ValueError, "shape"),
        ((G, R.reshape(2, 5)), ValueError, "dimension"),
        ((G, R, np.zeros((3, 2))), ValueError, "out must be"),
        ((G, R, np.zeros((2, 260)).T), ValueError, "C-contiguous"),
    ],
)
def test_bad_arguments_are_exceptions(arguments, error, message):
    with pytest.raises(error, match=message):
        HistogramBuilder(np.zeros((10, 1), np.uint8)).build(*arguments)


@pytest.mark.parametrize(
    "options",
    [{"threads": 0}, {"threads": 1.5}, {"missing": 256}, {"schedule": "dynamic,0"}, {"variant": "fast"}],
)
def test_bad_options_are_exceptions(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        HistogramBuilder(np.zeros((10, 1), np.uint8), **options)


def test_the_sparse_shape_is_19_percent_present():
    assert np.mean(Source("sparse", 5000, None).bins() != 255) == pytest.approx(0.19, abs=0.005)
