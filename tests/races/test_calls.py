"""The ways in which a program reaches parallel code."""

import textwrap

import pytest

FILL = """
def fill(a):
    for i in prange(len(a)):
        a[{index}] += 1
"""
ROUTES = {
    "jitable": "extending.register_jitable(parallel=True)(fill)\nrun = njit(lambda a: fill(a))",
    "inlined": "extending.register_jitable(inline='always')(fill)\nrun = njit(parallel=True)(lambda a: fill(a))",
    "options": "run = njit(parallel={'fusion': False})(fill)",
    "argument": "call = njit(lambda f, a: f[0](a))\ndef run(a): call((njit(parallel=True)(fill),), a)",
    "overload": """
        def stub(a): pass
        extending.overload(stub, jit_options={"parallel": True})(lambda a: fill)
        run = njit(lambda a: stub(a))
        """,
    "method": """
        extending.overload_method(types.Array, "fill_{index}", jit_options={"parallel": True})(lambda a: fill)
        run = njit(lambda a: a.fill_{index}())
        """,
    "jitclass": """
        parallel = njit(parallel=True)(fill)
        @jitclass([])
        class Runner:
            def __init__(self): pass
            def run(self, a): parallel(a)
        def run(a): Runner().run(a)
        """,
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(("index", "status"), [("0", 1), ("i", 0)])
def test_a_parallel_function_is_checked_however_it_is_reached(program, route, index, status):
    source = f"{FILL}{textwrap.dedent(ROUTES[route])}\ndef main(): run(np.zeros(8))"
    found = program(source.replace("{index}", index))
    assert found.exit_status == status and not found.unchecked, found


def test_a_parallel_loop_that_runs_compiled_is_unchecked(kernel):
    head = f"exec({FILL.format(index='0')!r})\nfill = njit(parallel=True)(fill)\n"
    found = kernel("a[:] = 1\nfill(a)", head)
    assert found.exit_status == 3 and "ran a parallel loop that cannot be followed" in str(found)


@pytest.mark.parametrize(("statement", "status"), [("scale[0] = scale[0] * 1", 1), ("row[0] += 0", 0)])
def test_a_parallel_gufunc_races_on_an_operand_that_is_broadcast(program, statement, status):
    found = program(f"""
        @numba.guvectorize("f8[:], f8[:], f8, f8[:]", "(n),(m),()->()", target="parallel")
        def total(row, scale, shift, out):
            {statement}
            out[0] = row.sum() * scale[0] + shift

        def main():
            assert total(np.ones((4, 3)), np.full(1, 2.0), 1).tolist() == [7] * 4
            assert total(np.ones((4, 3)), np.ones(1), 0, axes=[0, 0, (), ()]).tolist() == [4] * 3
        """)
    assert found.exit_status == status and not found.unchecked, found


@pytest.mark.parametrize(
    ("statement", "status"),
    [("add(a[:-1], 0, out=a[1:]); assert a.tolist() == [0, 0, 1, 2]", 0), ("add(a, a); add.reduce(a)", 3)],
)
def test_a_parallel_ufunc_is_clean_when_called_and_unchecked_when_reduced(program, statement, status):
    found = program(f"""
        @numba.vectorize("f8(f8, f8)", target="parallel")
        def add(x, y):
            return x + y

        def main():
            a = np.arange(4.0)
            {statement}
        """)
    assert found.exit_status == status and "stopped" not in str(found), found


@pytest.mark.parametrize(
    ("nogil", "work", "status"),
    [
        (True, "[*pool.map(bump, [a[:3], a[2:]])]", 3),
        (True, "[*pool.map(bump, [a[:2], a[2:]])]; [*pool.map(bump, [a[::2], a[1::2]])]; bump(a)", 0),
        (True, "future = pool.submit(bump, a); bump(a); future.result()", 3),
        (False, "[*pool.map(bump, [a, a])]; double(a)", 0),
        (False, "[*pool.map(double, [a, a])]", 3),
        (
            True,
            "ts = [threading.Thread(target=bump, args=[a]) for _ in 'ab']; [t.start() for t in ts]; [t.join() for t in ts]",
            3,
        ),
        (
            True,
            "ts = [threading.Thread(target=bump, args=[a[k::2]]) for k in (0, 1)]; [t.start() for t in ts]; [t.join() for t in ts]; bump(a)",
            0,
        ),
    ],
)
def test_threads_that_release_the_gil_must_not_touch_one_element(program, nogil, work, status):
    found = program(f"""
        @njit(parallel=True)
        def double(a):
            a[:] = a * 2

        @njit(nogil={nogil})
        def bump(a):
            for i in range(len(a)):
                a[i] += 1

        def main():
            a = np.zeros(4)
            with ThreadPoolExecutor(2) as pool:
                {work}
        """)
    assert found.exit_status == status and ("one thread writes a[" in str(found)) == bool(status), found


@pytest.mark.slow
def test_a_serial_gufunc_writes_its_output_even_if_the_values_stay(loop):
    head = "@numba.guvectorize('(n)->(n)')\ndef copy(x, out):\n    out[:] = x\n"
    assert loop("copy(grid[i], a[:16])", head=head).exit_status == 1
    assert loop("copy(a[:16], grid[i])", head=head).exit_status == 0
