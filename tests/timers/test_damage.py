"""A damaged report is read whole or is called damaged. It never gives other timers without a word."""

import random
import re

import pytest

from perflab.timers import writers
from perflab.timers.model import Report, Row
from perflab.timers.reading.scanner import Scanner

OTHER_OUTPUT = [
    "rank 3 has finished",
    "3 iterations",
    "42",
    "  residual: 0.25",
    "step 4: 0.5 s",
    "| 1 | 2 |",
    "=" * 30,
    "",
]
LABELS = ["", "", "[0] ", " 0: ", "[1,0]<stdout>:"]
TREE = """\
Driver: 10 [1]
|   Setup: 1 - 10% [1]
|   Solve: 8.5 - 85% [1]
|   |   SpMV: 6 - 70.5882% [40]
|   |   Remainder: 2.5 - 29.4118%
|   Remainder: 0.5 - 5%
"""


def scan(text):
    scanner = Scanner()
    scanner.feed(text)
    return scanner.finish()


def content(found):
    return repr([(row.path, row.values) for row in found.report.tree or found.report.timers])


def made_up(form, chance):
    rows = []

    def add(path, seconds):
        figures = {"min": seconds / 2, "mean": seconds, "max": seconds * 2, "per_call": seconds / 4}
        rows.append(Row(path, figures | dict.fromkeys(["calls", "min_calls", "max_calls"], 4)))
        for _ in range(chance.randrange(4) if len(path) < 3 else 0):
            add((*path, f"Belos: step ({len(rows)})"), seconds * chance.uniform(0.05, 0.3))

    for root in ("Driver", "Output"):
        add((root,), chance.uniform(0.01, 100))
    return writers.write(Report.from_tree(rows, 2), form)


def damaged(text, label, chance):
    """The report with one fault, behind rank labels if there are any."""
    lines = [label + line for line in text.splitlines()]
    place, other = chance.randrange(len(lines)), label.replace("0", "7") + chance.choice(OTHER_OUTPUT)
    line = lines[place]
    cut = chance.randrange(len(line) + 1)
    faults = [
        [other, line],
        [line[:cut] + other, line[cut:]],
        [line[:cut] + other, label + line[cut:]],
        [line, line],
    ]
    if "Timer Name" not in text or re.match(r"[-=]|Timer|\s*$", line[len(label) :]):
        faults.append([])  # nothing in a table shows that a whole row is missing
    if "|" in line or "Timer Name" in text:
        faults.append([f"[5] {line}"] if not label else [line[len(label) :]])
    lines[place : place + 1] = chance.choice(faults)
    return "\n".join([*lines, "bye", ""])


def check(text, chance, trials):
    expected = content(scan(text))
    for _ in range(trials):
        label = chance.choice(LABELS)
        assert content(scan("".join(label + line for line in text.splitlines(True)))) == expected
        log = damaged(text, label, chance)
        found = scan(log)
        assert not found or re.match(r"line \d+: ", found.damage) or content(found) == expected, log


@pytest.mark.parametrize("form", ["table", "tree", "yaml", "compact-yaml"])
def test_random_damage_never_changes_a_report_silently(form):
    chance = random.Random(0)
    for _ in range(10):
        check(made_up(form, chance), chance, 30)


def test_random_damage_never_changes_a_report_of_trilinos_silently(conformance):
    for path in sorted(conformance.glob("teuchos/*np[12]_*")):
        check(path.read_text(), random.Random(0), 30)


@pytest.mark.parametrize("form", ["table", "tree", "yaml", "compact-yaml"])
def test_a_line_of_another_rank_between_two_lines_does_no_harm(form):
    lines = made_up(form, random.Random(1)).splitlines()
    for place in range(len(lines)):
        if form != "tree" or lines[place].startswith("|"):
            found = scan("\n".join([*lines[:place], "rank 3 has finished", *lines[place:]]))
            assert found.whole and content(found) == content(scan("\n".join(lines)))


@pytest.mark.parametrize(
    ("old", "new", "damage"),
    [
        ("|   Setup: 1 - 10% [1]\n", "", "line 6: the timers below 'Driver' miss its time by 1"),
        ("8.5 - 85", "8.rank 3 has finished\n5 - 85", "line 4: cannot read '|   Solve: 8.rank 3"),
        ("Driver: 10 [1]\n", "", "line 2: the parent of 'Setup' is missing"),
    ],
)
def test_damage_is_named_with_its_line(old, new, damage):
    assert scan("starting\n" + TREE.replace(old, new)).damage.startswith(damage)


def test_a_table_in_another_layout_is_refused():
    table = "TimeMonitor results over 2 processors\nTimer Name | MinOverProcs\nbuild | 0.1\n==========\n"
    assert scan(table).damage == "line 2: the table has the unknown column '|'"


def test_an_earlier_report_does_not_stand_in_for_one_that_cannot_be_read():
    stamped = "".join(f"12:00:0{second} {line}" for second, line in enumerate(TREE.splitlines(True)))
    assert not scan(TREE + stamped).whole


@pytest.mark.parametrize("spelling", ["{:.3g}", "{:.4f}", "{:.2e}", "{:.17g}"])
def test_rounding_is_not_taken_for_a_lost_timer(spelling):
    chance = random.Random(0)
    for _ in range(100):
        parts = [chance.lognormvariate(0, 3) for _ in range(3)]
        times = map(spelling.format, [sum(parts), *parts])
        assert scan("a: {} [1]\n|   b: {} [1]\n|   c: {} [1]\n|   Remainder: {}\n".format(*times)).whole
