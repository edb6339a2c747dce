import pickle
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from perflab.kernels.histogram import Binner, to_bins


def bins_of(column):
    return to_bins(column[:, None])[:, 0].astype(int)


@given(st.integers(1, 3000), st.integers(0, 400), st.integers(2, 2000))
def test_bins_keep_the_order_of_values_and_most_are_used(distinct, heavy, weight):
    random, counts = np.random.default_rng(distinct), np.ones(distinct, int)
    counts[random.integers(0, distinct, heavy)] = random.integers(1, weight, heavy)
    values = np.repeat(np.arange(distinct), counts)
    bins = bins_of(values)
    assert bins[0] == 0 and set(np.diff(bins)) <= {0, 1} and not np.diff(bins)[np.diff(values) == 0].any()
    assert (distinct if distinct <= 255 else 170) <= bins[-1] + 1 <= 255


def test_bins_hold_equally_many():
    assert set(np.bincount(bins_of(np.random.default_rng(0).lognormal(size=25500)))) == {100}


@pytest.mark.parametrize("heavy", [[-9], [0], [9], [-9, 0, 0.5, 9]])
def test_a_heavy_value_has_a_bin_to_itself_and_the_others_share_the_rest(heavy):
    light = np.random.default_rng(0).normal(size=2500)
    bins = bins_of(np.r_[light, np.repeat(heavy, 50_000)])
    sizes = np.bincount(bins)
    assert list(sizes[bins[2500::50_000]]) == [50_000] * len(heavy)
    assert len(sizes) >= 250 and sizes[bins[:2500]].max() <= 11


LARGE, DECIMALS = [2**62 + 1, None, 2**62], [Decimal("1.00000000000000000001"), None, Decimal(1)]
TIMES = pd.to_datetime(pd.array(LARGE, "Int64"))
COLUMNS = {
    "Int64": pd.array(LARGE, "Int64"),
    "UInt64": pd.array([2**64 - 1, None, 2**64 - 2], "UInt64"),
    "Float64": pd.array([2.5, None, -1], "Float64"),
    "boolean": pd.array([True, None, False], "boolean"),
    "objects": pd.Series(LARGE, dtype=object),
    "truth objects": [True, None, False],
    "decimals": DECIMALS,
    "dates": [date(2025, 1, 1), None, date(2024, 1, 1)],
    "times": TIMES,
    "times in a zone": TIMES.tz_localize("UTC"),
    "durations": TIMES - TIMES[2],
    "periods": pd.PeriodIndex(["2025-01", None, "2024-01"], freq="M"),
    "ordered categories": pd.Categorical(["high", None, "low"], ["low", "mid", "high"], ordered=True),
    "text categories": pd.Categorical(["b", None, "a"]),
    "numbers as categories": pd.Categorical([7, None, 3], [7, 3]),
    "Arrow integers": pd.array(LARGE, "int64[pyarrow]"),
    "Arrow truth": pd.array([True, None, False], "bool[pyarrow]"),
    "Arrow NaN": pd.arrays.ArrowExtensionArray(pa.array([2.5, np.nan, -1])),
    "Arrow decimals": pd.arrays.ArrowExtensionArray(pa.array(DECIMALS)),
    "Arrow times": pd.arrays.ArrowExtensionArray(pa.array(TIMES)),
    "Arrow dictionary": pd.arrays.ArrowExtensionArray(pa.array([7, None, 3]).dictionary_encode()),
}


@pytest.mark.parametrize("kind", COLUMNS)
def test_every_column_type_keeps_its_order_and_its_missing_values(kind):
    frame = pd.DataFrame({"a": COLUMNS[kind], "b": [0.5, 1.5, 2.5], "c": [True, False, True]})
    expected = [[1, 0, 1], [255, 1, 0], [0, 2, 1]]
    assert to_bins(frame).tolist() == to_bins(pa.Table.from_pandas(frame)).tolist() == expected


