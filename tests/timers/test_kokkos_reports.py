"""Studies that replay what real connectors of Kokkos Tools gave. kokkos/README.md describes the program."""

import struct
from pathlib import Path

import pytest

from perflab.analysis.tables import read_table
from perflab.timers.kernel_names import readable
from perflab.timers.reading.kokkos import Unusable, read_kernel_times

RECORDED = Path(__file__).parent / "kokkos"
STACK = (RECORDED / "stack.txt").read_text()
ONCE = "sampling: {min_launches: 2, max_launches: 2}"


def replay(bench, text, more=""):
    bench.write("log", text)
    bench.study(f"command: cat log\ntimers: kokkos\n{more}", ONCE)
    return bench.measure()


def regions(bench):
    table = read_table(bench.results, "s")
    return table.region_times(bench.summary().point_id[0])


def test_a_kernel_is_summed_over_the_regions_in_which_it_runs(bench):
    replay(bench, STACK)
    expected = {
        "solve": 0.0978,
        "setup": 0.0230,
        "axpy": 0.0631,
        'dot, "fused" [for]': 0.0301,
        "main(int, char**)::<lambda(int)>": 0.0101,
        "tiny": 4.03e-6,
    }
    assert regions(bench) == pytest.approx(expected, rel=0.005)
    phases = read_table(bench.results, "s").phases(bench.summary().point_id[0])
    assert phases["solve"] == pytest.approx(0.0174, rel=0.01)
    assert sum(phases.values()) == pytest.approx(0.120858, rel=0.002)


def test_the_percentage_refines_a_time_of_three_digits(bench):
    replay(bench, STACK.replace("9.78e-02 sec 80.9%", "1.01e-01 sec 83.9%"))
    assert regions(bench)["solve"] == pytest.approx(0.839 * 0.120858, rel=0.0006)


def test_a_kernel_keeps_the_calls_that_a_threshold_leaves_out(bench):
    lines = (RECORDED / "stack-with-threshold.txt").read_text().splitlines(keepends=True)
    replay(bench, "".join(line for line in lines if "16.9% 100.0% 0.0% ------" not in line))
    assert regions(bench)["axpy"] == pytest.approx(0.0602, rel=0.002)
    assert any(name.startswith("main::") for name in regions(bench))


def test_a_report_over_ranks_gives_their_mean(bench):
    replay(bench, (RECORDED / "stack-over-two-ranks.txt").read_text())
    assert regions(bench)["axpy"] == pytest.approx(0.0704, rel=0.002)


def test_a_report_is_read_behind_a_launchers_label_among_other_ranks_lines(bench):
    replay(bench, "".join(f"[0] {line}\n[1] busy\n" for line in STACK.splitlines()))
    assert regions(bench)["axpy"] == pytest.approx(0.0631, rel=0.005)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (STACK[:700], "its report is cut off"),
        (STACK[:700] + STACK, "ran into each other"),
        (STACK + STACK, "2 processes reported where 1 should"),
        (STACK.replace("33.2% 100.0%", "33.2% 1rank 1 is done\n00.0%", 1), "its report is damaged at"),
        (
            "".join(line for line in STACK.splitlines(True) if "|->" not in line),
            "saw no kernel and no region",
        ),
        ("KokkosP: Kernel timing written to /nowhere/node-1.dat \n", "/nowhere/node-1.dat is gone"),
    ],
    ids=["cut", "mixed", "twice", "damaged", "empty", "lost"],
)
@pytest.mark.slow
def test_a_report_that_would_give_wrong_times_fails_the_launch(bench, text, reason):
    assert reason in replay(bench, text).reason[0]


def test_the_kernel_timers_file_has_every_name_and_stacks_only_kernels():
    seconds = read_kernel_times((RECORDED / "kernel-times.dat").read_bytes())
    assert seconds["region:axpy"] == seconds["own:axpy"] == pytest.approx(0.06, rel=0.2)
    assert seconds["region:solve"] == pytest.approx(0.095, rel=0.2) and "own:solve" not in seconds
    assert {"region:tiny", 'region:dot, "fused" [for]'} < seconds.keys()


def record(calls, seconds, kind):
    return struct.pack("=dII4sQddI", 1.0, 36, 4, b"name", calls, seconds, 0, kind)


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (record(0, 0, 3), "'name' was open at Kokkos::finalize"),
        (record(0, 0, 0), "has mistimed 'name'"),
        (record(2, 1.9, 3), "has mistimed 'name'"),
        (record(1, 0.5, 0)[:-1], "cut off or damaged"),
        (b"", "cut off or damaged"),
    ],
    ids=["open", "nested", "longer than the run", "cut", "empty"],
)
def test_a_file_with_impossible_times_is_refused(content, reason):
    with pytest.raises(Unusable, match=reason):
        read_kernel_times(content)


def test_names_become_short_lines_and_stay_distinct():
    assert [*map(readable, ["f", "2D", "a/b", "N3app5SweepE/N3app3TagE"])] == [
        "f",
        "2D",
        "a/b",
        "app::Sweep/app::Tag",
    ]
    view = "Kokkos::View<{}*, Kokkos::LayoutRight, Kokkos::Device<Kokkos::OpenMP, Kokkos::HostSpace> >"
    first, second = (readable(f"run<{view.format(t)}>({view})::{{lambda(int)#1}}") for t in ("int", "float"))
    assert first != second and len(first) < 120
    assert first.startswith("run<Kokkos::View<int*") and "::{lambda(int)#1} #" in first
    assert readable("two\nlines").startswith("two lines #") and len(readable("x" * 5000)) < 120
