import pytest
from tables import plan_of

from perflab.errors import LabError
from perflab.study.names import ALWAYS


@pytest.mark.parametrize(
    ("study", "further"),
    [
        ("kernel: triad", set()),
        ("kernel: histogram\nparams: {threads: 2}", {"threads"}),
        ("kernel: stencil\ngrid: {cells: [8]}", {"roofline"}),
        (
            "kernel: stencil\ngrid: {case: [cavity], strategy: [noOverlap]}",
            {"roofline", "heatmap", "overlap", "validation", "flow"},
        ),
    ],
)
def test_a_study_gets_the_figures_that_its_kernel_declares(study, further):
    assert {*plan_of(study).figures} == {*ALWAYS, "distribution", "metric", *further}


@pytest.mark.parametrize(
    ("figures", "message"),
    [
        ("[heatmp]", "did you mean heatmap"),
        ("{time: {x: c}}", "c is not an axis"),
        ("{time: {color: a}}", "did you mean colour"),
        ("['a/b']", "name"),
    ],
)
def test_a_mistake_under_figures_is_named(figures, message):
    with pytest.raises(LabError, match=message):
        plan_of(f"command: x\ngrid: {{a: [1]}}\nfigures: {figures}")
