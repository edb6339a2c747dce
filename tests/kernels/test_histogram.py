import pickle
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import coo_array, csr_array

from perflab.kernels.histogram import HistogramBuilder, slots
from perflab.kernels.histogram.reference import Reference
from perflab.kernels.histogram.sizes import Caches
from perflab.kernels.histogram.workloads import Source

SCHEDULES = ["static", "static,3", "dynamic", "dynamic,16", "guided", "guided,2"]


def reference_sums(bins, missing, gradients, rows):
    sums = np.zeros((bins.shape[1], 256, 2))
    for feature, column in enumerate(bins[rows].T):
        sums[feature] = np.transpose([np.bincount(column, weight, 256) for weight in gradients[rows].T])
    if missing is not None:
        sums[:, missing] = 0
    return sums


def by_feature(sums, offsets):
    table = np.zeros((len(offsets) - 1, 256, 2))
    for feature, own in enumerate(np.split(sums, offsets[1:-1])[: len(table)]):
        table[feature, : len(own)] = own[:256]
    return table


def stations(rows, seed):
    """Features of few bins, in groups that are present together."""
    random = np.random.default_rng(seed)
    bins = random.integers(0, random.choice([1, 2, 3, 5, 17, 255], 150), (rows, 150), dtype=np.uint8)
    bins[np.repeat(random.random((rows, 5)) > [1, 0.9, 0.5, 0.1, 0], 30, axis=1)] = 255
    return bins[:, random.permutation(150)], random.normal(size=(rows, 2)).astype(np.float32)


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
    variant=st.sampled_from(["tuned"] * 4 + ["baseline", "interchanged", "atomic"]),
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
    builder = HistogramBuilder(bins, missing, threads, variant, schedule, root_index=True)
    sums, expected = builder.build(gradients, rows), reference_sums(bins, missing, gradients, rows)
    np.testing.assert_allclose(by_feature(sums, builder.offsets), expected, atol=1e-9)
    np.testing.assert_allclose(sums.sum(0), expected.sum((0, 1)), atol=1e-7)


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("present", [1.0, 0.2])
@pytest.mark.slow
def test_every_schedule_shares_out_all_rows_once(schedule, present):
    bins, gradients = table(20011, 300, present)  # sparse, it has too many slots for 16 bits
    builder = HistogramBuilder(bins, threads=3, schedule=schedule)
    out = np.full((builder.offsets[-1], 2), np.nan)
    for rows in (np.arange(20011, dtype=np.uint32), np.arange(1, 20011, 2, dtype=np.uint32)):
        assert builder.build(gradients, rows, out=out) is out
        expected = reference_sums(bins, 255, gradients, rows)
        np.testing.assert_allclose(by_feature(out, builder.offsets), expected, atol=1e-9)


@given(
    seed=st.integers(0, 99),
    threads=st.integers(1, 4),
    schedule=st.sampled_from(SCHEDULES),
    sparse=st.booleans(),
    shares=st.lists(st.sampled_from([1.0, 0.3, 0.002, 0.0]), min_size=1, max_size=5),
)
@pytest.mark.slow
def test_bundled_features_and_batches_match_bincount(seed, threads, schedule, sparse, shares):
    bins, gradients = stations(4000, seed)
    given = coo_array((bins[bins != 255], np.nonzero(bins != 255)), bins.shape) if sparse else bins
    with mock.patch.object(slots, "_ROWS_PER_JOINT_BIN", 10):
        builder = HistogramBuilder(given, threads=threads, schedule=schedule)
    assert builder._table.updates < 0.8 * np.count_nonzero(bins != 255)
    nodes = [np.flatnonzero(gradients[:, 0] % 1 < share).astype(np.uint32) for share in shares]
    batch = builder.build_batch(gradients, nodes, np.full((len(nodes), builder.offsets[-1], 2), np.nan))
    for rows, sums in zip(nodes, batch, strict=True):
        expected = reference_sums(bins, 255, gradients, rows)
        np.testing.assert_allclose(by_feature(sums, builder.offsets), expected, atol=1e-9)
        np.testing.assert_allclose(
            by_feature(builder.build(gradients, rows), builder.offsets), expected, atol=1e-9
        )


