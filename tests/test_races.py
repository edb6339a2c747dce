import textwrap

import pytest
from bench import ROOT

from perflab.launch.child.worker import load
from perflab.races.check import check

HEAD = """
import ctypes, numba, numpy as np
from numba import njit, prange, extending, get_thread_id
from perflab.kernels.intrinsics import fetch_add

@njit
def bump(cells, k):
    cells[k] += 1

def clear(cells): raise NotImplementedError

@extending.overload(clear)
def _(cells):
    def body(cells):
        cells[0] = 0
    return body

memset = ctypes.CDLL(None).memset
memset.argtypes = ctypes.c_size_t, ctypes.c_int, ctypes.c_size_t

def main():
    kernel(np.zeros(64), np.arange(64, dtype=np.uint8), np.zeros((64, 16)), np.zeros(1, np.int64))

@njit(parallel=True)
def kernel(a, small, grid, counter):
    total, found, items = 0.0, False, [0]
"""


def findings(tmp_path, body, loop="for i in prange(32):", after=""):
    lines = f"{loop}\n{textwrap.indent(body, '    ')}\n{after}"
    (tmp_path / "user.py").write_text(HEAD + textwrap.indent(lines, "    "))
    return check(load(f"{tmp_path}/user.py:main"))


@pytest.mark.parametrize(
    ("body", "element"),
    [
        ("a[i % 4] += 1", "a[0]"),
        ("a[i] = a[i + 1]", "a[1]"),
        ("a[0] = 0", "a[0]"),
        ("a[:] += grid[i, 0]", "a[0]"),
        ("view = grid.T\nview[3, i // 2] = 1", "view[3, 0]"),
        ("view = a[2:]\nview += 1", "view[0]"),
        ("a[i] = a.sum()", "a[0]"),
        ("a[i] = np.max(a[i : i + 2])", "a[1]"),
        ("a.fill(0)", "a[0]"),
        ("np.add(grid[i], 0, grid[0])", "grid[0][0]"),
        ("grid.flat[i // 2] = 1", "grid.flat[0, 0]"),
        ("bump(a, i // 2)", "cells[0]"),
        ("clear(a)", "cells[0]"),
        ("items.append(i)", "items"),
        ("for x in a:\n    a[i] = x", "a[0]"),
        ("a[small[i] * 200 // 6000] = 1", "a[0]"),
        ("fetch_add(counter, 0, 1)\ncounter[0] = 0", "counter[0]"),
        ("while (k := fetch_add(counter, 0, 1)) < 8:\n    a[0] += k", "a[0]"),
        ("a[get_thread_id() // 2] += 1", "a[0]"),
    ],
)
def test_a_race_is_found_with_its_element(tmp_path, body, element):
    found = findings(tmp_path, body)
    assert not found.unchecked and next(iter(found.races.values()))[0].element == element


@pytest.mark.parametrize(
    ("body", "after"),
    [
        ("a[i] = a[i] + small[i + 1]", ""),
        ("a[i] = 1", "for i in prange(32):\n    grid[i, 0] = a[31 - i]"),
        ("total += a[i]\nif i > 3:\n    continue\ntotal = max(total, a[i])", "a[0] = total"),
        ("a += grid[:, 0]", ""),
        ("own = np.zeros(4)\nown[0] += len(a) + a.shape[0]\na[i] = own.sum()", ""),
        ("grid[get_thread_id(), 0] += 1", ""),
        ("fetch_add(a, i % 2, 1.0)", ""),
        ("for j in prange(16):\n    grid[i, 0] += j", ""),
        ("clear(grid[i])\nbump(grid.reshape(-1), 16 * i)", ""),
    ],
)
def test_ordered_atomic_private_and_reduced_accesses_are_clean(tmp_path, body, after):
    found = findings(tmp_path, body, after=after)
    assert str(found).startswith("clean"), found


@pytest.mark.parametrize(
    ("body", "loop", "after", "why"),
    [
        ("memset(a.ctypes.data, 0, 8)", "for i in prange(4):", "", "cannot be followed"),
        ("total += 1\na[int(total)] = 1", "for i in prange(4):", "", "total takes a value"),
        ("found = True", "for i in prange(4):", "a[0] = found", "found takes a value"),
        ("if a[i] > total:\n    total = a[i]", "for i in prange(4):", "", "what another one set"),
        ("a[0] += 1", "for i in prange(1):", "", "two iterations"),
        ("a[0] += 1", "for i in range(4):", "", "no prange loop"),
        ("a[i + 62] = 1", "for i in prange(4):", "", "IndexError"),
        ("a.view(np.uint8)[8 * i + 9] = a[i]", "for i in prange(4):", "", "two sizes"),
        ("a[i] = np.ones(3_000_000).sum()", "for i in prange(4):", "", "smaller input"),
    ],
)
def test_what_cannot_be_followed_is_never_clean(tmp_path, body, loop, after, why):
    text = str(findings(tmp_path, body, loop, after))
    assert why in text and "clean" not in text


def test_each_pair_of_lines_is_reported_once(tmp_path):
    found = findings(tmp_path, "a[i % 3] = a[i % 3] + 1\ngrid[i, 0] = a[0]")
    first = HEAD.count("\n") + 2
    assert [[access.site.line for access in pair] for pair in found.races.values()] == [
        [first] * 2,
        [first, first + 1],
    ]


@pytest.mark.parametrize(
    "body",
    [
        "for j in range(50):\n    a[i] += j",
        "for j in range(i, 64, 4):\n    a[j] = 1",
        "a[get_thread_id()] += 1",
    ],
)
def test_false_sharing_is_advice_and_no_race(tmp_path, body):
    found = findings(tmp_path, body, "for i in prange(4):")
    assert len(found.false_sharing) == 1 and str(found).splitlines()[-1].startswith("clean")


def test_the_command_flags_shared_and_passes_baseline_and_atomic(bench):
    file = "perflab.kernels.histogram.race_checks"
    reports = [bench.call("perflab", "races", f"{file}:shared", expect=1) for _ in range(2)]
    assert reports[0] == reports[1] and "sums[slot, 0] += gradient" in reports[0] and "2 races" in reports[0]
    for name in ("baseline", "atomic"):
        assert bench.call("perflab", "races", f"{file}:{name}").startswith("clean")
    assert "variant" in bench.call("perflab", "races", f"{file}:_build", expect=2)


def test_the_example(bench):
    file = ROOT / "examples/races/counting.py"
    assert "race on counts[0]" in bench.call("perflab", "races", f"{file}:racy", expect=1)
    assert bench.call("perflab", "races", f"{file}:private").startswith("clean")
