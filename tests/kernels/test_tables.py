import bz2
import gzip
import io as streams
import lzma
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet
from scipy import io, sparse

from perflab.kernels.histogram import read_bins, to_bins
from perflab.kernels.histogram.reading.options import ReadOptions
from perflab.kernels.histogram.workloads import Source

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
    "empty lines and columns": "a,,b,c,\n\n1.5,,10,3,\n  \n-2.25,,NA,2,\n7.5,,20,1,\n\n,,,,\n",
    "a delimiter after each row but the names": "a,b,c\n1.5,10,3,\n-2.25,,2,\n7.5,20,1,\n",
    "a pandas index": ",a,b,c\n0,1.5,10,3\n1,-2.25,,2\n2,7.5,20,1\n",
    "the index and default names of pandas": ",0,1,2\n0,1.5,10,3\n1,-2.25,,2\n2,7.5,20,1\n",
    "row labels of R": '"","a","b","c"\n"x",1.5,10,3\n"y",-2.25,NA,2\n"z",7.5,20,1\n',
    "quotes": '"a","b","c"\n"1.5","10","3"\n"-2.25","","2"\n"7.5","20","1"\n',
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "a name on two lines": CLEAN.replace("a,", '"net\nprice",'),
    "labels and groups above the names": "Year,2024\n\nValues,,\n" + CLEAN,
    "a padded title and no names": "Sales,,\n,,\n" + CLEAN.partition("\n")[2],
    "comments and fences": f"```csv\n# made 2024-01-05, by hand\n{CLEAN}# end\n```\n",
    "thousands commas": 'a,b,c\n1.5,950,3\n−2.25,n/a,2\n7.5,"1,200",1\n',
    "thousands points": "a;b;c\n1,5;950;3\n-2,25;-;2\n7,5;1.200;1\n",
    "thousands spaces": "a;b;c\n1,5;950;3\n-2,25;;2\n7,5;1\u00a0200,5;1\n",
    "marks that leave the order alone": "a\tb\tc\n2.500\t10\t3\n-2.250\t\t2\n7.500\t20\t1\n",
    "truth values": "a,b,c\n1.5,FALSE,3\n-2.25,,2\n7.5,True,1\n",
    "integers beyond float64": f"a,b,c\n{2**53 + 1},{2**70},3\n{2**53},,2\n{2**53 + 2},{2**70 + 1},1\n",
}


def read(folder, text, name="t.csv", **options):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_bins(folder / name, **options).tolist()


@pytest.mark.parametrize("name", ["t.csv", "t.TSV"])
@pytest.mark.parametrize("form", FORMS)
def test_a_csv_gives_the_same_bins_however_it_was_saved(tmp_path, form, name):
    assert read(tmp_path, FORMS[form], name) == BINS


def test_a_line_may_be_longer_than_the_csv_modules_limit_for_a_cell(tmp_path):
    lines = [",".join([f"{value:.200f}"] * 700) for value in (2.5, 1.5)]
    assert read(tmp_path, "\n".join(lines)) == [[1] * 700, [0] * 700]


def test_names_need_not_be_utf8(tmp_path):
    assert read(tmp_path, CLEAN.replace("a", "Größe").encode("cp1252")) == BINS


@pytest.mark.parametrize(
    ("text", "bins"),
    [
        ("1.5,-nan,3\n0.5,2,4\n", [[1, 255, 0], [0, 0, 1]]),
        ("#N/A,1\n#N/A,2\n", [[255, 0], [255, 1]]),
        ("NA,NA\n1,2\nNA,NA\n", [[255, 255], [0, 0], [255, 255]]),
        ("1,,9\n2,,8\n", [[0, 255, 1], [1, 255, 0]]),
        ("1,NA\n2,NA\n", [[0, 255], [1, 255]]),
        ("a,b\n1,\n2,\n", [[0, 255], [1, 255]]),
        (",a\nx,\ny,1\n", [[255], [0]]),
        (",a,b\nx,NA,NA\ny,1,2\n", [[255, 255], [0, 0]]),
        ('a\n""\n1\n""\n', [[255], [0], [255]]),
    ],
)
def test_rows_and_columns_of_missing_values_keep_their_place(tmp_path, text, bins):
    assert read(tmp_path, text) == bins


