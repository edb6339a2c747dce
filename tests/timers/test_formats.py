import csv
import io

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import perflab
from perflab import timers
from perflab.timers import writers
from perflab.timers.reading.scanner import Scanner
from perflab.timers.reduction import gather_report

TABLE = """\
==========================================================
TimeMonitor results over 2 processors

Timer Name    MinOverProcs    MeanOverProcs    MaxOverProcs    MeanOverCallCounts
----------------------------------------------------------
solve (2)     1 (3)           1.5 (3.5)        2 (4)           0.4286 (3.5)
=cost         5e-05 (1)       5e-05 (1)        5e-05 (1)       5e-05 (1)
==========================================================
"""


def scan(text, piece=10**9):
    scanner = Scanner()
    for start in range(0, len(text), piece):
        scanner.feed(text[start : start + piece])
    return scanner.finish()


def figures(rows, *columns):
    return {
        (row.path, column): row.values[column] for row in rows for column in columns if column in row.values
    }


names = st.text("ab1e ,:#[](){}\"\\'=-@%<>|é", min_size=1, max_size=12) | st.sampled_from(
    ["Remainder", "yes", "1e3", "Timer Name"]
)
names = names.filter(lambda name: name == name.strip() and name[0] != "|")


@given(
    st.lists(st.lists(names, min_size=1, max_size=3), min_size=1, max_size=4),
    st.sampled_from([*writers.FORMATS, "trace"]),
)
def test_whatever_is_written_reads_back_the_same(clock, stacks, form):
    def nest(name, *inner):
        with perflab.region(name):
            clock.now += 50_000
            return inner and nest(*inner)

    timers.reset()
    for stack in stacks:
        nest(*stack)
    written, text = gather_report(None), timers.report(form, ["calls", "min", "mean", "max", "median"])
    found = scan(f"starting\n{text}done\n", piece=37)
    assert found.whole and found.count == 1
    columns = "min", "mean", "max", "calls", *["median"] * (form != "trace")
    ours, read = (
        report.timers if found.report.tree is None else report.tree for report in (written, found.report)
    )
    assert figures(read, *columns) == pytest.approx(figures(ours, *columns), rel=1e-5)
    if "yaml" in form:
        times = yaml.safe_load(text)["Total times"]
        assert {name: entry["MeanOverProcs"] for name, entry in times.items()} == {
            r.name: r.values["mean"] for r in ours
        }


@pytest.mark.parametrize("form", ["table", "tree", "yaml", "compact-yaml"])
def test_a_report_that_is_cut_off_says_so(clock, form):
    with perflab.region("outer"):
        clock.spend("a", 1234)
        clock.spend("b", 5678)
    text = timers.report(form)
    start = text.index("|   a") + 1 if form == "tree" else text.index("outer")
    end = (
        text.index("Remainder")
        if form == "tree"
        else text.rindex("\n=")
        if form == "table"
        else len(text) - 4
    )
    assert not any(scan(text[:length]).whole for length in range(start, end))


@pytest.mark.parametrize("label", ["", "[0] ", " 0: ", "[1,0]<stdout>:"])
def test_the_last_report_is_found_among_other_output(label):
    lines = [label + line for line in (TABLE.replace("1.5", "9") + TABLE).splitlines()]
    lines.insert(-2, "[1] step 4 of 5")
    found = scan("\r\n".join(["residual 3 (4)", *lines, "bye"]))
    assert (found.whole, found.count, found.report.processes) == (True, 2, 2)
    assert figures(found.report.timers, "mean") == {(("solve (2)",), "mean"): 1.5, (("=cost",), "mean"): 5e-5}


@pytest.mark.parametrize(
    "paste", [lambda line: f"\x1b[32m{line}\x1b[0m", lambda line: line.replace(" ", "\xa0")]
)
def test_colours_and_no_break_spaces_change_nothing(paste):
    assert scan("\n".join(map(paste, TABLE.split("\n")))) == scan(TABLE)


def test_the_command_converts_and_complains(bench):
    bench.write("log", TABLE)
    rows = list(csv.DictReader(io.StringIO(bench.call("perflab", "timers", "log", "--format", "csv"))))
    assert [list(row.values())[:6] for row in rows] == [
        ["solve (2)", "", "3.5", "1", "1.5", "2"],
        ["'=cost", "", "1", *["5e-05"] * 3],
    ]
    bench.write("log", TABLE[:-70])
    assert "cut off or damaged after 1 timers" in bench.call("perflab", "timers", "log", expect=1)
    bench.write("log", "nothing here")
    assert "no timer report" in bench.call("perflab", "timers", "log", expect=2)


