import numpy as np
import pytest
from tables import SPREAD, table_of

from perflab.report.figures.drawing import make_figure
from perflab.store.launch import VALUE

STUDY = "command: x\ngrid: {v: [a, b], threads: [1, 2, 4]}\nbaseline: {v: a}\nmetrics: {score: {regex: x, unit: op/s}}"
SECONDS = {"a": {1: 0.8, 2: 0.5, 4: 0.4}, "b": {1: 0.4, 2: 0.2, 4: 0.125}}


def launch(n, v, threads):
    return {"wall_time": SECONDS[v][threads] * SPREAD[n], "score": 10 / SECONDS[v][threads]}


def drawn(table, kind, **options):
    """Returns the only panel, the y values of its series, and those of its dotted bounds."""
    (axes,) = make_figure(table, kind, options).axes
    lines = [
        [list(line.get_ydata()) for line in axes.lines if (line.get_linestyle() == ":") == dotted]
        for dotted in (False, True)
    ]
    return axes, *map(np.array, lines)


def near(values):
    return pytest.approx(np.array(values))


def intervals(axes):
    return np.array([[y for _, y in bar] for bars in axes.collections for bar in bars.get_segments()])


@pytest.mark.parametrize(
    ("kind", "label", "values", "bounds"),
    [
        ("time", "wall time per call (ms)", [[800, 500, 400], [400, 200, 125]], []),
        ("metric", "score (op/s)", [[12.5, 20, 25], [25, 50, 80]], []),
        ("speedup", "speed-up in score", [[1, 1.6, 2], [1, 2, 3.2]], [[1, 2, 4]]),
        ("efficiency", "parallel efficiency in score (%)", [[100, 80, 50], [100, 100, 80]], [[100, 100]]),
        ("inverse_efficiency", "inverse efficiency in score", [[1, 1.25, 2], [1, 1, 1.25]], [[1, 1]]),
    ],
)
def test_a_chart_draws_each_points_value_and_the_ideal(kind, label, values, bounds):
    axes, series, ideal = drawn(table_of(STUDY, launch), kind)
    assert (series, ideal) == (near(values), near(bounds))
    assert (axes.get_xlabel(), axes.get_ylabel(), list(axes.lines[0].get_xdata())) == (
        "threads",
        label,
        [1, 2, 4],
    )
    assert axes.get_ylim()[0] == 0 and axes.get_ylim()[1] > np.max(values)
    assert [text.get_text() for text in axes.figure.legends[0].texts[:2]] == [" v=a", " v=b"]


def test_bars_are_the_intervals_of_the_summary():
    table = table_of(
        "command: x\ngrid: {threads: [1, 4]}", lambda n, threads: 4 if threads == 1 else 2 * SPREAD[n]
    )
    assert intervals(drawn(table, "time")[0]) == near([[4, 4], [1.98, 2.02]])
    low, high = table.rows()[1].speedup_low, table.rows()[1].speedup_high
    assert low < 2 < high
    for kind, ends in {
        "speedup": [low, high],
        "efficiency": [25 * low, 25 * high],
        "inverse_efficiency": [4 / high, 4 / low],
    }.items():
        assert intervals(drawn(table, kind)[0])[1] == near(ends)


@pytest.mark.parametrize("threads", ["", ", threads: [2]"])
@pytest.mark.parametrize(("metric", "gains"), [("wall_time", [1, 4]), ("score", [1, 3])])
def test_without_scaling_the_speedup_is_over_the_baseline_in_the_metrics_direction(metric, gains, threads):
    table = table_of(
        STUDY.replace(", threads: [1, 2, 4]", threads),
        lambda n, v, **_: {"wall_time": 8, "score": 1} if v == "a" else {"wall_time": 2, "score": 3},
    )
    axes, series, bounds = drawn(table, "speedup", metric=metric)
    assert (series, bounds) == (near([gains]), near([[1, 1]]))
    assert axes.get_ylabel() == f"speed-up in {metric.replace('_', ' ')} over v=a"


def test_options_choose_the_axes_the_panels_and_the_scale():
    figure = make_figure(
        table_of(STUDY, launch), "mine", {"metric": "score", "x": "v", "panels": ["threads"], "log": True}
    )
    assert [(axes.get_title(), axes.get_yscale()) for axes in figure.axes] == [
        (f"threads={n}", "log") for n in (1, 2, 4)
    ]
    assert np.array([axes.lines[0].get_ydata() for axes in figure.axes]) == near(
        [[12.5, 25], [20, 50], [25, 80]]
    )


@pytest.fixture
def lattice():
    def launch(n, ranks):
        rates = {
            "mlups": 30 * ranks**0.5,
            "mlups_per_rank": 30 / ranks**0.5,
            "memory_traffic": 6e9 * ranks**0.5,
        }
        return {"wall_time": 1, **rates, "hidden_share": ranks / 10}

    units = {"mlups": "MLUPS", "mlups_per_rank": "MLUPS", "memory_traffic": "B/s", "hidden_share": VALUE}
    study = "kernel: stencil\nscaling: weak\ngrid: {ranks: [1, 4]}"
    return table_of(study, launch, units=units, bandwidth={1: 12e9, 4: 16e9})


@pytest.mark.parametrize(
    ("kind", "label", "values", "bounds"),
    [
        ("weak_scaling", "rate per rank (MLUPS)", [30, 15], []),
        ("roofline", "rate (MLUPS)", [30, 60], [[60, 80]]),
        ("overlap", "communication hidden (%)", [10, 40], [[100, 100]]),
    ],
)
def test_a_kernels_charts_draw_the_metrics_that_it_declares(lattice, kind, label, values, bounds):
    axes, series, bound = drawn(lattice, kind)
    assert (axes.get_ylabel(), series, bound) == (label, near([values]), near(bounds))


def test_weak_scaling_draws_the_time_if_no_rate_is_declared():
    table = table_of("command: x\nscaling: weak\ngrid: {ranks: [1, 4]}", lambda n, ranks: 2 + ranks)
    assert drawn(table, "weak_scaling")[1] == near([[3, 6]])
