import os
import subprocess
import sys

import pytest

from perflab.kernels.jit import home_cache

RUN = """
import numpy as np
from perflab.kernels.histogram.inputs import counts_up
from perflab.kernels.stencil import Lattice
print(counts_up(np.arange(3, dtype=np.uint32)), counts_up.stats.cache_path)
"""


@pytest.mark.parametrize("variable", ["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"])
def test_kernels_run_without_a_cache_where_none_can_be_made(tmp_path, variable):
    (tmp_path / "file").touch()
    env = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    output = subprocess.check_output(
        [sys.executable, "-c", RUN], env=env | {variable: str(tmp_path / "file")}
    )
    assert output.split() == [b"True", b"None"]


def test_a_cache_that_others_could_fill_is_not_used(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", "relative")
    folder = tmp_path / ".cache/perflab"
    assert home_cache() == folder
    folder.chmod(0o777)
    assert home_cache() is None
    folder.chmod(0o755)
    monkeypatch.setattr(os, "geteuid", lambda: folder.stat().st_uid + 1)
    assert home_cache() is None
