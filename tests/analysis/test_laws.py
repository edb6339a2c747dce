import pytest
from hypothesis import given
from hypothesis import strategies as st

from perflab.analysis.laws import Law, fit


@given(st.floats(0, 0.5), st.floats(1e-4, 0.05), st.sampled_from([1, 2]))
def test_the_fit_finds_the_law_and_its_best_count(contention, coherency, fewest):
    law = Law(fewest, contention, coherency)
    _, found = fit([(fewest * n, law(fewest * n)) for n in (1, 2, 4, 8, 18, 36)])
    assert (found.contention, found.coherency) == pytest.approx((contention, coherency), abs=1e-7)
    assert law(found.best) == pytest.approx(max(map(law, range(fewest, 300))))


def test_amdahls_law_has_no_best_count_and_needs_three_points():
    points = [(n, 1 / (0.1 + 0.9 / n)) for n in (1, 2, 4, 8)]
    amdahl, usl = fit(points)
    assert amdahl.contention == pytest.approx(0.1) and (usl.best is None or usl.best > 1e5)
    assert fit(points[:3])[1] is None and fit(points[:2]) == (None, None)


def test_code_that_only_gets_slower_is_best_on_one_thread():
    assert fit([(n, 1 / n**0.8) for n in (1, 2, 4, 36)])[1].best == 1
