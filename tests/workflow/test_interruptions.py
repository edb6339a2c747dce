import itertools
import os
import resource
import signal
import subprocess
import sys

import pytest
from bench import ROOT, Bench, is_running, until

STALLING = """
    #!/bin/sh
    echo >> started.log
    if test "$(wc -l < started.log)" = 5; then
        setsid sleep 300 &
        echo $$ $! > stalled.tmp && mv stalled.tmp stalled
        sleep 300
    fi
    echo $1 >> launched.log
"""
pytestmark = pytest.mark.slow


def undisturbed(bench):
    return sum(not launch["disturbed"] for launch in bench.stored())


@pytest.mark.parametrize(
    "interrupt",
    [
        lambda pid: os.killpg(pid, signal.SIGINT),
        lambda pid: os.kill(pid, signal.SIGKILL),
        lambda pid: os.killpg(pid, signal.SIGKILL),
    ],
    ids=["ctrl-c", "kill -9", "kill -9 of the group"],
)
def test_an_interrupted_run_leaves_nothing_running_and_resumes(bench, interrupt):
    bench.write("stall.sh", STALLING)
    bench.study("command: ./stall.sh {x}\ngrid: {x: [a, b, c]}\nbaseline: {x: a}")
    with bench.start("perflab", "run", "study.yaml", start_new_session=True) as lab:
        until((bench.folder / "stalled").exists)
        interrupt(lab.pid)
        lab.communicate(timeout=60)
    until(lambda: not any(map(is_running, (bench.folder / "stalled").read_text().split())))
    assert len(bench.stored(observed=True)) == 4
    before = bench.stored()
    bench.measure()
    # Two points had their warm-up and a timed launch. Only a disturbed launch is made again, and this run sees none.
    repeated = 2 * sum(launch["disturbed"] for launch in before)
    assert bench.stored()[:2] == before and 9 <= len(bench.stored()) <= 9 + repeated
    assert sum(bench.launched().values()) == len(bench.stored()) + 2 + 3
    assert list(bench.summary().launches >= 3) == [True] * 3 and undisturbed(bench) >= 9


def test_a_store_that_cannot_grow_stops_the_run_and_loses_nothing(bench):
    bench.study("command: 'true'\nsampling: {min_launches: 100, max_launches: 100}")
    bench.run("results/s/prepared.json")
    step = [
        sys.executable,
        "-B",
        ROOT / "workflow/scripts/measure.py",
        "--results",
        "results",
        "--log",
        "step.log",
    ]
    step += [
        "--plan",
        "results/s/plan.json",
        "--prepared",
        "results/s/prepared.json",
        "--measured",
        "measured.json",
    ]
    step += ["--cores", "2", "--run", "x", "--part", "--shard"]

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    failed = subprocess.run(step, cwd=bench.folder, preexec_fn=small_disk, capture_output=True, text=True)
    assert failed.returncode == 1 and "File too large" in failed.stderr and "Traceback" not in failed.stderr
    kept = bench.stored()
    bench.run()
    assert 0 < len(kept) < 100 and bench.stored()[: len(kept)] == kept
    assert undisturbed(bench) == 100 or len(bench.stored()) == 200


def test_no_launch_overlaps_another_job_or_another_lab(bench, tmp_path):
    bench.write("look.sh", f"#!/bin/sh\n{sys.executable} -S '{bench.folder}/look.py' >> launched.log\n")
    look = """
        import os
        for pid in filter(str.isdigit, os.listdir('/proc')):
            try:
                words, folder = open(f'/proc/{pid}/cmdline').read().split('\\0'), os.readlink(f'/proc/{pid}/cwd')
            except OSError:
                continue
            if folder == os.getcwd():
                print(*(os.path.basename(word)[:-3] for word in words if '/workflow/scripts/' in word), end=' ')
        print()
    """
    bench.write("look.py", look)
    study = f"{{command: '\"{bench.folder}/look.sh\"', sampling: {{min_launches: 10, max_launches: 10}}}}"
    bench.config.write_text(f"studies: {{a: {study}, b: {study}}}")
    other = Bench(tmp_path / "other")
    other.study("command: sleep 0.1\nsampling: {min_launches: 20, max_launches: 20}")
    with other.start("perflab", "run", "study.yaml") as second:
        bench.run("--cores", 36)
        assert second.wait(120) == 0
    assert {line.strip() for line in bench.launched()} == {"measure"}
    launches = [*bench.stored("a"), *bench.stored("b"), *other.stored()]
    spans = sorted((launch["started"], launch["started"] + launch["elapsed"]) for launch in launches)
    assert all(end <= start + 0.002 for (_, end), (start, _) in itertools.pairwise(spans))