@pytest.mark.parametrize("present", [1.0, 0.9, 0.2])
def test_a_batch_of_unequal_nodes_equals_the_nodes_one_by_one(present):
    bins, gradients = table(9000, 70, present)
    builder = HistogramBuilder(bins, threads=3)
    nodes = [np.arange(size, dtype=np.uint32) for size in (5, 9000, 0, 700)]
    np.testing.assert_allclose(
        builder.build_batch(gradients, nodes), [builder.build(gradients, n) for n in nodes], atol=1e-9
    )
    with pytest.raises(IndexError, match="row id 9000"):
        builder.build_batch(gradients, [nodes[0], nodes[1] + 1])


def skewed(seed):
    """Returns a table in which features differ in their bins, their mode's share and their missing values."""
    random = np.random.default_rng(seed)
    shape = 3000, random.choice([3, 41, 150])
    widths = random.choice([1, 2, 5, 40, 256], shape[1])
    bins = random.integers(0, widths, shape).astype(np.uint8)
    usual = random.random(shape) < random.uniform(random.choice([0, 0.8]), 1, shape[1])
    missing = [255, 0, None][seed % 3]
    bins = np.where(usual, random.integers(0, widths).astype(np.uint8), bins)
    bins[random.random(shape) < random.choice([0, 0, 0.05, 0.7, 1], shape[1])] = missing or 0
    return bins, missing, random.normal(size=(3000, 2)).astype(np.float32)


@pytest.mark.parametrize("seed", range(24))
def test_skewed_tables_match_bincount_whatever_the_caches(seed, monkeypatch):
    caches = [
        Caches(4 << 10, 32 << 10, 0),
        Caches(32 << 10, 512 << 10, 0),
        Caches(128 << 10, 16 << 20, 1 << 30),
    ][seed // 3 % 3]
    for module in ("preparation", "builder"):
        monkeypatch.setattr(f"perflab.kernels.histogram.{module}.these_caches", lambda: caches)
    monkeypatch.setattr(slots, "_ROWS_PER_JOINT_BIN", 100)
    monkeypatch.setattr(slots, "_ROWS_PER_SKIPPED_BIN", 1)
    bins, missing, gradients = skewed(seed)
    builder = HistogramBuilder(bins, missing, 1 + seed % 4, schedule=SCHEDULES[seed % 5], root_index=True)
    nodes = [np.arange(0, 3000, step) for step in (1, 2, 11, 700)]
    for rows, of_batch in zip(nodes, builder.build_batch(gradients, nodes), strict=True):
        expected, listed = reference_sums(bins, missing, gradients, rows), np.zeros_like(of_batch)
        found, pairs = builder.build_sparse(gradients, rows)
        listed[found] = pairs
        assert (found[1:] > found[:-1]).all() and pairs.any(axis=1).all()
        for sums in builder.build(gradients, rows), of_batch, listed:
            assert np.abs(by_feature(sums, builder.offsets) - expected).max() < 1e-9
            assert np.abs(sums.sum(0) - expected.sum((0, 1))).max() < 1e-7


def test_a_frequent_bin_costs_no_updates_unless_every_sum_must_be_made_by_adding():
    bins, gradients = table(9000, 40)
    bins[np.random.default_rng(1).random(bins.shape) < 0.9] = 7
    gradients[0] = np.nan
    adding = HistogramBuilder(bins, skip_modes=False)
    assert np.isnan(adding.build(gradients)[:, 0]).sum() == 40
    assert HistogramBuilder(bins)._table.updates < 0.15 * adding._table.updates


def test_the_roots_index_is_made_only_for_enough_trees_or_on_request():
    bins = table(20000, 20)[0]
    ways = {"trees": 5}, {"trees": 500}, {"trees": 5, "root_index": True}, {"trees": 500, "root_index": False}
    assert [HistogramBuilder(bins, **way).has_root_index for way in ways] == [False, True, True, False]


@pytest.mark.parametrize("present", [1.0, 0.2])
@pytest.mark.parametrize(("variant", "threads"), [("tuned", 1), ("tuned", 3), ("baseline", 2)])
def test_a_pickled_builder_gives_the_same_bits_and_goes_on_counting_its_time(present, variant, threads):
    bins, gradients = table(9000, 30, present)
    gradients *= np.logspace(-9, 9, 9000, dtype=np.float32)[:, None]  # so that the order of additions shows
    builder, nodes = HistogramBuilder(bins, threads=threads, variant=variant), [None, np.arange(1, 9000)]
    expected = [builder.build(gradients, rows) for rows in nodes]
    copy = pickle.loads(pickle.dumps(builder))
    assert copy.seconds() == builder.seconds() and not copy.offsets.flags.writeable
    assert np.array_equal([copy.build(gradients, rows) for rows in nodes], expected)


def test_a_table_is_prepared_alike_on_any_number_of_threads():
    bins = table(9000, 300, 0.3)[0]
    one, three = (HistogramBuilder(bins, threads=n, root_index=True)._table for n in (1, 3))
    assert np.array_equal(one.layout.slots, three.layout.slots)
    assert np.array_equal(one.index.layout.stream, three.index.layout.stream)


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "i4", "i8", "u8", ">i4", ">u4"])
def test_rows_may_be_of_any_integer_type(dtype):
    bins, gradients = table(300, 6)
    builder, rows = HistogramBuilder(bins), np.array([5, 127, 0, 5], np.uint32)
    assert np.array_equal(builder.build(gradients, rows.astype(dtype)), builder.build(gradients, rows))


