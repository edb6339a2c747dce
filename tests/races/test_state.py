"""Shared state other than plain arrays."""

import pytest

GENERATORS = "typed.List([np.random.default_rng(seed) for seed in range(32)])"
NUMBERS = "typed.List(range(40))"
TABLE = "typed.Dict(zip(range(32), range(32)))"
RECORDS = "np.zeros(40, [('x', 'f8'), ('n', 'i2'), ('v', 'f4', 2)])"
CLASSES = """
    @jitclass([("count", types.int64), ("cells", types.float64[:])])
    class Tally:
        def __init__(self):
            self.count, self.cells = 0, np.zeros(32)
        def bump(self, k):
            self.cells[k] += 1
        def __getitem__(self, k):
            return self.cells[k]
        @property
        def next(self):
            self.count += 1
            return self.count

    @structref.register
    class PairType(types.StructRef):
        pass

    class Pair(structref.StructRefProxy):
        pass

    structref.define_proxy(Pair, PairType, ["count", "cells"])

    @extending.overload_method(PairType, "bump")
    def _(self, k):
        def bump(self, k):
            self.cells[k] += 1
        return bump
"""
PAIR = "Pair(0, np.zeros(32))"


@pytest.mark.parametrize(
    ("given", "racy", "name", "sound"),
    [
        ("np.random.default_rng(0)", "a[i] = given.random()", "given", "a[i] = np.random.random()"),
        (GENERATORS, "given[i // 2].shuffle(grid[i])", "given", "given[i].shuffle(grid[i])"),
        ("iter(range(99))", "a[i] = next(given)", "given", "a[i] = next(iter(range(9)))"),
        (NUMBERS, "for x in given:\n    a[i] = x\ngiven[i] = 0", "given", "given[i] += len(given)"),
        (NUMBERS, "a[i] = len(given)\nif i == 3:\n    given.pop()", "given", "a[i] = len(given[:2])"),
        (TABLE, "given[i + 32] = 1", "given", "given[i] += i in given"),
        (TABLE, "given[i] = given.get(i + 1, 0)", "given", "given[i] = given.get(i, 0)"),
        (TABLE, "given.setdefault(i + 32, 0)", "given", "for k, v in given.items():\n    a[i] += v"),
        (RECORDS, "given[i].x = given[i + 1]['x']", "given", "given[i].x = given[i + 1].n"),
        (RECORDS, "given[i] = given[i + 1]", "given", "given[i].v[0] += given.n[i + 1]"),
        (RECORDS, "given[i]['n'] = 1\ngiven[i + 8] = given[0]", "given", "given['x'][i] = 1"),
        ("Tally()", "given.count += 1", "given.count", "given.cells[i] = given.count"),
        ("Tally()", "given.bump(i // 2)", "given.cells", "given.bump(i)\na[i] = given[i]"),
        ("Tally()", "a[i] = given.next", "given.count", "a[i] = Tally().next"),
        (PAIR, "given.count += 1\ngiven.bump(i)", "given.count", "given.bump(i + given.count)"),
        ("(np.zeros(32), np.zeros(32))", "given[1][0] += 1", "given[1]", "given[1][i] = given[0][0]"),
    ],
)
@pytest.mark.slow
def test_state_races_when_shared_and_is_clean_when_divided(loop, given, racy, name, sound):
    head = CLASSES if given in ("Tally()", PAIR) else ""
    found = loop(racy, head=head, given=given)
    assert [race.names for race in found.races.values()] == [(name,)] and not found.unchecked, found
    found = loop(sound, head=head, given=given)
    assert found.exit_status == 0, found
