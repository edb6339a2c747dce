import math
from dataclasses import replace

import pytest
from tables import SPREAD, evidence_of, plan_of, table_of

from perflab.analysis.summary import summarize
from perflab.store.launch import VALUE, Launch
from perflab.study.names import point_id

DOCUMENTED = (
    "metric, unit, status, reason, launches, median, ci_low, ci_high, q1, q3, min, max, mean, speedup, "
    "speedup_low, speedup_high, efficiency, ratio, ratio_low, ratio_high, verdict, failed_launches, "
    "disturbed_launches, outlier_launches, point_id"
)
TRAFFIC = {"mlups": "MLUPS", "memory_traffic": "B/s", "copy_bandwidth": VALUE}


def test_a_row_has_the_statistics_of_the_launches_medians():
    table = table_of(
        "command: x\ngrid: {workers: [1], id: [a]}", lambda n, **_: {"wall_time": [0.5, n + 1.0, 99.0]}
    )
    assert list(table.summary.columns[:27]) == ["workers", "id", *DOCUMENTED.split(", ")]
    (row,) = table.rows()
    assert row[row._fields.index("launches") :][:9] == (6, 3.5, 1, 6, 2.25, 4.75, 1, 6, 3.5)
    assert (row.status, row.has_speedup, row.has_ratio) == ("unconverged", False, False)
    assert list(table.samples.sample_value[:6]) == [0.5, 1, 99, 0.5, 2, 99]
    assert list(table.samples.launch_round[::3]) == [1, 2, 3, 4, 5, 6]


def test_workers_and_bases_are_columns_whatever_the_labels_say():
    table = table_of(
        "command: x\ngrid: {v: [a, b], threads: {few: 2, many: 8}}\nbaseline: {v: a}",
        lambda n, v, threads: {"a": 8, "b": 4}[v] / {"few": 1, "many": 2}[threads],
    )
    summary, ids = table.summary, list(table.summary.point_id)
    assert list(summary.point_workers) == [2, 8, 2, 8]
    assert list(summary.scaling_base_id) == [ids[0], ids[0], ids[2], ids[2]]
    assert list(summary.baseline_id) == [ids[0], ids[1], ids[0], ids[1]]
    assert list(summary.efficiency) == pytest.approx([1, 0.5, 1, 0.5])
    assert list(summary.ratio) == pytest.approx([1, 1, 0.5, 0.5])


def test_a_point_that_equals_its_baseline_is_not_taken_for_it():
    table = table_of("command: x\ngrid: {v: [a, b]}\nbaseline: {v: a}", lambda n, v: 1)
    assert [(row.ratio_low, row.ratio_high, row.is_baseline) for row in table.rows()] == [
        (1, 1, True),
        (1, 1, False),
    ]


def test_points_whose_titles_are_equal_stay_apart():
    table = table_of(
        "command: x\ngrid: [{a: ['1 b=2']}, {a: [1], b: [2]}]",
        lambda n, a, b: dict.fromkeys(["wall_time", "region:r", "own:r"], 2 if b else 1),
    )
    assert [(row.title, table.phases(row.point_id)) for row in table.rows()] == [
        ("a=1 b=2", {"r": 1}),
        ("a=1 b=2", {"r": 2}),
    ]


def test_flags_follow_the_launches_and_not_the_words_of_a_reason():
    def launch(n, threads):
        if threads == 8:
            return Launch("failed", "superlinear; it had to be used")
        return Launch(samples={"wall_time": [1 / threads**2]}, disturbed=n < {1: 0, 2: 1, 4: 5}[threads])

    summary = table_of("command: x\ngrid: {threads: [1, 2, 4, 8]}", launch).summary
    assert list(summary.is_superlinear) == [False, True, True, False]
    assert list(summary.uses_disturbed_launches) == [False, False, True, False]
    assert list(summary.launches) == [6, 5, 6, 0]


def test_samples_say_which_launches_count_and_which_stand_out():
    def launch(n):
        return Launch(
            samples={"wall_time": [9.0 if n == 3 else 1.0]}, disturbed=n == 0, cpus=[0, 1, 3], calls=7
        )

    samples = table_of("command: x", launch, rounds=8).samples
    assert list(samples.launch_used) == list(~samples.launch_disturbed) == [False] + [True] * 7
    assert list(samples.index[samples.launch_outlier]) == [3]
    assert {*zip(samples.launch_cpus, samples.sample_calls, strict=True)} == {("0-1,3", 7)}


