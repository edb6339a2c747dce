import pytest
from bench import ROOT

from perflab.hardware.record import detect
from perflab.plan.planning import make_plan
from perflab.study.config import read_config
from perflab.study.expressions import Expression


def plans(name):
    return {d.name: make_plan(d, {"": detect()}) for d in read_config(ROOT / "config" / f"{name}.yaml")[1]}


@pytest.mark.parametrize("path", sorted(ROOT.glob("config/*.yaml")), ids=lambda path: path.stem)
@pytest.mark.slow
def test_every_config_can_be_planned(path):
    assert all(plan.points for plan in plans(path.stem).values())


def test_the_scenarios_have_walberlas_points():
    assert len(plans("overlap")["overlap"].points) == len(plans("gpu-scaling")["gpu-overlap"].points) == 54
    single = plans("gpu")["single-gpu"].points
    assert len(single) == 75 and sorted({point.arguments["steps"] for point in single}) == [
        37,
        62,
        125,
        1000,
        8000,
    ]
    ranks = [point.ranks for point in plans("weak-scaling")["weak-scaling"].points]
    assert ranks.count(1) == 4 * 3 * 2 and all(
        ranks.count(count) == 4 * 2 * 4 * 3 * 2 for count in {*ranks} - {1}
    )


MACHINE = {"memory": 152 * 200**3, "gpu_memory": 38 * 300**3}


@pytest.mark.parametrize(
    ("text", "point", "value"),
    [
        ("side_length_to_fill_memory(0.8, 16e9)", {}, 347),
        ("side_length_to_fill_memory(0.5, 16)", {}, 297),
        ("side_length_to_fill_memory(0.05, memory=16)", {"precision": "float32"}, 138),
        ("side_length_to_fill_memory(1)", {}, 200),
        ("side_length_to_fill_memory(1)", {"ranks": 8, "nodes": 2, "streaming": "pull"}, 100),
        ("side_length_to_fill_memory(1)", {"device": "cuda", "precision": "float16"}, 300),
        ("calculate_time_steps(5, 200, 100)", {}, 1000),
        ("scaled_time_steps([512, 512, 128])", {}, 62),
    ],
)
def test_sizing_rules(text, point, value):
    assert Expression(text)(point | {"machine": MACHINE}) == value
