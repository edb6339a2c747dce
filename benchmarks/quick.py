"""Measures `perflab time` beside hyperfine, and `perflab.time` in a script and in a notebook.

Usage: quick.py [start] [python] [verdicts[=TRIALS]] [hyperfine[=TRIALS]]. Needs gcc and hyperfine.
"""

import json
import math
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from lab import WORK

CALLABLES = """
import time
start = time.perf_counter()
import perflab
def old(): return sum(range(110_000)) and 1
def new(): return sum(range(100_000)) and 1
summary = perflab.time(old, new)
print(f"{time.perf_counter() - start:.2f} s, {summary.verdict[2]}, {1e3 * summary['median'][0]:.2f} ms")
"""


def start(folder, _):
    delays = []
    for _ in range(15):
        began = time.time()
        subprocess.run(
            ["perflab", "time", "-r", "1", "--output", "now", "date +%s.%N"], cwd=folder, capture_output=True
        )
        delays.append(float((folder / "now").read_text()) - began)
    print(f"the first launch starts after {statistics.median(delays):.3f} s")


def python(folder, _):
    from jupyter_client.manager import start_new_kernel

    for _ in range(3):
        print("script:", subprocess.check_output([sys.executable, "-c", CALLABLES], text=True).strip())
        kernel, client = start_new_kernel(stderr=subprocess.DEVNULL)
        client.execute_interactive(
            CALLABLES,
            output_hook=lambda m: (
                m["content"].get("text", "").strip() and print("notebook:", m["content"]["text"].strip())
            ),
        )
        client.stop_channels()
        kernel.shutdown_kernel(now=True)


def compare(folder, tool, trials, differs):
    """Each comparison is of a program that computes for 30 ms, with the tool's default settings."""
    (folder / "work.c").write_text(WORK)
    subprocess.run(["gcc", "-O2", "work.c", "-o", "work"], cwd=folder, check=True)
    began = time.perf_counter()
    subprocess.run(["./work", "200000", "0", "0"], cwd=folder, check=True)
    rounds = 200_000 * 0.03 / (time.perf_counter() - began)
    for title, factor, slope in (
        ("identical", 1, 0),
        ("slowing by 2% a second", 1, 0.02),
        ("10% slower", 1.1, 0),
    ):
        found, seconds = 0, []
        for _ in range(trials):
            commands = [f"./work {rounds * x:.0f} {slope} {time.time():.0f}" for x in (1, factor)]
            began = time.perf_counter()
            subprocess.run(
                [*tool, "--export-json", "out.json", *commands], cwd=folder, capture_output=True, check=True
            )
            seconds.append(time.perf_counter() - began)
            found += differs(*json.loads((folder / "out.json").read_text())["results"])
        print(
            f"{tool[0]}, {title}: called different {found} of {trials} times, in {statistics.median(seconds):.2f} s",
            flush=True,
        )


def verdicts(folder, trials):
    compare(folder, ["perflab", "time"], trials, lambda _, second: second["verdict"] in ("better", "worse"))


def hyperfine(folder, trials):
    def excludes_one(*results):
        ratio = max(result["mean"] for result in results) / min(result["mean"] for result in results)
        return ratio - ratio * math.hypot(*(result["stddev"] / result["mean"] for result in results)) > 1

    compare(folder, ["hyperfine"], trials, excludes_one)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for word in sys.argv[1:] or ["start", "python", "verdicts", "hyperfine"]:
            name, _, count = word.partition("=")
            globals()[name](Path(folder), int(count or 200))