@pytest.mark.parametrize(("more", "count"), [("", 2), ("expect_wrong: true", 1), ("allow_failures: true", 0)])
def test_bad_points_count_unless_the_study_allows_them(more, count):
    table = table_of(
        f"command: x\ngrid: {{v: [wrong, failed, skipped]}}\n{more}", lambda n, v: Launch(v, "why")
    )
    assert table.unpermitted == count and table.samples.empty and list(table.summary.reason) == ["why"] * 3


def test_a_point_that_can_no_longer_be_launched_gives_no_figures_and_no_ratio():
    plan = plan_of("command: x\ngrid: {v: [a, b]}\nbaseline: {v: a}")
    evidence, (a, b) = evidence_of(plan, lambda n, v: 1), (point.id for point in plan.points)
    evidence[a] = replace(evidence[a], problem=Launch("failed", "the build failed"))
    table = summarize(plan, evidence, {}, {}, {a: "one remark", b: "another"})
    assert list(table.summary.reason) == ["the build failed; one remark", "another"]
    assert table.summary.ratio.isna().all() and {*table.samples.point_id} == {b}


def test_the_roofline_share_is_the_traffic_over_the_interpolated_bandwidth():
    table = table_of(
        "kernel: stencil\ngrid: {threads: [1, 2, 8]}\nbaseline: {threads: 1}",
        lambda n, threads: {"wall_time": 1, "memory_traffic": 5e9 * SPREAD[n]},
        units=TRAFFIC,
        bandwidth={4: 40e9, 1: 10e9},
    )
    assert table.metrics == ["wall_time", "roofline_share"]
    rows = table.rows("roofline_share")
    assert [row.median for row in rows] == pytest.approx([0.5, 0.25, 0.125])
    assert [row.ratio for row in rows] == pytest.approx([1, 0.5, 0.25])
    assert (rows[1].unit, rows[1].verdict, rows[1].has_speedup) == ("", "worse", False)
    samples = table.samples.query("metric == 'roofline_share' and threads == '2'")
    assert list(samples.sample_value) == pytest.approx([0.25 * factor for factor in SPREAD])


def test_nodes_multiply_the_bandwidth_and_a_gpu_brings_its_own():
    def launch(n, device, **_):
        return {"wall_time": 1, "memory_traffic": 8e9} | (
            {"copy_bandwidth": 80e9} if device == "cuda" else {}
        )

    study = "kernel: stencil\ngrid: [{ranks: [4], nodes: [2], device: [cpu]}, {device: [cuda]}]"
    table = table_of(study, launch, units=TRAFFIC, bandwidth={1: 5e9, 2: 8e9, 4: 9e9})
    assert [row.median for row in table.rows("roofline_share")] == pytest.approx([0.5, 0.1])
    uncalibrated = table_of(study, launch, units=TRAFFIC)
    assert [row.point_id for row in uncalibrated.rows("roofline_share")] == [point_id({"device": "cuda"})]


def test_a_kernels_declaration_says_which_of_its_rates_have_a_speedup():
    table = table_of(
        "kernel: stencil\ngrid: {threads: [1, 2]}",
        lambda n, threads: {"wall_time": 1 / threads, "mlups": 5 * threads, "mlups_per_core": 5},
        units=dict.fromkeys(["mlups", "mlups_per_core"], "MLUPS"),
    )
    assert table.rows("mlups")[1].speedup == pytest.approx(2) and math.isnan(
        table.rows("mlups_per_core")[1].speedup
    )


def test_a_study_that_is_reduced_in_batches_has_the_same_tables(monkeypatch):
    study, launch = "command: x\ngrid: {threads: [1, 2, 3, 4, 5]}", lambda n, threads: SPREAD[n] / threads
    whole = table_of(study, launch)
    for module in ("summary", "samples"):
        monkeypatch.setattr(f"perflab.analysis.{module}._BATCH", 2)
    batched = table_of(study, launch)
    assert batched.summary.equals(whole.summary) and batched.samples.equals(whole.samples)


def test_launches_that_came_too_early_to_be_judged_do_not_pass_for_the_only_undisturbed_ones():
    def launch(number):
        load = {} if number < 3 else {"foreign_load": 0.9, "disturbed": True}
        return Launch(samples={"wall_time": [9.0 if number < 3 else 1.0]}, **load)

    (row,) = table_of("command: p", launch, rounds=20).rows()
    assert (row.median, row.launches, row.uses_disturbed_launches) == (1, 20, True)
