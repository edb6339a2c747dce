import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import io, sparse

from perflab.kernels.histogram import read_bins, to_bins
from perflab.kernels.histogram.reading.binning import quantile_bins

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


SVM = "1 1:1.5 2:10 3:3\n0 1:-2.25 3:2\n1 1:7.5 2:20 3:1\n"
SVM_FORMS = {
    "clean": SVM,
    "bom and crlf": "\ufeff" + SVM.replace("\n", " \r\n"),
    "tabs, comments and empty lines": "# made today\n\n" + SVM.replace(" ", "\t").replace("\n", " # row\n"),
    "from zero": SVM.replace("1:", "0:").replace("2:", "1:").replace("3:", "2:"),
    "queries, signs and any order": "+1 qid:1 3:3 1:1.5e0 2:10\n-1 qid:1 1:-2.25 3:2\n+1 qid:2 1:7.5 2:20 3:1",
}


@pytest.mark.parametrize("form", SVM_FORMS)
def test_a_libsvm_file_gives_the_same_bins_however_it_was_saved(tmp_path, form):
    (tmp_path / "a9a").write_bytes(SVM_FORMS[form].encode())
    assert read_bins(tmp_path / "a9a").tolist() == BINS


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("0 1:-2,25 3:2", "row 2, column 2: '1:-2,25' is not index:value"),
        ("0 1:2 3", "row 2, column 3: '3' is not index:value"),
        ("0 1:2:3 4", "row 2, column 2"),
        ("0 1:2 1:3", "row 2, column 3: feature 1 is given twice"),
        ("1:2 3:2", "row 2, column 1: the label '1:2'"),
        ("0 99999999999:2", "the limit is"),
    ],
)
def test_a_bad_libsvm_file_names_the_place(tmp_path, line, message):
    (tmp_path / "t.svm").write_text(SVM.replace("0 1:-2.25 3:2", line))
    with pytest.raises(ValueError, match=message):
        read_bins(tmp_path / "t.svm")


def test_sparse_matrices_give_the_same_bins(tmp_path):
    matrix = sparse.csr_array([[1.5, 10, 3], [-2.25, 0, 2], [7.5, 20, 1]])
    sparse.save_npz(tmp_path / "t.npz", matrix)
    io.mmwrite(tmp_path / "t.mtx", matrix)
    assert read_bins(tmp_path / "t.npz").tolist() == read_bins(tmp_path / "t.mtx").tolist() == BINS
    matrix.resize(3, 10**6)
    assert to_bins(matrix).data.tolist() == [1, 0, 2, 0, 1, 2, 1, 0]


@given(st.integers(1, 3000), st.integers(1, 5000))
def test_bins_keep_the_order_of_values(count, distinct):
    values = np.sort(np.random.default_rng(count).integers(0, distinct, count)).astype(float)
    bins = quantile_bins(values).astype(int)
    assert bins[0] == 0 and bins[-1] < 255 and set(np.diff(bins)) <= {0, 1}
    assert not np.diff(bins)[np.diff(values) == 0].any()


def test_bins_hold_equally_many():
    assert set(np.bincount(quantile_bins(np.random.default_rng(0).lognormal(size=25500)))) == {100}
