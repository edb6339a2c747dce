import textwrap

import pytest
from bench import ROOT

from perflab.launch.child.worker import load
from perflab.races.check import check

RACY = "view = a[1:]\nview[i % 3] += 1\na[i % 5] = a[7]\ngrid[0, 0] += 1"


def names(races):
    return [race.names[0] for race in races.values()]


def test_one_race_is_reported_for_each_array_and_loop(loop):
    found = loop(RACY, after="for i in prange(4):\n    a[0] += 1")
    assert names(found.races) == ["a", "grid", "a"] and "race on view[0], which is in a" in str(found)
    assert str(found).endswith("3 races in 2 parallel loops")


@pytest.mark.parametrize(
    ("header", "accepted"),
    [
        ("for i in prange(32):  # perflab: accept race on a", ["a"]),
        (
            "# perflab: accept race on grid, a: a lost update\n# does no harm.\nfor i in prange(32):",
            ["a", "grid"],
        ),
        ("# perflab: accept race on a\npass\nfor i in prange(32):", []),
        ("for i in prange(32):  # perflab: accept race on ab", []),
    ],
)
def test_a_comment_accepts_only_the_arrays_that_it_names_in_its_own_loop(loop, header, accepted):
    found = loop(RACY, header)
    assert names(found.accepted) == accepted and names(found.races) == [
        n for n in ("a", "grid") if n not in accepted
    ]
    assert str(found).count("accepted: race on") == len(accepted)
    assert found.exit_status == (0 if len(accepted) == 2 else 1)


def test_a_comment_accepts_the_race_of_a_slice_assignment(kernel):
    found = kernel("a[1:] = a[:-1]  # perflab: accept race on a")
    assert str(found).endswith(
        "clean: 0 races in 1 parallel loop, on this input (1 accepted race not counted)"
    )


@pytest.mark.parametrize(("name", "status"), [("shifted", 1), ("accepted", 0)])
def test_the_page_shows_what_the_smoothing_example_prints(monkeypatch, name, status):
    monkeypatch.chdir(ROOT)
    found = check(load(f"examples/races/smoothing.py:{name}"))
    assert textwrap.indent(str(found), "    ") in (ROOT / "docs/races.md").read_text()
    assert found.exit_status == status
