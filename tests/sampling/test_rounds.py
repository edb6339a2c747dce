import itertools
import shutil
import time
from random import Random

import numpy as np
import pytest
from bench import Bench
from simulation import records_of, simulate

from perflab.errors import LabError
from perflab.sampling.stopping import Shard
from perflab.store.launch import Launch

MANY = f"n: {list(range(400))}"


def test_a_steady_point_stops_early_and_a_noisy_one_ends_unconverged(bench):
    random = np.random.default_rng(0)
    bench.study("command: x\ngrid: {spread: [0.001, 0.3]}", sampling="")
    rows = simulate(bench, lambda labels: random.lognormal(0, float(labels["spread"])))
    assert [(row["status"], row["launches"]) for row in rows] == [("ok", 6), ("unconverged", 30)]


def test_a_baseline_stays_open_while_its_dependant_is(bench):
    random = np.random.default_rng(0)
    bench.study("command: x\ngrid: {spread: [0, 0.3]}\nbaseline: {spread: 0}", sampling="")
    rows = simulate(bench, lambda labels: random.lognormal(0, float(labels["spread"])))
    assert [row["launches"] for row in rows] == [30, 30]


def test_an_outlier_is_flagged_and_kept(bench):
    bench.study("command: x\nsampling: {min_launches: 9, max_launches: 9}")
    times = iter([1.0] * 8 + [10.0])
    (row,) = simulate(bench, lambda _: next(times))
    assert (row["outlier_launches"], row["launches"], row["max"], row["mean"]) == (1, 9, 10, 2)


def test_a_disturbed_launch_is_repeated_and_left_out(bench):
    bench.study("command: x")
    made = iter([1.0, Launch(samples={"wall_time": [9.0]}, disturbed=True), 1.0, 1.0])
    (row,) = simulate(bench, lambda _: next(made))
    assert (row["status"], row["launches"], row["disturbed_launches"], row["max"]) == ("ok", 3, 1, 1)


def test_a_spent_budget_closes_a_point_until_it_is_raised(bench):
    times = itertools.cycle([1.0, 2.0])

    def slow(_):
        time.sleep(0.01)
        return next(times)

    counts = []
    for budget in ("100ms", "100ms", "200ms"):
        bench.study(f"command: x\nsampling: {{min_launches: 2, max_launches: 1000, budget: {budget}}}")
        counts.append(simulate(bench, slow)[0]["launches"])
    assert counts[0] == counts[1] < counts[2] <= 31


@pytest.mark.parametrize("spread", [0.01, 0.02, 0.05, 0.3])
@pytest.mark.slow
def test_intervals_cover_the_median_of_skewed_data_under_the_stopping_rule(bench, spread):
    random = np.random.default_rng(1)
    bench.study(f"command: x\ngrid: {{{MANY}, m: [a, b, c]}}", sampling="")
    rows = simulate(bench, lambda _: 1 + spread * random.exponential())
    assert np.mean([row["ci_low"] <= 1 + spread * np.log(2) <= row["ci_high"] for row in rows]) >= 0.93


@pytest.mark.parametrize(("factor", "least", "most"), [(1.0, 0.0, 0.05), (1.1, 0.9, 1.0)])
@pytest.mark.slow
def test_differences_are_found_and_not_invented_while_the_machine_slows_down(bench, factor, least, most):
    random, clock = np.random.default_rng(2), itertools.count()
    bench.study(f"command: x\ngrid: {{{MANY}, v: [a, b]}}\nbaseline: {{v: a}}", sampling="")

    def seconds(labels):
        return (
            (factor if labels["v"] == "b" else 1)
            * (1 + next(clock) / 20000)
            * (1 + 0.04 * random.exponential())
        )

    verdicts = [row["verdict"] for row in simulate(bench, seconds) if row["v"] == "b"]
    assert least <= np.mean([verdict in ("better", "worse") for verdict in verdicts]) <= most


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.slow
def test_after_any_interruptions_every_point_has_just_its_launches(bench, seed):
    random = np.random.default_rng(seed)
    bench.study(
        "command: x\ngrid: {n: [1, 2, 3, 4, 5]}\nbaseline: {n: 1}\nsampling: {min_launches: 8, max_launches: 8}"
    )

    def unlucky(_):
        if random.random() < 0.25:
            raise KeyboardInterrupt
        return 1.0

    rows = None
    while not rows:
        try:
            rows = simulate(bench, unlucky)
        except KeyboardInterrupt:
            continue
    assert [[launch.round for launch in record.launches] for record in records_of(bench).of.values()] == [
        [*range(1, 9)]
    ] * 5


