import textwrap

import pytest

from perflab.launch.child.worker import load
from perflab.races import ufuncs
from perflab.races.check import check

IMPORTS = """
import collections, ctypes, functools, numba, threading, numpy as np
from concurrent.futures import ThreadPoolExecutor
from numba import njit, prange, pndindex, extending, get_thread_id, typed, types
from numba.experimental import jitclass, structref
from perflab.kernels.intrinsics import fetch_add
"""
KERNEL = """
def main():
    kernel(np.zeros(64), np.arange(64, dtype=np.uint8), np.zeros((64, 16)), np.zeros(1, np.int64), {given})

@njit(parallel=True)
def kernel(a, small, grid, counter, given):
    total, found, items = 0.0, False, [0]
"""


@pytest.fixture
def program(tmp_path):
    """Checks the function `main` of a program."""

    def findings(source):
        file = tmp_path / f"user{len([*tmp_path.iterdir()])}.py"
        file.write_text(IMPORTS + textwrap.dedent(source))
        with ufuncs.watching():
            function = load(f"{file}:main")
        return check(function)

    return findings


@pytest.fixture
def kernel(program):
    """Checks statements in a parallel function. `given` is the expression for one more argument."""

    def findings(body, head="", given="None"):
        return program(textwrap.dedent(head) + KERNEL.format(given=given) + textwrap.indent(body, "    "))

    return findings


@pytest.fixture
def loop(kernel):
    """Checks the body of a parallel loop."""

    def findings(body, header="for i in prange(32):", after="", **context):
        return kernel(f"{header}\n{textwrap.indent(body, '    ')}\n{after}", **context)

    return findings
