"""Where an operand overlaps a result, these ask Numba's compiler, which takes a moment."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from perflab.races import memory, parfors
from perflab.races.findings import READ, WRITE, Site
from perflab.races.sweeps import Operand, Sweep, conflicts

STENCIL = "@numba.stencil\ndef smooth(x):\n    return x[-1] + x[1]\n"
SLICES = st.tuples(st.integers(8, 23), st.sampled_from([-2, -1, 1, 2]), st.sampled_from(["u4", "u8"]))


@given(SLICES, SLICES)
def test_two_views_conflict_exactly_if_different_iterations_touch_one_byte(one, other):
    buffer, site = np.zeros(64, np.uint64), Site("", 1)
    target, source = (buffer.view(kind)[first::step][:4] for first, step, kind in (one, other))
    written, read = (
        [set(range(place, place + view.itemsize)) for place in memory.addresses(view)]
        for view in (target, source)
    )
    expected = any(written[i] & read[j] for i in range(4) for j in range(4) if i != j)
    sweep = Sweep(parfors.ASSIGNMENT, site, (4,), [Operand(site, WRITE, target), Operand(site, READ, source)])
    assert any(conflicts(sweep, sweep)) == expected


@pytest.mark.parametrize(
    "body",
    [
        "a[1:] = a[:-1]",
        "a[:-1] += a[1:]",
        "square = grid[:16]\nsquare += square.T",
        "grid[1:, :] = grid[:-1, :]",
        "mask, back = a >= 0, a[::-1]\na[mask] = back[mask]",
        "smooth(a, out=a)",
        "for i, j in pndindex(grid.shape):\n    a[j] += 1",
        "return np.array([given.random() for i in range(8)])",
    ],
)
def test_a_parallel_construct_other_than_prange_races(kernel, body):
    found = kernel(body, STENCIL, "np.random.default_rng(0)")
    assert len(found.races) == 1 and not found.unchecked, found


@pytest.mark.parametrize(
    "body",
    [
        "a[:] = a[::-1] + 1",
        "for i in prange(64):\n    a[i] = i\nfor i in prange(64):\n    for x in a:\n        grid[i, 0] += x",
        "a[:] = np.dot(np.ones((64, 64)), a)",
        "back = a[::-1]\nfor i in prange(len(a)):\n    a[i] = i\nfor i in prange(len(a)):\n    grid[i, 0] = back[i]",
    ],
)
def test_loops_that_numba_fuses_have_no_barrier(kernel, body):
    found = kernel(body)
    assert len(found.races) == 1 and "fuses" in str(found) and not found.unchecked, found


@pytest.mark.parametrize(
    "body",
    [
        "a[:32] = a[32:]",
        "a[::2] += a[1::2]",
        "a[1:] = a[:-1].copy()",
        "a[1:-1] = a[:-2] + a[2:]",  # Numba does not fuse the two sides
        "grid[1:] = grid[:-1]",  # nor make this parallel
        "a[:] = a * 2 + np.sin(a)",
        "a -= a.mean()",
        "a[a > 0] = 0",
        "a.fill(1)",
        "return np.dot(grid.T, a)",
        "return np.add(a, 1, a) * 2",
        "smooth(a, out=grid[:, 0])\nreturn numba.stencil(lambda x: x[1])(a)",
        "for i, j in pndindex(grid.shape):\n    grid[i, j] += a[j]",
        "return np.array([a[i] for i in prange(8)])",
        "return [given.random() for i in range(8)], a * 2",  # only an array's comprehension is parallel
        "b = a.copy()\nfor step in range(3):\n    b[:] = a[::-1] * 2\n    a, b = b, a",
    ],
)
def test_array_operations_whose_operands_are_apart_or_in_step_are_clean(kernel, body):
    found = kernel(body, STENCIL, "np.random.default_rng(0)")
    assert found.exit_status == 0, found


@pytest.mark.parametrize(
    "body",
    [
        "np.add(a[:-1], 1, a[1:])",
        "np.dot(np.eye(64), a, a)",
        "for i in prange(4):\n    row = grid[i]\n    row[1:] = row[:-1]",
    ],
)
def test_a_serial_operation_that_overwrites_its_input_is_unchecked(kernel, body):
    assert "overwrites elements before it reads them" in str(kernel(body))


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ("a[0] += 1\nif a[i] > 99:\n    break", 0),
        ("a[0] += 1\nif given is not None:\n    break", 1),
        ("assert a[i] < 99\nfor j in prange(4):\n    grid[i, 0] += 1", 1),
    ],
)
def test_a_loop_with_a_second_exit_is_parallel_only_if_numba_removes_the_exit(loop, body, status):
    found = loop(body, after="return a * 2")
    assert found.exit_status == status, found
