import numpy as np
import pytest

from perflab.kernels.stencil.case import case

pytestmark = pytest.mark.slow


def error(**parameters):
    return case(steps=2, validate=True, **parameters).inspect().values["error"]


@pytest.mark.parametrize(("stencil", "collision"), [("D3Q19", "srt"), ("D3Q27", "trt")])
def test_taylor_green_converges_at_second_order(stencil, collision):
    errors = [
        error(case="taylor_green", cells=[n, n, 1], stencil=stencil, collision=collision)
        for n in (16, 32, 64)
    ]
    assert np.log2(errors[0] / errors[1]) == pytest.approx(2, abs=0.25) == np.log2(errors[1] / errors[2])


@pytest.mark.parametrize(("collision", "limit"), [("srt", 1e-3), ("trt", 1e-6)])
def test_poiseuille_is_a_parabola(collision, limit):
    assert error(case="poiseuille", cells=[2, 32, 1], collision=collision) < limit


def test_the_cavity_is_within_a_hundredth_of_the_lid_speed_of_ghias():
    assert error(case="cavity", cells=[64, 64, 1]) < 0.01


@pytest.mark.parametrize("name", ["taylor_green", "poiseuille", "cavity"])
@pytest.mark.parametrize(
    "way", [{}, {"strategy": "kernelOnly"}, {"strategy": "complexOverlap"}, {"steps": 3}]
)
def test_every_flow_passes_its_check(name, way):
    made = case(case=name, cells=[40, 30, 20], validate=False, **way)
    made.run()
    made.check()
    assert made.inspect().values.keys() <= {"hidden_share"}


def test_a_run_that_diverges_after_its_check_is_wrong_and_a_sound_one_is_drawn(bench):
    grid = "{reynolds: [100, 1e7]}"
    bench.study(
        f"kernel: stencil\nparams: {{case: cavity, cells: [24, 24, 1], steps: 3000, speed: 0.2}}\ngrid: {grid}",
        "sampling: {min_launches: 1, max_launches: 1}",
    )
    summary = bench.measure()
    assert summary.launches[0] == 1 and summary.status[1] == "wrong" and "diverged" in summary.reason[1]
    assert 0 < bench.summary("error")["median"][0] < 0.1
    assert {"validation", "flow", "roofline"} <= {*bench.report()}
