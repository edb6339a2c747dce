import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from perflab.kernels.histogram.tables import quantile_bins, read_bins

BINS = [[1, 0, 2], [0, 255, 1], [2, 1, 0]]
CLEAN = "a,b,c\n1.5,10,3\n-2.25,,2\n7.5,20,1\n"
FORMS = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "no header": CLEAN.partition("\n")[2],
    "title": "Sales by region\n\n" + CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " , "),
    "empty rows and columns": "a,b,c,\n\n1.5,10,3,\n,,,\n-2.25,NA,2,\n7.5,20,1,\n\n",
    "a pandas index": ",a,b,c\n0,1.5,10,3\n1,-2.25,,2\n2,7.5,20,1\n",
    "numbers among the names": CLEAN.replace("a,b,c", "id,2023,2024"),
    "default names of pandas": CLEAN.replace("a,b,c", "0,1,2"),
    "quotes": '"a","b","c"\n"1.5","10","3"\n"-2.25","","2"\n"7.5","20","1"\n',
}


@pytest.mark.parametrize("form", FORMS)
def test_a_csv_gives_the_same_bins_however_it_was_saved(tmp_path, form):
    (tmp_path / "t.csv").write_bytes(FORMS[form].encode())
    assert read_bins(tmp_path / "t.csv").tolist() == BINS


def test_parquet_and_npy_give_the_same_bins(tmp_path):
    values = np.array([[1.5, 10, 3], [-2.25, np.nan, 2], [7.5, 20, 1]])
    np.save(tmp_path / "t.npy", values)
    pd.DataFrame(values, columns=list("abc"), index=[5, 9, 7]).to_parquet(tmp_path / "t.parquet")
    assert read_bins(tmp_path / "t.npy").tolist() == read_bins(tmp_path / "t.parquet").tolist() == BINS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("20", "twenty"), "row 4, column b: 'twenty' is not a number"),
        ("a,b\nx,1\ny,2\n", "row 2, column a: 'x' is not a number"),
        ("a;b\n1,5;1.234\n2,5;7\n", "row 2, column b: '1.234' is not a number"),
        ("a,b\n1,2\n3,4,5\n", "line 3"),
        ("", "no row of numbers"),
    ],
)
def test_a_bad_table_names_the_place(tmp_path, text, message):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_bins(tmp_path / "t.csv")


@given(st.integers(1, 3000), st.integers(1, 5000))
def test_bins_keep_the_order_of_values(count, distinct):
    values = np.sort(np.random.default_rng(count).integers(0, distinct, count)).astype(float)
    bins = quantile_bins(values).astype(int)
    assert bins[0] == 0 and bins[-1] < 255 and set(np.diff(bins)) <= {0, 1}
    assert not np.diff(bins)[np.diff(values) == 0].any()


def test_bins_hold_equally_many():
    assert set(np.bincount(quantile_bins(np.random.default_rng(0).lognormal(size=25500)))) == {100}
