"""From made-up profiles to shares, sentences and figures."""

from dataclasses import replace

import pandas as pd
import pytest
from matplotlib.colors import to_rgb
from tables import SPREAD, evidence_of, plan_of, table_of

from perflab.analysis.losses import losses_of
from perflab.analysis.tables import read_table
from perflab.analysis.writing import write_table
from perflab.profiling.profile import LaunchProfile, Timeline
from perflab.report.explanation import explanations, missing_profiles
from perflab.report.figures.canvas import COLOURS
from perflab.report.figures.drawing import make_figure
from perflab.store.launch import Launch
from perflab.store.layout import Results

STUDY = "command: p\nprofile: true\ngrid: {threads: [1, 4]}"
SECONDS = {
    1: {"work": {"read": 1.0, "=solve": 9.0}},
    4: {"work": {"read": 1.0, "=solve": 12.0}, "serial": {"read": 3.0}, "imbalance": {"=solve": 4.0}},
}


def profiled(study=STUDY, changes=lambda number, threads: {}, taken=0.0):
    def launch(number, threads):
        seconds = {
            c: {f: x * SPREAD[number] for f, x in some.items()} for c, some in SECONDS[threads].items()
        }
        counters = {"cycles": {"read": 8.0}, "instructions": {"read": 4.0}, "cache_misses": {"read": 0.02}}
        timeline = Timeline(5.0, [0, 1], ["=solve", "read"], ["BAA", ".Ar"])
        profile = LaunchProfile(threads, seconds, {"read": "io.c:7"}, counters, timeline, taken)
        return replace(Launch(kind="profiled", profile=profile, round=number), **changes(number, threads))

    def timed(number, threads):
        return {1: 10, 4: 5}[threads] * SPREAD[number]

    plan = plan_of(study)
    evidence = evidence_of(plan, timed)
    for item in evidence.values():
        item.profiled = [launch(number, item.point.threads) for number in range(6)]
    return replace(table_of(study, timed), losses=losses_of(plan, evidence, ""))


def shares(table):
    return {(row.cause, row.function): row.share for row in [*table.losses.values()][-1].shares}


def test_the_work_adds_up_to_the_efficiency_and_the_rest_of_a_functions_time_is_inflation():
    expected = {("work", "=solve"): 0.45, ("work", "read"): 0.05, ("inflation", "=solve"): 0.15}
    assert shares(profiled()) == pytest.approx(
        expected | {("serial", "read"): 0.15, ("imbalance", "=solve"): 0.2}
    )


def test_under_weak_scaling_the_work_grows_with_the_cores():
    found = shares(profiled(f"{STUDY}\nscaling: weak"))
    assert (found["work", "=solve"], found["inflation", "=solve"]) == pytest.approx((1.8, -1.2))


def test_a_disturbed_profile_is_left_out():
    odd = {
        "disturbed": True,
        "profile": LaunchProfile(4, {"work": {"read": 10.0}, "imbalance": {"read": 10.0}}),
    }
    table = profiled(changes=lambda number, threads: odd if (number, threads) == (2, 4) else {})
    assert shares(table) == pytest.approx(shares(profiled()))


def test_profiles_that_were_all_disturbed_are_shown_only_if_little_was_taken():
    assert (
        "took up to 4%"
        in explanations(profiled(changes=lambda *_: {"disturbed": True}, taken=0.04))[0].notes[-1]
    )
    table = profiled(changes=lambda *_: {"disturbed": True}, taken=0.3)
    assert not explanations(table) and "taking its cores" in missing_profiles(table)[0]


def test_the_explanation_names_each_loss_and_what_to_try():
    ((heading, lines, notes),) = explanations(profiled())
    assert heading == "4 threads reach an efficiency of 50% [50, 50]. Of the cores' time:"
    assert {*lines} == {
        ("20% [20, 20]", "idle while others finish =solve", "imbalance"),
        ("15% [15, 15]", "idle while read (io.c:7) runs alone", "serial"),
        ("15% [15, 15]", "=solve costs more than on 1 thread", "inflation"),
        ("50%", "what the functions cost on 1 thread", "work"),
    }
    assert len(notes) == 3 and notes[0].startswith("Spread =solve")


def test_the_tables_have_the_promised_columns_and_keep_names_as_text(tmp_path):
    write_table(table := profiled(), results := Results(tmp_path))
    losses, functions = pd.read_csv(results.losses("s")), pd.read_csv(results.functions("s"))
    assert [*losses] == ["threads", "cause", "function", "share", "share_low", "share_high"]
    assert {*losses.function} == {"read", "'=solve"}
    read = functions.query("threads == 4 and function == 'read'").iloc[0]
    assert read.source == "io.c:7" and [*read.iloc[3:]] == pytest.approx([1, 1, 1, 1, 1, 0.5, 5], rel=0.01)
    assert explanations(read_table(results, "s")) == explanations(table)


def test_the_figures_hold_the_shares_the_speed_ups_and_the_timeline():
    table = profiled()
    bars = [
        (bar.get_gid(), bar.get_y(), bar.get_height())
        for bar in make_figure(table, "losses", {}).axes[0].patches
    ]
    assert [gid for gid, *_ in bars] == ["work", "work", "inflation", "serial", "imbalance"]
    assert [x for _, *both in bars for x in both] == pytest.approx([0, 100, 0, 50, 50, 15, 65, 15, 80, 20])
    lines = {
        line.get_gid(): [*line.get_ydata()] for line in make_figure(table, "functions", {}).axes[0].lines
    }
    assert lines["=solve"] == pytest.approx([1, 2.25]) and lines["read"] == pytest.approx([1, 1])
    (image,) = make_figure(table, "timeline", {}).axes[0].images
    assert [tuple(cell) for cell in image.get_array()[:, 0]] == [to_rgb(COLOURS[1]), (1, 1, 1)]
    assert image.get_extent()[1] == 5


def test_what_one_core_spends_in_mpi_is_work_on_any_number():
    def with_mpi(_, threads):
        return {
            "profile": LaunchProfile(
                threads, {"work": {"f": 9.0}, "mpi": {"": threads**2 - 5.0 * (threads > 1)}}
            )
        }

    expected = {("work", "f"): 0.45, ("work", "[MPI]"): 0.05, ("mpi", ""): 0.5}
    assert shares(profiled(changes=with_mpi)) == pytest.approx(expected)
