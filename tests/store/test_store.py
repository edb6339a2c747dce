import shutil
import subprocess
from pathlib import Path

import pytest

import perflab
from perflab.errors import LabError
from perflab.store.reading import read_store


@pytest.fixture
def old_store(bench):
    bench.results.store("s").mkdir(parents=True)
    for number in (1, 2):
        shutil.copy(
            Path(__file__).with_name(f"format-{number}.jsonl"),
            bench.results.store("s") / f"00000{number}.jsonl",
        )
    return bench.results.store("s")


def test_formats_1_and_2_open_whole(old_store):
    stored = read_store(old_store)
    (good, bad), (later,) = stored.launches["p1"]["c1"], stored.launches["p2"]["c2"]
    assert (good.samples["wall_time"], good.calls, good.answers[0].text, good.round) == (
        [0.5, 0.25],
        4,
        "42",
        1,
    )
    assert (bad.status, bad.reason, bad.output) == ("failed", "exit status 3", "oops")
    assert later.findings["picture"] == [[[0, 1]]] and later.disturbed and later.origin.run == "5f1c"
    assert (stored.outputs, stored.budgets) == ({"out.txt"}, {("p1", "c1"): 600})
    assert stored.units == {"items_per_second": "items/s", "error": "found"}
    assert stored.contexts["c1"].settings["files"] == {"f.py": "0123"}


def test_launches_has_a_row_for_every_launch_of_every_format_without_a_config(bench, old_store):
    git = ["git", "-C", bench.folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    bench.write("f.py", "def f(n): return [*range(1000)]")
    bench.study("function: f.py:f\ngrid: {n: [3]}\ncheck: {same_across: n}", "sampling: {max_launches: 2}")
    for words in (["init", "-q"], ["add", "f.py"], ["commit", "-qm", "Start"]):
        subprocess.run([*git, *words], check=True)
    bench.measure()
    bench.config.unlink()
    table = perflab.launches(bench.results.root, "s").sort_values(["format", "started"], ignore_index=True)
    assert list(table.format) == [1, 1, 2, 3, 3, 3] and list(table.n) == ["1", "1", "2", "3", "3", "3"]
    assert list(table.kind) == ["timed"] * 3 + ["observed", "timed", "timed"] and table.run.nunique() == 3
    assert (table.wall_time[0], table.error[2], table["value:kind"][2], table.machine[2]) == (
        0.375,
        0.01,
        "-O2 -g",
        "n1",
    )
    head = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    assert (table.commit[5], table.dirty[5]) == (head, False) and Path(
        table.files[5]["answer"]
    ).stat().st_size == 8000
    with pytest.raises(LabError, match="choose from s"):
        perflab.launches(bench.results.root, "solver")