@pytest.mark.slow
def test_a_store_that_is_cut_anywhere_keeps_its_whole_lines(bench):
    bench.study("command: x")
    simulate(bench, lambda _: 1.0)
    (path,) = bench.results.store("s").iterdir()
    content = path.read_bytes()
    for length in range(0, len(content), 37):
        path.write_bytes(content[:length])
        assert sum(len(r.launches) for r in records_of(bench).of.values()) == max(
            0, content[: length + 1].count(b"\n") - 1
        )


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text.replace('"format":3', '"format":4'), "format 4"),
        (lambda text: text + "oops\n", "line 5"),
    ],
)
def test_a_damaged_or_later_store_is_named_and_left_alone(bench, damage, message):
    bench.study("command: x")
    simulate(bench, lambda _: 1.0)
    (path,) = bench.results.store("s").iterdir()
    path.write_text(damage(path.read_text()))
    with pytest.raises(LabError, match=message):
        records_of(bench)


@pytest.mark.parametrize(("count", "launches"), [(2, 7), (3, 7), (5, 3)])
@pytest.mark.slow
def test_shards_share_the_rounds_and_make_no_launch_too_many(bench, count, launches):
    bench.study(
        "command: x\ngrid: {v: [a, b]}\nbaseline: {v: a}",
        f"sampling: {{min_launches: 3, max_launches: {launches}}}",
    )
    random = Random(0)
    for index in range(count):
        rows = simulate(bench, lambda _: random.uniform(1, 2), Shard(index, count))
    assert [row["launches"] for row in rows] == [launches] * 2 and "drift" not in rows[1]["reason"]
    assert len({launch["round"] for launch in bench.stored()}) == launches


def test_a_wrong_answer_in_one_shard_is_not_hidden_by_another(bench):
    bench.study("command: x", "sampling: {min_launches: 6, max_launches: 6}")
    simulate(bench, lambda _: 1, Shard(0, 3))
    simulate(bench, lambda _: Launch("wrong", "a race"), Shard(1, 3))
    assert simulate(bench, lambda _: 1, Shard(2, 3))[0]["status"] == "wrong"


@pytest.mark.slow
def test_two_stores_that_are_copied_into_one_keep_all_their_launches(bench, tmp_path):
    other = Bench(tmp_path / "other")
    for place, seconds in ((bench, 1.0), (other, 3.0)):
        place.study("command: x\ngrid: {v: [a, b]}\nbaseline: {v: a}")
        simulate(
            place, lambda labels, seconds=seconds: seconds * (2 if labels["v"] == "b" else 1), seed=seconds
        )
    for path in other.results.store("s").iterdir():
        for name in (path.name, f"copy of {path.name}"):
            shutil.copy(path, bench.results.store("s") / name)
    _, row = simulate(bench, lambda _: 9.0)
    assert (row["launches"], row["median"]) == (6, 4)
    assert (row["ratio_low"], row["ratio_high"]) == pytest.approx((2, 2))


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.slow
def test_under_foreign_load_a_ratio_never_contradicts_the_two_medians(bench, seed):
    random = Random(seed)
    bench.study("command: x\ngrid: {v: [a, b]}\nbaseline: {v: a}", "sampling: {max_launches: 6}")
    load = itertools.chain.from_iterable([random.random() < 0.7] * 2 for _ in itertools.count())

    def launch(labels):
        """The load is seen at one point only, and slows that one most."""
        busy, is_base = next(load), labels["v"] == "a"
        seconds = (29 if is_base else 20) * (3 if busy else 1) * random.uniform(1, 1.01)
        return Launch(samples={"wall_time": [seconds]}, disturbed=busy and is_base)

    base, row = simulate(bench, launch)
    quotient = row["median"] / base["median"]
    assert row["ratio_low"] / 1.06 <= quotient <= row["ratio_high"] * 1.06
