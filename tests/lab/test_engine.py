import pytest
from bench import two_cores

from perflab import lab
from perflab.errors import LabError


def test_adding_a_grid_value_measures_only_it_and_its_baseline(bench):
    bench.counter()
    bench.study("command: ./count.sh {n}\ngrid: {n: [1, 4]}\nbaseline: {n: 1}")
    bench.measure()
    assert bench.launched() == {"1": 4, "4": 4}
    bench.study("command: ./count.sh {n}\ngrid: {n: [4, 2, 1]}\nbaseline: {n: 1}")
    assert bench.measure().ratio.notna().all()
    assert bench.launched() == {"1": 4, "2": 4}


def test_a_baseline_that_is_added_later_runs_alone_and_says_so(bench):
    bench.counter()
    bench.study("command: ./count.sh {n}\ngrid: {n: [4]}")
    bench.measure()
    bench.launched()
    bench.study("command: ./count.sh {n}\ngrid: {n: [4, 1]}\nbaseline: {n: 1}")
    assert "allows for drift" in bench.measure().reason[0] and bench.launched() == {"1": 4}


def test_more_launches_add_only_the_rest(bench):
    bench.study("command: 'true'")
    bench.measure()
    assert (
        bench.launches_after(
            lambda: bench.study("command: 'true'\nsampling: {min_launches: 5, max_launches: 5}")
        )
        == 2
    )


@two_cores
def test_fewer_cores_skip_a_point_but_hide_nothing(bench):
    bench.study("command: 'true'\ngrid: {threads: [1, 2, 100000]}")
    summary = bench.measure(cores=1)
    assert list(summary.status[1:]) == ["skipped"] * 2 and "--cores gave 1" in summary.reason[1]
    assert list(bench.measure(cores=36).launches) == list(bench.measure(cores=1).launches) == [6, 3, 0]


def test_any_set_of_points_can_be_measured_with_what_they_are_compared_with(bench):
    bench.counter()
    bench.study("command: ./count.sh {n}\ngrid: {n: [1, 2, 3, 4]}\nbaseline: {n: 1}")
    ids = {point.labels["n"]: point.id for point in lab.plan(bench.definition).points}
    summary = lab.run(bench.definition, bench.results, points=[ids["3"]]).summary.query(
        "metric == 'wall_time'"
    )
    assert set(bench.launched()) == {"1", "3"} and list(summary.point_id) == [ids["1"], ids["3"]]
    assert summary.ratio.notna().all()
    bench.measure()
    assert set(bench.launched()) == {"1", "2", "4"}
    with pytest.raises(LabError, match="no point with the id"):
        lab.run(bench.definition, bench.results, points=["x"])