@pytest.mark.parametrize(
    ("text", "question", "answer", "bins"),
    [
        ("a,b\nkg,m\n5,6\n", "line 2 has 'kg'.*skip_lines=2", {"header": False, "skip_lines": 2}, [[0, 0]]),
        ("id,2023\n5,6\n", "line 1 has 'id'.*header=True", {"header": True}, [[0, 0]]),
        ("0,1\n5,0\n", "line 1 has '0,1'.*header=False", {"header": False}, [[0, 1], [1, 0]]),
        ("Sales\n2023,2024\n5.5,6.5\n", "skip_lines=1", {"header": True, "skip_lines": 1}, [[0, 0]]),
        ("a\tb\n950\t1\n1,200\t2\n", "line 3, column a: '1,200'", {"thousands": ","}, [[0, 0], [1, 1]]),
        ("a\tb\n950\t1\n1,200\t2\n", 'decimal=","', {"decimal": ","}, [[1, 0], [0, 1]]),
        ("a;b\n950;1\n1.200;2\n", 'thousands="."', {"thousands": "."}, [[0, 0], [1, 1]]),
        ("a\n2,5\n1,7\n", "line 2: '2,5' could be one number", {"delimiter": ";"}, [[1], [0]]),
        ("a,b\n,\n1,2\n", "line 2 .*empty_rows=keep", {"empty_rows": "keep"}, [[255, 255], [0, 0]]),
        ("1,2\n,\n3,4\n", "line 2 .*empty_rows=skip", {"empty_rows": "skip"}, [[0, 0], [1, 1]]),
        ("a\n\n1\n", "line 2 .*empty_rows=keep", {"empty_rows": "keep"}, [[255], [0]]),
        ("a,b\nx,1\ny,2\n", "line 2, column a: 'x'.*ignore_columns", {"ignore_columns": ["a"]}, [[0], [1]]),
        (",b\n0.5,1\n0.7,2\n", "line 2, column 1: '0.5'.*labels", {"ignore_columns": [1]}, [[0], [1]]),
        (" 1   7\n20   6\n", "delimiter", {"delimiter": " "}, [[0, 1], [1, 0]]),
    ],
)
def test_what_is_ambiguous_is_asked_and_an_option_answers(tmp_path, text, question, answer, bins):
    with pytest.raises(ValueError, match=question):
        read(tmp_path, text)
    assert read(tmp_path, text, **answer) == bins


@given(
    st.lists(st.lists(st.none() | st.floats(width=32), min_size=3, max_size=3), min_size=1, max_size=9),
    st.sampled_from([(",", "."), (";", ","), ("\t", "."), ("\t", ","), ("|", ".")]),
    st.booleans(),
    st.booleans(),
)
def test_what_pandas_writes_has_the_bins_of_its_frame(tmp_path, rows, marks, header, index):
    frame = pd.DataFrame(rows, columns=list("abc"), dtype=float)
    text = frame.to_csv(sep=marks[0], decimal=marks[1], na_rep="NA", header=header, index=index and header)
    assert read(tmp_path, text) == to_bins(frame).tolist()


def test_parquet_keeps_nulls_decimals_and_large_integers(tmp_path):
    columns = {"a": [Decimal("9.5"), Decimal("0.99"), Decimal(12)], "b": [False, None, True]}
    parquet.write_table(pa.table(columns | {"c": [2**60, None, 2**60 + 1]}), tmp_path / "t.parquet")
    assert read_bins(tmp_path / "t.parquet").tolist() == [[1, 0, 0], [0, 255, 255], [2, 1, 1]]


