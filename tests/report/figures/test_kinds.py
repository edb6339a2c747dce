"""The numbers in the figures that are no charts."""

import numpy as np
import pytest
from matplotlib.colors import to_hex
from tables import SPREAD, table_of

from perflab.report.figures.canvas import COLOURS
from perflab.report.figures.drawing import make_figure
from perflab.store.launch import VALUE, Launch


def points(line):
    return pytest.approx(line.get_xydata())


def sizes(axes, side):
    return pytest.approx(
        np.array([[getattr(bar, f"get_{side}")() for bar in bars] for bars in axes.containers])
    )


def test_scalability_draws_the_speedups_and_the_laws_through_them():
    def speedup(n):
        return n / (1 + 0.1 * (n - 1) + 0.02 * n * (n - 1))

    table = table_of("command: x\ngrid: {threads: [1, 2, 4, 8]}", lambda n, threads: 1 / speedup(threads))
    (axes,) = make_figure(table, "scalability", {}).axes
    measured, amdahl, usl, ideal = axes.lines
    assert points(measured) == np.array([(n, speedup(n)) for n in (1, 2, 4, 8)])
    assert (
        usl.get_ydata() == pytest.approx(speedup(usl.get_xdata()))
        and usl.get_label() == "USL: σ 0.1, κ 0.02; best at 7"
    )
    assert amdahl.get_label() == "Amdahl: 22.3% serial"
    assert amdahl.get_ydata()[-1] == pytest.approx(8 / (1 + 0.223 * 7), rel=1e-3)
    assert list(ideal.get_xydata()[-1]) == [8, 8]


def test_a_heatmap_has_each_median_in_its_cell_and_frames_the_best_of_a_row():
    table = table_of(
        "command: x\ngrid: {a: [1, 2, 3], b: [1, 4]}\nwhere: a * b != 8", lambda n, a, b: abs(a - b) + 1
    )
    axes = make_figure(table, "heatmap", {}).axes[0]
    assert axes.images[0].get_array().tolist() == [[1, 2, 3], [4, None, 2]]
    assert [text.get_text() for text in axes.texts] == ["1.00", "2.00", "3.00", "4.00", "–", "2.00"]
    assert np.array([frame.get_center() for frame in axes.patches]) == pytest.approx(
        np.array([[0, 0], [2, 1]])
    )


def nested(n, threads):
    return {"wall_time": 2 + 6 / threads, "region:outer": 1 + 6 / threads, "region:inner": 6 / threads}


def test_phases_stack_the_regions_own_times_and_draw_their_speedups():
    table = table_of(
        "command: x\ngrid: {threads: [1, 2]}",
        lambda n, threads: nested(n, threads) | {"own:outer": 1, "own:inner": 6 / threads},
    )
    bars, speedups = make_figure(table, "phases", {}).axes
    assert [group.get_label() for group in bars.containers] == [" inner", " outer", " all else"]
    assert sizes(bars, "width") == np.array([[6, 3], [1, 1], [1, 1]])
    assert sizes(bars, "x") == np.array([[0, 0], [6, 3], [7, 4]])
    assert np.array([line.get_ydata() for line in speedups.lines]) == pytest.approx(
        np.array([[1, 2], [1, 1.75], [1, 2]])
    )


def test_phases_that_overlap_are_side_by_side():
    bars = make_figure(table_of("command: x\ngrid: {threads: [1, 2]}", nested), "phases", {}).axes[0]
    assert sizes(bars, "width") == np.array([[7, 4], [6, 3]]) and sizes(bars, "x") == np.zeros((2, 2))


def test_phases_of_very_different_points_are_shares_of_each():
    table = table_of(
        "command: x\ngrid: {size: [1, 100]}", lambda n, size: {"wall_time": 4 * size, "region:r": size}
    )
    assert sizes(make_figure(table, "phases", {}).axes[0], "width") == np.array([[25, 25], [75, 75]])


