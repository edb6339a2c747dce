import ctypes
import os
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest

from perflab.kernels import jit
from perflab.kernels.compiled_code import KEPT_SECONDS, claim
from perflab.kernels.jit import home_cache

RUN = """
import numpy as np
from perflab.kernels.histogram.inputs import counts_up
from perflab.kernels.stencil import Lattice
print(counts_up(np.arange(3, dtype=np.uint32)), counts_up.stats.cache_path)
"""


@pytest.mark.parametrize("variable", ["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"])
@pytest.mark.slow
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


def test_old_compiled_code_is_removed_unless_a_process_still_holds_it(tmp_path):
    old, held, recent, unmarked, new = (tmp_path / (digit * 16) for digit in "01234")
    foreign = tmp_path / "something else"
    for folder in (old, held, recent, unmarked, foreign):
        (folder / "code").mkdir(parents=True)
    claim(held)
    for folder, age in ((old, 1.1), (held, 1.1), (foreign, 1.1), (recent, 0.9)):
        (folder / "last-used").touch()
        os.utime(folder / "last-used", (time.time() - age * KEPT_SECONDS,) * 2)
    (new / "code").mkdir(parents=True)
    claim(new)
    assert {path.parent for path in tmp_path.glob("*/code")} == {held, recent, unmarked, new, foreign}
    assert not old.exists()


@pytest.mark.parametrize(
    ("answer", "bits"), [(16, 128), (32, 256), (64 | 1 << 17, 512), (256, 512), (-1, 128)]
)
def test_the_width_of_sve_is_what_linux_says(monkeypatch, answer, bits):
    with monkeypatch.context() as on_arm:
        on_arm.setattr(os, "uname", lambda: SimpleNamespace(machine="aarch64"))
        on_arm.setattr(ctypes, "CDLL", lambda _: SimpleNamespace(prctl=lambda *_: answer))
        monkeypatch.setattr(jit, "_SVE_BITS", jit.sve_bits())
    codegen = type(jit.cpu_target.target_context.codegen())
    monkeypatch.setattr(codegen, "magic_tuple", lambda _: ("aarch64", "neoverse-v1", "+neon,+sve"))
    assert jit.vector_bits() == bits
