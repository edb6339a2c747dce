from tables import SPREAD, table_of

from perflab.report.terminal import print_study
from perflab.store.launch import Launch


def test_the_table_has_each_points_time_ratio_and_verdict_and_reads_no_markup(capsys, monkeypatch):
    def launch(n, v):
        return Launch("failed", "exit \x1b[2J") if v == "bad" else SPREAD[n] * (1 if v == "[red]x" else 2)

    monkeypatch.setenv("COLUMNS", "200")
    print_study(table_of("command: x\ngrid: {v: [a, twin, '[red]x', bad]}\nbaseline: {v: a}", launch))
    assert [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()[-5:]] == [
        "a 2.00 s [1.98, 2.02] 1 ok",
        "twin 2.00 s [1.98, 2.02] 1.00 [1.00, 1.00] same ok",
        "[red]x 1.00 s [0.990, 1.01] 0.500 [0.500, 0.500] better ok",
        "bad failed",
        r"v=bad: failed: exit \x1b[2J",
    ]