@pytest.mark.parametrize("spare", [False, True])
@pytest.mark.parametrize(("split", "features", "threads"), [(-1, 10, 1), (1, 300, 2)])
def test_subtraction_gives_both_children(split, features, threads, spare):
    bins, gradients = table(3000, features, 0.9)
    builder = HistogramBuilder(bins, threads=threads)
    sides = [np.flatnonzero((gradients[:, 0] < split) == side).astype(np.uint32) for side in (True, False)]
    parent = builder.build(gradients)
    children = builder.build_children(gradients, parent, *sides, np.empty_like(parent) if spare else None)
    np.testing.assert_allclose(children, [builder.build(gradients, rows) for rows in sides], atol=1e-9)
    assert spare != np.array_equal(parent, builder.build(gradients))


def test_partial_reduce_is_right_on_one_thread_and_loses_half_on_two():
    bins, gradients = table(4000, 10)[0], np.ones((4000, 2), np.float32)
    totals = [
        HistogramBuilder(bins, threads=n, variant="partial_reduce").build(gradients)[:, 0].sum()
        for n in (1, 2)
    ]
    assert totals == [40000, pytest.approx(20000, rel=0.01)]


@pytest.mark.slow
def test_a_sparse_matrix_keeps_stored_zeros_and_needs_no_room_for_what_it_lacks():
    bins = csr_array(
        (np.array([0, 300, 0], np.uint16), [5, 2_999_999, 5], [0, 2] + [3] * 99_999), (100_000, 3_000_000)
    )
    builder = HistogramBuilder(bins)
    sums = builder.build(np.ones((100_000, 2), np.float32))
    assert (
        sums[builder.offsets[5], 0] == 2
        and sums[builder.offsets[2_999_999] + 300, 0] == 1
        and sums.sum() == 6
    )
    with pytest.raises(TypeError, match="to_bins"):
        HistogramBuilder(bins.astype(float))


def test_the_labs_reference_is_bincount():
    bins, gradients = table(500, 7, 0.7, top=40)
    rows, reference = np.arange(0, 500, 3), Reference(bins)
    expected = reference_sums(bins, 255, gradients, rows)
    np.testing.assert_allclose(by_feature(reference.sums(gradients, rows), reference.offsets), expected)


@pytest.mark.parametrize("variant", ["tuned", "baseline"])
def test_each_threads_busy_and_waiting_time_add_up_to_the_phases(variant):
    bins, gradients = table(50000, 20)
    builder = HistogramBuilder(bins, threads=2, variant=variant)
    builder.build(gradients)
    seconds = builder.seconds()
    whole = sum(seconds[f"region:{name}"] for name in ("zero", "accumulate", "reduce", "wait"))
    assert min(seconds.values()) > 0
    assert [seconds[f"thread:{k}:busy"] + seconds[f"thread:{k}:wait"] for k in (0, 1)] == pytest.approx(
        [whole] * 2
    )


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
        ((G, R.astype(np.int64) - 1), IndexError, "row id -1 "),
        ((G, R.astype(np.uint64) + 2**32), IndexError, "row id 4294967305"),
        ((G, R > 4), TypeError, "rows must be a NumPy array of integers, not bool"),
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
    [
        {"threads": 0},
        {"threads": 1.5},
        {"missing": 256},
        {"schedule": "dynamic,0"},
        {"variant": "fast"},
        {"trees": 0},
    ],
)
def test_bad_options_are_exceptions(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        HistogramBuilder(np.zeros((10, 1), np.uint8), **options)


def test_the_sparse_shape_is_19_percent_present():
    assert np.mean(Source("sparse", 5000, None).bins() != 255) == pytest.approx(0.19, abs=0.005)
