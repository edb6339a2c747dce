import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from perflab import stats

series = st.lists(st.floats(1e-9, 1e9), min_size=2, max_size=60)


@given(series, st.floats(0, 1))
def test_quantiles_are_numpys(values, share):
    assert stats.quantile(sorted(values), share) == pytest.approx(
        np.quantile(values, share), rel=1e-9, abs=1e-6
    )


@given(series)
@pytest.mark.slow
def test_the_interval_holds_the_median(values):
    low, high = stats.median_interval(values)
    assert low <= stats.median(values) <= high


@pytest.mark.parametrize(("count", "ranks"), [(6, (1, 6)), (10, (2, 9)), (20, (5, 16)), (100, (39, 62))])
def test_the_interval_lies_between_the_closest_order_statistics_that_cover_enough(count, ranks):
    missed = 2 * scipy.stats.binom.cdf([ranks[0] - 1, ranks[0]], count, 0.5)
    assert missed[0] <= 0.032 < missed[1]
    assert stats.median_interval(range(1, count + 1)) == ranks


def test_one_launch_has_no_interval():
    assert stats.median_interval([1.0]) is None
    assert stats.paired_ratio([(2.0, 1.0)]).interval is None


@given(series, st.floats(0.1, 10))
def test_a_factor_is_found_exactly_however_the_machine_drifts(values, factor):
    assert stats.paired_ratio([(factor * value, value) for value in values]).value == pytest.approx(factor)


def test_an_unpaired_ratio_is_yuens_test():
    random = np.random.default_rng(0)
    tops, bottoms = random.lognormal(0.1, 0.1, 17), random.lognormal(0, 0.3, 11)
    ratio = stats.unpaired_ratio(tops.tolist(), bottoms.tolist(), 0.0)
    yuen = scipy.stats.ttest_ind(np.log(tops), np.log(bottoms), equal_var=False, trim=0.2)
    assert (ratio.centre / ratio.error, ratio.freedom) == pytest.approx((yuen.statistic, yuen.df))


@pytest.mark.parametrize("pairs", [[(0.0, 1.0)], [(1.0, 0.0), (1.0, 1.0)], [(-1.0, 1.0)]])
def test_zero_gives_no_ratio(pairs):
    assert stats.paired_ratio(pairs).value is None


@pytest.mark.parametrize(
    ("centre", "error", "lower_is_better", "verdict"),
    [
        (0.01, 0.001, True, "same"),
        (0.1, 0.01, True, "worse"),
        (0.1, 0.01, False, "better"),
        (0.5, 0.2, True, "inconclusive"),
    ],
)
def test_verdicts(centre, error, lower_is_better, verdict):
    assert stats.Ratio(centre, error, 10).verdict("lower" if lower_is_better else "higher", 0.02) == verdict


def test_holms_correction():
    assert stats.holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])


def test_a_wide_tolerance_does_not_make_a_thirtyfold_gain_the_same():
    assert stats.paired_ratio([(1, 30), (1, 31), (1, 29)]).verdict("lower", 1.0) == "better"
