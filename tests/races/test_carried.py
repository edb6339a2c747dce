import pytest


@pytest.mark.parametrize(
    "body",
    [
        "total = (total + a[i]) * 3",
        "total = total * 3 + a[i]",
        "total = a[i] - total",
        "total = a[i] + total",
        "total += total * a[i]",
        "total //= 2",
        "total **= 2",
        "found |= a[i] > 0",
        "found = found or a[i] > 0",
        "total = np.maximum(total, a[i])",
        "total = max(total, a[i], 1.0)",
        "total = max(total, a[i])\ntotal = min(total, 1.0)",
        "total += a[i]\ntotal *= 2",
        "total, found = total + 1, not found",
        "total = total + 1 if a[i] else total",
    ],
)
def test_a_carried_number_that_numba_does_not_reduce_is_unchecked(loop, body):
    found = loop(body)
    assert found.exit_status == 3 and "does not reduce" in str(found)


@pytest.mark.parametrize("body", ["a = a + grid[:, 0]", "a = a * 2", "items = items + [i]"])
def test_an_array_or_list_that_is_bound_anew_is_unchecked(loop, body):
    found = loop(body)
    assert found.exit_status == 3 and "bound anew" in str(found)


@pytest.mark.parametrize(
    ("header", "body"),
    [("for i in prange(4):", "total += a[i]\ntotal += 1"), ("for i in prange(0, 8, 2):", "a[i] = 1")],
)
def test_a_loop_that_numba_refuses_is_unchecked(loop, header, body):
    assert "Numba cannot compile kernel" in str(loop(body, header, "return total"))


@pytest.mark.parametrize(
    "body",
    [
        "total = total + a[i] * 3",
        "total -= a[i]",
        "total = total / (1 + a[i])",
        "total = min(a[i], total)",
        "if a[i]:\n    total += 1\nelse:\n    total = total + 2",
        "for j in range(3):\n    total = max(total, grid[i, j])",
        "a *= grid[:, 0] / len(a) / a.shape[0]",
        "own = 0\nfor j in range(3):\n    own = own * 2 + j\na[i] = own",
        "own = a[:2] * 1\nown = own + 1",
    ],
)
def test_reductions_and_private_variables_are_clean(loop, body):
    found = loop(body, after="return total")
    assert found.exit_status == 0, found


@pytest.mark.parametrize(
    "body",
    [
        "for i in prange(4):\n    a[i] = 1\nreturn i",
        "for step in range(2):\n    a[0] = total\n    for i in prange(4):\n        total = a[i]",
        "for i in prange(4):\n    total = a[i]\nif found:\n    total = 1\nreturn total",
        "def get():\n    return total\nfor i in prange(4):\n    total = a[i]\n    a[i] = get()",
        "def add():\n    nonlocal total\n    total = total * 2 + 1\nfor i in prange(4):\n    add()",
        "return functools.reduce(lambda p, q: 2 * p + q, a, 0.0)",
    ],
)
def test_a_value_that_leaves_an_iteration_is_unchecked(kernel, body):
    found = kernel(body)
    assert found.exit_status == 3 and "it stopped" not in str(found).replace("it stopped at NameError", "")


@pytest.mark.parametrize(
    "body",
    [
        "for i in prange(4):\n    t = a[i]\nfor i in range(4):\n    t = i\n    a[i] = t",
        "for step in range(2):\n    for i in prange(4):\n        for j in range(2):\n            t = j\n        a[i] = t",
        "for i in prange(4):\n    a[i] = 1\nreturn [i for i in range(3)]",
        "return functools.reduce(lambda p, q: max(p, q), a, 0.0)",
    ],
)
def test_a_name_that_is_set_again_before_its_next_use_is_clean(kernel, body):
    found = kernel(body)
    assert found.exit_status == 0, found


def test_a_reduction_into_a_transposed_array_is_unchecked(kernel):
    assert "Fortran order" in str(kernel("flipped = grid.T\nfor i in prange(4):\n    flipped += 1"))


def test_a_reduced_array_that_is_also_read_under_another_name_races(kernel):
    found = kernel("back = a[::-1]\nfor i in prange(4):\n    a += back[i]")
    assert found.exit_status == 1 and "reduces into a[" in str(found)


def test_a_reduction_into_an_array_that_an_outer_loop_shares_races(loop):
    head = "@njit(parallel=True)\ndef gather(a):\n    for j in prange(4):\n        a += 1\n"
    assert loop("gather(a)", head=head).exit_status == 1
    assert loop("gather(grid[i])", head=head).exit_status == 0
