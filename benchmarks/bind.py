"""Times the start of a rank, interleaved. Usage: bind.py [PATH OF binder.sh]; that needs numactl."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

contenders = {
    "true": ["true"],
    "python": [sys.executable, "-c", ""],
    "perflab bind": [str(Path(sys.executable).with_name("perflab")), "bind", "true"],
    **({"binder.sh": ["bash", sys.argv[1], "true"]} if sys.argv[1:] else {}),
}
with tempfile.TemporaryDirectory() as mocks:
    # binder.sh gets an nvidia-smi that answers at once, which the real one does not.
    Path(mocks, "nvidia-smi").write_text("#!/bin/sh\necho count\necho 1\n")
    Path(mocks, "nvidia-smi").chmod(0o755)
    rank = {"RANK": "0", "LOCAL_RANK": "0", "SIZE": "1", "LOCAL_SIZE": "1"}
    env = {"PATH": f"{mocks}:{os.environ['PATH']}"} | {
        f"OMPI_COMM_WORLD_{name}": n for name, n in rank.items()
    }
    seconds = {name: [] for name in contenders}
    for _ in range(200):
        for name, words in contenders.items():
            start = time.perf_counter()
            subprocess.run(words, env=env, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            seconds[name].append(time.perf_counter() - start)
for name, times in seconds.items():
    print(f"{name}: {statistics.median(times) * 1e3:.1f} ms")
