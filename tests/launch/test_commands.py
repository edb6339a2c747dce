import json
import os
import shutil
import subprocess
import sys

import pytest
from bench import is_running, two_cores

FIRST, *OTHERS = sorted(os.sched_getaffinity(0))
GOOD = {"ok", "unconverged"}


def test_values_reach_the_program_as_typed(bench):
    bench.write("args.sh", '#!/bin/sh\necho "$#|$1|$V" >> launched.log\n')
    bench.study(
        """command: ./args.sh {v}\nenv: {V: "{v}"}\ngrid: {v: [3.10, 010, no, 'a  b', '$(x)', "it's", größe]}"""
    )
    summary = bench.measure()
    typed = ["3.10", "010", "no", "a  b", "$(x)", "it's", "größe"]
    assert bench.launched() == {f"1|{value}|{value}": 4 for value in typed}
    assert list(summary.v) == typed


@two_cores
def test_threads_pin_and_set_the_variables(bench):
    bench.write(
        "env.sh",
        '#!/bin/sh\necho "$OMP_NUM_THREADS $MKL_NUM_THREADS $OMP_SCHEDULE $(grep Cpus_allowed: /proc/self/status)" >> launched.log\n',
    )
    bench.study('command: ./env.sh\nparams: {schedule: "dynamic,16"}\ngrid: {threads: [1, 2]}')
    bench.measure()
    seen = sorted(
        (*line.split()[:3], int(line.split()[-1].replace(",", ""), 16).bit_count())
        for line in bench.launched()
    )
    assert seen == [("1", "1", "dynamic,16", 1), ("2", "2", "dynamic,16", 2)]


def test_each_round_launches_every_point_once_in_another_order(bench):
    bench.counter()
    bench.study(
        "command: ./count.sh {x}\ngrid: {x: [a, b, c, d, e, f]}\nsampling: {min_launches: 7, max_launches: 7}"
    )
    bench.measure()
    lines = (
        (bench.folder / "launched.log").read_text().split()[12:]
    )  # after the first round, with its warm-ups
    rounds = ["".join(lines[start : start + 6]) for start in range(0, 36, 6)]
    assert {"".join(sorted(order)) for order in rounds} == {"abcdef"} and len(set(rounds)) > 1


def test_warm_ups_are_not_recorded(bench):
    bench.counter()
    bench.study("command: ./count.sh\nsampling: {min_launches: 3, max_launches: 3, warmup: 2}")
    assert bench.measure().launches[0] == 3 and bench.launched() == {"": 5}


@pytest.mark.slow
def test_bad_points_are_marked_shown_and_leave_the_rest_alone(bench, caplog):
    script = """
        #!/bin/sh
        case $1 in
          crash) echo last words; kill -SEGV $$;;
          exit) exit 3;;
          hang) setsid sleep 300 & echo $! > daemon.pid; sleep 300;;
          wrong) echo "t=1 answer=41";;
          silent) echo "answer=42";;
          nan) echo "t=nan answer=42";;
          *) echo "t=1 answer=42";;
        esac
    """
    bench.write("try.sh", script)
    bench.study(r"""
        command: ./try.sh {how}
        grid: {how: [crash, exit, hang, wrong, silent, nan, fine]}
        metrics: {t: {regex: 't=(\S+)'}}
        check: {regex: 'answer=(\S+)', expected: 42}
        sampling: {min_launches: 3, max_launches: 3, timeout: 1s}
    """)
    caplog.set_level("INFO")
    summary = bench.measure().set_index("how")
    assert list(summary.status[:6]) == ["failed", "failed", "timeout", "wrong", "failed", "failed"]
    assert summary["median"][:6].isna().all() and list(summary.failed_launches) == [1] * 6 + [0]
    assert "SIGSEGV" in summary.reason["crash"] and "41" in summary.reason["wrong"]
    assert (
        summary.launches["fine"] == 3 and "| last words" in caplog.text and "| t=1 answer=41" in caplog.text
    )
    assert not is_running((bench.folder / "daemon.pid").read_text().strip())


def test_a_missing_program_fails_its_point(bench):
    bench.study("command: no-such-program")
    assert bench.measure().reason[0] == "there is no program 'no-such-program'"


def test_the_next_run_retries_only_what_failed(bench):
    bench.write("try.sh", "#!/bin/sh\necho $1 >> launched.log\ntest $1 = a || test -e mended\n")
    bench.study("command: ./try.sh {x}\ngrid: {x: [a, b]}")
    assert bench.measure().status[1] == "failed" and bench.launched() == {"a": 4, "b": 1}
    bench.write("mended", "")
    summary = bench.measure()
    assert bench.launched() == {"b": 4} and summary.launches[1] == 3


def test_an_answer_that_is_sometimes_wrong_stays_wrong(bench):
    bench.write(
        "race.sh",
        "#!/bin/sh\necho >> launched.log\ntest $(wc -l < launched.log) = 2 && echo a=0 || echo a=1\n",
    )
    bench.study("command: ./race.sh\ncheck: {regex: 'a=(.)', expected: 1}")
    assert [bench.measure().status[0] for _ in range(2)] == ["wrong", "wrong"]


@two_cores
def test_the_serial_answer_is_trusted_over_a_parallel_majority(bench):
    bench.write("sum.sh", '#!/bin/sh\necho "sum=$OMP_NUM_THREADS.00000000$1"\n')
    bench.study("""
        command: ./sum.sh {x}
        grid: [{threads: [2], x: [1, 2, 3]}, {threads: [1], x: [1, 2]}]
        check: {regex: 'sum=(.*)', same_across: [threads, x], rtol: 1e-6}
    """)
    assert [status == "wrong" for status in bench.measure().status] == [True] * 3 + [False] * 2