@pytest.mark.parametrize(
    "table",
    [
        np.ma.masked_equal([[2**62 + 1], [-999], [2**62]], -999),
        np.ma.masked_equal([[2.5], [-999], [1]], -999),
        np.ma.array([[2**62 + 1], [0], [2**62]], "datetime64[ns]", mask=[0, 1, 0]),
        [[2**62 + 1], [np.nan], [2**62]],
        sparse.csr_array([[2**62 + 1], [0], [2**62]]),
        pd.DataFrame({"a": pd.arrays.SparseArray([2.5, np.nan, 0])}),
    ],
)
def test_masks_and_large_integers_survive_in_any_container(table):
    assert to_bins(table).tolist() == [[1], [255], [0]]


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (["10", "9"], "column 'a': '10' in row 1 is not a number"),
        ([1j, 2j], "is not a number"),
        (pd.Categorical(map(str, range(300))), "300 categories have no order"),
    ],
)
def test_a_column_without_an_order_is_refused(column, message):
    with pytest.raises(ValueError, match=message):
        to_bins(pd.DataFrame({"a": column}))


@pytest.mark.parametrize("seed", range(40))
def test_new_data_get_the_bins_that_the_edges_give(seed):
    random = np.random.default_rng(seed)
    max_bins, dtype = random.choice([2, 3, 16, 255]), random.choice(["f4", "f8", "i2", "i8"])
    train = (random.normal(size=(900, 18)) ** 3 * 10 ** random.uniform(0, 2, 18)).astype(dtype)
    train[random.random(train.shape) < random.random()] = 0
    test = np.r_[
        train[:50], random.normal(size=(50, 18)) * 300, np.full((3, 18), [[np.inf], [-np.inf], [np.nan]])
    ]
    binner = pickle.loads(pickle.dumps(Binner(max_bins, threads=1 + seed % 2).fit(train)))
    expected = np.transpose(
        [np.searchsorted(edges, x) for edges, x in zip(binner.edges, test.T, strict=True)]
    )
    expected[-1] = 255
    assert np.array_equal(binner.transform(test), expected)
    fitted = Binner(max_bins).fit_transform(train)
    assert np.array_equal(binner.transform(train), fitted)
    for edges, bins, column in zip(binner.edges, fitted.T, train.T, strict=True):
        distinct = len(np.unique(column))
        assert len(np.unique(bins)) == len(edges) + 1 <= max_bins
        assert distinct > max_bins or len(edges) + 1 == distinct


@pytest.mark.parametrize("kind", COLUMNS)
def test_a_row_of_any_column_type_gets_the_same_bin_alone_as_in_its_table(kind):
    frame = pd.DataFrame({"a": COLUMNS[kind]})
    binner = pickle.loads(pickle.dumps(Binner().fit(frame)))
    assert [binner.transform(frame[row : row + 1]).item() for row in range(3)] == [1, 255, 0]
    assert binner.transform(pa.Table.from_pandas(frame[:1])).item() == 1 and len(binner.edges[0]) == 1


def test_categories_are_matched_by_label_and_an_unknown_one_is_missing():
    binner = Binner().fit(pd.DataFrame({"a": pd.Categorical(["x", "y", "z"])}))
    new = pd.DataFrame({"a": pd.Categorical(["z", "w", "x"], ["z", "x", "w"])})
    assert binner.transform(new).ravel().tolist() == [2, 255, 0] and binner.edges[0].tolist() == ["x", "y"]


def test_large_integers_are_compared_exactly_with_floats_and_sparse_rows_keep_their_bins():
    binner = Binner().fit(sparse.csr_array([[2**62 - 1, 0], [2**62 + 1, 0], [0, 0]]))
    assert binner.transform(np.array([[2.0**62, 1], [np.nan, np.nan]])).tolist() == [[1, 0], [255, 255]]
    assert binner.transform(sparse.csr_array([[5, 0]])).tolist() == [[0, 255]]


FITTED = Binner().fit(pd.DataFrame({"a": [1, 2], "b": [3, 4]}))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Binner(256), "at most 255"),
        (lambda: Binner(1), "at least 2"),
        (lambda: Binner().transform([[1]]), "call fit"),
        (lambda: FITTED.transform([[1]]), "fitted to 2 features, not to 1"),
        (lambda: FITTED.transform(pd.DataFrame({"b": [1], "a": [1]})), "column 'a' where this table has 'b'"),
        (lambda: FITTED.transform(pd.DataFrame({"a": [1], "b": TIMES[:1]})), "'b': it holds times, but"),
    ],
)
def test_a_binner_that_is_misused_says_how(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
