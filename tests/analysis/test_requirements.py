import json

import pytest
from tables import SPREAD, plan_of, table_of

from perflab.errors import LabError
from perflab.store.launch import VALUE, Launch

STUDY = """command: x
grid: {v: {old: -O1, new: -O3}, threads: [1, 2]}
params: {floor: 150}
derive: {goal: 100 * threads}
baseline: {v: old}
metrics: {fom: {regex: x, unit: z/s}}
allow_failures: true
"""
FOM = {("old", 1): 100, ("old", 2): 200, ("new", 1): 200, ("new", 2): 300}


def launch(n, v, threads):
    return {"wall_time": SPREAD[n], "fom": FOM[v, threads] * SPREAD[n]}


def objections(requirement, launch=launch, study=STUDY, **options):
    return table_of(f"{study}require: {json.dumps([requirement])}", launch, **options).objections


@pytest.mark.parametrize(
    "requirement",
    [
        "fom >= goal and median == fom and wall_time < 2",
        "v == 'old' or fom > floor",
        "verdict == 'better'",
        "ratio_low > 1.4",
        "not ratio < 1.4",
        "speedup > 1.4 and efficiency >= 0.7",
        "ratio > 1.9 if threads == 1 else ratio > 1.4",
        "status == 'ok'",
    ],
)
def test_a_requirement_holds_without_asking_a_point_to_beat_itself(requirement):
    assert objections(requirement) == []


def test_an_unmet_requirement_names_each_point_and_its_values():
    assert objections("fom > floor + 60") == [
        "The requirement `fom > floor + 60` is not met at v=old threads=1 (floor is 150, fom is 100); "
        "v=old threads=2 (floor is 150, fom is 200); v=new threads=1 (floor is 150, fom is 200)."
    ]
    assert objections("efficiency > 0.8") == [
        "The requirement `efficiency > 0.8` on fom is not met at v=new threads=2 (efficiency is 0.75)."
    ]


@pytest.mark.parametrize("requirement", ["verdict != 'worse' and fom > 150", "not (ratio < 1 or fom < 150)"])
def test_a_baseline_is_still_held_to_the_other_conditions(requirement):
    assert objections(requirement)[0].endswith("is not met at v=old threads=1 (fom is 100).")


@pytest.mark.parametrize("status", ["skipped", "failed"])
@pytest.mark.parametrize(
    "requirement", ["not fom < 1", "verdict != 'worse'", "min != 0", "outlier_launches == 0"]
)
def test_a_point_without_values_meets_no_requirement_unless_it_is_excused(requirement, status):
    def one_is_bad(n, v, threads):
        return Launch(status, "why") if (v, threads) == ("new", 2) else launch(n, v, threads)

    (text,) = objections(requirement, one_is_bad)
    assert "at v=new threads=2 (it has no " in text and text.endswith(f"as its status is {status}).")
    assert objections(f"status == '{status}' or {requirement}", one_is_bad) == []


def test_a_failed_baseline_does_not_let_its_points_pass():
    (text,) = objections(
        "verdict != 'worse'", lambda n, v, threads: Launch("failed") if v == "old" else launch(n, v, threads)
    )
    assert "v=old threads=1 (it has no verdict, as" in text and "v=new threads=1 (it has no verdict)" in text


def test_one_launch_has_no_interval_to_meet_a_requirement_with():
    assert "(it has no ci_low)" in objections("not ci_low < 1", rounds=1)[0]


def test_the_wall_times_efficiency_does_not_stand_in_for_a_missing_one():
    assert (
        "v=old threads=2 (it has no efficiency)"
        in objections("efficiency > 0", study=f"{STUDY}scaling: weak\n")[0]
    )


def test_a_comparison_that_no_point_makes_is_not_met():
    (text,) = objections("speedup > 1.5", study=STUDY.replace("[1, 2]", "[1]"))
    assert text.endswith("as no point has another to be compared with.")


@pytest.mark.parametrize(("requirement", "why"), [("fom", "not true or false"), ("fom / 0 > 1", "by zero")])
def test_a_requirement_without_an_answer_is_not_met(requirement, why):
    assert why in objections(requirement)[0]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("primary: fmo", "primary: unknown metric fmo; did you mean fom?"),
        ("primary: region:a", "primary: unknown metric region:a"),
        ("require: fomm > 1", "require: unknown name fomm; did you mean fom?"),
        ("require: fom >", "is not an expression"),
        ("require: ratio < 1", "the study has no `baseline`"),
        ("require: speedup > 1", "needs a threads or ranks axis"),
        ("require: mean > 1\nparams: {mean: 1}", "mean is both a value of the points and a column"),
        ("require: verdict != 'wrose'\nbaseline: {v: a}", "'wrose' is no verdict; did you mean worse?"),
        ("require: verdict != 'worse'\nbaseline: {v: a}\nprimary: fom", "its verdict is never worse"),
    ],
)
def test_a_mistake_is_an_error_before_anything_runs(keys, message):
    with pytest.raises(LabError) as error:
        plan_of(f"command: x\ngrid: {{v: [a, b]}}\nmetrics: {{fom: {{regex: x, better: neither}}}}\n{keys}")
    assert message in str(error.value)


@pytest.mark.parametrize("keys", ["primary: eror", "require: true or eror < 1"])
def test_a_misspelt_metric_of_a_function_shows_with_the_tables(keys):
    table = table_of(f"function: m:f\n{keys}", lambda n: {"wall_time": 1, "error": 2}, units={"error": VALUE})
    assert table.primary == "wall_time" and table.objections[0].endswith("names; did you mean error?")


@pytest.mark.slow
def test_an_unmet_requirement_fails_every_run_and_changing_it_measures_nothing(bench):
    study = "command: ./count.sh {n}\ngrid: {n: [1]}\nderive: {goal: 50 * n}\nallow_failures: true\n"
    study += "metrics: {answer: {regex: 'answer=(\\S+)', better: higher}}\n"
    bench.counter()
    bench.study(study + "require: [answer >= goal]")
    complaint = "is not met at n=1 (answer is 42, goal is 50)"
    assert complaint in bench.run(expect=1) and complaint in bench.results.report.read_text()
    assert bench.launched()
    assert complaint in bench.run(expect=1)
    bench.study(study + "require: [answer < goal]\nprimary: max_rss")
    assert "max_rss [95%]" in bench.run() and not bench.launched()