def test_checksums_that_differ_past_a_floats_digits_differ(bench):
    bench.study(
        "command: echo 1844674407370955161{d}\ngrid: {d: [4, 5]}\ncheck: {regex: '.+', same_across: d}"
    )
    assert bench.measure().status[1] == "wrong"


@two_cores
def test_speedup_efficiency_ratio_and_zero(bench):
    bench.study(r"""
        command: echo t={t} z=0
        grid: {v: [old, new], threads: [1, 2]}
        derive: {t: "(12 if v == 'old' else 9) / (1 if threads == 1 else 1.5 if v == 'old' else 3)"}
        metrics: {t: {regex: 't=(\S+)', unit: s}, z: {regex: 'z=(\S+)', unit: s}, up: {regex: 't=(\S+)', better: higher}}
        baseline: {v: old}
    """)
    bench.measure()
    t = bench.summary("t")
    assert list(t.speedup) == pytest.approx([1, 1.5, 1, 3]) and list(t.efficiency) == pytest.approx(
        [1, 0.75, 1, 1.5]
    )
    assert list(t.ratio) == pytest.approx([1, 1, 0.75, 0.375])
    assert list(t.verdict[2:]) == ["better"] * 2 and list(bench.summary("up").verdict[2:]) == ["worse"] * 2
    assert ["superlinear" in reason for reason in t.reason] == [False, False, False, True]
    assert bench.summary("z").ratio.isna().all() and bench.summary("z").speedup.isna().all()


@two_cores
def test_weak_scaling_knows_which_metrics_should_stay_constant(bench):
    bench.study(r"""
        command: echo t={t} r={r}
        grid: {threads: {one: 1, two: 2}}
        derive: {t: 3 + threads, r: 100 * threads}
        scaling: weak
        metrics:
          t: {regex: 't=(\S+)', unit: s}
          unknown: {regex: 'r=(\S+)', unit: steps/s}
          constant: {regex: 'r=(\S+)', unit: steps/s, ideal: constant}
          growing: {regex: 'r=(\S+)', unit: cells/s, ideal: proportional}
          steps: {work: 10}
          cells: {work: 10 * threads}
    """)
    wall = bench.measure().efficiency[1]
    found = {
        name: bench.summary(name).efficiency[1] for name in ("t", "constant", "growing", "steps", "cells")
    }
    assert found == pytest.approx({"t": 0.8, "constant": 2, "growing": 1, "steps": wall, "cells": wall})
    assert bench.summary("unknown").efficiency.isna().all() and "ideal:" in bench.summary("unknown").reason[1]


@pytest.mark.slow
def test_peak_memory_is_the_programs_own_and_cpu_time_counts_children(bench):
    ballast = bytearray(b"x") * 200_000_000
    bench.write("big.py", "import time\nx = b'x' * 100_000_000\nwhile time.process_time() < 0.2: pass")
    bench.study("command: '{words}'\ngrid: {words: {small: ['true'], big: [sh, -c, 'python big.py; true']}}")
    bench.measure()
    small, big = bench.summary("max_rss")["median"]
    assert small < 13e6 and 100e6 < big < 130e6 < len(ballast)
    assert bench.summary("cpu_time")["min"][1] >= 0.2


@two_cores
@pytest.mark.skipif(not shutil.which("taskset"), reason="needs taskset")
def test_a_launch_that_moves_itself_is_misplaced(bench):
    bench.study(f"command: taskset -c {OTHERS[0]} true\nparams: {{threads: 1}}")
    assert bench.measure().status[0] == "misplaced"


@two_cores
@pytest.mark.slow
def test_threads_crowded_onto_one_cpu_are_misplaced(bench):
    code = "import os, time\nos.sched_setaffinity(0, [min(os.sched_getaffinity(0))])\nchild = os.fork()\n"
    bench.write("crowd.py", code + "while time.process_time() < 0.4: pass\nchild and os.wait()")
    bench.study("command: python -S crowd.py\nparams: {threads: 2}")
    assert bench.measure().status[0] == "misplaced"


def test_foreign_load_is_flagged_and_the_launch_repeated(bench):
    bench.study("command: sleep 0.1\nparams: {threads: 1}")
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as hog:
        try:
            os.sched_setaffinity(hog.pid, [FIRST])
            row = bench.measure(judge_load=True).loc[0]
        finally:
            hog.kill()
    assert (row.status, row.disturbed_launches) == ("unconverged", 6) and "foreign load" in row.reason
    assert all(launch["cpus"] == [FIRST] and launch["foreign_load"] > 0.5 for launch in bench.stored())


@two_cores
@pytest.mark.skipif(not shutil.which("mpiexec"), reason="needs mpiexec")
@pytest.mark.slow
def test_each_rank_gets_cores_of_its_own(bench):
    code = "import os\nfrom mpi4py import MPI\nw = MPI.COMM_WORLD\n"
    bench.write(
        "rank.py", code + "open('launched.log', 'a').write(f'{[w.size, *os.sched_getaffinity(0)]}\\n')"
    )
    bench.study("command: python rank.py\ngrid: {ranks: [2]}")
    assert bench.measure().status[0] in GOOD
    (size, one), (_, other) = map(json.loads, bench.launched())
    assert size == 2 and one != other
