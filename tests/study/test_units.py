import pytest

from perflab.errors import LabError
from perflab.study.config import read_config
from perflab.study.units import direction, ideal

HIGHER = "ns/day, µs/day, ops/ms, GB/s, z/s, timesteps/s, items per second, it/min, GFLOPS, Gflop/s, MLUPS, fps, kHz, GFLOPS/W, MB/s/core"
LOWER = "s, ms, ps, µs, sec, hours, cycles, s/step, ns/op, us/z/c, hours/ns, J, mJ/token"
UNSETTLED = ", steps, loops, ops, GFLOPs, MB, %, m, W, ms/s, errors/s, J/s, B/op, m/s/s, allocations"


@pytest.mark.parametrize(("units", "better"), [(HIGHER, "higher"), (LOWER, "lower"), (UNSETTLED, None)])
def test_only_a_time_an_energy_or_a_rate_settles_the_direction(units, better):
    assert {unit: direction(unit) for unit in units.split(", ")} == dict.fromkeys(units.split(", "), better)


@pytest.mark.parametrize(
    ("unit", "strong", "weak"),
    [("s", "proportional", "constant"), ("steps/s", "proportional", None), ("us/zone", "proportional", None), ("GB/s/rank", "constant", "constant"), ("MB", None, None)],
)  # fmt: skip
def test_what_perfect_scaling_does_to_a_metric(unit, strong, weak):
    assert (ideal(unit, "strong"), ideal(unit, "weak")) == (strong, weak)


@pytest.mark.parametrize(
    "need", ["grid: {n: [1, 2]}\nbaseline: {n: 1}", "grid: {threads: auto}", "grid: {ranks: [1, 2]}"]
)
def test_a_study_that_needs_a_direction_is_asked_for_it(bench, need):
    bench.study(f"command: x\n{need}\nmetrics: {{m: {{regex: x, unit: steps}}}}")
    with pytest.raises(LabError, match=r"metrics\.m: the unit steps does not say .* `better: lower`"):
        read_config(bench.config)


def test_a_metric_without_a_direction_gets_no_judgement(bench):
    bench.study(
        "command: echo {n}\ngrid: {n: [1, 2]}\nbaseline: {n: 1}\nmetrics: {m: {regex: '.+', better: neither}}"
    )
    bench.measure()
    assert tuple(bench.summary("m").loc[1, ["ratio", "verdict"]]) == (2, "changed")
