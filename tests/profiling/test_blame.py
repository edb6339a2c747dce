"""Imagined programs on many cores, whose losses are known exactly."""

import random

import pytest
from recording import ASLEEP, MPI, RUNTIME, record, shares

from perflab.profiling import recorder
from perflab.profiling.reduction import reduce_recordings

# The milliseconds of one unit of work: phases outlast many samples, about one, or a small part of one.
UNITS = 7.3, 0.713, 0.0713


def assert_shares(tmp_path, cores, phases, expected, ranks=1, seconds=None, seed=0, within=0.03):
    recording = record(tmp_path / str(seed), cores, seconds or max(3, 24 / cores), phases, seed)
    found = shares(reduce_recordings([recording], cores, ranks))
    assert sum(found.values()) == pytest.approx(1)
    keys = found.keys() | expected.keys()
    assert {key: found.get(key, 0) for key in keys} == pytest.approx(
        {k: expected.get(k, 0) for k in keys}, abs=within
    )


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize("waiting", [RUNTIME, ASLEEP])
@pytest.mark.parametrize("cores", [2, 16])
def test_a_serial_part_and_an_uneven_one_are_blamed_and_their_balanced_neighbour_is_not(
    tmp_path, cores, waiting, unit
):
    def phases(core):
        is_slow = core >= cores / 2
        return [
            (waiting if core else "read", unit),
            ("even", 2 * unit),
            ("uneven", unit * (1 + is_slow)),
            (waiting, unit * (not is_slow)),
        ]

    expected = {("work", "read"): 0.2 / cores, ("serial", "read"): 0.2 - 0.2 / cores, ("work", "even"): 0.4}
    assert_shares(tmp_path, cores, phases, expected | {("work", "uneven"): 0.3, ("imbalance", "uneven"): 0.1})


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize("waiting", [RUNTIME, ASLEEP])
@pytest.mark.parametrize("cores", [2, 8])
def test_waiting_for_a_lock_is_blamed_on_what_runs_under_it(tmp_path, cores, waiting, unit):
    def phases(core):
        turn = [(waiting, unit * core), ("locked", unit), (waiting, unit * (cores - 1 - core))]
        return [*turn, ("even", cores * unit)]

    expected = {
        ("work", "locked"): 0.5 / cores,
        ("imbalance", "locked"): 0.5 - 0.5 / cores,
        ("work", "even"): 0.5,
    }
    assert_shares(tmp_path, cores, phases, expected)


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize(("state", "cause"), [(RUNTIME, "runtime"), (MPI, "mpi"), (ASLEEP, "blocked")])
@pytest.mark.parametrize("cores", [2, 16])
def test_time_in_which_no_core_works_is_blamed_on_no_function(tmp_path, cores, state, cause, unit):
    phases, expected = [("even", 3 * unit), (state, unit)], {("work", "even"): 0.75, (cause, ""): 0.25}
    assert_shares(
        tmp_path,
        cores,
        lambda _: phases,
        expected,
        ranks=cores if state == MPI else 1,
        within=0.05 if unit < 0.1 else 0.03,
    )


@pytest.mark.parametrize("waiting", [RUNTIME, MPI])
def test_cores_that_spin_while_the_first_sleeps_are_blocked(tmp_path, waiting):
    expected = {("work", "even"): 0.6, ("blocked", ""): 0.4}
    assert_shares(
        tmp_path, 4, lambda core: [("even", 30), (waiting if core else ASLEEP, 20)], expected, ranks=4
    )


def test_the_sleeping_threads_of_ranks_that_are_all_in_mpi_are_lost_to_mpi(tmp_path):
    expected = {("work", "even"): 0.6, ("mpi", ""): 0.4}
    assert_shares(
        tmp_path, 8, lambda core: [("even", 30), (ASLEEP if core % 4 else MPI, 20)], expected, ranks=2
    )


def test_threads_that_run_functions_of_their_own_side_by_side_lose_nothing(tmp_path):
    expected = {("work", f"{name}{core}"): 0.25 for name in "fg" for core in (0, 1)}
    assert_shares(tmp_path, 2, lambda core: [(f"f{core}", 0.31), (f"g{core}", 0.31)], expected)


@pytest.mark.parametrize("seed", range(8))
def test_random_programs_come_out_as_they_were_made(tmp_path, seed):
    draw = random.Random(seed)
    cores, unit = draw.choice([2, 3, 6, 12]), draw.choice([0.05, 0.3, 5])
    loads = {name: [unit * draw.uniform(0.5, 1.5)] * cores for name in "abc"}
    loads["uneven"] = [unit * draw.uniform(0.3, 3) for _ in range(cores)]
    whole = cores * sum(map(max, loads.values()))

    def phases(core):
        return [pair for n, ms in loads.items() for pair in ((n, ms[core]), (RUNTIME, max(ms) - ms[core]))]

    expected = {("work", name): sum(ms) / whole for name, ms in loads.items()}
    assert_shares(
        tmp_path, cores, phases, expected | {("imbalance", "uneven"): 1 - sum(expected.values())}, seed=seed
    )


def test_a_long_launch_is_judged_by_spans_from_all_over_it(tmp_path, monkeypatch):
    monkeypatch.setattr(recorder, "_MOST_SAMPLES", 20_000)
    expected = {("work", "read"): 0.0625, ("serial", "read"): 0.1875, ("work", "even"): 0.75}
    phases = lambda core: [(ASLEEP if core else "read", 150_000), ("even", 450_000)]  # noqa: E731
    assert_shares(tmp_path, 4, phases, expected, seconds=600)
    assert sum(path.stat().st_size for path in (tmp_path / "0").iterdir()) < 20_000 * 640


def test_each_node_is_judged_by_its_own_clock(tmp_path):
    first = record(tmp_path / "a", 2, 2, lambda core: [("f", 10), (MPI if core else "f", 10)])
    second = record(tmp_path / "b", 2, 1, lambda core: [("f", 10), (MPI, 10)])
    expected = {("work", "f"): 0.5, ("imbalance", "f"): 0.125, ("mpi", ""): 0.125, ("blocked", ""): 0.25}
    found = shares(reduce_recordings([first, second], 2, 2))
    assert {key: share for key, share in found.items() if share > 0.01} == pytest.approx(expected, abs=0.02)