def test_parquet_and_npy_give_the_same_bins(tmp_path):
    values = np.array([[1.5, 10, 3], [-2.25, np.nan, 2], [7.5, 20, 1]])
    np.save(tmp_path / "t.npy", values)
    pd.DataFrame(values, columns=list("abc"), index=[5, 9, 7]).to_parquet(tmp_path / "t.parquet")
    assert read_bins(tmp_path / "t.npy").tolist() == read_bins(tmp_path / "t.parquet").tolist() == BINS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("20", "twenty"), "line 4, column b: 'twenty' is not a number"),
        ("a,b\n\n#DIV/0!,#REF!\n1,2\n", "line 3, column a: '#DIV/0!' is not a number"),
        ("a;b\n1,5;1\n2,5;7.25\n", "line 3, column b: '7.25' is not a number with the decimal mark ','"),
        ("a\nabout 5\n1\n", "line 2 has 'about 5'"),
        ("--,--\n1,2\n", "line 1 has '--'"),
        ("1.5,oops,3\n1,2,3\n", "line 1 has 'oops'"),
        ("a,b\n1,2\n\n3,4,5\n", "line 4: '3,4,5' has 3 cell"),
        ("a,b\n1,2\n3\n", "line 3: '3' has 1 cell"),
        ("a,b\n1,2,3\n", "line 1 has 2 name"),
        ('a,b\n1,2\n3,"4\n5,6\n', "line 3: .* quote"),
        (CLEAN.encode("utf-16"), "save it as UTF-8"),
        ("", "no row of numbers"),
    ],
)
def test_a_bad_table_names_the_place(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("t.csv", {"weights": True}, "weights does not apply"),
        ("t.npy", {"header": True}, "header does not apply"),
        ("t.csv", {"ignore_columns": ["d"]}, "no column 'd'"),
        ("t.csv", {"delimiter": "\\t"}, "one character"),
        ("t.csv", {"header": 0}, "true or false"),
    ],
)
def test_an_option_that_cannot_take_effect_is_refused(tmp_path, name, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        read(tmp_path, CLEAN, name, **options)


SVM = "1 1:1.5 2:10 3:3\n0 1:-2.25 3:2\n1 1:7.5 2:20 3:1\n"
SVM_FORMS = {
    "clean": SVM,
    "bom and crlf": "\ufeff" + SVM.replace("\n", " \r\n"),
    "tabs, comments and empty lines": "# made today\n\n" + SVM.replace(" ", "\t").replace("\n", " # row\n"),
    "weights": SVM.replace("\n0 ", "\n0:2 ").replace("1 1:1.5", "1:0.5 1:1.5"),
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
        ("0 1:-2,25 3:2", "line 2, column 2: '1:-2,25' is not index:value"),
        ("0 1:2 3", "line 2, column 3: '3' is not index:value"),
        ("0 1:2:3 4", "line 2, column 2"),
        ("0 1:2 1:3", "line 2, column 3: feature 1 is given twice"),
        ("1:2 3:2", "line 2: '1:2' could be label:weight or index:value"),
        ("0:-1 1:2", "line 2: the weight"),
        (f"0 1:{2**53}\n0 1:{2**53 + 1}", "line 3: .* are the same in float64"),
        ("0 99999999999:2", "the limit is"),
    ],
)
def test_a_bad_libsvm_file_names_the_place(tmp_path, line, message):
    (tmp_path / "t.svm").write_text(SVM.replace("0 1:-2.25 3:2", line))
    with pytest.raises(ValueError, match=message):
        read_bins(tmp_path / "t.svm")


def test_libsvm_weights_scale_the_gradients(tmp_path):
    gradients = []
    for weight in ("", ":4"):
        (tmp_path / "t.svm").write_text(SVM.replace("\n0 ", f"\n0{weight} "))
        source = Source(str(tmp_path / "t.svm"), None, None, ReadOptions(weights=True))
        gradients.append(source.node(1).nodes[0][0])
    assert (gradients[1] / gradients[0]).tolist() == [[1, 1], [4, 4], [1, 1]]


def test_a_zero_based_libsvm_file_keeps_an_unused_first_feature(tmp_path):
    assert read(tmp_path, SVM, "t.svm", zero_based=True) == [[255, *row] for row in BINS]


COMPRESSORS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}


@pytest.mark.parametrize("kind", COMPRESSORS)
def test_a_compressed_file_is_read_and_one_that_is_cut_off_is_refused(tmp_path, kind):
    np.save(array := streams.BytesIO(), np.where(np.equal(BINS, 255), np.nan, BINS))
    for name, data in {"t.csv": CLEAN.encode(), "a9a": SVM.encode(), "t.npy": array.getvalue()}.items():
        assert read(tmp_path, COMPRESSORS[kind](data), f"{name}.{kind}") == BINS
        with pytest.raises(ValueError, match=name):
            read(tmp_path, COMPRESSORS[kind](data)[:-6], f"{name}.{kind}")


def test_sparse_matrices_give_the_same_bins(tmp_path):
    matrix = sparse.csr_array([[1.5, 10, 3], [-2.25, 0, 2], [7.5, 20, 1]])
    sparse.save_npz(tmp_path / "t.npz", matrix)
    io.mmwrite(tmp_path / "t.mtx", matrix)
    assert read_bins(tmp_path / "t.npz").tolist() == read_bins(tmp_path / "t.mtx").tolist() == BINS
    matrix.resize(3, 10**6)
    assert to_bins(matrix).data.tolist() == [1, 0, 2, 0, 1, 2, 1, 0]