def test_threads_stack_waiting_on_work_at_the_widest_point():
    def launch(n, threads):
        states = {
            f"thread:{k}:{state}": x
            for k in range(threads)
            for state, x in (("busy", 3 + k), ("wait", 2 - k))
        }
        return {"wall_time": 5, **states}

    (axes,) = make_figure(table_of("command: x\ngrid: {threads: [1, 2]}", launch), "threads", {}).axes
    assert axes.get_title() == "threads=2" and sizes(axes, "height") == np.array([[3, 4], [2, 1]])
    assert sizes(axes, "y") == np.array([[0, 0], [3, 4]])


def test_the_distribution_has_every_sample_and_marks_disturbed_launches():
    def launch(n):
        return Launch(samples={"wall_time": [n + 4.0, n + 1.0, n + 2.0]}, disturbed=n == 0)

    (axes,) = make_figure(table_of("command: x", launch, rounds=7), "distribution", {}).axes
    samples, medians, disturbed, overall = axes.lines
    assert points(samples) == np.array([(n + 1, n + k) for n in range(7) for k in (1, 2, 4)])
    assert points(medians) == np.array([(n + 1, n + 2) for n in range(1, 7)]) and points(
        disturbed
    ) == np.array([[1, 2]])
    assert list(overall.get_ydata()) == [5.5, 5.5] and (
        axes.patches[0].get_y(),
        axes.patches[0].get_height(),
    ) == (3, 5)


def test_the_distribution_keeps_the_points_whose_launches_differ_most():
    table = table_of(f"command: x\ngrid: {{k: {[*range(14)]}}}", lambda n, k: SPREAD[n] ** k)
    assert [axes.get_title() for axes in make_figure(table, "distribution", {}).axes] == [
        f"k={k}" for k in range(2, 14)
    ]


def test_the_placement_colours_each_ranks_cores():
    table = table_of("command: x\nparams: {threads: 3}\ngrid: {ranks: [1, 2]}", lambda n, ranks: 1)
    (axes,) = make_figure(table, "placement", {}).axes
    colours = [to_hex(colour).upper() for colour in axes.collections[0].get_facecolors()]
    owners = {cpu: rank for rank, cpus in enumerate(table.placements["ranks=2 threads=3"]) for cpu in cpus}
    assert len(owners) == 6 and colours[:8] == [
        COLOURS[owners[cpu]] if cpu in owners else "#EEEEEE" for cpu in range(8)
    ]


@pytest.fixture
def validated():
    def launch(n, cells):
        profile = {
            "x_label": "y",
            "y_label": "u",
            "found": [[0, 0], [1, cells]],
            "expected": [[1, 15]],
            "source": "theory",
        }
        picture = [[[3 * x, 4 * x] for _ in range(2)] for x in (1, 2, cells)]
        found = {"subject": "cavity", "resolution": cells, "profiles": [profile], "picture": picture}
        return Launch(samples={"wall_time": [1.0], "error": [1 / cells]}, findings=found)

    return table_of("command: x\ngrid: {cells: [16, 8]}", launch, units={"error": VALUE})


def test_validation_draws_the_finest_profile_and_the_errors_by_resolution(validated):
    profile, errors = make_figure(validated, "validation", {}).axes
    assert [line.get_xydata().tolist() for line in profile.lines] == [[[0, 0], [1, 16]], [[1, 15]]]
    assert (profile.get_title(), profile.lines[0].get_label()) == ("cells=16", "computed, error 0.0625")
    assert [line.get_xydata().tolist() for line in errors.lines] == [
        [[8, 1 / 8], [16, 1 / 16]],
        [[8, 1 / 8], [16, 1 / 32]],
    ]


def test_the_flow_is_the_speed_of_the_finest_picture(validated):
    axes = make_figure(validated, "flow", {}).axes[0]
    assert axes.images[0].get_array().tolist() == [[5, 10, 80]] * 2
