import dataclasses
import datetime
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from perflab.launch.child.answer import answer_of
from perflab.sampling.answers import Judge, Reference
from perflab.store.answer import Answer
from perflab.study.schema import Check


@pytest.fixture
def agree(tmp_path):
    return lambda one, other, **tolerances: Judge(Check(**tolerances), tmp_path).agree(
        answer_of(one, tmp_path), answer_of(other, tmp_path)
    )


@dataclasses.dataclass
class Solution:
    field: object


class Opaque:
    def __init__(self, field):
        self.field = field


def nested(value, depth=5000):
    for _ in range(depth):
        value = [value]
    return value


WRAPPERS = {
    "array": lambda x: x,
    "list": lambda x: x.tolist(),
    "tuple": lambda x: (x, 12),
    "dict": lambda x: {"u": [x], 3: None},
    "matrix": lambda x: x.reshape(50, -1).T,
    "complex": lambda x: x * (1 + 2j),
    "DataFrame": lambda x: pd.DataFrame({"a": x, "b": "text", "c": pd.array([1, None] * 2500, "Int64")}),
    "Series": lambda x: pd.Series(x, pd.MultiIndex.from_product([range(2500), ["a", "b"]])),
    "masked": lambda x: np.ma.masked_less(x, 1.1),
    "sparse": lambda x: sparse.coo_array(x.reshape(50, -1)),
    "records": lambda x: np.rec.fromarrays([x, x], names="a,b"),
    "dataclass": Solution,
    "object": Opaque,
    "deep": nested,
    "text": lambda x: " ".join(map(repr, x.tolist())),
}


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
@pytest.mark.slow
def test_values_are_compared_within_the_tolerance_at_any_size_and_nesting(agree, wrap):
    field = np.linspace(1, 2, 5000)
    broken, rounded = field + 1e-6 * (np.arange(5000) == 2501), field * (1 + 1e-14)
    assert agree(wrap(field), wrap(field.copy())) and agree(wrap(field), wrap(rounded), rtol=1e-9)
    assert not agree(wrap(field), wrap(rounded)) and not agree(wrap(field), wrap(broken), rtol=1e-9)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (1, 1.0),
        (np.float32(0.5), 0.5),
        (0.0, -0.0),
        ([[1, 2], [3, 4]], np.array([[1.0, 2], [3, 4]])),
        ((1, 2), [np.int8(1), Decimal(2)]),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}),
        ({1, "x", (2, 3)}, {(2, 3), "x", 1}),
        ([2**63 + 1], np.array([2**63 + 1], np.uint64)),
        (np.array([1, np.nan]), np.array([1, -np.nan])),
        ([1 + 0j], [1.0]),
        ("1.0D+02, ok", "100 ok"),
        ([10**400], [10**400]),
    ],
)
def test_equal_values_agree_whatever_holds_them(agree, one, other):
    assert agree(one, other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ([[1, 2], [3, 4]], [1, 2, 3, 4]),
        ([2**63 + 1], [2**63 + 2]),
        (np.array([2**63 + 1], np.uint64), np.array([2**63 + 2], np.uint64)),
        (7**9000, 7**9000 + 1),
        ([Fraction(1, 3)], [Fraction(10**30 + 1, 3 * 10**30)]),
        (["007"], ["7"]),
        (["a,b"], ["a", "b"]),
        (float("nan"), float("nan")),
        ((np.full(9, np.nan), 1), (np.full(9, np.nan), 1)),
        (pd.DataFrame({"a": [1]}), pd.DataFrame({"b": [1]})),
        (pd.Series([1, None]), pd.Series([None, 1])),
        (pd.Series(pd.to_datetime([1], utc=True)), pd.Series(pd.to_datetime([2], utc=True))),
        ([datetime.date(2020, 1, 1)], [datetime.date(2020, 1, 2)]),
        ("x" * 20_000 + "a", "x" * 20_000 + "b"),
        ("12e45678", "12e45679"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_different_values_do_not(agree, one, other):
    assert not agree(one, other)


LEAVES = st.none() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=3)
TREES = st.recursive(
    LEAVES,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=3),
    max_leaves=6,
)


@given(TREES, TREES)
@pytest.mark.slow
def test_without_a_tolerance_agreement_is_equality(agree, one, other):
    assert agree([one], [one]) and agree([one], [other]) == (one == other)


def test_a_result_that_holds_itself_can_be_compared(agree):
    one, other = [1.0], [2.0]
    one.append(one)
    other.append(other)
    assert agree(one, one) and not agree(one, other)


@pytest.mark.parametrize(
    ("result", "expected"),
    [(np.arange(3), "0 1 2"), ((np.arange(2), 5), "[[0, 1], 5]"), ({"a": 1}, "{'a': 1}"), (np.True_, "true")],
)
def test_a_result_meets_what_the_config_expects(tmp_path, result, expected):
    judge = Judge(Check(), tmp_path)
    assert judge.objection(answer_of(result, tmp_path), Reference(Answer(expected), is_typed=True)) is None
    assert judge.objection(answer_of(result, tmp_path), Reference(Answer("[0, 1, 3]"), is_typed=True))


@pytest.mark.slow
def test_a_study_names_the_number_that_differs_and_takes_a_new_tolerance_without_measuring(bench):
    bench.write("f.py", "import numpy\ndef f(x): return numpy.r_[numpy.ones(3000), x], 12")
    study = "function: f.py:f\ngrid: {x: [1, 1.001]}\nsampling: {max_launches: 1}\ncheck: {same_across: [x]"
    bench.study(study + "}")
    assert "number 3001 of 3002 is 1.001, not 1.0" in bench.measure().reason[1]
    bench.study(study + ", rtol: 0.01}")
    assert bench.measure().launches[1] == 1 and len(bench.stored()) == 2


def test_a_wrong_answer_in_the_warm_up_counts_and_stays(bench):
    bench.write("prog", "#!/bin/sh\nif [ -e seen ]; then echo sum=42; else echo sum=13; fi; echo >seen\n")
    bench.study("command: ./prog\ncheck: {regex: 'sum=(.*)', expected: 42}", "sampling: {max_launches: 3}")
    assert [bench.measure().status[0] for _ in range(2)] == ["wrong", "wrong"]


def test_a_function_that_is_right_only_the_first_time_is_wrong(bench):
    bench.write(
        "f.py",
        "from perflab import Case\ndef f():\n    data = iter(range(4))\n    return Case(lambda: sum(data))",
    )
    bench.study("function: f.py:f\ncheck: {expected: 6}")
    assert "the answer is 0, but 6 is expected" in bench.measure().reason[0]
