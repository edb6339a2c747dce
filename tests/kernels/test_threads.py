import json
import os
import subprocess
import sys

import pytest
from bench import two_cores

PIN = """
import json, os
from perflab.kernels.threads import pin_team, start_numba_team
start_numba_team(2)  # A team that exists already is pinned too.
pin_team(lambda: start_numba_team(2))
print(json.dumps([sorted(os.sched_getaffinity(thread)) for thread in [0, *start_numba_team(2).threads]]))
"""


@two_cores
@pytest.mark.parametrize("layer", ["omp", "workqueue"])
@pytest.mark.slow
def test_each_thread_gets_its_own_cpu_under_any_threading_layer(layer):
    first, second = sorted(os.sched_getaffinity(0))[:2]
    env = {"NUMBA_THREADING_LAYER": layer, "NUMBA_NUM_THREADS": "2", "PERFLAB_CPUS": f"{second},{first}"}
    caller, *team = json.loads(subprocess.check_output([sys.executable, "-c", PIN], env=os.environ | env))
    assert caller == [second] and sorted(team) == [[first], [second]]
