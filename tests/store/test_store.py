import shutil
from pathlib import Path

from perflab.store.store import read_store


def test_format_1_opens_whole(tmp_path):
    shutil.copy(Path(__file__).with_name("format-1.jsonl"), tmp_path)
    stored = read_store(tmp_path)
    good, bad = stored.launches["p1", "c1"]
    assert (good.samples["wall_time"], good.calls, good.answers[0].text, good.round) == (
        [0.5, 0.25],
        4,
        "42",
        1,
    )
    assert (bad.status, bad.reason, bad.output) == ("failed", "exit status 3", "oops")
    assert (stored.outputs, stored.units, stored.budgets) == (
        {"out.txt"},
        {"items_per_second": "items/s"},
        {("p1", "c1"): 600},
    )
    assert stored.parts["p1"]["values"] == {"n": "1"} and stored.contexts["c1"]["files"] == {"f.py": "0123"}