COMMON = ["Solve: total", "SpMV (level=0)", 'say "hi"']
ODD = ["1e3", "a, b", "it #2", "x [1]", "yes"]
# Each file's timers beyond the common ones, and SpMV's min, mean, max and calls.
ONE = ["rank0 only", "never called"]
RECORDED = {
    "np1_table_*": (ONE, 0.03325, 0.03325, 0.03325, 3),
    "np1_*.yaml": (ONE[:1], 0.0332489, 0.0332489, 0.0332489, 3),
    "np1_stacked_*": (["Driver", ONE[0]], None, 0.0332537, None, 3),
    "np2_table_union*": (ONE, 0.03455, 0.03979, 0.04504, 3.5),
    "np2_table_intersection*": (ONE[1:], 0.03455, 0.03979, 0.04504, 3.5),
    "np2_*.yaml": ([], 0.0345462, 0.0397928, 0.0450394, 3.5),
    "np2_stacked_default*": (["Driver", ONE[0]], None, 0.0397975, None, 3),
    "np2_stacked_[fn]*": (["Driver", ONE[0]], 0.0345518, 0.0397975, 0.0450431, 3),
    "odd_*union*": ([*ODD, *ONE, "user@host"], 0.03525, 0.03782, 0.04039, 3.5),
    "odd_*intersection*": ([*ODD, ONE[1], "user@host"], 0.03525, 0.03782, 0.04039, 3.5),
    "odd_*.yaml": ([*ODD, "user@host"], 0.0352463, 0.0378171, 0.0403879, 3.5),
    "odd_*default*": ([*ODD, "Driver", ONE[0]], None, 0.0378211, None, 3),
    "odd_*full*": ([*ODD, "Driver", ONE[0]], 0.0352487, 0.0378211, 0.0403935, 3),
}


@pytest.mark.parametrize("pattern", RECORDED)
def test_trilinos_own_reports_are_read(conformance, pattern):
    others, *expected = RECORDED[pattern]
    files = list(conformance.glob(f"teuchos/{pattern}"))
    assert files
    for path in files:
        found = scan(path.read_text())
        rows = {row.name: row.values for row in found.report.timers}
        assert found.whole and sorted(rows) == sorted(COMMON + others), path
        assert [rows[COMMON[1]].get(column) for column in ("min", "mean", "max", "calls")] == expected, path
        assert "stacked" not in path.name or found.report.tree[2].path == ("Driver", *COMMON[:2])


def test_reports_from_the_wild_are_read(conformance):
    def read(name):
        return scan((conformance / "teuchos" / name).read_text()).report

    table = read("shape_table_in_log_no_banner.txt").timers
    assert [(r.name, r.values["mean"], r.values["calls"]) for r in table] == [
        ("> Fill: matrix (total)", 0.0625, 5),
        ("Solver[2]: apply(A,x,y)", 0.25, 12),
    ]
    top = "Assemble - volume terms"
    assert [(row.path, row.values) for row in read("shape_stacked_fragment.txt").tree] == [
        ((top,), {"mean": 2.5, "calls": 4, "min": 2, "max": 3}),
        ((top, "Stage 12: [heat::Residual] gather (T)"), {"mean": 3, "calls": 4, "min": 2.5, "max": 3.5}),
        (("Write",), {"mean": 0.125, "calls": 1}),
    ]
    valid = yaml.safe_load((conformance / "teuchos/mrhyde_spacious.yaml").read_text())["Total times"]
    assert {row.name: row.values["max"] for row in read("mrhyde_spacious.yaml").timers} == {
        name: float(entry["MaxOverProcs"]) for name, entry in valid.items()
    }


@pytest.mark.parametrize("form", writers.FORMATS)
def test_every_recorded_report_survives_a_conversion(conformance, form):
    for path in (path for path in conformance.glob("teuchos/*") if path.suffix != ".md"):
        report = scan(path.read_text()).report
        again = scan(writers.write(report, form))
        assert again.whole, path
        assert figures(again.report.timers, "mean") == figures(report.timers, "mean"), path
