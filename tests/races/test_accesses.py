import pytest
from bench import ROOT

HEAD = """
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
"""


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
        ("a.view(np.uint8)[8 * i + 9] = a[i]", "a.view(np.uint8)[9]"),
        ("np.fill_diagonal(grid, 0)", "grid[0, 0]"),
        ("np.clip(grid[i], 0, 1, grid[0])", "grid[0][0]"),
        ("np.dot(grid[i : i + 16], grid[i], a[:16])", "a[:16][0]"),
        ("grid[i], a[i] = grid[i + 1], 0", "grid[1, 0]"),
        ("pair = (a, a)\npair[i % 2][:2] += 1", "pair[i % 2][0]"),
        ("rows = [a]\nrows[0] += 1", "rows[0]"),
        ("fetch_add(a, i + 1, 0.0)\na[i] = 0", "a[1]"),
        ("if a[i + 1 : i + 2]:\n    pass\na[i] = 0", "a[1]"),
    ],
)
def test_a_race_is_found_with_its_element(loop, body, element):
    found = loop(body, head=HEAD)
    assert not found.unchecked and next(iter(found.races.values()))[0].element == element


@pytest.mark.parametrize(
    ("body", "after"),
    [
        ("a[i] = a[i] + small[i + 1]", ""),
        ("a[i] = 1", "for i in prange(32):\n    grid[i, 0] = a[31 - i]"),
        ("a.view(np.uint8)[8 * i + 1] = a[i]", ""),
        ("np.fill_diagonal(grid[2 * i : 2 * i + 2, :2], 1)", ""),
        ("a += grid[:, 0]", ""),
        ("own = np.zeros(4)\nown[0] += len(a) + a.shape[0]\na[i] = own.sum()", ""),
        ("grid[get_thread_id(), 0] += 1", ""),
        ("fetch_add(a, i % 2, 1.0)", ""),
        ("for j in prange(16):\n    grid[i, 0] += j", ""),
        ("clear(grid[i])\nbump(grid.reshape(-1), 16 * i)", ""),
    ],
)
def test_ordered_atomic_private_and_reduced_accesses_are_clean(loop, body, after):
    found = loop(body, after=after, head=HEAD)
    assert str(found).startswith("clean"), found


@pytest.mark.parametrize(
    ("body", "header", "after", "why"),
    [
        ("memset(a.ctypes.data, 0, 8)", "for i in prange(4):", "", "cannot be followed"),
        ("total += 1\na[int(total)] = 1", "for i in prange(4):", "", "total takes a value"),
        ("found = True", "for i in prange(4):", "a[0] = found", "found takes a value"),
        ("if a[i] > total:\n    total = a[i]", "for i in prange(4):", "", "what another one set"),
        ("a[0] += 1", "for i in prange(1):", "", "two iterations"),
        ("a[0] += 1", "for i in range(4):", "", "no prange loop"),
        ("a[i + 62] = 1", "for i in prange(4):", "", "IndexError"),
        ("a[i] = np.ones(3_000_000).sum()", "for i in prange(4):", "", "smaller input"),
    ],
)
def test_what_cannot_be_followed_is_never_clean(loop, body, header, after, why):
    text = str(loop(body, header, after, head=HEAD))
    assert why in text and "clean" not in text


def test_a_race_between_iterations_that_share_a_thread_in_one_round_is_found(loop):
    for partner in range(1, 32):
        found = loop(f"grid[get_thread_id(), 0] += 1\nif i == 0 or i == {partner}:\n    a[0] += 1")
        assert [race.names for race in found.races.values()] == [("a",)], partner


@pytest.mark.parametrize(("extra", "status"), [("pass", 0), ("grid[9, 0] += 1", 1)])
def test_a_race_between_two_late_items_of_a_queue_is_found(loop, extra, status):
    body = f"while (k := fetch_add(counter, 0, 1)) < 40:\n    grid[i, 0] += k\n    if k in (30, 32):\n        {extra}"
    assert loop(body, "for i in prange(4):").exit_status == status


@pytest.mark.parametrize("handler", ["pass", "raise SystemExit(0)"])
def test_an_exception_that_the_program_catches_is_not_clean(program, handler):
    found = program(f"""
        @njit(parallel=True)
        def kernel(a):
            for i in prange(4):
                a[i] = 1

        def main():
            try:
                kernel(np.zeros(2))
            except IndexError:
                {handler}
        """)
    assert found.exit_status == 3 and "IndexError" in str(found)


@pytest.mark.parametrize(
    "body",
    [
        "for j in range(50):\n    a[i] += j",
        "for j in range(i, 64, 4):\n    a[j] = 1",
        "a[get_thread_id()] += 1",
    ],
)
def test_false_sharing_is_advice_and_no_race(loop, body):
    found = loop(body, "for i in prange(4):")
    assert len(found.false_sharing) == 1 and str(found).splitlines()[-1].startswith("clean")


@pytest.mark.slow
def test_the_command_flags_shared_and_passes_baseline_and_atomic(bench):
    file = "perflab.kernels.histogram.race_checks"
    reports = [bench.call("perflab", "races", f"{file}:shared", expect=1) for _ in range(2)]
    assert (
        reports[0] == reports[1] and "sums[slot, 0] += gradient" in reports[0] and "1 race in" in reports[0]
    )
    for name in ("baseline", "atomic"):
        assert bench.call("perflab", "races", f"{file}:{name}").startswith("clean")
    assert "variant" in bench.call("perflab", "races", f"{file}:_build", expect=2)


def test_the_example(bench):
    file = ROOT / "examples/races/counting.py"
    assert "race on counts[0]" in bench.call("perflab", "races", f"{file}:racy", expect=1)
    assert bench.call("perflab", "races", f"{file}:private").startswith("clean")
