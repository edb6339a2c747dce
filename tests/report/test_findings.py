import random

from tables import SPREAD, scaled_table, table_of

from perflab.report.findings import findings
from perflab.store.launch import VALUE, Launch


def test_the_findings_name_the_best_point_the_baselines_time_the_limit_and_its_phase():
    text = "\n".join(findings(scaled_table("racy")))
    assert "The best wall time per call is 55.7 ms [" in text and "at variant=new threads=36" in text
    assert "is 19.9 [" in text and "as fast as variant=old threads=36, which takes 1.11 s" in text
    assert "over 1, where a call takes 2.00 s" in text and "Scaling stops at 6." in text
    assert "The phase that loses most is reduce" in text and "it is best at 8." in text
    assert "35 points gave a wrong answer" in text


def test_the_findings_claim_nothing_that_the_intervals_leave_open():
    noise = random.Random(1)
    study = "command: x\ngrid: {v: [a, b], threads: {one: 1, two: 2, four: 4, eight: 8}}\nbaseline: {v: a}"
    text = "\n".join(findings(table_of(study, lambda n, **_: noise.uniform(1, 3))))
    assert "No single point is known to be ahead" in text and "8 threads give a speed-up" in text
    assert not any(
        claim in text for claim in ("The best", "Scaling stops", "times as fast", "best at", "superlinear")
    )


def test_one_launch_supports_no_claim():
    table = table_of(
        "command: x\ngrid: {threads: [1, 2]}",
        lambda n, threads: {"wall_time": 3 - threads / 9, "region:r": 2},
        rounds=1,
    )
    text = "\n".join(findings(table))
    assert "No single point" in text and "from a single launch" in text
    assert not any(claim in text for claim in ("Scaling stops", "phase", "regions", "nan"))


def test_the_words_of_a_failure_are_not_taken_for_findings():
    table = table_of(
        "command: x\ngrid: {v: [a, b]}", lambda n, v: 1 if v == "a" else Launch("failed", "superlinear")
    )
    assert findings(table)[1:] == ["1 point failed: v=b (superlinear)."]


def test_a_kernels_findings_use_its_titles_and_sentences():
    def launch(n, strategy):
        gain = {"noOverlap": 1, "simpleOverlap": 2}[strategy]
        return {
            "wall_time": 2 / gain,
            "mlups": 50 * gain * SPREAD[n],
            "memory_traffic": 4e9 * gain,
            "hidden_share": 0.7 * (gain - 1),
        }

    study = "kernel: stencil\ngrid: {strategy: [noOverlap, simpleOverlap]}\nbaseline: {strategy: noOverlap}"
    units = {"mlups": "MLUPS", "memory_traffic": "B/s", "hidden_share": VALUE}
    text = "\n".join(findings(table_of(study, launch, units=units, bandwidth={1: 1e10})))
    assert "The best rate is 100 MLUPS [99.0, 101]" in text and "times as fast as strategy=noOverlap" in text
    assert "strategy=simpleOverlap reaches 80% of the memory roofline" in text
    assert "At most 70% of the communication is hidden, at strategy=simpleOverlap." in text
